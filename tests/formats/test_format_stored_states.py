"""States that a release wrote go on in every later one."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from formats.outcomes import BYTES, TOOLS, joined
from formats.stored_states import load, resumed

import detok

# These files never change.
DATA = Path(__file__).parents[1] / "data"
STATES = json.loads((DATA / "states-format-2.json").read_bytes())
RECORDS = [
    pytest.param(record, id=f"{number}-{record['name']}")
    for number in [2, 3]
    for record in load(DATA / f"every-state-format-{number}.json.xz")
]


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


@pytest.mark.parametrize("record", RECORDS)
def test_a_state_that_was_stored_after_any_id_gives_the_same_message(record):
    unmoved = joined(part for parts in record["parts"] for part in parts)
    for at, parts in enumerate(resumed(record)):
        assert joined(parts) == unmoved, f"stored after {at} ids"


def test_a_state_resumes_on_a_model_whose_format_has_gained_white_space():
    request = detok.Detokenizer(detok.TEXT, format="mistral")
    assert request.update("It is") == "It is"
    padded = replace(detok.FORMATS["mistral"], content=" $text")
    moved = detok.Detokenizer(detok.TEXT, resume=request.state(), format=padded)
    assert moved.update(" low.", "stop") == " low."
