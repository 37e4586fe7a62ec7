"""DeepSeek V3 and R1: a name, and then JSON in a fence."""

from detok._formats._family import NAME, Calls, Family, Signs

FAMILY = Family(
    Signs(rank=40, templates=[["<｜tool▁sep｜>", "```json"]], model_types=["deepseek_v3"]),
    end_tokens=["<｜end▁of▁sentence｜>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=["<｜tool▁calls▁begin｜>"],
        heads=[
            ["<｜tool▁call▁begin｜>", "function", "<｜tool▁sep｜>", NAME, "```json"],
            ["<｜tool▁call▁begin｜>", "function", "<｜tool▁sep｜>", NAME, "```"],
            ["<｜tool▁call▁begin｜>", "function", "<｜tool▁sep｜>", NAME],
            # V3.1 has the same model type, so with no template it is taken for this family.
            ["<｜tool▁call▁begin｜>", NAME, "<｜tool▁sep｜>"],
        ],
        closers=["<｜tool▁call▁end｜>"],
        last_closers=["<｜tool▁calls▁end｜>"],
        punctuation=["```"],
    ),
)
