"""Qwen3.5 and later, Qwen3-Coder, Nemotron 3 and Step 3.5: each value on lines of its own."""

from detok._formats._family import ENVELOPE, KEY, NAME, Calls, Family, Signs, Tagged

FAMILY = Family(
    Signs(
        rank=110,
        templates=[["<tool_call>", "<function=", "<parameter="]],
        model_types=["qwen3_5", "qwen3_5_moe", "qwen4"],
    ),
    end_tokens=["<|im_end|>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=["<tool_call>"],
        # These models sometimes write their forerunners' envelope.
        heads=[["<function=", NAME, ">"], ["<function=", '"', NAME, '">'], [ENVELOPE]],
        arguments=Tagged(
            keys=[["<parameter=", KEY, ">"]], closers=["</parameter>"], pads_values=True
        ),
        closers=["</function>"],
        last_closers=["</tool_call>"],
    ),
)
