"""Outputs that drift from their format, in every grouping and on every kind of vocabulary."""

import json
from pathlib import Path

import pytest
from formats.model_output import tool
from formats.outcomes import SETTINGS, copied, read_ids, stream
from formats.stand_ins import stand_in

DATA = Path(__file__).parents[1] / "data"
# Both are model-written. The second is compared without the white space around its texts.
EXACT, DRIFTING = (json.loads((DATA / f"{n}-cases.json").read_bytes()) for n in ("format", "drift"))
CASES = EXACT + DRIFTING


@pytest.mark.parametrize(("tokens", "kernel"), SETTINGS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['kind']}-{case['format']}")
def test_case(case, tokens, kernel):
    vocab, encode = stand_in(case["format"], tokens, kernel)
    prompt, ids, finish = encode(case["prompt"]), encode(case["output"]), case["finish"]
    tools = [tool(name, schema["properties"]) for name, schema in case["tools"].items()]
    options = {"format": case["format"], "tools": tools}

    message = read_ids(vocab, ids, prompt, "length", **options)
    assert message.finish_reason == finish
    trimmed = str.strip if case in DRIFTING else str
    assert trimmed(message.reasoning) == case["reasoning"]
    assert trimmed(message.content) == case["content"]
    calls = [[c.name, json.loads(c.arguments) if c.whole else None] for c in message.tool_calls]
    assert json.dumps(calls) == json.dumps(case["calls"])  # so that 1 is not true

    whole = stream(vocab, prompt, [ids], finish, options)
    assert stream(vocab, prompt, [[id] for id in ids], finish, options, copied) == whole
    for size in range(2, len(ids), 1 if kernel == "table" else 7):
        groups = [ids[at : at + size] for at in range(0, len(ids), size)]
        assert stream(vocab, prompt, groups, finish, options) == whole
