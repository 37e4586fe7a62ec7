from collections.abc import Callable, Sequence
from typing import Self, SupportsFloat, SupportsIndex, final

from detok._detokenizer import Detokenizer
from detok._types import IdArray, IdRows, Ids

@final
class ChatStream:
    def __new__(
        cls,
        request: Detokenizer,
        id: str | None = None,
        model: str = "",
        created: SupportsIndex | None = None,
        index: SupportsIndex = 0,
        parse_tool_call: Callable[[str], tuple[str, str] | None] | None = None,
    ) -> Self: ...
    def update(
        self,
        ids: Ids,
        finish_reason: str | None = None,
        logprobs: tuple[IdRows, Sequence[Sequence[SupportsFloat]] | IdArray] | None = None,
    ) -> bytes: ...
    def usage(self, prompt_tokens: SupportsIndex) -> bytes: ...
