"""The streamer that prints or calls back, and its stopping criterion."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from transformers import StoppingCriteria, StoppingCriteriaList
from transformers.generation.streamers import BaseStreamer

import detok
from detok.integrations.transformers._batch import Batch
from detok.integrations.transformers._echo import PromptEcho
from detok.integrations.transformers._rows import Markers, RowText
from detok.integrations.transformers._vocabs import vocab_for
from detok.integrations.transformers._watch import GenerateCall, current_generate


class TextStreamer(BaseStreamer):  # type: ignore[misc]
    """Prints the text of `generate` as it comes, or passes each `RowText` to `on_text`.

    `tokenizer` is anything that `detok.load` takes. The stop options are `detok.Detokenizer`'s.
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
    ) -> None:
        self.tokenizer = tokenizer
        self.skip_prompt = skip_prompt
        self._on_text = on_text
        self._vocab = vocab_for(tokenizer, clean_up_tokenization_spaces)
        self._skip_special_tokens = skip_special_tokens
        self._new_detokenizer = functools.partial(
            detok.Detokenizer,
            self._vocab,
            skip_special_tokens=skip_special_tokens,
            stop=stop if stop is None or isinstance(stop, str) else tuple(stop),
            include_stop_str_in_output=include_stop_str_in_output,
            min_tokens=min_tokens,
            stop_after=stop_after,
        )
        self._new_detokenizer()  # a bad option is refused here, not in generate's thread
        self._batch: Batch | None = None
        self._call: GenerateCall | None = None
        self._lines: list[str] = []  # each row's text since its last printed line
        self._given_markers: Markers | None = None  # these two are known only in `generate`
        self._prompt_mask: Any = None

    @property
    def stopping_criteria(self) -> Any:
        """For `generate(stopping_criteria=...)`: ends each row at its stop string."""
        return StoppingCriteriaList([_RowsStopped(self)])

    def generate(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call `model.generate` with this streamer and its stopping criterion.

        The streamer also learns the end tokens and the padding from the arguments, and an
        iterator's reader gets any exception.
        """
        self._drop_failed_call()
        try:
            ends, pads = (_setting(f"{kind}_token_id", model, kwargs) for kind in ("eos", "pad"))
            self._given_markers = Markers(ends, pads, certain=True)
            if not model.config.is_encoder_decoder:
                self._prompt_mask = kwargs.get("attention_mask")
            criteria = self.stopping_criteria
            criteria += kwargs.pop("stopping_criteria", None) or ()
            return model.generate(*args, streamer=self, stopping_criteria=criteria, **kwargs)
        except BaseException as error:
            self._fail(error)
            raise

    def put(self, value: Any) -> None:
        """Called by `generate` with the prompt, and then with each step's ids."""
        if value.ndim == 2 and self._is_new_prompt():
            self._drop_failed_call()
        batch = self._batch
        if batch is None:
            batch = self._start(value)
        else:
            batch.put(value)
        self._send(batch)

    def end(self) -> None:
        """Called by `generate` when it is done. The streamer can then serve another call."""
        if self._batch is not None:
            self._batch.finish()
            self._send(self._batch)
        self._forget_call()  # first: a reader that sees the end may start the next call at once
        self.on_finalized_text(RowText(), stream_end=True)

    def on_finalized_text(self, text: RowText, stream_end: bool = False) -> None:
        """Gets each piece, then an empty one with `stream_end`. A subclass may override it."""
        if self._on_text is not None:
            if not stream_end:
                self._on_text(text)
        elif len(self._lines) <= 1:
            print(text, end="\n" if stream_end else "", flush=True)
        else:
            self._print_whole_lines(text)

    def _print_whole_lines(self, text: RowText) -> None:
        *lines, rest = (self._lines[text.row] + text).split("\n")
        if text.finish_reason and rest:
            lines, rest = [*lines, rest], ""
        self._lines[text.row] = rest
        for line in lines:
            print(f"[{text.row}] {line}", flush=True)

    def _start(self, value: Any) -> Batch:
        self._call = current_generate()
        rows = torch.atleast_2d(value).tolist()
        prompts = self._without_left_padding(rows)
        self._lines = [""] * len(rows)
        self._batch = Batch(
            prompts, len(rows[0]), self._new_detokenizer, self._new_echo, self._markers()
        )
        return self._batch

    def _new_echo(self, prompt: list[int]) -> PromptEcho | None:
        if self.skip_prompt:
            return None
        return PromptEcho(self._vocab, prompt, self._skip_special_tokens)

    def _send(self, batch: Batch) -> None:
        pieces, batch.pending = batch.pending, []
        for piece in pieces:
            self.on_finalized_text(piece)

    def _is_new_prompt(self) -> bool:
        """Whether `generate` is where it was for the last prompt, as it never is for a step."""
        call = current_generate()
        return call is not None and self._call is not None and call.is_at_same_place(self._call)

    def _drop_failed_call(self) -> None:
        if self._batch is not None:
            self._fail(RuntimeError("generate was called again before it had finished"))

    def _fail(self, error: BaseException) -> None:
        """Drop a call that will never reach `end`."""
        self._forget_call()

    def _forget_call(self) -> None:
        self._batch = self._call = self._given_markers = self._prompt_mask = None

    def _markers(self) -> Markers:
        if self._given_markers is not None:
            return self._given_markers
        end, pad = (getattr(self.tokenizer, f"{kind}_token_id", None) for kind in ("eos", "pad"))
        return Markers(_id_set(end), _id_set(pad), certain=False)

    def _without_left_padding(self, rows: list[list[int]]) -> list[list[int]]:
        mask = self._prompt_mask
        if mask is not None and mask.shape[1:] == (len(rows[0]),):
            masks = mask.repeat_interleave(len(rows) // len(mask), 0).tolist()
            return [list(itertools.compress(*pair)) for pair in zip(rows, masks, strict=True)]
        pad = getattr(self.tokenizer, "pad_token_id", None)
        runs = [next((at for at, id in enumerate(row) if id != pad), len(row)) for row in rows]
        # Where the pad also starts a text, the run that every row has is no padding.
        shared = min(runs) if pad == getattr(self.tokenizer, "bos_token_id", None) else 0
        return [row[run - shared :] for row, run in zip(rows, runs, strict=True)]


class _RowsStopped(StoppingCriteria):  # type: ignore[misc]
    def __init__(self, streamer: TextStreamer) -> None:
        self._streamer = streamer

    def __call__(self, input_ids: Any, scores: Any = None, **kwargs: Any) -> Any:
        batch = self._streamer._batch
        if batch is None:
            raise ValueError("this stopping criterion needs its streamer: pass streamer= as well")
        return batch.stopped(input_ids)


def _setting(name: str, model: Any, arguments: dict[str, Any]) -> frozenset[int]:
    """The ids that `model.generate(**arguments)` will use for a setting."""
    if name in arguments:
        return _id_set(arguments[name])
    given = getattr(arguments.get("generation_config"), name, None)
    return _id_set(getattr(model.generation_config, name) if given is None else given)


def _id_set(ids: Any) -> frozenset[int]:
    return frozenset(() if ids is None else torch.as_tensor(ids).flatten().tolist())
