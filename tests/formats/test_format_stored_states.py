"""States that the first release with formats wrote go on in every later one."""

import json
from pathlib import Path

import pytest
from formats.outcomes import BYTES, TOOLS

import detok

# This file never changes.
STATES = json.loads((Path(__file__).parents[1] / "data/states-format-2.json").read_bytes())


@pytest.mark.parametrize("case", STATES, ids=lambda case: case["why"])
def test_a_stored_request_goes_on(case):
    options = case["options"] | {"tools": TOOLS if "format" in case["options"] else None}
    unmoved = detok.Detokenizer(BYTES, **options)
    unmoved.update(case["before"].encode())
    moved = detok.Detokenizer(BYTES, resume=bytes.fromhex(case["state"]), **options)
    for request in moved, unmoved:
        parts = request.update_parts(case["after"].encode(), "stop")
        assert list(map(list, parts)) == case["parts"]
    assert moved.section_tokens == unmoved.section_tokens
