"""Finds and runs the Python examples in the README and in docs/."""

import re
from pathlib import Path

import pytest
from real_tokenizers import hub_file

ROOT = Path(__file__).parent.parent
ENGINES = {"torch", "vllm", "mlx_lm"}
EXAMPLE = re.compile(r"(?:<!-- needs: ([^>]*?) -->\n+)?```python\n(.*?)```", re.DOTALL)
HUB_NAME = re.compile(r'"((?:openai-community|HuggingFaceTB|ibm-granite|google-\w+)/[\w.-]+)"')


def pages(*, engines):
    """A pytest parameter for each page with examples: those that need an engine, or the rest."""
    found = []
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        examples = [
            (set(re.findall(r"\w+", needs)), code)
            for needs, code in EXAMPLE.findall(page.read_text(encoding="utf-8"))
        ]
        if not engines:
            examples = [(needs, code) for needs, code in examples if not needs & ENGINES]
        needed = set().union(*(needs for needs, _ in examples))
        if "mlx_lm" in needed:
            continue  # the tests of mlx-lm run it, in their own environment
        if examples and bool(needed & ENGINES) == engines:
            codes = [code for _, code in examples]
            found.append(pytest.param(codes, id=page.name, marks=pytest.mark.needs(*needed)))
    return found


def codes_of(name):
    """The examples of one page in docs/."""
    return [code for _, code in EXAMPLE.findall((ROOT / "docs" / name).read_text("utf-8"))]


def run(codes):
    """Runs one page's examples in order, in one namespace, and returns that."""
    namespace = {"__name__": "example"}
    for code in codes:
        for name in HUB_NAME.findall(code):
            hub_file(name)
        exec(compile(code, "example", "exec"), namespace)
    return namespace
