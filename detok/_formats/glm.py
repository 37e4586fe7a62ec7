"""GLM 4.5 and later, Laguna and Ling 3: a bare name, and then keys and values between tags."""

from detok._formats._family import KEY, NAME, Calls, Family, Signs, Tagged

FAMILY = Family(
    Signs(
        rank=90,
        templates=[["<arg_key>"]],
        model_types=["glm4_moe", "glm_moe_dsa"],
        tokens=["<arg_key>"],
    ),
    end_tokens=["<|observation|>", "<|user|>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=["<tool_call>"],
        heads=[[NAME]],
        arguments=Tagged(
            keys=[["<arg_key>", KEY, "</arg_key>", "<arg_value>"]], closers=["</arg_value>"]
        ),
        last_closers=["</tool_call>"],
    ),
)
