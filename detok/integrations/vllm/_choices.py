"""Keeps stock's generators up to date with the ids that go past them.

They hold their counts and parsers in local lists, with an item for each choice. `variables` are
those locals, so a release that renames one fails its trial.
"""

from collections.abc import Mapping
from typing import Any


class ChatChoice:
    def __init__(self, variables: Mapping[str, Any], state: Any) -> None:
        self._processor = variables["processors"][state.request_index]
        self._parser = self._processor.parser
        self._prompt_ids = state.prompt_token_ids
        counts_reasoning = variables["self"]._include_reasoning_tokens_details
        ids = variables["generated_token_ids"][state.request_index]
        self._ids = ids if counts_reasoning else None

    def advance(self, text: str, ids: list[int]) -> Any:
        """Returns the text, or with a parser its `DeltaMessage` or None."""
        if self._parser is None:
            self._processor.num_output_tokens += len(ids)
            return text
        if self._ids is not None:
            self._ids.extend(ids)
        return self._processor.step(text, ids, None, self._prompt_ids).delta

    def reasoning_tokens(self) -> int:
        return int(self._parser.count_reasoning_tokens(tuple(self._ids or ())))


class CompletionChoice:
    def __init__(self, variables: Mapping[str, Any], state: Any) -> None:
        self._index = state.request_index
        self._counts = variables["previous_num_tokens"]
        self.text_offsets = variables["next_text_offsets"]

    def advance(self, text: str, ids: list[int]) -> str:
        self._counts[self._index] += len(ids)
        return text
