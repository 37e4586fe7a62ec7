"""DeepSeek V3.2 and later: elements whose attribute says whether a value is a string."""

from detok._formats._family import KEY, NAME, Calls, Family, Signs, Tagged

SPELLINGS = ["｜DSML｜", "｜DSML｜ "]  # V4.1 has the space
WRAPPERS = [dsml + name for dsml in SPELLINGS for name in ("function_calls", "tool_calls", "calls")]
PARAMETERS = [f'<{dsml}parameter name="' for dsml in SPELLINGS]

FAMILY = Family(
    Signs(
        rank=30,
        templates=[["｜DSML｜"]],
        model_types=["deepseek_v32", "deepseek_v4"],
        tokens=["｜DSML｜"],
    ),
    end_tokens=["<｜end▁of▁sentence｜>"],
    reasoning=("<think>", "</think>"),
    calls=Calls(
        openers=[f"<{wrapper}>" for wrapper in WRAPPERS],
        heads=[[f'<{dsml}invoke name="', NAME, '">'] for dsml in SPELLINGS],
        arguments=Tagged(
            string_keys=[[start, KEY, '"', 'string="true">'] for start in PARAMETERS],
            json_keys=[[start, KEY, '"', 'string="false">'] for start in PARAMETERS],
            keys=[[start, KEY, '"', ">"] for start in PARAMETERS],
            closers=[f"</{dsml}parameter>" for dsml in SPELLINGS],
        ),
        closers=[f"</{dsml}invoke>" for dsml in SPELLINGS],
        last_closers=[f"</{wrapper}>" for wrapper in WRAPPERS],
    ),
)
