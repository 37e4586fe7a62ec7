"""Small inputs of the kinds that detokenizers get wrong. The cases are model-written."""

import json
from pathlib import Path

import pytest
from both_kernels import KERNELS, NEEDS_MISTRAL, vocab_of
from real_tokenizers import LLAMA_STYLE

import detok

CASES = [
    pytest.param(
        case,
        id=f"{number}-{case['kind']}",
        marks=[NEEDS_MISTRAL] if case["tokenizer"] == LLAMA_STYLE else [],
    )
    for number, case in enumerate(
        json.loads((Path(__file__).parents[1] / "data" / "cases.json").read_bytes())
    )
]
GROUPINGS = {
    "as-given": lambda updates: updates,
    "one-by-one": lambda updates: [id for update in updates for id in update],
    "all-at-once": lambda updates: [[id for update in updates for id in update]],
}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("case", CASES)
def test_case(case, kernel, grouping):
    vocab = vocab_of(case["tokenizer"], kernel)
    request = detok.Detokenizer(vocab, case["prompt_ids"], **case["options"])
    text = "".join(map(request.update, GROUPINGS[grouping](case["updates"]))) + request.finish()
    assert (text, request.stop_reason) == (case["text"], case["stop_reason"]), case["why"]
