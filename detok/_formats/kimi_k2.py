"""Kimi K2: an id that has the name in it, a separator, and JSON."""

from detok._formats._family import ID, Calls, Family, Signs

FAMILY = Family(
    Signs(
        rank=20,
        templates=[["<|tool_call_argument_begin|>"]],
        model_types=["kimi_k25"],
        tokens=["<|tool_call_argument_begin|>"],
    ),
    end_tokens=["<|im_end|>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=["<|tool_calls_section_begin|>"],
        heads=[["<|tool_call_begin|>", ID, "<|tool_call_argument_begin|>"]],
        name_in_id=r"(?:functions\.)?(.+?)(?::\d+)?",
        closers=["<|tool_call_end|>"],
        last_closers=["<|tool_calls_section_end|>"],
    ),
)
