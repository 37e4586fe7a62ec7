"""DeepSeek V3.1: a name, a separator, and JSON."""

from detok._formats._family import NAME, Calls, Family, Signs

FAMILY = Family(
    Signs(rank=50, templates=[["<｜tool▁sep｜>"]]),
    end_tokens=["<｜end▁of▁sentence｜>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=["<｜tool▁calls▁begin｜>"],
        heads=[["<｜tool▁call▁begin｜>", NAME, "<｜tool▁sep｜>"]],
        closers=["<｜tool▁call▁end｜>"],
        last_closers=["<｜tool▁calls▁end｜>"],
    ),
)
