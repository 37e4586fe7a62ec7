"""The served model, and the parsers of vLLM's that have the grammars for its format."""

import os
import weakref
from typing import Any, NamedTuple

from vllm.renderers.chat_utils.chat_template import load_chat_template
from vllm.tool_parsers import ToolParserManager

import detok
from detok.integrations._common._models import Model

TEMPLATE_VARIABLE = "DETOK_VLLM_CHAT_TEMPLATE"
"""Carries `--chat-template` to the engine core, which is told nothing of it."""


class Family(NamedTuple):
    tool_parser: str | None
    """With None, a call is forced as plain JSON."""

    reasoning_parser: str | None = None
    """Only for a grammar that spans the reasoning too."""


_FAMILIES = {
    "deepseek_dsml": Family("deepseek_v4"),
    "deepseek_v3": Family("deepseek_v3"),
    "deepseek_v31": Family("deepseek_v31"),
    "glm": Family("glm47"),
    "harmony": Family("openai", "openai_gptoss"),
    "hermes": Family("hermes"),
    "kimi_k2": Family("kimi_k2"),
    "kimi_k3": Family("kimi_k3"),
    "llama3": Family("llama3_json"),
    "mimo": Family("mimo"),
    "minimax_m2": Family("minimax_m2"),
    "mistral": Family("mistral"),
    "qwen3_xml": Family("qwen3_coder"),
}
# The spellings of DSML that have a grammar of their own, by their wrapper.
_DSML = {"function_calls": "deepseek_v32", "｜DSML｜ calls": "deepseek_v41"}

_by_tokenizer: weakref.WeakKeyDictionary[Any, tuple[Model, Family]] = weakref.WeakKeyDictionary()


def model_of(tokenizer: Any) -> tuple[Model, Family]:
    if tokenizer is None:
        raise ValueError("the parser 'detok' needs the model's tokenizer")
    if tokenizer not in _by_tokenizer:
        is_mistral = type(tokenizer).__module__ == "vllm.tokenizers.mistral"
        template = load_chat_template(os.environ.get(TEMPLATE_VARIABLE))
        template = template or getattr(tokenizer, "chat_template", None)
        if isinstance(template, dict):
            template = template.get("tool_use") or template.get("default")
        model = Model(detok.load(tokenizer.tokenizer if is_mistral else tokenizer), template)
        _by_tokenizer[tokenizer] = model, _family(model, tokenizer)
    return _by_tokenizer[tokenizer]


def _family(model: Model, tokenizer: Any) -> Family:
    family = _FAMILIES.get(model.name or "", Family(None))
    if family.tool_parser == "deepseek_v4":
        types = () if model.template else _model_types(tokenizer)
        for wrapper, name in _DSML.items():
            if wrapper in model.template or name in types:
                family = Family(name)
    return family if family.tool_parser in ToolParserManager.list_registered() else Family(None)


def _model_types(tokenizer: Any) -> tuple[str, ...]:
    from vllm.transformers_utils.repo_utils import get_hf_file_to_dict

    name = getattr(tokenizer, "name_or_path", None)
    config = (name and get_hf_file_to_dict("config.json", name)) or {}
    parts = (config, config.get("text_config") or {})
    return tuple(part["model_type"] for part in parts if "model_type" in part)
