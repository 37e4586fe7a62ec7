"""Which format a model writes, and which of vLLM's own parsers go with it.

Those supply the grammars for `tool_choice`, and tell the engine where reasoning ends.
"""

import weakref
from dataclasses import dataclass, replace
from typing import Any

from detok import FORMATS
from detok._formats import recognise


@dataclass(frozen=True)
class Family:
    format: str
    tool_parser: str
    reasoning_parser: str | None
    opener: str = "<think>"
    """A model whose template does not mention it writes no reasoning."""


_FAMILIES = [
    Family("hermes", "hermes", "qwen3"),
    Family("qwen3_xml", "qwen3_coder", "qwen3"),
    Family("seed_oss", "seed_oss", "seed_oss", "<seed:think>"),
    Family("glm", "glm47", "glm47"),
    Family("minimax_m2", "minimax_m2", "minimax_m2"),
    Family("deepseek_v3", "deepseek_v3", "deepseek_r1"),
    Family("deepseek_v31", "deepseek_v31", "deepseek_v3"),
    Family("deepseek_dsml", "deepseek_v4", "deepseek_v4"),
    Family("kimi_k2", "kimi_k2", "kimi_k2"),
    Family("mistral", "mistral", "mistral", "[THINK]"),
    Family("llama3", "llama3_json", None),
    Family("gemma4", "gemma4", "gemma4", "<|channel>"),
    Family("harmony", "openai", "openai_gptoss", "<|channel|>"),
]
# The spellings of DSML that have a grammar of their own, by their wrapper.
_DSML = {
    "function_calls": Family("deepseek_dsml", "deepseek_v32", "deepseek_v3"),
    "｜DSML｜ calls": Family("deepseek_dsml", "deepseek_v41", "deepseek_v41"),
}

_by_tokenizer: weakref.WeakKeyDictionary[Any, Family] = weakref.WeakKeyDictionary()


def family_of(tokenizer: Any) -> Family:
    """The engine core has only the tokenizer to go by, so the frontend uses no more."""
    if tokenizer is None:
        raise ValueError("the parser 'detok' needs the model's tokenizer")
    if tokenizer not in _by_tokenizer:
        _by_tokenizer[tokenizer] = _find(tokenizer)
    return _by_tokenizer[tokenizer]


def _find(tokenizer: Any) -> Family:
    template = getattr(tokenizer, "chat_template", None) or ""
    if isinstance(template, dict):
        template = "\n".join(template.values())
    tokens = {*tokenizer.get_added_vocab(), *tokenizer.all_special_tokens}
    model_types = () if template else _model_types(tokenizer)
    format = recognise(template or None, model_types, tokens)
    family = next((each for each in _FAMILIES if each.format == format), None)
    if family is None:
        raise ValueError(
            "the parser 'detok' does not know this model's format: its chat template matches none "
            f"of {', '.join(FORMATS)}. Use one of vLLM's parsers"
        )
    if format == "deepseek_dsml":
        for wrapper, spelling in _DSML.items():
            if wrapper in template or spelling.tool_parser in model_types:
                family = spelling
    if family.reasoning_parser == "qwen3":
        # Some Qwen models that never reason have a template that shows past reasoning.
        template = template[template.rfind("add_generation_prompt") + 1 :]
    reasons = family.opener in (template or tokens)
    return family if reasons else replace(family, reasoning_parser=None)


def _model_types(tokenizer: Any) -> tuple[str, ...]:
    from vllm.transformers_utils.repo_utils import get_hf_file_to_dict

    name = getattr(tokenizer, "name_or_path", None)
    config = (name and get_hf_file_to_dict("config.json", name)) or {}
    parts = (config, config.get("text_config") or {})
    return tuple(part["model_type"] for part in parts if "model_type" in part)
