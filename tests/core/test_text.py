"""`detok.TEXT`: a vocabulary whose ids are the characters of a str."""

import copy
import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import detok
from detok import TEXT, DecodeStream, Detokenizer, Part, Vocab, update_batch
from detok.integrations.openai import ChatStream

BYTES = Vocab([bytes([byte]) for byte in range(256)])
THINK = {"reasoning": ("<think>", "</think>")}
any_text = st.text(st.characters() | st.sampled_from("a \0é\ud800\udfff\ufffd"), max_size=80)


def test_every_character_comes_back():
    text = "".join(map(chr, range(sys.maxunicode + 1)))
    assert len(TEXT) == len(text)
    assert TEXT.decode(text) == TEXT.decode(range(len(text))) == text


@given(any_text, st.lists(any_text))
def test_each_update_comes_back_at_once(prompt, updates):
    stream, request = DecodeStream(TEXT, prompt), Detokenizer(TEXT, prompt)
    assert [stream.step(text) or "" for text in updates] == updates
    assert [request.update(text) for text in updates] == updates
    assert request.num_tokens == sum(map(len, updates))
    assert TEXT.decode_batch(updates) == updates


def test_the_calls_for_single_ids():
    assert TEXT.decode_with_spans("a龘") == ("a龘", [(0, 1), (1, 2)])
    assert TEXT.token_texts("a龘") == ["a", "龘"]
    assert TEXT.token_bytes("龘") == "龘".encode()
    stream = DecodeStream(TEXT)
    assert (stream.push_token("龘"), stream.next_chunk()) == (3, "龘")
    assert copy.copy(stream).step("é") == "é"


def test_a_subclass_of_str_is_read_as_its_characters():
    class Short(str):
        def __len__(self):
            return 99

    assert TEXT.decode(Short("ab")) == Detokenizer(TEXT, Short("x")).update(Short("ab")) == "ab"


@pytest.mark.parametrize("cut", range(22))
def test_a_request_moves_after_any_character(cut):
    text, options = "Hé</think>Ok😀 STOP no", {"sections": THINK, "stop": " STOP"}
    first = Detokenizer(TEXT, "é" * 1000 + "<think>\n", **options)
    parts = first.update_parts(text[:cut])
    second = Detokenizer(TEXT, resume=first.state(), **options)
    parts += second.update_parts(text[cut:])
    for section, expected in (("reasoning", "Hé"), ("content", "Ok😀")):
        assert "".join(part.text for part in parts if part.section == section) == expected
    assert (second.stop_reason, second.num_tokens) == (" STOP", 18)


def test_parse_reads_a_format():
    text = 'Hm.</think>Ok.<tool_call>{"name": "f", "arguments": {"a": "é"}}</tool_call>'
    message = detok.parse(TEXT, text, "<think>", "stop", format="hermes", tools=[{"name": "f"}])
    assert (message.reasoning, message.content) == ("Hm.", "Ok.")
    assert [(call.name, json.loads(call.arguments)) for call in message.tool_calls] == [
        ("f", {"a": "é"})
    ]


def test_a_batch_may_mix_text_and_ids():
    requests = [Detokenizer(TEXT), Detokenizer(BYTES), Detokenizer(TEXT, stop="!")]
    assert update_batch(requests, ["é", [97], "b!c"]) == (["é", "a", "b"], [2])
    twice = [requests[0]] * 2
    assert update_batch(twice, "a😀c", [0, 2, 3], parts=True)[0] == [
        [Part("content", 0, "a😀")],
        [Part("content", 0, "c")],
    ]


def test_events_have_code_points_as_their_ids():
    updates = ["aé", detok.EngineUpdate("b" * 40, "stop")]
    deltas = list(detok.text_deltas(Detokenizer(TEXT), updates))
    assert [(each.text, each.token_ids) for each in deltas] == [
        ("aé", [97, 233]),
        ("b" * 40, [98] * 40),
    ]


def test_a_writer_takes_text():
    writer = ChatStream(Detokenizer(TEXT), "chatcmpl-1", "m", 1, stream=False)
    body = json.loads(writer.update("é", "stop", ([[233]], [[-0.5]])))
    assert body["choices"][0]["message"]["content"] == "é"
    assert body["choices"][0]["logprobs"]["content"][0]["token"] == "é"


@pytest.mark.parametrize(
    "call",
    [
        BYTES.decode,
        BYTES.decode_with_spans,
        BYTES.token_texts,
        lambda text: BYTES.decode_batch([[97], text]),
        lambda text: DecodeStream(BYTES, text),
        lambda text: DecodeStream(BYTES).step(text),
        lambda text: Detokenizer(BYTES, text),
        lambda text: Detokenizer(BYTES).update(text),
        lambda text: detok.parse(BYTES, text),
        lambda text: update_batch([Detokenizer(TEXT), Detokenizer(BYTES)], [text, text]),
        lambda text: update_batch([Detokenizer(BYTES)], text, [0, 1]),
        lambda text: list(detok.text_deltas(Detokenizer(BYTES), [text])),
    ],
)
def test_other_vocabularies_refuse_text(call):
    with pytest.raises(TypeError, match=r"only detok\.TEXT takes text"):
        call("a")


def test_its_table_is_made_on_first_use_and_unpickles_to_itself():
    script = f"""
import pickle, tracemalloc
tracemalloc.start()
import detok
assert tracemalloc.get_traced_memory()[0] < 2**24
assert pickle.loads({pickle.dumps(TEXT)}) is detok.TEXT
assert detok.DecodeStream(detok.TEXT).step("é") == "é"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert pickle.loads(pickle.dumps(TEXT)) is copy.deepcopy(TEXT) is detok.load(TEXT) is TEXT
