"""Random messages come back through `format="auto"`, as the makers' own templates write them.

The templates are not in the repository. These tests are collected when they lie beside it.
"""

import functools
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from formats.model_output import Message, as_json, tool
from formats.random_messages import messages_with
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2.sandbox import SandboxedEnvironment
from template_models import model

import detok

SHARED = Path(__file__).parents[4] / "shared"
PATHS = {path.stem: path for path in sorted(SHARED.glob("*templates/*.jinja"))}
DERIVED = "derived"
# Any other template has the format that its file's name starts with, and that format's end tokens.
MODELS = {
    "apriel-1.5": (DERIVED, "</s>"),
    "cohere-north": ("cohere",),
    "functiongemma": (DERIVED, "<end_of_turn>", "<start_function_response>"),
    "granite3": (DERIVED, "<|end_of_text|>"),
    "hunyuan-hy3": ("hunyuan",),
    "inkling": ("inkling",),
    "jamba": (DERIVED, "<|eom|>"),
    "kimi-k3": ("kimi_k3",),
    "laguna-xs2": (DERIVED, "</assistant>"),
    "lfm2.5": ("lfm2",),
    "llama4-json": (DERIVED, "<|eot|>"),
    "llama4-pythonic": ("llama4",),
    "minicpm5": ("minicpm5",),
    "minimax-m2": ("minimax_m2",),
    "minimax-m3": ("minimax_m3",),
    "muse-glimmer": ("muse",),
    "none--apertus": (DERIVED, "<|assistant_end|>"),
    "none--command-r7b": ("cohere",),
    "none--gemma2": (None, "<end_of_turn>"),
    "none--phi3.5": (None, "<|end|>"),
    "phi4-reasoning": ("think",),
    "reka-edge": (DERIVED, "<sep>"),
    "smollm3": ("think",),
}
ONE_CALL = ("harmony", "llama3")
# These write a string between quotes with no escapes, and the second quotes every value.
NO_ESCAPES = ("lfm2.5", "llama4-pythonic")
TOKEN = re.compile(r"｜DSML｜|\]<\]minimax\[>\[|<(?!/?｜DSML)[^<>\s=]+>|\[/?[A-Z_]+\]")
QUESTION = {"role": "user", "content": "When?"}


def expected(name):
    format, *ends = MODELS.get(name) or [name.partition("--")[0]]
    return format, ends or detok.FORMATS[format].end


@functools.cache
def compiled(name):
    environment = SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, **options
    )
    environment.globals["strftime_now"] = str
    source = re.sub(r"\{%-? *(end)?generation *-?%\}", "", PATHS[name].read_text("utf-8"))
    return environment.from_string(source)


def render(name, message):
    """The prompt, and the output with its end token."""
    format, ends = expected(name)
    described = tool("tide", {"port": {"type": "string", "description": "Where"}})
    described["function"]["description"] = "The tide"
    options = {"tools": [described], "enable_thinking": True, "thinking": True}
    options |= {"bos_token": "", "eos_token": ends[0]}
    turn = {"role": "assistant", "content": message.content}
    if message.reasoning:
        turn |= dict.fromkeys(["reasoning_content", "thinking", "tool_plan"], message.reasoning)
    dump = as_json if format == "deepseek_v3" else dict
    for number, (function, arguments) in enumerate(message.calls):
        call = {"name": function, "arguments": dump(arguments)}
        entry = {"id": f"call{number:05}", "type": "function", "function": call}
        turn.setdefault("tool_calls", []).append(entry)
    prompt = compiled(name).render(messages=[QUESTION], add_generation_prompt=True, **options)
    whole = compiled(name).render(messages=[QUESTION, turn], **options)
    start = len(os.path.commonprefix([prompt, whole]))  # noqa: RUF071
    if start < len(prompt):  # back to the start of the tag that differs
        start = re.search(r"(<[^<>]*)?\Z", prompt[:start]).start()
    output = re.match(f"(?s).*?({'|'.join(map(re.escape, ends))})", whole[start:] + ends[0])[0]
    return whole[:start], output


def as_rendered(name, message):
    """The part of the message that this template can write."""
    format = expected(name)[0]
    calls = message.calls[: 1 if format in ONE_CALL else None]
    if name in NO_ESCAPES:
        calls = [(tool, dict(filter(is_plain_string, given.items()))) for tool, given in calls]
    if name == "minimax-m3":
        calls = [(tool, dict(filter(has_no_null, given.items()))) for tool, given in calls]
    content = message.content.strip()
    if format == "llama4":  # with no opener, a code fence has no calls, and "[" begins them
        content = re.sub(r"[`\[]", "", content).strip()
    content = content * (format != "harmony") if calls else content or "Ok."
    probe = Message("REASONING", "CONTENT" * bool(content), [("tide", {"a": 1})] * bool(calls))
    output = render(name, probe)[1]
    reasoning = message.reasoning.strip() * ("REASONING" in output)
    return replace(
        message, reasoning=reasoning, content=content * ("CONTENT" in output), calls=calls
    )


def has_no_null(item):
    """Nested tags leave a null out, and cannot tell the type of what the schema does not type."""
    return item[1] is not None and not isinstance(item[1], list | dict)


def is_plain_string(item):
    return isinstance(item[1], str) and not re.search(r"""["'\\\x00-\x1f]""", item[1])


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    @functools.cache
    def load(name, tokens):
        source = PATHS[name].read_text("utf-8")
        message = Message("Hm.", "", [("tide", {})])
        written = (
            "".join(render(name, message)).rpartition("When?")[2]
            + render(name, Message("Hm.", "Ok."))[1]
        )
        tags = TOKEN.findall(written)
        tags = [tag for tag in dict.fromkeys(tags) if tokens != "absent"]
        folder = tmp_path_factory.mktemp("model")
        return model(folder, source, expected(name)[1], tags, special=tokens == "special")

    return load


if PATHS:

    @pytest.mark.parametrize("name", PATHS)
    def test_its_format(loaded, name):
        vocab, _ = loaded(name, "special")
        found = DERIVED if isinstance(vocab.format, detok.Format) else vocab.format
        assert found == expected(name)[0], vocab._finding().why

    @pytest.mark.parametrize("name", [it for it in PATHS if expected(it)[0] not in (None, "think")])
    @settings(max_examples=settings.default.max_examples // 10)
    @given(
        message=messages_with((), True, True, False),
        tokens=st.sampled_from(["special", "added", "absent"]),
    )
    def test_what_it_renders_comes_back(loaded, name, message, tokens):
        vocab, encode = loaded(name, tokens)
        message = as_rendered(name, message)
        prompt, output = render(name, message)
        found = detok.parse(vocab, encode(output), encode(prompt), tools=message.tools)
        assert (found.reasoning, found.content) == (message.reasoning, message.content)
        assert found.finish_reason == "stop" and all(call.whole for call in found.tool_calls)
        calls = [(call.name, json.loads(call.arguments)) for call in found.tool_calls]
        # Some templates sort the keys.
        assert json.dumps(calls, sort_keys=True) == json.dumps(message.calls, sort_keys=True)

    @pytest.mark.parametrize("name", [it for it in PATHS if expected(it)[0] == "think"])
    def test_a_model_that_only_reasons(loaded, name):
        vocab, encode = loaded(name, "special")
        message = detok.parse(vocab, encode("<think>\nHm.\n</think>\n\nOk.<|im_end|>"))
        assert (message.reasoning, message.content, message.finish_reason) == ("Hm.", "Ok.", "stop")
