"""`Detokenizer`: one request's policy on top of its stream.

Each id of an update is decoded and checked for stops in turn, and the text is extracted once,
after the last. An update that raises is rolled back. The C types are in `_detokenizer.pxd`.
"""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING

import cython

from detok._parts._errors import describe

if not cython.compiled:
    if not TYPE_CHECKING:
        raise ImportError("detok is not compiled: install it with `pip install .`")

    from collections.abc import Iterable
    from typing import SupportsIndex

    from detok._cimports import (
        Checkpoint,
        DecodeStream,
        FewIds,
        IdBatch,
        Run,
        checked_flag,
        checked_id,
        discard,
        gather,
        is_oversize,
        leave_out,
        matcher_for,
        pending_bytes,
        pending_characters,
        pending_length,
        push,
        push_first,
        read_few,
        release_held,
        restore,
        save,
        step_plain,
        step_run,
        take,
    )
    from detok._parts._types import Ids
    from detok._vocab import Vocab


class Detokenizer:
    """Turns one request's engine updates into text deltas, and applies its stops."""

    _checkpoint: Checkpoint

    def __init__(
        self,
        vocab: Vocab,
        prompt_ids: Ids | None = None,
        *,
        skip_special_tokens: bool = True,
        stop: str | Iterable[str] | None = (),
        stop_token_ids: Iterable[SupportsIndex] | None = (),
        include_stop_str_in_output: bool = False,
        min_tokens: int = 0,
        stop_after: str | SupportsIndex | None = None,
    ) -> None:
        stream = DecodeStream(vocab, prompt_ids, skip_special_tokens)
        batch = IdBatch()
        stops = matcher_for(stop, "stop")
        stop_tokens = _stop_token_set(stop_token_ids)
        include_stop = checked_flag(include_stop_str_in_output, "include_stop_str_in_output")
        floor = _checked_min_tokens(min_tokens)
        matcher, marker_token = stops, None
        if isinstance(stop_after, str):
            matcher = matcher_for(stop_after, "stop_after")
        elif stop_after is not None:
            if not hasattr(stop_after, "__index__"):
                raise TypeError(f"stop_after must be a str or an id, not {describe(stop_after)}")
            matcher, marker_token = None, checked_id(stop_after)
        if stops is None:  # the marker would arm nothing
            matcher = marker_token = None
        watched = 0 if marker_token is None else 1 << marker_token % 64
        for id in stop_tokens:
            watched |= 1 << id % 64

        # Nothing below fails or calls out, so a second `__init__` is all or nothing.
        with cython.critical_section(self):
            self._refuse_if_busy()
            self._ready = False
            self._busy = True
            self._stream, self._batch = stream, batch
            self._stops, self._stop_tokens, self._marker_token = stops, stop_tokens, marker_token
            self._matcher, self._node, self._watched = matcher, 0, watched
            self._armed = stop_after is None
            self._include_stop, self._min_tokens = include_stop, floor
            self._num_tokens = self._sent_characters = 0
            self._counted_tokens = self._counted_characters = 0
            self._cut = self._harmless_special = -1
            self._finish_reason: str | None = None
            self._stop_reason: str | int | None = None
            self._busy = False
            self._ready = True

    def update(self, ids: Ids, finish_reason: str | None = None) -> str:
        """Takes one engine update and returns its one delta, which may be empty."""
        few = cython.declare(FewIds)
        with cython.critical_section(self):
            read_few(ids, cython.address(few))
            if finish_reason is None and self._ready and not self._node:
                text = self._pass_token(few.values[0]) if few.count == 1 else None
                if text is None:
                    text = self._pass_run(cython.address(few))
                if text is not None:
                    self._num_tokens += few.count
                    self._sent_characters += len(text)
                    return text
            return self._update(ids, finish_reason, None)

    def finish(self, reason: str = "length") -> str:
        """Ends the request, and returns the text that was held back."""
        return self.update((), _checked_reason(reason))

    @property
    def finished(self) -> bool:
        with cython.critical_section(self):
            return self._finish_reason is not None

    @property
    def finish_reason(self) -> str | None:
        """Once finished "stop", "length" or "abort"; else None."""
        with cython.critical_section(self):
            return self._finish_reason

    @property
    def stop_reason(self) -> str | int | None:
        """The stop string or stop token that ended the request, else None."""
        with cython.critical_section(self):
            return self._stop_reason

    @property
    def num_tokens(self) -> int:
        """How many ids were consumed, the one that fired a stop included."""
        with cython.critical_section(self):
            return self._num_tokens

    @property
    def unknown_ids(self) -> int:
        """How many of the ids consumed were not in the vocabulary."""
        with cython.critical_section(self):
            return 0 if self._stream is None else self._stream.state.unknown_ids

    def _update_with_offsets(self, ids: Ids, finish_reason: str | None) -> tuple[str, list[int]]:
        offsets: list[int] = []
        with cython.critical_section(self):
            return self._update(ids, finish_reason, offsets), offsets

    # The usual updates: whole tokens, with no stop and no start of one. Any other gives None.

    def _pass_token(self, id: int) -> str | None:
        if self._watches(id):
            return None
        return step_plain(self._stream, id, 0 if self._matcher is None else self._matcher.starts)

    def _pass_run(self, few: FewIds) -> str | None:
        if self._watched:
            for index in range(few.count):
                if self._watches(few.values[index]):
                    return None
        run = cython.declare(Run)
        if not gather(self._stream, few, cython.address(run)):
            return None
        if self._matcher is not None and self._matcher.scan(0, run.bytes, 0, run.length).node:
            return None
        return step_run(self._stream, few, cython.address(run))

    def _refuse_if_busy(self) -> int:
        if self._busy:
            raise RuntimeError("this Detokenizer is in the middle of another call")
        return 0

    def _update(self, ids: Ids, finish_reason: str | None, offsets: list[int] | None) -> str:
        if not self._ready:
            self._refuse_if_busy()
            if self._stream is None:
                raise RuntimeError("this Detokenizer's __init__ has not run")
            return ""
        self._ready = False
        self._busy = True
        save(self._stream, cython.address(self._checkpoint))
        matcher, node, armed, num_tokens = self._matcher, self._node, self._armed, self._num_tokens
        text = None
        try:
            if finish_reason is not None:
                finish_reason = _checked_reason(finish_reason)
            self._batch.load(ids)
            self._consume_batch(finish_reason, offsets)
            text = self._extract()
        finally:
            if text is None:
                restore(self._stream, cython.address(self._checkpoint))
                self._matcher, self._node, self._armed = matcher, node, armed
                self._num_tokens = num_tokens
                self._finish_reason = self._stop_reason = None
                self._cut = self._harmless_special = self._counted_tokens = -1
            self._batch.clear()
            self._busy = False
            self._ready = self._finish_reason is None
        return text

    def _consume_batch(self, finish_reason: str | None, offsets: list[int] | None) -> int:
        batch = self._batch
        count = batch.count
        engine_stop = count - 1 if finish_reason is not None and finish_reason == "stop" else count
        first = 0
        if offsets is not None:
            if self._counted_tokens != self._num_tokens:
                held = pending_characters(self._stream, 0)
                self._counted_characters = self._sent_characters + held
        elif self._matcher is None:
            # With no text to search, the ids before any that may stop go through in one run.
            first = max(engine_stop, 0)
            if self._watched:
                for index in range(first):
                    if self._watches(batch.values[index]):
                        first = index
                        break
            push_first(self._stream, batch, first)
            self._num_tokens += first

        for index in range(first, count):
            start = pending_length(self._stream)
            self._consume(index, index == engine_stop)
            if offsets is not None:
                offsets.append(self._counted_characters)
                self._counted_characters += pending_characters(self._stream, start)
                self._counted_tokens = self._num_tokens
            if self._finish_reason is not None:
                return 0
        if finish_reason is not None:
            self._end(finish_reason, None)
        return 0

    def _consume(self, index: int, is_engine_stop: bool) -> int:
        id = self._batch.values[index]
        watched = self._watches(id)
        self._num_tokens += 1
        if is_engine_stop or (
            watched
            and self._num_tokens > self._min_tokens
            and self._batch.as_int(index) in self._stop_tokens
        ):
            if self._include_stop:
                push(self._stream, id)
                self._matcher = None  # the token goes ahead of a stop string in its own text
            else:
                leave_out(self._stream, id)
            return self._end("stop", self._batch.as_int(index))

        start = pending_length(self._stream)
        skipped = push(self._stream, id)
        if self._matcher is not None:
            self._scan(start)
            if skipped and id != self._harmless_special and self._finish_reason is None:
                self._meet_special(id)
        elif watched and self._batch.as_int(index) == self._marker_token:
            self._arm()
        return 0

    def _watches(self, id: int) -> bool:
        """A quick test that lets most ids skip the look-up among stop tokens."""
        return (self._watched >> (id & 63)) & 1 != 0 or is_oversize(id)

    def _scan(self, start: int) -> int:
        """Searches the pending text from `start` for the marker, and after it for a stop."""
        end = pending_length(self._stream)
        while start < end and self._matcher is not None:
            scan = self._matcher.scan(self._node, pending_bytes(self._stream), start, end)
            self._node, start = scan.node, scan.end
            match = self._matcher.nodes[scan.node].match
            if match < 0:
                break
            if not self._armed:
                self._arm()
            elif self._num_tokens > self._min_tokens:
                self._cut = start if self._include_stop else start - self._matcher.lengths[match]
                self._finish_reason, self._stop_reason = "stop", self._matcher.stops[match]
                break
        return 0

    def _meet_special(self, id: int) -> int:
        """A skipped special token has no text to search, but a stop or the marker may name it."""
        text = self._stream.kernel.special_text(id)
        if text is None or self._matcher is None or not self._matcher.has(text):
            self._harmless_special = id
        elif not self._armed:
            self._arm()
        elif self._num_tokens > self._min_tokens:
            self._end("stop", text)
        return 0

    def _arm(self) -> int:
        """The marker has passed: stop strings count from here."""
        self._matcher, self._node, self._armed = self._stops, 0, True
        self._harmless_special = -1
        return 0

    def _end(self, finish_reason: str, stop_reason: str | int | None) -> int:
        self._finish_reason, self._stop_reason = finish_reason, stop_reason
        start = pending_length(self._stream)
        release_held(self._stream)
        return self._scan(start)  # what the flush adds is output too

    def _extract(self) -> str:
        hold = 0
        if self._cut >= 0:
            hold = pending_length(self._stream) - self._cut
        elif (
            self._node
            and self._armed
            and self._matcher is not None
            and self._finish_reason is None
            and not self._include_stop
        ):
            hold = self._matcher.nodes[self._node].hold
        text = take(self._stream, hold)
        self._sent_characters += len(text)
        if self._finish_reason is not None:
            discard(self._stream)
        return text


def _stop_token_set(stop_token_ids: Iterable[SupportsIndex] | None) -> frozenset[int]:
    if stop_token_ids is None or (type(stop_token_ids) is tuple and not stop_token_ids):
        return frozenset()
    if isinstance(stop_token_ids, str) or not hasattr(stop_token_ids, "__iter__"):
        raise TypeError(f"stop_token_ids must be a list of ids, not {describe(stop_token_ids)}")
    return frozenset([checked_id(id) for id in stop_token_ids])


def _checked_min_tokens(min_tokens: int) -> int:
    if type(min_tokens) is not int:
        if not hasattr(min_tokens, "__index__"):
            raise TypeError(f"min_tokens must be an integer, not {describe(min_tokens)}")
        min_tokens = operator.index(min_tokens)
    if min_tokens < 0:
        raise ValueError(f"min_tokens must not be negative, and is {describe(min_tokens)}")
    return min(min_tokens, sys.maxsize) if min_tokens else 0


def _checked_reason(finish_reason: object) -> str:
    for known in ("stop", "length", "abort"):
        if isinstance(finish_reason, str) and finish_reason == known:
            return known
    error = ValueError if isinstance(finish_reason, str) else TypeError
    raise error(f'a finish reason is "stop", "length" or "abort", not {describe(finish_reason)}')
