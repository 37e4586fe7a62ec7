"""The format of the served model, and SGLang's own parsers for its family."""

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
from detok._formats import family_of, recognise
from detok.integrations.sglang._vocabs import vocab_for

# SGLang's reasoning parser for each format, then its tool parsers. They supply the grammars.
_FAMILIES = {
    "hermes": ("qwen3", "qwen"),
    "qwen3_xml": ("qwen3", "qwen3_coder"),
    "glm": ("glm45", "glm", "glm47"),
    "minimax_m2": ("minimax", "minimax-m2"),
    "deepseek_v3": ("deepseek-v3", "deepseekv3"),
    "deepseek_v31": ("deepseek-v3", "deepseekv31"),
    "deepseek_dsml": ("deepseek-v4", "deepseekv32", "deepseekv4", "deepseekv41"),
    "kimi_k2": ("kimi_k2", "kimi_k2"),
    "mistral": ("mistral", "mistral"),
    "llama3": ("qwen3", "llama3"),
    "gemma4": ("gemma4", "gemma4"),
    "harmony": ("gpt-oss", "gpt-oss"),
}
# For a family that SGLang lacks. This tool parser has no grammar, so SGLang forces a JSON array.
_OTHER_FAMILY = ("qwen3", "minimax-m2")


class Model:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._vocab = None if tokenizer is None else vocab_for(tokenizer) or detok.load(tokenizer)
        given = _setting(get_serving, "chat_template") or ""
        template = getattr(tokenizer, "chat_template", None)
        if given.endswith(".jinja"):
            template = Path(given).read_text(encoding="utf-8")
        self._template = template if isinstance(template, str) else None
        if self._template:
            format = recognise(self._template, (), ())
        else:
            format = (self._vocab.format if self._vocab else None) or _format_in_files()
        if format is None:
            raise ValueError(
                "detok does not know this model's format, so use another parser. "
                f"It knows {', '.join(detok.FORMATS)}"
            )
        self.format: str = format
        self.reasoning_markers = family_of(format).reasoning
        self._reasoning_name, *self._tool_names = _FAMILIES.get(format, _OTHER_FAMILY)

    def prompt_end(self, prompt: Any) -> str:
        """The last text of a prompt, since only a marker there counts."""
        if isinstance(prompt, str):
            return prompt[-256:]
        return self._vocab.decode(prompt[-32:], False) if self._vocab else ""

    def stock_reasoning_detector(self, **options: Any) -> Any:
        detector = ReasoningParser.DetectorMap[self._reasoning_name](**options)
        if self.format not in _FAMILIES and self.reasoning_markers:
            detector.think_start_token, detector.think_end_token = self.reasoning_markers
            detector.tool_start_token = detector.think_excluded_tokens = None
        return detector

    @functools.cached_property
    def stock_tool_detector(self) -> Any:
        """It is asked only for grammars, so all requests share it."""
        names = self._tool_names
        suggested = self._suggested_tool_parsers() if len(names) > 1 else ()
        name = next((each for each in suggested if each in names), names[0])
        detector = FunctionCallParser([], name, self._tokenizer).detector
        detector.use_full_assistant_constraint = False  # it works only under the name "glm47"
        return detector

    @functools.cached_property
    def may_reason(self) -> bool:
        """SGLang's own parsers take it that every model of their family does."""
        if self.format == "llama3" or not self._template:
            return self.format != "llama3"
        if self.format == "hermes":  # its template may write past reasoning for a model with none
            return template_detection.detect_reasoning_pattern(self._template)[1] is not None
        return self.stock_reasoning_detector().think_end_token in self._template

    @functools.cached_property
    def has_special_markers(self) -> bool:
        """Whether skipping special tokens would take a reasoning marker out of the text."""
        closer = self.stock_reasoning_detector().think_end_token
        ids = self._tokenizer.encode(closer, add_special_tokens=False)
        text = self._tokenizer.decode(ids, skip_special_tokens=True)
        # mistral-common encodes no special token from text.
        return self.format == "mistral" or closer not in text

    def _suggested_tool_parsers(self) -> Iterator[Any]:
        """DeepSeek's are named after the model type. Otherwise SGLang tells by the template."""
        if self.format == "deepseek_dsml" and (path := _setting(get_model, "model_path")):
            config = get_config(path, get_model().trust_remote_code, get_model().revision)
            yield config.model_type.replace("_", "")
        always, toggle = template_detection.detect_reasoning_pattern(self._template)
        detect = template_detection.detect_tool_call_parser
        yield detect(self._template, self._tokenizer, toggle, always)


@functools.lru_cache(maxsize=16)
def model_for(tokenizer: Any) -> Model:
    """Raises `ValueError` if the format is unknown."""
    return Model(tokenizer)


def _format_in_files() -> str | None:
    path = _setting(get_serving, "tokenizer_path")
    return detok.load(path, revision=_setting(get_model, "revision")).format if path else None


def _setting(group: Any, name: str) -> Any:
    try:
        return getattr(group(), name)
    except ValueError:  # a parser that is used outside a server
        return None
