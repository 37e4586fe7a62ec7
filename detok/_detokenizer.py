"""`Detokenizer`: one request, from ids through markers and stops to one delta for each update.

The usual update takes `_shortcut.pxd`. In any other, each id is decoded into the stream's buffer
and passes the stages (`_matching/_flow.pxd`), and the text is taken once, after the last id. A
call that raises goes back to a copy of each stage's state. `_detokenizer.pxd` has the C types.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython

if not cython.compiled and not TYPE_CHECKING:
    raise ImportError("detok is not compiled: install it with `pip install .`")

from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.detok._kernels._kernel import flushed_text
from cython.cimports.detok._matching import _flow as flow
from cython.cimports.detok._matching._markers import make_part, markers_for
from cython.cimports.detok._matching._stops import (
    LENGTH,
    STOP,
    Stops,
    checked_finish,
    finish_name,
    searching,
)
from cython.cimports.detok._moving import options_of, read_request, write_request
from cython.cimports.detok._parts._filters import watches
from cython.cimports.detok._parts._ids import (
    IDS_BETWEEN_SIGNALS,
    FewIds,
    as_int,
    batch_of,
    read_few,
)
from cython.cimports.detok._parts._text import text_bytes, text_length
from cython.cimports.detok._parts._utf8 import count_characters
from cython.cimports.detok._shortcut import Saved, open_shortcut, usual_parts, usual_text
from cython.cimports.detok._stream import (
    copy_stream,
    flush,
    open_stream,
    push,
    push_run,
    restore,
    save,
    settle,
)
from cython.cimports.detok._vocab import checked_vocab

from detok._sections import CONTENT, Part, joined
from detok._stored.request import opened, sealed

if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import SupportsIndex

    from detok._types import Ids, Marker, Sections
    from detok._vocab import Vocab


class Detokenizer:
    """Turns one request's engine updates into text deltas, and applies its sections and stops."""

    _caller: Any
    _shortcut: Any
    _saved: Any
    _parts: Any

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
        stop_after: Marker | None = None,
        max_tokens: int | None = None,
        keep_special: Iterable[Marker] | None = None,
        sections: Sections | None = None,
        start_in: str | None = None,
        stop_in: str | Iterable[str] = "content",
        resume: bytes | None = None,
    ) -> None:
        source = checked_vocab(vocab)
        if resume is not None and prompt_ids is not None:
            raise ValueError("a request that resumes takes no prompt: its state has the context")
        kept = None if keep_special is None else source.kept_tokens(keep_special)
        stream = open_stream(source, prompt_ids, skip_special_tokens, kept)
        stops = cython.cast(Stops, Stops.__new__(Stops)).of(
            stop, stop_token_ids, include_stop_str_in_output, min_tokens, max_tokens, stop_after
        )
        markers = markers_for(source, prompt_ids, sections, start_in, stop_in)
        if markers is not None and stop_after is not None:
            raise ValueError("stop_after cannot go with sections: say where stops count in stop_in")
        if markers is None and not stop_in:
            stops.strings = None
        at, reason = flow.new_progress(stops, markers), None
        if resume is not None:
            with opened(resume, source.fingerprint(), options_of(stream, stops, markers)) as record:
                reason = read_request(stream, stops, markers, cython.address(at), record)
        with cython.critical_section(self):
            self._adopt(source, stream, markers, stops, at, reason)

    def update(self, ids: Ids, finish_reason: str | None = None) -> str:
        """Takes one engine update and returns its one delta of content, which may be empty."""
        few = cython.declare(FewIds)
        read_few(ids, cython.address(few))
        with cython.critical_section(self):
            if finish_reason is None and not self._caller:
                way, at = cython.address(self._shortcut), cython.address(self._at)
                text: str = usual_text(way, at, cython.address(few))
                if text is not None:
                    return text
            return self._update(ids, cython.address(few), finish_reason, None)

    def update_parts(self, ids: Ids, finish_reason: str | None = None) -> list[Part]:
        """`update`, with the text of every section."""
        parts: list[Part] | None = None
        few = cython.declare(FewIds)
        read_few(ids, cython.address(few))
        with cython.critical_section(self):
            if finish_reason is None:
                self._claim(cython.cast(cython.p_void, self))
                try:
                    way, at = cython.address(self._shortcut), cython.address(self._at)
                    parts = usual_parts(way, at, self._markers, cython.address(few))
                finally:
                    self._caller = cython.NULL
            if parts is None:
                parts = []
                self._update(ids, cython.address(few), finish_reason, parts)
            return parts

    def finish(self, reason: str = "length") -> str:
        """Ends the request, and returns the content that was held back."""
        return self.update((), finish_name(checked_finish(reason)))

    @property
    def finished(self) -> bool:
        with cython.critical_section(self):
            return bool(self._at.finish)

    @property
    def finish_reason(self) -> str | None:
        """Once finished "stop", "length" or "abort"; else None."""
        with cython.critical_section(self):
            reason: str | None = finish_name(self._at.finish)
            return reason

    @property
    def stop_reason(self) -> str | int | None:
        """The stop string or stop token that ended the request, else None."""
        with cython.critical_section(self):
            at = cython.address(self._at)
            reason: str | int | None = flow.stop_reason(at, self._stops, self._stop_reason)
            return reason

    @property
    def num_tokens(self) -> int:
        """How many ids were consumed, the one that fired a stop included."""
        with cython.critical_section(self):
            return int(self._at.num_tokens)

    @property
    def unknown_ids(self) -> int:
        """How many of the ids consumed were not in the vocabulary."""
        with cython.critical_section(self):
            return 0 if self._stream is None else self._stream.state.unknown_ids

    @property
    def section(self) -> str:
        """The name of the section that is open."""
        with cython.critical_section(self):
            return CONTENT if self._markers is None else self._markers.section.name

    @property
    def section_tokens(self) -> dict[str, int]:
        """For each section, how many ids arrived while it was open."""
        with cython.critical_section(self):
            count = self._at.num_tokens
            return {CONTENT: count} if self._markers is None else self._markers.count_tokens(count)

    @property
    def holds_text(self) -> bool:
        """Whether any decoded text is waiting to be sent."""
        with cython.critical_section(self):
            self._claim(cython.cast(cython.p_void, self))
            try:
                return not self._at.finish and bool(
                    text_length(self._text)
                    or flushed_text(self._stream.kernel, cython.address(self._stream.state))
                )
            finally:
                self._release(True)

    def state(self) -> bytes:
        """The request as bytes, for `Detokenizer(vocab, resume=..., **same_options)`."""
        twin = cython.declare(Detokenizer, self.__copy__())  # which no other call can change
        stream, stops, markers = twin._stream, twin._stops, twin._markers
        fields = write_request(stream, stops, markers, cython.address(twin._at), twin.stop_reason)
        return sealed(twin._vocab.fingerprint(), options_of(stream, stops, markers), fields)

    def __copy__(self) -> Detokenizer:
        twin: Detokenizer = cython.cast(Detokenizer, Detokenizer.__new__(Detokenizer))
        with cython.critical_section(self):
            self._claim(cython.cast(cython.p_void, self))
            try:
                stream = copy_stream(self._stream)
                markers = None if self._markers is None else self._markers.copy()
                twin._adopt(self._vocab, stream, markers, self._stops, self._at, self._stop_reason)
            finally:
                self._release(True)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Detokenizer:
        return self.__copy__()

    def _adopt(
        self, vocab: Any, stream: Any, markers: Any, stops: Any, at: Any, reason: str | int | None
    ) -> int:
        """Nothing here fails half way, so a second `__init__` is all or nothing."""
        if self._caller:
            raise RuntimeError("this Detokenizer is in the middle of another call")
        self._caller = cython.cast(cython.p_void, self)  # what is replaced may have a finalizer
        self._at, self._stop_reason, self._markers, self._stops = at, reason, markers, stops
        self._vocab, self._stream, self._text = vocab, stream, stream.state.text
        self._open_shortcut()
        self._caller = cython.NULL
        return 0

    def _open_shortcut(self) -> None:
        way, at = cython.address(self._shortcut), cython.address(self._at)
        open_shortcut(way, at, self._stream, self._stops, self._markers)

    # One call: claim the request, advance it, extract its text, and release it.

    def _update(
        self, ids: Ids, few: Any, finish_reason: str | None, parts: list[Part] | None
    ) -> str:
        self._claim(cython.cast(cython.p_void, self))
        saved, done = cython.declare(Saved), False
        try:
            if self._at.finish:
                return ""
            finish = 0 if finish_reason is None else checked_finish(finish_reason)
            self._save(cython.address(saved))
            if few.count >= 0:
                self._advance(few.values, few.count, None, finish)
            else:
                batch = batch_of(ids)
                self._advance(batch.values, batch.count, batch.oversize, finish)
                del batch
            text = self._extract(parts)
            if self._at.num_tokens - saved.at.num_tokens > IDS_BETWEEN_SIGNALS:
                PyErr_CheckSignals()  # or Ctrl-C would raise just after, with the text lost
            done = True
            return text
        finally:
            self._release(done)

    def _claim(self, caller: Any) -> int:
        if self._caller:
            raise RuntimeError("this Detokenizer is in the middle of another call")
        if self._stream is None:
            raise RuntimeError("this Detokenizer's __init__ has not run")
        self._caller = caller
        return 0

    def _save(self, room: Any) -> None:
        """What `_release` can go back to. `room` must last until then."""
        room.at, self._saved_markers = self._at, self._markers
        save(self._stream, cython.address(room.stream))
        self._saved, self._shortcut.until = room, 0

    def _release(self, keep: bool) -> None:
        if self._saved:
            if keep:
                taken = text_length(self._text) if self._at.finish else self._at.sent
                self._at.characters += count_characters(text_bytes(self._text), taken)
                self._at.sent, self._at.stops.searched = 0, max(self._at.stops.searched - taken, 0)
                settle(self._stream, cython.address(self._saved.stream), taken)
            else:
                self._at, self._markers = self._saved.at, self._saved_markers
                restore(self._stream, cython.address(self._saved.stream))
            self._saved, self._saved_markers, self._parts = cython.NULL, None, None
            self._open_shortcut()
        self._caller = cython.NULL

    def _advance(self, ids: Any, count: int, oversize: list[int] | None, finish: int) -> int:
        """Consumes the ids, or those up to the one that ends the request."""
        if self._markers is not None and self._parts is None:
            self._markers, self._parts = self._markers.copy(), []
        index, engine_stop = 0, count - 1 if finish == STOP else count
        count = min(count, max(self._stops.max_tokens - self._at.num_tokens, 0))
        while index < count and not self._at.finish:
            run = self._plain_run(ids + index, min(count, engine_stop) - index)
            if run:
                push_run(self._stream, ids + index, run)
                self._at.num_tokens += run
                self._at.stops.searched = text_length(self._text)
            else:
                self._consume(ids[index], oversize, index == engine_stop)
                if self._at.num_tokens % IDS_BETWEEN_SIGNALS == 0:
                    PyErr_CheckSignals()
            index += run or 1
        if self._at.num_tokens >= self._stops.max_tokens:
            finish = LENGTH
        return self._end(finish, None) if finish and not self._at.finish else 0

    def _plain_run(self, ids: Any, count: int) -> int:
        """With no text to search, how many ids can be decoded at once: those that cannot stop."""
        if self._markers is not None or searching(self._stops, cython.address(self._at.stops)):
            return 0
        for index in range(count if self._stops.watch.bits else 0):
            if watches(cython.address(self._stops.watch), ids[index]):
                return index
        return count

    def _consume(self, id: int, oversize: list[int] | None, is_engine_stop: bool) -> int:
        at = cython.address(self._at)
        at.num_tokens += 1
        watched = watches(cython.address(self._stops.watch), id)
        may_fire = flow.may_fire(at, self._stops)
        if is_engine_stop or (
            watched and may_fire and self._stops.is_stop_token(as_int(id, oversize))
        ):
            at.finish = STOP
            at.stops.counts &= not self._stops.shows_stop  # it wins over a string in its text
            self._decode(id, self._stops.shows_stop)
            return self._end(STOP, as_int(id, oversize))

        hidden, state = self._decode(id, True), cython.address(at.stops)
        if watched:
            self._stops.meet_token(state, as_int(id, oversize))
        if hidden and id != state.harmless_special and searching(self._stops, state):
            text = self._stream.kernel.special_text(id)
            if self._stops.meet_special(state, id, text, may_fire):
                self._end(STOP, text)
        return 0

    def _decode(self, id: int, shown: bool) -> bool:
        """Passes one id through the stages. True if it may be a special token that was skipped."""
        at, text, symbol = cython.address(self._at), self._text, None
        if self._markers is not None and self._markers.symbol_of(self._stream.kernel, id):
            self._flush()  # what waits to be decoded belongs before the marker
            if at.fired:
                return False
            symbol = self._markers.symbol_of(self._stream.kernel, id)
        start = text_length(text)
        skipped: bool = shown and push(self._stream, id)
        if not shown:
            self._stream.state.unknown_ids += not self._stream.kernel.knows(id)
        if symbol is None:
            flow.pass_text(at, text, self._stops, self._markers, self._parts, start)
        else:
            flush(self._stream)
            skipped &= not self._markers.scan_token(symbol, text_length(text) - start)
            flow.pass_cleared(at, text, self._stops, self._markers, self._parts, text_length(text))
        return skipped and not at.fired

    def _flush(self) -> int:
        at, start = cython.address(self._at), text_length(self._text)
        flush(self._stream)
        flow.pass_text(at, self._text, self._stops, self._markers, self._parts, start)
        return 0

    def _end(self, finish: int, stop_reason: str | int | None) -> int:
        """What finishing releases is output too, so a stop string in it still fires."""
        at, text = cython.address(self._at), self._text
        if not at.fired:
            self._flush()
        if self._markers is not None and not at.fired:
            self._markers.give_up()
            flow.pass_cleared(at, text, self._stops, self._markers, self._parts, text_length(text))
        if not at.fired:
            at.finish, self._stop_reason = finish, stop_reason
        return 0

    def _extract(self, parts: list[Part] | None) -> str:
        """The content that is due. All that is due is added to `parts`, unless that is None."""
        text: str = flow.take_due(cython.address(self._at), self._text, self._stops)
        if self._parts:
            found = joined([*self._parts, make_part(self._markers, text)] if text else self._parts)
            self._parts = []
            if parts is not None:
                parts += found
            return "".join([part.text for part in found if part.section == CONTENT])
        if text and parts is not None:
            parts.append(make_part(self._markers, text))
        return text if self._markers is None or self._markers.section.index == 0 else ""
