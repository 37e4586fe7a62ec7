"""Counts how detok and the engines' parsers read calls that have one tag left out or doubled."""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from slips import RIGHT, WRONG, Calls, slips, verdict

import detok
from report import Table

TYPES = {"port": {"type": "string"}, "seats": {"type": "integer"}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema}}
    for name, schema in [
        ("ferry", {"type": "object", "properties": TYPES}),
        ("clock", {"type": "object", "properties": {}}),
    ]
]
CONTENT = "I will ask."
MESSAGES: list[Calls] = [
    [("ferry", {"port": "Oban", "seats": 2})],
    [("ferry", {"seats": 4, "port": "Port Ellen"}), ("clock", {})],
]


class Example(NamedTuple):
    """How a format's template writes calls, and the engines' names for their parsers of it."""

    vllm: str
    sglang: str
    calls: str
    call: str
    argument: str = ""  # or else the arguments are JSON
    between_calls: str = "\n"


DSML = "｜DSML｜"
EXAMPLES = {
    "hermes": Example(
        "hermes", "qwen", "\n{}", '<tool_call>\n{{"name": "{}", "arguments": {}}}\n</tool_call>'
    ),
    "qwen3_xml": Example(
        "qwen3_coder",
        "qwen3_coder",
        "\n\n{}",
        "<tool_call>\n<function={}>\n{}</function>\n</tool_call>",
        "<parameter={}>\n{}\n</parameter>\n",
    ),
    "glm": Example(
        "glm47",
        "glm47",
        "{}",
        "<tool_call>{}{}</tool_call>",
        "<arg_key>{}</arg_key><arg_value>{}</arg_value>",
        "",
    ),
    "minimax_m2": Example(
        "minimax_m2",
        "minimax-m2",
        "\n<minimax:tool_call>\n{}\n</minimax:tool_call>",
        '<invoke name="{}">\n{}</invoke>',
        '<parameter name="{}">{}</parameter>\n',
    ),
    "deepseek_v3": Example(
        "deepseek_v3",
        "deepseekv3",
        "<｜tool▁calls▁begin｜>{}<｜tool▁calls▁end｜>",
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{}\n```json\n{}\n```<｜tool▁call▁end｜>",
    ),
    "deepseek_v31": Example(
        "deepseek_v31",
        "deepseekv31",
        "<｜tool▁calls▁begin｜>{}<｜tool▁calls▁end｜>",
        "<｜tool▁call▁begin｜>{}<｜tool▁sep｜>{}<｜tool▁call▁end｜>",
        between_calls="",
    ),
    "deepseek_dsml": Example(
        "deepseek_v4",
        "deepseekv4",
        f"\n\n<{DSML}tool_calls>\n{{}}\n</{DSML}tool_calls>",
        f'<{DSML}invoke name="{{}}">\n{{}}</{DSML}invoke>',
        f'<{DSML}parameter name="{{}}" string="{{string}}">{{}}</{DSML}parameter>\n',
    ),
    "kimi_k2": Example(
        "kimi_k2",
        "kimi_k2",
        "<|tool_calls_section_begin|>{}<|tool_calls_section_end|>",
        "<|tool_call_begin|>functions.{}:{n}<|tool_call_argument_begin|>{}<|tool_call_end|>",
        between_calls="",
    ),
    "gemma4": Example(
        "gemma4", "gemma4", "{}", "<|tool_call>call:{}{{{}}}<tool_call|>", "{}:{quoted},", ""
    ),
}
Reading = tuple[str, list[tuple[str, str]]]
"""The content, and the name and the text of the arguments of each call that is given as one."""


def written(example: Example, calls: Calls) -> str:
    def argument(key: str, value: Any) -> str:
        is_string = isinstance(value, str)
        quoted = f'<|"|>{value}<|"|>' if is_string else value
        return example.argument.format(key, value, string=json.dumps(is_string), quoted=quoted)

    def call(number: int, name: str, arguments: dict[str, Any]) -> str:
        tagged = "".join(argument(*pair) for pair in arguments.items()).removesuffix(",")
        text = tagged if example.argument else json.dumps(arguments)
        return example.call.format(name, text, n=number)

    each = [call(number, *pair) for number, pair in enumerate(calls)]
    return example.calls.format(example.between_calls.join(each))


def tokens() -> list[str]:
    """Some of vLLM's parsers look their tags up in the tokenizer."""
    text = "".join(written(example, MESSAGES[0]) for example in EXAMPLES.values())
    return sorted({*re.findall(r"<[^<>= ]+>", text), "<|channel>", "<channel|>"})


def by_detok(format: str, outputs: list[str]) -> list[Reading]:
    messages = [
        detok.parse(detok.TEXT, it, "", "stop", format=format, tools=TOOLS) for it in outputs
    ]
    return [
        (it.content, [(call.name, call.arguments) for call in it.tool_calls if call.whole])
        for it in messages
    ]


def judged(meant: Calls, reading: Reading) -> str:
    """A call whose arguments are no JSON counts as refused, since a client cannot run it."""
    content, calls = reading
    runnable = []
    for name, arguments in calls:
        with suppress(ValueError):
            runnable.append((name, json.loads(arguments)))
    return verdict(meant, runnable, content.strip() == CONTENT)


def table(readers: dict[str, Callable[[str, list[str]], list[Reading]]]) -> Table:
    columns = ["Right/wrong", "Outputs", *readers]
    result = Table("Slips", "The rest are refused, or leave markup in the content.", columns)
    totals = [Counter[str]() for _ in readers]
    for format, example in EXAMPLES.items():
        clean = [(calls, CONTENT + written(example, calls)) for calls in MESSAGES]
        slipped = [(c, CONTENT + text) for c in MESSAGES for _, text in slips(written(example, c))]
        meant, outputs = zip(*clean, *slipped, strict=True)
        cells = []
        for total, (name, read) in zip(totals, readers.items(), strict=True):
            verdicts = list(map(judged, meant, read(format, list(outputs))))
            if verdicts[: len(clean)] != [RIGHT] * len(clean):
                raise SystemExit(f"{name} misreads {format} even with no slip")
            cells.append(Counter(verdicts[len(clean) :]))
            total += cells[-1]
        result.rows.append([f"`{format}`", *_cells(cells)])
    result.rows.append(["All", *_cells(totals)])
    return result


def _cells(counts: list[Counter[str]]) -> list[str]:
    return [str(counts[0].total()), *(f"{each[RIGHT]}/{each[WRONG]}" for each in counts)]
