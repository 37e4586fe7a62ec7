"""The streamer that prints or calls back."""

import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any

from transformers import StoppingCriteriaList
from transformers.generation.streamers import BaseStreamer
from transformers.utils import get_json_schema

import detok
from detok.integrations.transformers._generation import Generation
from detok.integrations.transformers._printing import Printer
from detok.integrations.transformers._rows import Row, RowText
from detok.integrations.transformers._settings import Settings, by_name
from detok.integrations.transformers._vocabs import tokenizer_in, vocab_for

_TURN_POLL_SECONDS = 0.01
_turn_lock = threading.Lock()  # global, because a streamer with a lock could not be pickled


class TextStreamer(BaseStreamer):  # type: ignore[misc]
    """Prints the text of `generate` as it comes, or passes each `RowText` to `on_text`.

    `tokenizer` is anything that `detok.load` takes. The stop, section and format options are
    `detok.Detokenizer`'s, and any other goes to the tokenizer's `decode`.
    One streamer serves one `generate` call at a time.
    """

    def __init__(
        self,
        tokenizer: Any,
        skip_prompt: bool = False,
        *,
        on_text: Callable[[RowText], object] | None = None,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        stop: str | Iterable[str] | None = None,
        include_stop_str_in_output: bool = False,
        min_tokens: int = 0,
        stop_after: str | int | None = None,
        sections: Mapping[str, tuple[str | int, str | int | None]] | None = None,
        start_in: str | None = None,
        stop_in: str | Iterable[str] = "content",
        format: str | detok.Format | None = None,
        tools: Iterable[Any] | None = None,
        **decode_kwargs: Any,
    ) -> None:
        self.tokenizer = tokenizer
        self.skip_prompt = skip_prompt
        self._on_text = on_text
        self._skip_special_tokens = skip_special_tokens
        stop = stop if stop is None or isinstance(stop, str) else tuple(stop)
        if tools is not None and not isinstance(tools, Mapping):  # as a chat template takes them
            tools = [get_json_schema(tool) if callable(tool) else tool for tool in tools]
        by_kind = bool(skip_special_tokens or stop or sections or format)
        self._vocab = vocab_for(tokenizer, clean_up_tokenization_spaces, decode_kwargs, by_kind)
        self._new_request = functools.partial(
            detok.Detokenizer,
            self._vocab,
            skip_special_tokens=skip_special_tokens,
            stop=stop,
            include_stop_str_in_output=include_stop_str_in_output,
            min_tokens=min_tokens,
            stop_after=stop_after,
            sections=sections,
            start_in=start_in,
            stop_in=stop_in if isinstance(stop_in, str) else tuple(stop_in),
            format=format,
            tools=tools,
        )
        self._new_request()  # a bad option is refused here, not in generate's thread
        self._printer = Printer(rows=1)
        self._call: Generation | None = None
        self._calls_begun = 0
        self._first_is_cancelled = False

    @property
    def stopping_criteria(self) -> Any:
        """For `generate(stopping_criteria=...)`: ends each row at its stop string."""

        def criterion(input_ids: Any, scores: Any = None, **_: Any) -> Any:
            if (call := self._call) is None or not call.rows:
                raise ValueError("this stopping criterion needs its streamer: pass streamer= too")
            return call.stopped(input_ids)

        return StoppingCriteriaList([criterion])

    def generate(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call `model.generate` with this streamer and its stopping criterion.

        The streamer also learns how rows end from the arguments, and an iterator's reader gets
        any exception.
        """
        call = self._begin(is_wrapped=True)
        try:
            args, named = by_name(model, args)
            kwargs = call.settings.read(model, dict(**named, **kwargs), self.stopping_criteria)
            output = model.generate(*args, streamer=self, **kwargs)
        except BaseException as error:
            self._fail(call, error)
            raise
        if self._call is call:  # a model that ignores its streamer must not hang the reader
            self.end()
        return output

    def cancel(self) -> None:
        """Ends `generate` at its next step. Any thread may call it.

        Before a streamer's first call it counts for that call. Between calls it does nothing.
        """
        self._first_is_cancelled = True
        if (call := self._call) is not None:
            call.cancelled = True

    def put(self, value: Any) -> None:
        """Called by `generate` with the prompt, and then with each step's ids."""
        call = self._call
        # The next call's prompt has the shape of a block of ids, but comes from another thread.
        if not call or call.ended or (value.ndim == 2 and call.rows and call.will_end_elsewhere()):
            call = self._begin(is_wrapped=False)
        elif call.cancelled and call.has_stepped and not call.has_criterion:
            self.end()
            raise CancelledError("the streamer was cancelled")
        for piece in call.step(value) if call.rows else self._start_rows(call, value):
            self.on_finalized_text(piece)

    def end(self) -> None:
        """Called by `generate` when it is done. The streamer can then serve another call."""
        call = self._call
        if call is not None:
            for piece in call.finish():
                self.on_finalized_text(piece)
            call.ended = True
        self.on_finalized_text(RowText(), stream_end=True)
        self._forget(call)

    def on_finalized_text(self, text: RowText, stream_end: bool = False) -> None:
        """Gets each piece, then an empty one with `stream_end`. A subclass may override it."""
        if self._on_text is not None:
            if not stream_end:
                self._on_text(text)
        elif stream_end:
            self._printer.close()
        else:
            self._printer.write(text)

    def _begin(self, is_wrapped: bool) -> Generation:
        """Starts a call, once the one before it is out of the way."""
        call = Generation(Settings(tokenizer_in(self.tokenizer), self._vocab), is_wrapped)
        is_first = not self._calls_begun
        self._calls_begun += 1
        while True:
            with _turn_lock:
                last = self._call
                if not (last and last.will_end_elsewhere() and last.thread.is_alive()):
                    if last:
                        self._fail(last, RuntimeError("generate was called again before its end"))
                    self._call = call
                    break
            time.sleep(_TURN_POLL_SECONDS)
        if is_first and self._first_is_cancelled:
            call.cancelled = True
        return call

    def _start_rows(self, call: Generation, value: Any) -> Iterator[RowText]:
        rows = value.tolist() if value.ndim == 2 else [value.reshape(-1).tolist()]
        call.width, self._printer = len(rows[0]), Printer(len(rows))
        for index, prompt in enumerate(call.settings.without_left_padding(rows)):
            row = Row(index, self._new_request(prompt), call.settings, is_alone=len(rows) == 1)
            call.rows.append(row)
            if not self.skip_prompt:
                yield from row.show_prompt(self._vocab, prompt, self._skip_special_tokens)

    def _fail(self, call: Generation, error: BaseException) -> None:
        """Drops a call that will never reach `end`."""
        if not call.ended:
            call.ended = True
            self._report(error)
        self._forget(call)

    def _report(self, error: BaseException) -> None:
        """The iterators pass the failure on to their reader here."""

    def _forget(self, call: Generation | None) -> None:
        if self._call is call:  # a reader that saw the end may have started the next one
            self._call = None
