"""The formats of the model families."""

from collections.abc import Sequence
from types import MappingProxyType

from detok._formats._format import Format

THINK = "<think>\n$text\n</think>"
HERMES_CALL = '<tool_call>\n{"name": "$name", "arguments": $json}\n</tool_call>'
XML_CALL = "<tool_call>\n<function=$name>\n$arguments</function>\n</tool_call>"
DEEPSEEK_CALL = "<｜tool▁call▁begin｜>$name<｜tool▁sep｜>$json<｜tool▁call▁end｜>"
DEEPSEEK = {"reasoning": THINK, "end": "<｜end▁of▁sentence｜>"}
DEEPSEEK_CALLS = "<｜tool▁calls▁begin｜>$calls<｜tool▁calls▁end｜>"
CHATML = {"reasoning": THINK, "end": "<|im_end|>"}
M3 = "]<]minimax[>["
HUNYUAN = {
    "reasoning": "<think@>$text</think@>",
    "calls": "<tool_calls@>\n$calls\n</tool_calls@>",
    "call": "<tool_call@>$name<tool_sep@>\n$arguments</tool_call@>",
    "argument": "<arg_key@>$key</arg_key@>\n<arg_value@>$value</arg_value@>\n",
    "end": "<｜hy_eos@｜>",
}

_FIELDS: dict[str, dict[str, Sequence[str]]] = {
    "cohere": {
        "reasoning": "<|START_THINKING|>$text<|END_THINKING|>",
        "content": ["<|START_TEXT|>$text<|END_TEXT|>", "<|START_RESPONSE|>$text<|END_RESPONSE|>"],
        "calls": "<|START_ACTION|>[$calls]<|END_ACTION|>",
        "call": '{"tool_call_id": "$skip", "tool_name": "$name", "parameters": $json}',
        "end": "<|END_OF_TURN_TOKEN|>",
    },
    "deepseek_dsml": {  # V4.1 has the spaces, which V3.2 and V4 lack
        **DEEPSEEK,
        "calls": [
            f"<｜DSML｜{name}>\n$calls\n</｜DSML｜{name}>"
            for name in (" calls", " tool_calls", " function_calls")
        ],
        "call": '<｜DSML｜ invoke name="$name">\n$arguments</｜DSML｜ invoke>',
        "argument": [
            f'<｜DSML｜ parameter name="$key"{value}</｜DSML｜ parameter>\n'
            for value in (' string="true">$string', ' string="false">$json', ">$value")
        ],
    },
    "deepseek_v3": {
        **DEEPSEEK,
        "calls": DEEPSEEK_CALLS,
        "call": [
            *(
                f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n{body}<｜tool▁call▁end｜>"
                for body in ("```json\n$json\n```", "```\n$json\n```", "$json")
            ),
            DEEPSEEK_CALL,  # V3.1 has the same model type, so with no template it is taken for V3
        ],
    },
    "deepseek_v31": {**DEEPSEEK, "calls": DEEPSEEK_CALLS, "call": DEEPSEEK_CALL},
    "gemma4": {
        "reasoning": ["<|channel>thought\n$text\n<channel|>", "<|channel>$text<channel|>"],
        "call": [
            "<|tool_call>call:$name{$keywords}<tool_call|>",
            "<|tool_call>call:$name($keywords)<tool_call|>",
        ],
        "quote": '<|"|>',
        "header": "<|channel>",
        "end": ["<turn|>", "<|tool_response>"],
    },
    "glm": {
        "reasoning": THINK,
        "call": "<tool_call>$name\n$arguments</tool_call>",
        "argument": "<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>\n",
        "end": ["<|observation|>", "<|user|>"],
    },
    "harmony": {
        "reasoning": ["<|channel|>analysis<|message|>$text<|end|>", "to=$skip<|message|>$text"],
        "content": [
            "<|channel|>final<|message|>$text<|end|>",
            "<|channel|>commentary<|message|>$text<|end|>",
        ],
        "call": ["to=functions.$name<|message|>$json<|end|>", "to=$name<|message|>$json<|end|>"],
        "header": ["<|start|>assistant", "<|channel|>", "<|constrain|>", "to=assistant", "to=user"],
        "end": ["<|return|>", "<|call|>"],
    },
    "hermes": {"reasoning": THINK, "call": HERMES_CALL, "end": ["<|im_end|>", "<|end_of_text|>"]},
    "hunyuan": {  # the preview's tags have no suffix
        field: [text.replace("@", suffix) for suffix in (":opensource", "")]
        for field, text in HUNYUAN.items()
    },
    "inkling": {
        "reasoning": "<|content_thinking|>$text<|end_message|>",
        "content": "<|content_text|>$text<|end_message|>",
        "call": [
            f'{name}<|content_invoke_tool_json|>{{"name":"$name","args":$json}}<|end_message|>'
            for name in ("$name", "")
        ],
        "header": "<|message_model|>",
        "end": "<|content_model_end_sampling|>",
    },
    "kimi_k2": {
        **CHATML,
        "calls": "<|tool_calls_section_begin|>$calls<|tool_calls_section_end|>",
        "call": "<|tool_call_begin|>$id<|tool_call_argument_begin|>$json<|tool_call_end|>",
        "id": "functions.$name:$skip",
    },
    "kimi_k3": {
        "reasoning": "<|open|>think<|sep|>$text<|close|>think<|sep|>",
        "content": [
            "<|open|>response<|sep|>$text<|close|>response<|sep|>",
            "$text<|close|>message<|sep|>",
        ],
        "calls": "<|open|>tools<|sep|>$calls<|close|>tools<|sep|>",
        "call": [
            f'<|open|>call tool="$name" index="$skip"<|sep|>{body}<|close|>call<|sep|>'
            for body in ("$arguments", '<|open|>json type="object"<|sep|>$json<|close|>json<|sep|>')
        ],
        "argument": [
            f'<|open|>argument key="$key" type={value}<|close|>argument<|sep|>'
            for value in ('"string"<|sep|>$string', '"$skip"<|sep|>$json')
        ],
        "end": "<|end_of_msg|>",
    },
    "lfm2": {
        **CHATML,
        "calls": "<|tool_call_start|>[$calls]<|tool_call_end|>",
        "call": "$name($keywords)",
    },
    "llama3": {
        "calls": ["$calls", "<|python_tag|>$calls"],
        "call": ['{"name": "$name", "parameters": $json}', "$name.call($keywords)"],
        "end": ["<|eot_id|>", "<|eom_id|>"],
    },
    "llama4": {
        "calls": ["[$calls]", "<|python_start|>[$calls]<|python_end|>"],
        "call": ["$name($keywords)", '{"name": "$name", "parameters": $json}'],
        "end": ["<|eot|>", "<|eom|>"],
    },
    "mimo": {**CHATML, "call": XML_CALL, "argument": "<parameter=$key>$value</parameter>\n"},
    "minicpm5": {
        **CHATML,
        "call": '<function name="$name">$arguments</function>',
        "argument": [
            '<param name="$key">$value</param>',
            '<param name="$key"><![CDATA[$string]]></param>',
        ],
    },
    "minimax_m2": {
        "reasoning": THINK,
        "calls": "<minimax:tool_call>\n$calls\n</minimax:tool_call>",
        "call": '<invoke name="$name">\n$arguments</invoke>',
        "argument": '<parameter name="$key">$value</parameter>\n',
        "end": "[e~[",
    },
    "minimax_m3": {
        "reasoning": "<mm:think>$text</mm:think>",
        "calls": f"{M3}<tool_call>\n$calls\n{M3}</tool_call>",
        "call": f'{M3}<invoke name="$name">$arguments{M3}</invoke>',
        "argument": f"{M3}<$key>$value{M3}</$key>",
        "item": f"{M3}<item>$value{M3}</item>",
        "end": "[e~[",
    },
    "mistral": {
        "reasoning": ["[THINK]$text[/THINK]", THINK],
        "calls": ["$calls", "[TOOL_CALLS][$calls]"],
        "call": [
            "[TOOL_CALLS]$name[ARGS]$json",
            "[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$json",
            '{"name": "$name", "arguments": $json, "id": "$id"}',
        ],
        "id": "a1B2c3D4e",
        "end": "</s>",
    },
    "muse": {
        "reasoning": "to=self<|message|>$text<|eom|>",
        "content": "to=$skip<|message|>$text<|eom|>",
        "calls": "<atem:function_calls>\n$calls\n</atem:function_calls>",
        "call": '<atem:invoke name="$name">\n$arguments</atem:invoke>',
        "argument": '<atem:parameter name="$key">$value</atem:parameter>\n',
        "header": "<|start|>assistant",
        "end": "<|eot|>",
    },
    "olmo3": {
        "reasoning": THINK,
        "calls": "<function_calls>$calls</function_calls>",
        "call": "$name($keywords)\n",
        "end": ["<|im_end|>", "<|endoftext|>"],
    },
    "qwen3_xml": {
        **CHATML,
        "call": [XML_CALL, HERMES_CALL],  # these models sometimes write as their forerunners did
        "argument": "<parameter=$key>\n$value\n</parameter>\n",
    },
    "seed_oss": {
        "reasoning": "<seed:think>$text</seed:think>",
        "call": XML_CALL.replace("tool_call", "seed:tool_call"),
        "argument": "<parameter=$key>$value</parameter>\n",
        "end": "<seed:eos>",
    },
    "think": {**CHATML},
}
FORMATS = MappingProxyType({name: Format(**fields) for name, fields in _FIELDS.items()})
