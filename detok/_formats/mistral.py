"""Mistral: from tokenizer version 11 a name and then JSON, and before it a list of envelopes."""

from detok._formats._family import ENVELOPE, ID, NAME, Calls, Family, Signs

FAMILY = Family(
    Signs(rank=80, templates=[["[TOOL_CALLS]"]], tokens=["[TOOL_CALLS]"]),
    end_tokens=["</s>"],
    reasoning=("[THINK]", "[/THINK]"),
    calls=Calls(
        openers=["[TOOL_CALLS]"],
        heads=[
            [NAME, "[ARGS]"],
            [NAME, "[CALL_ID]", ID, "[ARGS]"],
            [NAME],
            ["[", ENVELOPE],
            [",", ENVELOPE],
            [ENVELOPE],
        ],
        punctuation=["]"],
    ),
)
