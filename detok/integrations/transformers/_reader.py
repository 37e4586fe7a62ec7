"""A reader's place in a queue that holds the text of one call after another.

A loop that starts in the middle of a call's text either goes on with it, or is meant for a new
call. It takes the new call if there is one. Once the old call is over, the new one's thread may
have been started and not have reached the streamer, and only waiting a moment can tell.
"""

import time

from detok.integrations.transformers._rows import RowText

_NEXT_CALL_SECONDS = 0.5


class Failure(RowText):
    """Comes before a failed call's stop signal. To a reader of `text_queue` it is no text."""

    error: BaseException


class Reader:
    def __init__(self) -> None:
        self.calls_read = 0
        self._reset(is_reading=False)

    def _reset(self, is_reading: bool) -> None:
        self.in_call = is_reading
        self._has_waited = self._is_skipping = False
        self._choose_by: float | None = None
        self._error: BaseException | None = None

    def enter_loop(self, calls_begun: int, call_goes_on: bool) -> None:
        # `"".join` enters twice, and the second time must not cut the wait short.
        if self.in_call and calls_begun > self.calls_read and self._choose_by is None:
            waits = not (call_goes_on or self._has_waited)
            self._has_waited |= waits
            self._choose_by = time.monotonic() + (_NEXT_CALL_SECONDS if waits else 0)

    def is_choosing(self, calls_begun: int, deadline: float) -> bool:
        """Whether it is too soon to say which call the next text is to come from."""
        self.in_call = True
        if self._choose_by is not None:
            self._is_skipping = calls_begun > self.calls_read + 1
            if self._is_skipping or time.monotonic() >= min(self._choose_by, deadline):
                self._choose_by = None
        return self._choose_by is not None

    def wants(self, piece: object) -> bool:
        if isinstance(piece, Failure):
            self._error = piece.error
            return False
        return not self._is_skipping

    def pass_end(self, calls_begun: int, end: type[Exception]) -> None:
        """Raises the call's error or `end`, unless the call was being skipped."""
        error, was_skipping = self._error, self._is_skipping
        self.calls_read = min(self.calls_read + 1, calls_begun)  # a program may add stop signals
        self._reset(is_reading=was_skipping)
        if not was_skipping:
            raise end if error is None else error
