"""Every released name, signature, flag and pickled event. These lists only grow."""

import dataclasses
import importlib.metadata
import pickle
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest
from signatures import breaks

import detok
from detok import EngineUpdate, TextDelta

SIGNATURES = {
    "load": "source, *, revision=None, special_tokens=None",
    "text_deltas": "detokenizer, updates, *, offsets=False",
    "atext_deltas": "detokenizer, updates, *, offsets=False",
    "EngineUpdate": "token_ids, finish_reason=None, logprobs=None",
    "TextDelta": "text, token_ids, logprobs=None, finish_reason=None, stop_reason=None, "
    "text_offsets=None",
    "Vocab.decode": "self, /, ids, skip_special_tokens=True",
    "Vocab.token_bytes": "self, /, id",
    "Vocab.token_texts": "self, /, ids",
    "DecodeStream.step": "self, /, id",
    "DecodeStream.push_token": "self, /, id",
    "DecodeStream.next_chunk": "self, /",
    "DecodeStream.flush": "self, /",
    "DecodeStream.tokens": "self, /",
    "Detokenizer.update": "self, /, ids, finish_reason=None",
    "Detokenizer.finish": "self, /, reason='length'",
}
MEMBERS = {
    "Vocab": "kernel __len__ __bool__ __copy__ __deepcopy__",
    "DecodeStream": "prefix_offset read_offset unknown_ids __copy__ __deepcopy__",
    "Detokenizer": "finished finish_reason stop_reason num_tokens unknown_ids",
    "LoadError": "args",
}
LOADING_FLAGS = "-h --help -t --tokenizer --revision --special-token"
FLAGS = {
    "": "-h --help --version",
    "decode": f"{LOADING_FLAGS} --jsonl --prompt-ids --skip-special-tokens --no-skip-special-tokens"
    " --stop --stop-token-id --include-stop-str-in-output --min-tokens --stop-after"
    " --stop-after-token-id",
    "demo": LOADING_FLAGS,
    "check": f"{LOADING_FLAGS} --seed --cases",
}
PIECES, END = [b"a", b"b", b"c", b"<end>"], 3


def test_the_names_are_exported():
    assert {name.partition(".")[0] for name in [*SIGNATURES, *MEMBERS]} <= set(detok.__all__)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_still_fits(name):
    assert breaks(attrgetter(name)(detok), SIGNATURES[name]) == []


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
    assert set(MEMBERS[name].split()) <= set(dir(getattr(detok, name)))


# A compiled class shows no signature, so these three are called.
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
    ],
    ids=str,
)
def test_a_detokenizer_is_made_as_released(options, text):
    vocab = detok.Vocab(PIECES, [END])
    by_name = detok.Detokenizer(vocab=vocab, prompt_ids=[2], **options)
    for request in (detok.Detokenizer(vocab, [2], **options), by_name):
        assert request.update([0, 1, END, 2, 0, 1], "length") == text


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
    by_protocol = pickle.loads((Path(__file__).parent / "data/events-format-1.pickle").read_bytes())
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
