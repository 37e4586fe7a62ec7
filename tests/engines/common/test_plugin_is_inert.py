"""An engine loads every installed plugin, so detok's must do nothing until it is asked to."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import detok

# A finder that refuses the heavy libraries shows an attempt even where they are not installed.
SCRIPT = """
import sys

class Refuse:
    def find_spec(self, name, path=None, target=None):
        if name in ("ENGINE", "torch", "transformers", "tokenizers", "numpy", "huggingface_hub"):
            sys.exit(f"imports {name}")

sys.meta_path.insert(0, Refuse())
from detok.integrations.ENGINE import register

register()
print(*sorted(name for name in sys.modules if name.startswith("detok.integrations")))
"""


def run_entry_point(value, engine="vllm"):
    switch = f"DETOK_{engine.upper()}"
    env = {name: text for name, text in os.environ.items() if name != switch}
    if value is not None:
        env[switch] = value
    beside_package = Path(detok.__file__).parent.parent
    command = [sys.executable, "-c", SCRIPT.replace("ENGINE", engine)]
    return subprocess.run(command, env=env, cwd=beside_package, capture_output=True, text=True)


@pytest.mark.parametrize("value", [None, "", "0", "false"])
def test_off_imports_nothing_heavy_and_says_nothing(value):
    result = run_entry_point(value)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.split() == [
        f"detok.integrations{end}" for end in ("", "._common", ".vllm")
    ]


@pytest.mark.parametrize("value", ["1", "true"])
def test_on_reaches_for_vllm(value):
    assert run_entry_point(value).stderr.strip() == "imports vllm"


@pytest.mark.parametrize(("value", "said"), [(None, ""), ("0", ""), ("1", "imports sglang")])
def test_the_sglang_plugin_reaches_for_sglang_only_when_on(value, said):
    result = run_entry_point(value, "sglang")
    assert (result.returncode, result.stderr.strip()) == (bool(said), said)
