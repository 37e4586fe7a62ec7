from collections.abc import Sequence
from typing import Any, final

from detok import Vocab

@final
class RequestDetokenizer:
    def __new__(
        cls,
        vocab: Vocab | None,
        prompt_ids: Sequence[int] | None,
        *,
        skip_special_tokens: bool,
        stop: str | Sequence[str] | None,
        include_stop_str_in_output: bool,
        min_tokens: int,
        resumable: bool,
        copies_ids: bool,
    ) -> RequestDetokenizer: ...
    @property
    def output_token_ids(self) -> list[int]: ...
    def num_output_tokens(self) -> int: ...
    def update(self, new_token_ids: list[int], stop_terminated: bool) -> str | None: ...
    def get_next_output_text(self, finished: bool, delta: bool) -> str: ...

@final
class LogprobDecoder:
    def __new__(cls, strings: list[str], vocab: Vocab | None, tokenizer: Any) -> LogprobDecoder: ...
    def strings(self, ids: list[int]) -> list[str]: ...
    def final_strings(self, rows: list[list[int]]) -> list[str] | None: ...
    def decode(self, ids: list[int]) -> str: ...
