"""The format of the served model, and SGLang's own grammars for its family."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.hf_transformers import get_config
from sglang.srt.parser import template_detection
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_model, get_serving

import detok
from detok._formats._format import spellings
from detok.integrations._common import _models
from detok.integrations.sglang._vocabs import vocab_for

NAME = "detok"

_PLAIN_JSON = "minimax-m2"  # this tool parser has no grammar, so SGLang forces a JSON array
# The parsers whose grammars SGLang uses for each format. The first tells the scheduler at which
# token a grammar takes over from the reasoning, and the others are for calls.
_GRAMMARS = {
    "cohere": ("cohere_command4", "cohere_command4"),
    "deepseek_dsml": ("deepseek-v4", "deepseekv32", "deepseekv4", "deepseekv41"),
    "deepseek_v3": ("deepseek-v3", "deepseekv3"),
    "deepseek_v31": ("deepseek-v3", "deepseekv31"),
    "gemma4": ("gemma4", "gemma4"),
    "glm": ("glm45", "glm", "glm47"),
    "harmony": ("gpt-oss", "gpt-oss"),
    "hermes": ("qwen3", "qwen"),
    "hunyuan": ("hunyuan", _PLAIN_JSON),
    "inkling": ("inkling", "inkling"),
    "kimi_k2": ("kimi_k2", "kimi_k2"),
    "kimi_k3": ("kimi_k3", "kimi_k3"),
    "lfm2": ("qwen3", "lfm2"),
    "llama3": ("qwen3", "llama3"),
    "llama4": ("qwen3", "pythonic"),
    "mimo": ("mimo", "mimo"),
    "minicpm5": ("qwen3", "minicpm5"),
    "minimax_m2": ("minimax", "minimax-m2"),
    "minimax_m3": ("minimax-m3", "minimax-m3"),
    "mistral": ("mistral", "mistral"),
    "muse": ("muse", _PLAIN_JSON),
    "qwen3_xml": ("qwen3", "qwen3_coder"),
}
_OTHER_FORMAT = ("qwen3", _PLAIN_JSON)


class Model(_models.Model):
    def __init__(self, tokenizer: Any, name: str = "") -> None:
        self._tokenizer = tokenizer
        if tokenizer is not None:
            vocab = vocab_for(tokenizer) or detok.load(tokenizer)
        elif path := _setting(get_serving, "tokenizer_path"):
            vocab = detok.load(path, revision=_setting(get_model, "revision"))
        else:
            vocab = detok.TEXT
        given = _setting(get_serving, "chat_template") or ""
        template = Path(given).read_text(encoding="utf-8") if given.endswith(".jinja") else None
        super().__init__(vocab, tokenizer, template, name)
        self._reasoning_name, *self._tool_names = _GRAMMARS.get(self.name or "", _OTHER_FORMAT)

    def waits_for_reasoning(self, prompt_ids: Any, options: Any, guess: bool) -> bool:
        """Whether a grammar must. SGLang's `guess` counts where no template or closer can tell."""
        can_tell = (self.template and self.reasoning_markers) or not self.format.reasoning
        return not self.reasoning_has_ended(prompt_ids, options) or (guess and not can_tell)

    def stock_reasoning_detector(self, **options: Any) -> Any:
        detector = ReasoningParser.DetectorMap[self._reasoning_name](**options)
        if self.name not in _GRAMMARS and self.reasoning_markers:
            detector.think_start_token, detector.think_end_token = self.reasoning_markers
            detector.tool_start_token = detector.think_excluded_tokens = None
        return detector

    @functools.cached_property
    def inline_markers(self) -> tuple[str, str]:
        """What stands around reasoning that stays in the content."""
        first = spellings(self.format, "reasoning")[0]
        return self.reasoning_markers or (first.before, first.after)

    @functools.cached_property
    def tool_parser_name(self) -> str:
        names = self._tool_names
        suggested = self._suggested_tool_parsers() if len(names) > 1 else ()
        return next((each for each in suggested if each in names), names[0])

    @functools.cached_property
    def stock_tool_detector(self) -> Any:
        """It is asked only for grammars, so all requests share it."""
        detector = FunctionCallParser([], self.tool_parser_name, self._tokenizer).detector
        detector.use_full_assistant_constraint = False  # it works only under the name "glm47"
        return detector

    def _suggested_tool_parsers(self) -> Iterator[Any]:
        """Some are named after the model type. Otherwise SGLang tells by the template."""
        if path := _setting(get_model, "model_path"):
            config = get_config(path, get_model().trust_remote_code, get_model().revision)
            yield config.model_type.replace("_", "")
        always, toggle = template_detection.detect_reasoning_pattern(self.template)
        detect = template_detection.detect_tool_call_parser
        yield detect(self.template, self._tokenizer, toggle, always)


model_for = functools.cache(Model)
"""By tokenizer. Raises `ValueError` if the format is unknown."""


def _setting(group: Any, name: str) -> Any:
    try:
        return getattr(group(), name)
    except ValueError:  # a parser that is used outside a server
        return None
