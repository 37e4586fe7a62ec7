"""Every released name, signature, flag and pickled event. These lists only grow.

The tests at the end hold the lists to the docs. The streamers need torch, so their lists are in
engines/test_transformers_released_api.py. Nothing here may need tokenizers: some wheels lack it.
"""

import dataclasses
import importlib.metadata
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from signatures import breaks

import detok
from detok import EngineUpdate, TextDelta
from detok.integrations import anthropic, mlx, openai

MODULES = (detok, anthropic, mlx, openai)
EXPORTS = {name: getattr(module, name) for module in MODULES for name in module.__all__}
DOCS = Path(__file__).parents[2] / "docs"
SIGNATURES = {
    "load": "source, *, revision=None, subfolder=None, special_tokens=None",
    "update_batch": "requests, ids, offsets=None, *, parts=False",
    "parse": "vocab, ids, prompt_ids=None, finish_reason='length', **options",
    "use": "tokenizer",
    "Part": "section, number, text",
    "text_deltas": "detokenizer, updates, *, offsets=False",
    "atext_deltas": "detokenizer, updates, *, offsets=False",
    "EngineUpdate": "token_ids, finish_reason=None, logprobs=None",
    "TextDelta": "text, token_ids, logprobs=None, finish_reason=None, stop_reason=None, "
    "text_offsets=None, *, parts=None",
    "Vocab.decode": "self, /, ids, skip_special_tokens=True",
    "Vocab.decode_batch": "self, /, rows, skip_special_tokens=True",
    "Vocab.decode_with_spans": "self, /, ids, skip_special_tokens=True",
    "Vocab.token_bytes": "self, /, id",
    "Vocab.token_texts": "self, /, ids",
    "DecodeStream.step": "self, /, id",
    "DecodeStream.push_token": "self, /, id",
    "DecodeStream.next_chunk": "self, /",
    "DecodeStream.flush": "self, /",
    "DecodeStream.tokens": "self, /",
    "Detokenizer.update": "self, /, ids, finish_reason=None",
    "Detokenizer.update_parts": "self, /, ids, finish_reason=None",
    "Detokenizer.finish": "self, /, reason='length'",
    "Detokenizer.state": "self, /",
    "ChatStream": "request, id=None, model='', created=None, index=0, *, "
    "prompt_tokens=0, stream=True, cached_tokens=0, body=None, reasoning_field='reasoning'",
    "ChatStream.update": "self, /, ids, finish_reason=None, logprobs=None, choice=0",
    "ChatStream.usage": "self, /, prompt_tokens",
    "ResponsesStream": "request, id=None, model='', *, "
    "prompt_tokens=0, stream=True, cached_tokens=0, body=None",
    "ResponsesStream.update": "self, /, ids, finish_reason=None",
    "MessagesStream": "request, id=None, model='', *, "
    "prompt_tokens=0, stream=True, cached_tokens=0, body=None",
    "MessagesStream.update": "self, /, ids, finish_reason=None",
    "ChatStream.fail": "self, /, message",
    "ResponsesStream.fail": "self, /, message",
    "MessagesStream.fail": "self, /, message",
    "Format": "*, reasoning=(), content=(), calls=(), call=(), argument=(), item=(), quote=(), "
    "id=(), header=(), end=()",
    "Format.to_json": "self",
    "Format.from_json": "text",
}
# A compiled class shows no signature, so these are tested by calls.
CONSTRUCTORS = {
    "Vocab": "pieces, special_ids=()",
    "DecodeStream": "vocab, ids=None, skip_special_tokens=False",
    "Detokenizer": "vocab, prompt_ids=None, *, skip_special_tokens=True, stop=(), "
    "stop_token_ids=(), include_stop_str_in_output=False, min_tokens=0, stop_after=None, "
    "max_tokens=None, keep_special=None, sections=None, start_in=None, stop_in='content', "
    "resume=None, format=None, tools=None",
}
MEMBERS = {
    "Vocab": "kernel eos_ids format __len__ __bool__ __copy__ __deepcopy__",
    "DecodeStream": "prefix_offset read_offset unknown_ids __copy__ __deepcopy__",
    "Detokenizer": "finished finish_reason stop_reason num_tokens unknown_ids holds_text "
    "section section_tokens __copy__",
    "Format": "reasoning content calls call argument item quote id header end",
    "Part": "section number text",
    "EngineUpdate": "token_ids finish_reason logprobs",
    "TextDelta": "text token_ids logprobs finish_reason stop_reason text_offsets parts",
    "LoadError": "args",
    "ChatStream": "failed",
    "ResponsesStream": "failed",
    "MessagesStream": "failed",
}
FORMATS = (
    "hermes qwen3_xml seed_oss glm minimax_m2 deepseek_v3 deepseek_v31 deepseek_dsml kimi_k2 "
    "mistral llama3 gemma4 harmony cohere hunyuan inkling kimi_k3 lfm2 llama4 mimo minicpm5 "
    "minimax_m3 muse olmo3 think"
)
LOADING_FLAGS = "-h --help -t --tokenizer --revision --subfolder --special-token"
FLAGS = {
    "": "-h --help --version",
    "decode": f"{LOADING_FLAGS} --jsonl --prompt-ids --skip-special-tokens --no-skip-special-tokens"
    " --stop --stop-token-id --include-stop-str-in-output --min-tokens --stop-after"
    " --stop-after-token-id --section --start-in --stop-in --tokens --format --tools --text",
    "demo": LOADING_FLAGS,
    "check": f"{LOADING_FLAGS} --seed --cases",
}
PIECES, END = [b"a", b"b", b"c", b"<end>"], 3


def named(name):
    first, _, member = name.partition(".")
    return getattr(EXPORTS[first], member) if member else EXPORTS[first]


def parameters(signature):
    return inspect.signature(eval(f"lambda {signature}: None")).parameters


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_still_fits(name):
    assert breaks(named(name), SIGNATURES[name]) == []


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1, more=0, *, c=2, other=0: None, True),
        (lambda a, b=1, c=2: None, True),
        (lambda a, more=0, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda renamed, b=1, *, c=2: None, False),
        (lambda a, b=0, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=2, required: None, False),
    ],
)
def test_only_optional_arguments_may_be_added(function, fits):
    assert (breaks(function, "a, b=1, *, c=2") == []) == fits


@pytest.mark.parametrize("name", MEMBERS)
def test_the_members_are_there(name):
    assert set(MEMBERS[name].split()) <= set(dir(named(name)))


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_a_constructor_takes_each_argument_by_name_and_in_its_place(name):
    required = {"pieces": PIECES, "vocab": detok.Vocab(PIECES)}
    listed = parameters(CONSTRUCTORS[name])
    values = {key: required.get(key, each.default) for key, each in listed.items()}
    in_order = [values[key] for key, each in listed.items() if each.kind != each.KEYWORD_ONLY]
    assert type(named(name)(**values)) is type(named(name)(*in_order)) is named(name)


def test_a_vocab_is_made_as_released():
    assert detok.Vocab(PIECES).decode([0, END]) == "a<end>"
    for vocab in (detok.Vocab(PIECES, [END]), detok.Vocab(pieces=PIECES, special_ids=[END])):
        assert vocab.decode([0, END]) == "a"


def test_a_stream_is_made_as_released():
    vocab = detok.Vocab(PIECES, [END])
    assert detok.DecodeStream(vocab).step([1, END]) == "b<end>"
    by_name = detok.DecodeStream(vocab=vocab, ids=[0], skip_special_tokens=True)
    for stream in (detok.DecodeStream(vocab, [0], True), by_name):
        assert (stream.tokens(), stream.step([1, END])) == ([0], "b")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({}, "abcab"),
        ({"skip_special_tokens": False}, "ab<end>cab"),
        ({"stop": "b"}, "a"),
        ({"stop_token_ids": [END]}, "ab"),
        ({"stop": "b", "include_stop_str_in_output": True}, "ab"),
        ({"stop": "b", "min_tokens": 2}, "abca"),
        ({"stop": "a", "stop_after": "c"}, "abc"),
        ({"max_tokens": 2}, "ab"),
        ({"keep_special": ["<end>"]}, "ab<end>cab"),
        ({"sections": {"aside": ("x", "c")}, "start_in": "aside"}, "ab"),
        ({"sections": {"aside": ("<end>", "a")}, "stop": "c", "stop_in": "aside"}, "ab"),
    ],
    ids=str,
)
def test_a_detokenizer_is_made_as_released(options, text):
    vocab = detok.Vocab(PIECES, [END])
    by_name = detok.Detokenizer(vocab=vocab, prompt_ids=[2], **options)
    for request in (detok.Detokenizer(vocab, [2], **options), by_name):
        assert request.update([0, 1, END, 2, 0, 1], "length") == text


def test_the_formats_keep_their_names():
    assert set(FORMATS.split()) == set(detok.FORMATS)


def test_a_parsed_message_has_its_fields():
    vocab = detok.Vocab([b"Hi", b"<tool_call>", b'{"name": "now"}', b"</tool_call>"])
    tools = [{"type": "function", "function": {"name": "now"}}]
    message = detok.parse(vocab, [0, 1, 2, 3], None, "stop", format="hermes", tools=tools)
    assert (message.reasoning, message.content, message.finish_reason) == ("", "Hi", "stop")
    assert message.id_ranges == [("content", 0, 2), ("tool_call", 2, 4)]
    [call] = message.tool_calls
    assert (call.name, call.arguments, call.id, call.whole) == ("now", "{}", None, True)


@pytest.mark.parametrize("command", FLAGS)
def test_the_command_has_its_flags(command):
    call = [sys.executable, "-m", "detok", *command.split(), "--help"]
    shown = subprocess.run(call, capture_output=True, encoding="utf-8", check=True).stdout
    # Only the lines that list an option: the description of another may name a flag that is gone.
    listed = " ".join(re.findall(r"^  (-.*?)(?:  |$)", shown, re.MULTILINE))
    assert set(FLAGS[command].split()) <= set(re.split(r"[ ,]+", listed))


def test_the_vllm_plugin_keeps_its_name():
    name = "detok.integrations.vllm:register"
    assert breaks(importlib.metadata.EntryPoint("detok", name, "").load(), "") == []


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_events_pickled_by_the_first_release_open_whole(protocol):
    by_protocol = pickle.loads(
        (Path(__file__).parents[1] / "data/events-format-1.pickle").read_bytes()
    )
    events = [
        EngineUpdate([1, 2]),
        EngineUpdate([3, 4], "stop", [-0.5, -1.5]),
        TextDelta("", []),
        TextDelta("hé", [3, 4], [-0.5, -1.5], "stop", "\nQ:", [0, 1]),
    ]
    stored = pickle.loads(by_protocol[protocol])
    assert stored == events
    # Reads every field, so one that was added since must have its default.
    assert list(map(dataclasses.asdict, stored)) == list(map(dataclasses.asdict, events))
    assert pickle.loads(pickle.dumps(stored, protocol)) == events


def test_a_field_of_a_subclass_of_text_delta_keeps_its_place():
    @dataclasses.dataclass(slots=True)
    class Numbered(TextDelta):
        number: int = 0

    delta = Numbered("a", [0], None, None, None, None, 5)
    assert (delta.number, delta.parts) == (5, None)


def code_in(*pages):
    """The code spans and the examples of these pages."""
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    return re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)


def test_every_documented_export_member_and_argument_is_listed():
    documented = set(re.findall(r"\w+", " ".join(code_in(*DOCS.rglob("*.md")))))
    listed = {"FORMATS", "TEXT", *SIGNATURES, *CONSTRUCTORS, *MEMBERS}
    listed |= {f"{name}.{member}" for name in MEMBERS for member in MEMBERS[name].split()}
    listed |= {f"{name}({key})" for name in SIGNATURES for key in parameters(SIGNATURES[name])}
    found = {name: name for name in EXPORTS}
    for name, value in EXPORTS.items():
        if isinstance(value, type) and not issubclass(value, BaseException):
            members = set(dir(value)) - set(dir(tuple))
            found |= {f"{name}.{member}": member for member in members if member[0] != "_"}
    for name in SIGNATURES:
        found |= {f"{name}({key})": key for key in inspect.signature(named(name)).parameters}
    assert {name for name, word in found.items() if word in documented} - listed == set()


def test_every_documented_option_of_a_constructor_is_listed():
    pages = [page for page in DOCS.glob("*.md") if page.name != "cli.md"]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    tables = re.findall(r"^\| (?:Option|Argument) \|.*?\n\n", text, re.MULTILINE | re.DOTALL)
    first_cells = re.findall(r"^\|([^|]*)", "".join(tables), re.MULTILINE)
    calls = re.findall(rf"`(?:detok\.)?(?:{'|'.join(CONSTRUCTORS)})\(([^`]*)\)`", text)
    documented = re.findall(r"`(\w+)`", " ".join(first_cells)) + re.findall(r"(\w+)=", str(calls))
    signatures = [*CONSTRUCTORS.values(), *SIGNATURES.values()]
    assert "stop_token_ids" in documented
    assert set(documented) - {key for each in signatures for key in parameters(each)} == set()


def test_every_documented_module_is_listed():
    code = " ".join(code_in(*DOCS.rglob("*.md")))
    documented = set(re.findall(r"from (detok[\w.]*) import", code))
    listed = {module.__name__ for module in MODULES}
    assert documented - listed == {"detok.integrations.transformers"}


def test_every_documented_flag_is_listed():
    documented = re.findall(r"(?<=[` ])--[a-z-]+", " ".join(code_in(DOCS / "cli.md")))
    assert "--jsonl" in documented
    assert set(documented) - set(" ".join(FLAGS.values()).split()) == set()
