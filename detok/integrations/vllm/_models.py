"""The served model, and the parsers of vLLM's that have the grammars for its format."""

import functools
import os
from typing import Any

from vllm.renderers.chat_utils.chat_template import load_chat_template
from vllm.tool_parsers import ToolParserManager
from vllm.transformers_utils.repo_utils import get_hf_file_to_dict

import detok
from detok._formats._format import spellings
from detok.integrations._common._models import Model

TEMPLATE_VARIABLE = "DETOK_VLLM_CHAT_TEMPLATE"
"""Carries `--chat-template` to the engine core, which is told nothing of it."""

# By the format's name.
_TOOL_PARSERS = {
    "deepseek_dsml": "deepseek_v4",
    "deepseek_v3": "deepseek_v3",
    "deepseek_v31": "deepseek_v31",
    "glm": "glm47",
    "harmony": "openai",
    "hermes": "hermes",
    "kimi_k2": "kimi_k2",
    "kimi_k3": "kimi_k3",
    "llama3": "llama3_json",
    "mimo": "mimo",
    "minimax_m2": "minimax_m2",
    "mistral": "mistral",
    "qwen3_xml": "qwen3_coder",
}
# The spellings of DSML that have a grammar of their own, by their wrapper.
_DSML = {"function_calls": "deepseek_v32", "｜DSML｜ calls": "deepseek_v41"}


class ServedModel(Model):
    """With no `tool_parser`, a call is forced as plain JSON. It has a `reasoning_parser` only if
    its grammars span the reasoning too."""

    def __init__(self, tokenizer: Any) -> None:
        if tokenizer is None:
            raise ValueError("the parser 'detok' needs the model's tokenizer")
        template = load_chat_template(os.environ.get(TEMPLATE_VARIABLE))
        is_mistral = type(tokenizer).__module__ == "vllm.tokenizers.mistral"
        vocab = detok.load(tokenizer.tokenizer if is_mistral else tokenizer)
        super().__init__(vocab, tokenizer, template)
        parser = _TOOL_PARSERS.get(self.name or "")
        if parser == "deepseek_v4":
            types = [] if self.template else _model_types(tokenizer)
            for wrapper, name in _DSML.items():
                parser = name if wrapper in self.template or name in types else parser
        self.tool_parser = parser if parser in ToolParserManager.list_registered() else None
        self.reasoning_parser = "openai_gptoss" if self.tool_parser == "openai" else None

        # The tokens that end reasoning: its closer, and those that open a call.
        tokens, markers = self.vocab._added_tokens(), self.reasoning_markers
        calls = spellings(self.format, "calls") or spellings(self.format, "call")
        openers = [text for text in tokens if any(each.before.startswith(text) for each in calls)]
        self.closer_ids = frozenset(tokens.get(markers[1], ()) if markers else ())
        self.opener_ids = frozenset(id for text in openers for id in tokens[text])


model_of = functools.cache(ServedModel)


def _model_types(tokenizer: Any) -> list[str | None]:
    name = getattr(tokenizer, "name_or_path", None)
    config = (name and get_hf_file_to_dict("config.json", name)) or {}
    return [part.get("model_type") for part in (config, config.get("text_config") or {})]
