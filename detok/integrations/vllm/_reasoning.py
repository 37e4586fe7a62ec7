"""Tells the engine core where reasoning ends, which is where a grammar begins."""

from collections.abc import Iterable, Sequence
from typing import Any

from vllm.parser.engine.parser_engine import ReasoningEnd
from vllm.reasoning import ReasoningParser

from detok.integrations.vllm._models import model_of

_CLOSER_IDS = 32  # a closer that is no single token is looked for in this many


class Reasoning(ReasoningParser):  # type: ignore[misc]
    """It reads no text: `DetokParser` does."""

    # The base has these as properties that cannot be set.
    reasoning_start_str: str | None = None
    reasoning_end_str: str | None = None
    reasoning_end_token_ids: frozenset[int] = frozenset()
    implicit_reasoning_end_token_ids: frozenset[int] = frozenset()

    def __init__(self, tokenizer: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(tokenizer, *args, **kwargs)
        model = self._model = model_of(tokenizer)
        self._options = kwargs.get("chat_template_kwargs") or {}
        self.reasoning_start_str, self.reasoning_end_str = model.reasoning_markers or (None, None)
        if model.closer_ids:
            self.reasoning_end_token_ids = model.closer_ids | model.opener_ids
            self.implicit_reasoning_end_token_ids = model.opener_ids - model.closer_ids

    def find_reasoning_end(self, token_ids: Sequence[int]) -> Any:
        if not (ends := self.reasoning_end_token_ids):
            return None
        for at, id in enumerate(token_ids):
            if id in ends:
                return ReasoningEnd(at, id in self.implicit_reasoning_end_token_ids)
        return ReasoningEnd(len(token_ids), False)

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        if self._model.reasoning_parser is not None:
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
