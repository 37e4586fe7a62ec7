"""What an engine uses with no request: its own envelope, and vLLM's rule for logprobs."""

import json

import numpy as np
import pytest

from detok._wire.chat import ChatEvents
from detok._wire.writers import JsonWriter, LogprobEntries, Logprobs

TOKENS = ["a", "b", "a", None]
IDS = [[1, 1, 0, 2], [3, 0, 2, 1]]
VALUES = [[-1.0, -1.0, -1e6, -4.0], [-5.0, -3.0, -2.0, -4.0]]


def unaligned(table):
    array = np.array(table)
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def rows_of(form):
    entries = LogprobEntries(lambda id: TOKENS[id] and (TOKENS[id], TOKENS[id].encode()))
    rows = Logprobs(entries, 2, lambda id, position: f"{id}@{position}")
    rows.position = 5
    rows.add(form(IDS), form(VALUES))
    return rows


def logprobs_in(out):
    return json.loads(b"{%b}" % out.take()[1:])["logprobs"]


@pytest.mark.parametrize("form", [list, np.array, unaligned])
def test_chat_logprobs_count_an_id_once(form):
    rows, out = rows_of(form), JsonWriter()
    rows.write(out)
    assert [
        [(each["token"], each["logprob"]) for each in (entry, *entry["top_logprobs"])]
        for entry in logprobs_in(out)["content"]
    ] == [[("b", -1), ("b", -1), ("a", -9999)], [("3@6", -5), ("3@6", -5), ("a", -3)]]
    rows.write(out)
    assert (logprobs_in(out)["content"], rows.position) == ([], 7)


def test_completion_logprobs_keep_the_best_of_equal_texts():
    out = JsonWriter()
    assert rows_of(np.array).write_for_completion(out, 10) == 14
    assert logprobs_in(out) == {
        "text_offset": [10, 11],
        "token_logprobs": [-1, -5],
        "tokens": ["b", "3@6"],
        "top_logprobs": [{"b": -1, "a": -9999}, {"3@6": -5, "a": -2}],
    }


def test_what_is_no_number_is_null_and_a_short_row_is_whole():
    rows, out = rows_of(list), JsonWriter()
    rows.write(JsonWriter())
    rows.add([[0, 1]], [[np.nan, np.inf]])
    rows.write(out)
    (entry,) = logprobs_in(out)["content"]
    assert [each["logprob"] for each in (entry, *entry["top_logprobs"])] == [None] * 3
    rows.add([[0, 1]], [[np.nan, -np.inf]])
    rows.write_for_completion(out, 0)
    assert logprobs_in(out)["top_logprobs"] == [{"a": None, "b": -9999}]


def test_a_bad_row_adds_none_of_those_before_it():
    rows, out = rows_of(list), JsonWriter()
    with pytest.raises(ValueError, match="4 ids and 0 values"):
        rows.add(IDS, [VALUES[0], []])
    rows.write(out)
    assert len(logprobs_in(out)["content"]) == 2


def test_an_engine_gives_the_envelope_and_adds_to_the_last_event():
    out = JsonWriter()
    chat = ChatEvents(out, b'{"delta":', b"}\n", call_id=str)
    chat.write([("reasoning", 0, "a"), ("tool_name", 0, "f"), ("tool_arguments", 0, "{")])
    chat.reopen()
    out.raw(b',"token_ids":[1]}\n')
    named = {"index": 0, "id": "0", "type": "function", "function": {"name": "f", "arguments": ""}}
    assert list(map(json.loads, out.take().splitlines())) == [
        {"delta": {"reasoning": "a"}},
        {"delta": {"tool_calls": [named]}},
        {"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]}, "token_ids": [1]},
    ]
