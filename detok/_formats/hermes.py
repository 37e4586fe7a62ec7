"""Qwen2.5, Qwen3, Hermes and Granite 4: a JSON envelope between tags."""

from detok._formats._family import ENVELOPE, Calls, Family, Signs

FAMILY = Family(
    Signs(
        rank=120,
        templates=[["<tool_call>", '"arguments"'], ["<tool_call>", r"\"arguments\""]],
        model_types=["qwen2", "qwen3"],
    ),
    end_tokens=["<|im_end|>", "<|end_of_text|>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(openers=["<tool_call>"], heads=[[ENVELOPE]], last_closers=["</tool_call>"]),
)
