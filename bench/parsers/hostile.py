"""Times output that is made to be slow, at two sizes, to show that the time is linear."""

import time

import detok
from report import Figure, Table

BYTES = detok.Vocab([bytes([byte]) for byte in range(256)])
LEVELS = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(1000)}
PROPERTIES = {"text": {"type": "string"}, "list": {"type": "array"}, "odd": LEVELS["0"]}
TOOLS = [{"name": "f", "input_schema": {"properties": PROPERTIES, "$defs": LEVELS}}]
JSON, TAGS = '<tool_call>{"name": "f", "arguments": {"a": ', "<tool_call><function=f>"
CASES = {
    "One JSON string": ("hermes", JSON + '"', "a b "),
    "Nested JSON lists": ("hermes", JSON, "["),
    "Nested lists in a tagged value": ("qwen3_xml", TAGS + "<parameter=list>", "["),
    "A value that keeps nearly closing": (
        "qwen3_xml",
        TAGS + "<parameter=text>",
        "\n</parameter>\n<parameter",
    ),
    "Openers that no name follows": ("hermes", "", '<tool_call>{"a": '),
    "Calls with no name and no end": ("qwen3_xml", "", "<tool_call><parameter=text></parameter>a"),
    "Calls inside reasoning": ("hermes", "<think>", JSON + "1}}</tool_call>"),
    "Values of a schema that doubles 1,000 times": (
        "qwen3_xml",
        TAGS,
        "<parameter=odd>1</parameter>",
    ),
}


def ns_per_byte(format: str, start: str, filler: str, size: int) -> float:
    output = (start + filler * (size // len(filler))).encode()
    request = detok.Detokenizer(BYTES, format=format, tools=TOOLS)
    began = time.process_time_ns()
    for at in range(0, len(output), 64):
        request.update_parts(output[at : at + 64])
    request.update_parts([], "stop")
    return (time.process_time_ns() - began) / len(output)


def table(sizes: tuple[int, int], rounds: int) -> Table:
    columns = ["Output", *(f"{size / 1e6:g} MB, ns a byte" for size in sizes)]
    result = Table("Hostile output", "One id for each byte, and 64 in an update.", columns)
    for name, case in CASES.items():
        spent = [[ns_per_byte(*case, size) for size in sizes] for _ in range(rounds)]
        result.rows.append([name, *map(Figure, zip(*spent, strict=True))])
    return result
