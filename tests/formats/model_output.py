"""Writes a message as each model would.

Nothing here reads detok's own description of a format, so the two can disagree.
"""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Message:
    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict)
    tools: list = field(default_factory=list, compare=False)  # as Chat Completions has them


@dataclass(frozen=True)
class Spelling:
    """One model's way to write a format."""

    format: str
    prompt: str  # how the prompt ends
    layout: str  # the turn, with {reasoning}, {content} and {calls}
    call: Callable  # (number, name, arguments) -> text
    calls: tuple = ("", "", "")  # before, between and after the calls
    call_id: str | None = None  # the id that the model writes before the arguments
    one_call: bool = False
    fit: Callable = lambda message: message  # gives the nearest message that it can write

    def write(self, message):
        """The model's output, with the token that ends its turn."""
        calls = self.write_calls(message.calls) if message.calls else ""
        layout = self.layout.format(
            reasoning=message.reasoning,
            content=message.content,
            channel="commentary" if calls else "final",  # of harmony's content
            calls=calls,
        )
        return layout + ENDS[self.format][-1 if calls else 0]

    def write_calls(self, calls):
        before, between, after = self.calls
        return before + between.join(self.call(n, *call) for n, call in enumerate(calls)) + after

    def call_ids(self, message):
        return [
            self.call_id and self.call_id.format(number=number, name=name)
            for number, (name, _) in enumerate(message.calls)
        ]


THINK = "<think> </think> "
DEEPSEEK = THINK + "<｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> "
DEEPSEEK += "<｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜> "
M3 = "]<]minimax[>["
HUNYUAN = "think /think tool_calls /tool_calls tool_call /tool_call tool_sep"
HUNYUAN += " arg_key /arg_key arg_value /arg_value"
# The tokens of each family's vocabulary, but for those that end a turn.
TOKENS = {
    format: tokens.split()
    for format, tokens in {
        "hermes": THINK + "<tool_call> </tool_call>",
        "qwen3_xml": THINK + "<tool_call> </tool_call>",
        "seed_oss": "<seed:think> </seed:think> <seed:tool_call> </seed:tool_call>",
        "glm": THINK + "<tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value>",
        "minimax_m2": THINK + "<minimax:tool_call> </minimax:tool_call>",
        "deepseek_v3": DEEPSEEK,
        "deepseek_v31": DEEPSEEK,
        "deepseek_dsml": THINK + "｜DSML｜",
        "kimi_k2": THINK + "<|tool_calls_section_begin|> <|tool_calls_section_end|> "
        "<|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>",
        "mistral": "[THINK] [/THINK] [TOOL_CALLS] [ARGS] [CALL_ID]",
        "llama3": "<|python_tag|>",
        "gemma4": '<|channel> <channel|> <|tool_call> <tool_call|> <|"|>',
        "harmony": "<|start|> <|end|> <|channel|> <|message|> <|constrain|>",
        "cohere": "<|START_THINKING|> <|END_THINKING|> <|START_TEXT|> <|END_TEXT|> "
        "<|START_RESPONSE|> <|END_RESPONSE|> <|START_ACTION|> <|END_ACTION|>",
        "hunyuan": " ".join(f"<{word}:opensource> <{word}>" for word in HUNYUAN.split()),
        "inkling": "<|message_model|> <|content_thinking|> <|content_text|> <|end_message|> "
        "<|content_invoke_tool_json|>",
        "kimi_k3": "<|open|> <|close|> <|sep|>",
        "lfm2": THINK + "<|tool_call_start|> <|tool_call_end|>",
        "llama4": "<|python_start|> <|python_end|>",
        "mimo": THINK + "<tool_call> </tool_call>",
        "minicpm5": THINK + "<function </function> <param </param>",
        "minimax_m3": f"<mm:think> </mm:think> {M3} <tool_call> </tool_call>",
        "muse": "<|start|> <|message|> <|eom|>",
        "olmo3": "<function_calls> </function_calls>",
    }.items()
}
# The first ends an answer, and the last a turn with calls.
ENDS = {
    "hermes": ["<|im_end|>"],
    "qwen3_xml": ["<|im_end|>"],
    "seed_oss": ["<seed:eos>"],
    "glm": ["<|user|>", "<|observation|>"],
    "minimax_m2": ["[e~["],
    "deepseek_v3": ["<｜end▁of▁sentence｜>"],
    "deepseek_v31": ["<｜end▁of▁sentence｜>"],
    "deepseek_dsml": ["<｜end▁of▁sentence｜>"],
    "kimi_k2": ["<|im_end|>"],
    "mistral": ["</s>"],
    "llama3": ["<|eot_id|>", "<|eom_id|>"],
    "gemma4": ["<turn|>", "<|tool_response>"],
    "harmony": ["<|return|>", "<|call|>"],
    "cohere": ["<|END_OF_TURN_TOKEN|>"],
    "hunyuan": ["<｜hy_eos:opensource｜>"],
    "inkling": ["<|content_model_end_sampling|>"],
    "kimi_k3": ["<|end_of_msg|>"],
    "lfm2": ["<|im_end|>"],
    "llama4": ["<|eot|>"],
    "mimo": ["<|im_end|>"],
    "minicpm5": ["<|im_end|>"],
    "minimax_m3": ["[e~["],
    "muse": ["<|eot|>"],
    "olmo3": ["<|im_end|>"],
}
as_json = functools.partial(json.dumps, ensure_ascii=False)


def as_jinja(value):
    """As most Qwen templates have it: JSON for lists and objects, and Python for the rest."""
    return as_json(value) if isinstance(value, list | dict) else str(value)


def as_gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_gemma(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else as_json(value)


def as_keywords(arguments):
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())


def as_nested_tags(value):
    if isinstance(value, list | dict):
        pairs = value.items() if isinstance(value, dict) else [("item", item) for item in value]
        return "".join(f"{M3}<{key}>{as_nested_tags(item)}{M3}</{key}>" for key, item in pairs)
    return value if isinstance(value, str) else as_json(value)


def as_k3(arguments):
    def kind(value):
        return schema_of(value)["type"].replace("integer", "number")

    return "".join(
        f'<|open|>argument key="{key}" type="{kind(value)}"<|sep|>'
        f"{value if isinstance(value, str) else as_json(value)}<|close|>argument<|sep|>"
        for key, value in arguments.items()
    )


def as_minicpm(arguments):
    def text(value):
        is_odd = isinstance(value, str) and re.search("[<&\n]", value)
        return f"<![CDATA[{value}]]>" if is_odd else value

    return "".join(f'<param name="{key}">{text(item)}</param>' for key, item in arguments.items())


def schema_of(value):
    """The schema that types all of a value, if each of its lists has one type of item."""
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(it) for key, it in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0] if value else "")}
    names = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
    return {"type": names[type(value)]}


def typed_throughout(message):
    """Nested tags have no null, and only the schema tells `1` from `"1"` in them."""

    def kept(value):
        if isinstance(value, dict):
            return {key: kept(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            items = [kept(item) for item in value if item is not None]
            return [item for item in items if schema_of(item) == schema_of(items[0])]
        return value

    calls = [(name, kept(arguments)) for name, arguments in message.calls]
    tools = [tool(name, schema_of(arguments)["properties"]) for name, arguments in calls]
    return Message(message.reasoning, message.content, calls, tools or message.tools)


def whole(shape, dump=as_json):
    """A call whose arguments are one text."""
    return lambda number, name, arguments: shape.format(
        number=number, name=name, arguments=dump(arguments)
    )


def tagged(shape, pair, dump=as_json):
    """A call whose arguments are each a key and a value between tags."""

    def write_pair(key, value):
        string = isinstance(value, str)
        return pair.format(key=key, value=value if string else dump(value), string=as_json(string))

    return whole(shape, lambda arguments: "".join(write_pair(*item) for item in arguments.items()))


def qwen_call(dump):
    return tagged(
        "<tool_call>\n<function={name}>\n{arguments}</function>\n</tool_call>",
        "<parameter={key}>\n{value}\n</parameter>\n",
        dump,
    )


def dsml(space, wrapper):
    tag = "｜DSML｜" + space
    call = tagged(
        f'<{tag}invoke name="{{name}}">\n{{arguments}}</{tag}invoke>',
        f'<{tag}parameter name="{{key}}" string="{{string}}">{{value}}</{tag}parameter>\n',
    )
    calls = (f"\n\n<{tag}{wrapper}>\n", "\n", f"\n</{tag}{wrapper}>")
    return Spelling("deepseek_dsml", "<｜Assistant｜><think>", OPENED, call, calls)


def harmony(header):
    layout = "<|channel|>analysis<|message|>{reasoning}<|end|><|start|>assistant"
    layout += "<|channel|>{channel}<|message|>{content}{calls}"
    call = whole("<|end|><|start|>assistant" + header + "<|message|>{arguments}")
    return Spelling("harmony", "<|start|>assistant", layout, call)


def cohere(wrapper):
    return Spelling(
        "cohere",
        "<|CHATBOT_TOKEN|><|START_THINKING|>",
        f"{{reasoning}}<|END_THINKING|><|START_{wrapper}|>{{content}}<|END_{wrapper}|>{{calls}}",
        whole('{{"tool_call_id": "{number}", "tool_name": "{name}", "parameters": {arguments}}}'),
        ("<|START_ACTION|>[\n    ", ",\n    ", "\n]<|END_ACTION|>"),
    )


def hunyuan(suffix):
    def spelled(text):
        return text.replace(">", suffix + ">")

    call = tagged(
        spelled("<tool_call>{name}<tool_sep>\n{arguments}</tool_call>"),
        spelled("<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n"),
    )
    calls = tuple(map(spelled, ["<tool_calls>\n", "\n", "\n</tool_calls>"]))
    return Spelling(
        "hunyuan", "<｜hy_Assistant｜>" + spelled("<think>"), spelled(OPENED), call, calls
    )


PLAIN = "{content}{calls}"
OPENED = "{reasoning}</think>{content}{calls}"
OPENED_LINES = "{reasoning}\n</think>\n\n{content}{calls}"
CHATML = "<|im_start|>assistant\n"
LINES = ("\n", "\n", "")
HERMES = whole('<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>')
KIMI = {
    "call": whole(
        "<|tool_call_begin|>functions.{name}:{number}"
        "<|tool_call_argument_begin|>{arguments}<|tool_call_end|>"
    ),
    "calls": ("<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"),
    "call_id": "functions.{name}:{number}",
}
LLAMA_PROMPT = "<|start_header_id|>assistant<|end_header_id|>\n\n"
LLAMA = whole('{{"name": "{name}", "parameters": {arguments}}}')
PYTHON = whole("{name}({arguments})", as_keywords)

# A format's own name is its newest spelling.
SPELLINGS = {
    "hermes": Spelling("hermes", CHATML, "<think>\n" + OPENED_LINES, HERMES, LINES),
    "hermes-thinking": Spelling("hermes", CHATML + "<think>\n", OPENED_LINES, HERMES, LINES),
    "hermes-qwen2.5": Spelling("hermes", CHATML, PLAIN, HERMES, LINES),
    "qwen3_xml": Spelling(
        "qwen3_xml", CHATML + "<think>\n", OPENED_LINES, qwen_call(as_json), ("\n\n", "\n", "")
    ),
    "qwen3_xml-coder": Spelling("qwen3_xml", CHATML, PLAIN, qwen_call(as_jinja), LINES),
    "seed_oss": Spelling(
        "seed_oss",
        "<seed:bos>assistant\n",
        "<seed:think>{reasoning}</seed:think>\n{content}{calls}",
        tagged(
            "<seed:tool_call>\n<function={name}>\n{arguments}</function>\n</seed:tool_call>",
            "<parameter={key}>{value}</parameter>\n",
            repr,
        ),
        ("\n\n", "\n", ""),
    ),
    "glm": Spelling(
        "glm",
        "<|assistant|><think>",
        OPENED,
        tagged(
            "<tool_call>{name}{arguments}</tool_call>",
            "<arg_key>{key}</arg_key><arg_value>{value}</arg_value>",
        ),
    ),
    "glm-4.5": Spelling(
        "glm",
        "<|assistant|>",
        "\n<think>{reasoning}</think>\n{content}{calls}",
        tagged(
            "<tool_call>{name}\n{arguments}</tool_call>",
            "<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n",
        ),
        LINES,
    ),
    "minimax_m2": Spelling(
        "minimax_m2",
        "]~b]ai\n<think>\n",
        OPENED_LINES,
        tagged(
            '<invoke name="{name}">\n{arguments}</invoke>',
            '<parameter name="{key}">{value}</parameter>\n',
        ),
        ("\n<minimax:tool_call>\n", "\n", "\n</minimax:tool_call>"),
    ),
    "deepseek_v3": Spelling(
        "deepseek_v3",
        "<｜Assistant｜><think>\n",
        OPENED_LINES,
        whole(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n"
            "```json\n{arguments}\n```<｜tool▁call▁end｜>"
        ),
        ("<｜tool▁calls▁begin｜>", "\n", "<｜tool▁calls▁end｜>"),
    ),
    "deepseek_v31": Spelling(
        "deepseek_v31",
        "<｜Assistant｜><think>",
        OPENED,
        whole("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{arguments}<｜tool▁call▁end｜>"),
        ("<｜tool▁calls▁begin｜>", "", "<｜tool▁calls▁end｜>"),
    ),
    "deepseek_dsml": dsml(" ", "calls"),
    "deepseek_dsml-v4": dsml("", "tool_calls"),
    "deepseek_dsml-v3.2": dsml("", "function_calls"),
    "kimi_k2": Spelling("kimi_k2", "assistant<|im_middle|><think>", OPENED, **KIMI),
    "kimi_k2-instruct": Spelling("kimi_k2", "assistant<|im_middle|>", PLAIN, **KIMI),
    "mistral": Spelling(
        "mistral",
        "[/INST]",
        "[THINK]{reasoning}[/THINK]{content}{calls}",
        whole("[TOOL_CALLS]{name}[ARGS]{arguments}"),
    ),
    "mistral-v11": Spelling(
        "mistral",
        "[/INST]",
        PLAIN,
        whole("[TOOL_CALLS]{name}[CALL_ID]call{number:05}[ARGS]{arguments}"),
        call_id="call{number:05}",
    ),
    "mistral-v3": Spelling(
        "mistral",
        "[/INST]",
        PLAIN,
        whole('{{"name": "{name}", "arguments": {arguments}, "id": "call{number:05}"}}'),
        ("[TOOL_CALLS][", ", ", "]"),
    ),
    "llama3": Spelling("llama3", LLAMA_PROMPT, PLAIN, LLAMA, one_call=True),
    "llama3-python_tag": Spelling(
        "llama3", LLAMA_PROMPT, PLAIN, LLAMA, ("<|python_tag|>", "", ""), one_call=True
    ),
    "gemma4": Spelling(
        "gemma4",
        "<|turn>model\n",
        "<|channel>thought\n{reasoning}\n<channel|>{calls}{content}",
        whole("<|tool_call>call:{name}{arguments}<tool_call|>", as_gemma),
    ),
    "harmony": harmony("<|channel|>commentary to=functions.{name} <|constrain|>json"),
    "harmony-template": harmony(" to=functions.{name}<|channel|>commentary json"),
    "cohere": cohere("TEXT"),
    "cohere-r7b": cohere("RESPONSE"),
    "hunyuan": hunyuan(":opensource"),
    "hunyuan-preview": hunyuan(""),
    "inkling": Spelling(
        "inkling",
        "<|message_model|>",
        "<|content_thinking|>{reasoning}<|end_message|>"
        "<|message_model|><|content_text|>{content}<|end_message|>{calls}",
        whole(
            "<|message_model|>{name}<|content_invoke_tool_json|>"
            '{{"name":"{name}","args":{arguments}}}<|end_message|>'
        ),
    ),
    "kimi_k3": Spelling(
        "kimi_k3",
        '<|open|>message role="assistant"<|sep|><|open|>think<|sep|>',
        "{reasoning}<|close|>think<|sep|><|open|>response<|sep|>{content}<|close|>response<|sep|>"
        "{calls}<|close|>message<|sep|>",
        whole(
            '<|open|>call tool="{name}" index="{number}"<|sep|>{arguments}<|close|>call<|sep|>',
            as_k3,
        ),
        ("<|open|>tools<|sep|>", "", "<|close|>tools<|sep|>"),
    ),
    "lfm2": Spelling(
        "lfm2",
        CHATML,
        "<think>" + OPENED,
        PYTHON,
        ("<|tool_call_start|>[", ", ", "]<|tool_call_end|>"),
    ),
    "llama4": Spelling(
        "llama4",
        "<|header_start|>assistant<|header_end|>\n\n",
        PLAIN,
        PYTHON,
        ("[", ", ", "]"),
        one_call=True,
    ),
    "mimo": Spelling(
        "mimo",
        CHATML,
        "<think>" + OPENED,
        tagged(
            "<tool_call>\n<function={name}>\n{arguments}</function>\n</tool_call>",
            "<parameter={key}>{value}</parameter>\n",
        ),
    ),
    "minicpm5": Spelling(
        "minicpm5",
        CHATML + "<think>\n",
        OPENED_LINES,
        whole('<function name="{name}">{arguments}</function>', as_minicpm),
        LINES,
    ),
    "minimax_m3": Spelling(
        "minimax_m3",
        "]~b]ai\n",
        "<mm:think>{reasoning}</mm:think>{content}{calls}",
        whole(f'{M3}<invoke name="{{name}}">{{arguments}}{M3}</invoke>', as_nested_tags),
        (f"{M3}<tool_call>\n", "\n", f"\n{M3}</tool_call>"),
        fit=typed_throughout,
    ),
    "muse": Spelling(
        "muse",
        "<|start|>assistant",
        " to=self<|message|>{reasoning}<|eom|>"
        "<|start|>assistant to=user<|message|>{content}{calls}",
        tagged(
            "<|eom|><|start|>assistant to={name}<|message|><atem:function_calls>\n"
            '<atem:invoke name="{name}">\n{arguments}</atem:invoke>\n</atem:function_calls>',
            '<atem:parameter name="{key}">{value}</atem:parameter>\n',
        ),
    ),
    "olmo3": Spelling(
        "olmo3", CHATML + "<think>", OPENED, PYTHON, ("<function_calls>", "\n", "</function_calls>")
    ),
}


def tool(name, properties):
    """A tool as Chat Completions has it."""
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def message_of(parts):
    """The message that a request's parts add up to. Each call must be whole."""

    def joined(*key):
        return "".join(part[2] for part in parts if part[:2] == key)

    numbers = [part[1] for part in parts if part[0] == "tool_name"]
    calls = [(joined("tool_name", n), json.loads(joined("tool_arguments", n))) for n in numbers]
    return Message(joined("reasoning", 0), joined("content", 0), calls)
