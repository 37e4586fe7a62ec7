"""`Detokenizer`: one request, from ids through markers and stops to one delta for each update.

This is Python, compiled with the types in `_detokenizer.pxd`. Its base class, in `_core/request/`,
takes the options, holds the request and makes each call all or nothing. It also has a shortcut for
the usual update, of whole tokens that come near no stop or marker. Every other runs `_advance`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython

from detok._core import Request

if TYPE_CHECKING:
    from collections.abc import Sequence

    from detok._parts import Part
    from detok._types import Ids


@cython.final
@cython.cclass
class Detokenizer(Request):
    """Turns one request's engine updates into text deltas, and applies its format and stops."""

    def update(self, ids: Ids, finish_reason: str | None = None) -> str:
        """Takes one engine update and returns its one delta of content, which may be empty."""
        return self._content_of(ids, finish_reason)

    def update_parts(self, ids: Ids, finish_reason: str | None = None) -> list[Part]:
        """`update`, with the reasoning, the calls or the other sections too."""
        return self._parts_of(ids, finish_reason)

    def finish(self, reason: str = "length") -> str:
        """Ends the request, and returns the content that was held back."""
        if reason is None:
            raise TypeError('a finish reason is "stop", "length" or "abort", not None')
        return self._content_of((), reason)

    def _advance(
        self, ids: Sequence[int], count: int, reason: str | None, offsets: list[int] | None
    ) -> str | list[Part]:
        """For each id, decodes it and checks the stops. Then hands out one chunk.

        Compiled, `ids` is a C array and `self._at` a struct.
        """
        engine_stop = count - 1 if reason == "stop" else count
        count = min(count, self._max_tokens - self._at.num_tokens)
        index = 0
        while index < count and not self._at.finish:
            if offsets is not None:
                offsets.append(self._at.characters)
            else:
                start, index = index, self._decode_unwatched(ids, index, min(count, engine_stop))
                if index > start:
                    continue
            self._count_id()
            if self._is_stop_token(ids[index], index == engine_stop):
                self._stop_at_token(ids[index])
            else:
                self._decode_and_search(ids[index])
            index += 1
        if not self._at.finish:
            stopped_on_last_id = 0 <= engine_stop < index  # which wins over the limit
            if self._at.num_tokens >= self._max_tokens and not stopped_on_last_id:
                reason = "length"
            if reason is not None:
                self._end(reason, None)
        return self._take_chunk()
