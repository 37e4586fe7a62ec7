"""What an engine uses with no request: its own envelope, and its own strings in logprobs."""

import json

from detok._wire.chat import ChatEvents
from detok._wire.writers import JsonWriter, LogprobEntries


def test_an_engine_names_its_tokens_and_may_have_no_logprob_for_one():
    entries = LogprobEntries(lambda text: (text, text.encode()))
    rows = [(["b", "b", "a"], [-1.0, None, -9999.0]), (["é"], [-5.0])]
    assert [
        [(each["token"], each["logprob"]) for each in (entry, *entry["top_logprobs"])]
        for entry in json.loads(entries.json(rows))
    ] == [[("b", -1), ("b", None), ("a", -9999)], [("é", -5)]]
    assert entries.json([]) == b"[]"


def test_an_engine_gives_the_envelope_and_adds_to_the_last_event():
    out = JsonWriter()
    chat = ChatEvents(out, b'{"delta":', b"}\n", call_id=str)
    chat.write([("reasoning", 0, "a"), ("tool_name", 0, "f"), ("tool_arguments", 0, "{")])
    chat.amend_last(None, b',"token_ids":[1]}\n')
    named = {"index": 0, "id": "0", "type": "function", "function": {"name": "f", "arguments": ""}}
    assert list(map(json.loads, out.take().splitlines())) == [
        {"delta": {"reasoning": "a"}},
        {"delta": {"tool_calls": [named]}},
        {"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]}, "token_ids": [1]},
    ]
