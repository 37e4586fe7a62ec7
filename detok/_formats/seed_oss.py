"""Seed-OSS: Qwen's tagged values, with markers of its own and no newlines around a value."""

from detok._formats._family import KEY, NAME, Calls, Family, Signs, Tagged

FAMILY = Family(
    Signs(rank=100, templates=[["<seed:tool_call>"]], model_types=["seed_oss"]),
    end_tokens=["<seed:eos>"],
    reasoning=("<seed:think>", "</seed:think>"),
    calls=Calls(
        openers=["<seed:tool_call>"],
        heads=[["<function=", NAME, ">"]],
        arguments=Tagged(keys=[["<parameter=", KEY, ">"]], closers=["</parameter>"]),
        closers=["</function>"],
        last_closers=["</seed:tool_call>"],
    ),
)
