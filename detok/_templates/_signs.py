"""The signs of each family, for a model that has no template or one that renders no calls."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple


class Signs(NamedTuple):
    template: Sequence[str]
    """A template needs all of these texts."""
    model_types: Sequence[str] = ()
    """These two count only for a model with no template. It needs all of `tokens`."""
    tokens: Sequence[str] = ()


# The first that fits counts, since a model may have the signs of two.
_SIGNS = {
    "minimax_m3": Signs(["]<]minimax[>["], ["minimax_m3", "minimax_m3_vl"], ["]<]minimax[>["]),
    "minimax_m2": Signs(["<minimax:tool_call>"], ["minimax_m2"]),
    "muse": Signs(["<atem:invoke"], ["muse_glimmer", "muse_spark"]),
    "kimi_k3": Signs(["<|open|>", "<|sep|>"], ["kimi_k3"], ["<|open|>", "<|end_of_msg|>"]),
    "kimi_k2": Signs(
        ["<|tool_call_argument_begin|>"], ["kimi_k25"], ["<|tool_call_argument_begin|>"]
    ),
    "deepseek_dsml": Signs(["｜DSML｜"], ["deepseek_v32", "deepseek_v4"], ["｜DSML｜"]),
    "deepseek_v3": Signs(["<｜tool▁sep｜>", "```json"], ["deepseek_v3"]),
    "deepseek_v31": Signs(["<｜tool▁sep｜>"]),
    "gemma4": Signs(["<|tool_call>"], ["gemma4"]),
    "harmony": Signs(["<|channel|>", "<|message|>"], ["gpt_oss"], ["<|channel|>", "<|message|>"]),
    "inkling": Signs(
        ["<|content_invoke_tool_json|>"], ["inkling"], ["<|content_invoke_tool_json|>"]
    ),
    "cohere": Signs(["<|START_ACTION|>"], ["cohere2_moe"], ["<|START_ACTION|>"]),
    "mistral": Signs(["[TOOL_CALLS]"], tokens=["[TOOL_CALLS]"]),
    "hunyuan": Signs(["<tool_sep", "<arg_key"], ["hy_v3"], ["<tool_sep>", "<arg_key>"]),
    "glm": Signs(["<arg_key>"], ["glm4_moe", "glm_moe_dsa"], ["<arg_key>"]),
    "seed_oss": Signs(["<seed:tool_call>"], ["seed_oss"]),
    "minicpm5": Signs(["<function name=", "<param name="], ["minicpm5_moe"]),
    "mimo": Signs(["<parameter=", "MiMo"], ["mimo_v2", "mimo_v2_flash"]),
    "qwen3_xml": Signs(
        ["<tool_call>", "<function=", "<parameter="], ["qwen3_5", "qwen3_5_moe", "qwen4"]
    ),
    "lfm2": Signs(["<|tool_call_start|>"], ["lfm2", "lfm2_moe"], ["<|tool_call_start|>"]),
    "olmo3": Signs(["<|im_start|>", "<function_calls>"], ["olmo3"]),
    "hermes": Signs(["<tool_call>", '"arguments"'], ["qwen2", "qwen3"]),
    "llama4": Signs(["<|python_start|>"], ["llama4", "llama4_text"], ["<|python_start|>"]),
    "llama3": Signs(["<|start_header_id|>", '"parameters": ']),
}
_THINKING = "(?i:think|thought|reason)"
_THINK_TAG = rf"[<\[◁]\|?/?[\w:]{{0,20}}{_THINKING}[\w:]{{0,20}}\|?[>\]▷]"


def family_of_template(source: str) -> str | None:
    source = source.replace('\\"', '"')
    fitting = (name for name, it in _SIGNS.items() if all(text in source for text in it.template))
    return next(fitting, None)


def family_of_model(model_types: Collection[str], tokens: Collection[str]) -> str | None:
    for name, signs in _SIGNS.items():
        has_tokens = signs.tokens and all(token in tokens for token in signs.tokens)
        if has_tokens or any(kind in signs.model_types for kind in model_types):
            return name
    return None


def reasoning_keys(source: str) -> list[str]:
    """The names in a template under which it may look for a message's reasoning."""
    name = rf"""[.'"](\w{{0,20}}(?:{_THINKING}|analysis|plan|scratch)\w{{0,20}})"""
    return [*dict.fromkeys(re.findall(name, source))][:16]


def think_pairs(text: str, opened: str = "") -> Iterator[tuple[str, str]]:
    """The markers of reasoning that a text mentions. `opened` is what only a prompt ends with."""
    if (closer := re.sub(r"^(\W+)(?=\w)", r"\1/", opened)) != opened and closer in text:
        yield opened, closer
    for tag in (tags := dict.fromkeys(re.findall(_THINK_TAG, text))):
        for closing, opening in (("/", ""), ("end", "begin"), ("end", "start"), ("END", "START")):
            if (opener := tag.replace(closing, opening)) != tag and (not opening or opener in tags):
                yield opener, tag
    # A template drops the reasoning of past turns by splitting their content at its closer.
    for closer in re.findall(r"""split\(['"]([^'"\\]{4,40})['"]\)\[-1\]""", text):
        if opened and closer not in opened:
            yield opened, closer
