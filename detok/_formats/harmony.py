"""gpt-oss: messages whose header names a channel, and perhaps a recipient."""

from detok._formats._family import Family, Messages, Signs

FAMILY = Family(
    Signs(
        rank=70,
        templates=[["<|channel|>", "<|message|>"]],
        model_types=["gpt_oss"],
        tokens=["<|channel|>", "<|message|>"],
    ),
    end_tokens=["<|return|>", "<|call|>"],
    calls=Messages(
        start="<|start|>",
        role="assistant",
        channel="<|channel|>",
        constrain="<|constrain|>",
        recipient="to=",
        body="<|message|>",
        end="<|end|>",
        reasoning_channel="analysis",
        content_channels=["final", "commentary"],
        functions="functions.",
    ),
)
