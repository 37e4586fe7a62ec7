"""MiniMax M2: `invoke` and `parameter` elements."""

from detok._formats._family import KEY, NAME, Calls, Family, Signs, Tagged

FAMILY = Family(
    Signs(rank=10, templates=[["<minimax:tool_call>"]], model_types=["minimax_m2"]),
    end_tokens=["[e~["],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=["<minimax:tool_call>"],
        heads=[['<invoke name="', NAME, '">'], ["<invoke name=", NAME, ">"]],
        arguments=Tagged(
            keys=[['<parameter name="', KEY, '">'], ["<parameter name=", KEY, ">"]],
            closers=["</parameter>"],
        ),
        closers=["</invoke>"],
        last_closers=["</minimax:tool_call>"],
    ),
)
