"""Tells the engine core where reasoning ends, which is where a grammar begins."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from vllm.parser.engine.parser_engine import ReasoningEnd
from vllm.reasoning import ReasoningParser

from detok._formats._format import spellings
from detok.integrations._common._models import Model
from detok.integrations.vllm._families import model_of

_CLOSER_IDS = 32  # a closer that is no single token is looked for in this many


class Reasoning(ReasoningParser):  # type: ignore[misc]
    """It reads no text: `DetokParser` does."""

    def __init__(self, tokenizer: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(tokenizer, *args, **kwargs)
        self._model, self._family = model_of(tokenizer)
        self._options = kwargs.get("chat_template_kwargs") or {}
        self._markers = self._model.reasoning_markers or (None, None)

    @property
    def reasoning_start_str(self) -> str | None:
        return self._markers[0]

    @property
    def reasoning_end_str(self) -> str | None:
        return self._markers[1]

    @property
    def reasoning_end_token_ids(self) -> frozenset[int]:
        closer, calls = _end_ids(self._model)
        return closer and closer | calls

    @property
    def implicit_reasoning_end_token_ids(self) -> frozenset[int]:
        return self.reasoning_end_token_ids - _end_ids(self._model)[0]

    def find_reasoning_end(self, token_ids: Sequence[int]) -> Any:
        if not (ends := self.reasoning_end_token_ids):
            return None
        for at, id in enumerate(token_ids):
            if id in ends:
                return ReasoningEnd(at, id in self.implicit_reasoning_end_token_ids)
        return ReasoningEnd(len(token_ids), False)

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        if self._family.reasoning_parser is not None:
            return True
        return self._model.reasoning_has_ended(input_ids, self._options)

    def is_reasoning_end_streaming(
        self, input_ids: Sequence[int], delta_ids: Iterable[int]
    ) -> bool:
        if ends := self.reasoning_end_token_ids:
            return not ends.isdisjoint(delta_ids)
        # A closer that ended before these ids is the prompt's.
        new, decode = len([*delta_ids]), self._model.vocab.decode
        last = [*input_ids[-new - _CLOSER_IDS :]]
        closer = self.reasoning_end_str or ""
        return decode(last, False).count(closer) > decode(last[:-new], False).count(closer)

    def _never_asked(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("the parser 'detok' reads ids, through ParserManager.get_parser")

    extract_content_ids = extract_reasoning = extract_reasoning_streaming = _never_asked


@functools.lru_cache(maxsize=16)
def _end_ids(model: Model) -> tuple[frozenset[int], frozenset[int]]:
    """The closer's token, and those that open calls. Either may be missing."""
    tokens = model.vocab._added_tokens()
    closer = tokens.get(model.reasoning_markers[1], ()) if model.reasoning_markers else ()
    calls = spellings(model.format, "calls") or spellings(model.format, "call")
    openers = [text for text in tokens if any(each.before.startswith(text) for each in calls)]
    return frozenset(closer), frozenset(id for text in openers for id in tokens[text])
