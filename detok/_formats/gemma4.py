"""Gemma 4: JSON with bare keys, and a token for the quote."""

from detok._formats._family import NAME, BareKeys, Calls, Family, Signs

FAMILY = Family(
    Signs(rank=60, templates=[["<|tool_call>"]], model_types=["gemma4"]),
    end_tokens=["<turn|>", "<|tool_response>"],
    reasoning=("<|channel>thought", "<channel|>"),
    calls=Calls(
        openers=["<|tool_call>"],
        heads=[["call:", NAME]],
        arguments=BareKeys(quote='<|"|>'),
        last_closers=["<tool_call|>"],
    ),
)
