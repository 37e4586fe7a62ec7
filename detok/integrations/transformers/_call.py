"""The state of one `generate` call, which the streamer and its stopping criterion share.

Only `put` changes a row. `generate` may call the criterion before `put` or after it, and with draft
ids that it then rejects. So the criterion tries any new ids on a copy of the row.
"""

import threading
from collections.abc import Callable
from itertools import compress
from typing import Any

import torch

from detok.integrations.transformers._rows import Row, RowText
from detok.integrations.transformers._settings import Settings

NewRow = Callable[[int, list[int], Settings, bool], Row]


class Call:
    """`is_wrapped` says that `streamer.generate` makes the call, and so sees it raise."""

    def __init__(
        self, settings: Settings, new_row: NewRow, has_stops: bool, is_wrapped: bool
    ) -> None:
        self.settings = settings
        self.rows: list[Row] = []  # empty until the prompt comes
        self.cancelled = False
        self.ended = False
        self._new_row = new_row
        self._has_stops = has_stops
        self._is_wrapped = is_wrapped
        self._thread = threading.current_thread()
        self._width = 0  # how many ids of each row `put` has had
        self._has_stepped = False
        self._has_criterion = False
        self._ended_by_others: dict[int, list[bool]] = {}  # see `note_ended`
        self._verdict: tuple[list[bool], Any] = [], None  # the criterion's last answer, cached

    def put(self, value: Any) -> list[RowText]:
        """Takes the prompt, or a step's ids: one for each row, or a block of them."""
        if not self.rows:
            return self._start(value.tolist() if value.ndim == 2 else [value.reshape(-1).tolist()])
        ids_by_row = value.tolist()
        self._has_stepped = True
        if value.ndim == 1:
            alone = len(self.rows) == 1
            ids_by_row = [ids_by_row] if alone else [[id] for id in ids_by_row]
        if len(ids_by_row) != len(self.rows):
            raise ValueError(
                f"the prompt had {len(self.rows)} rows, but this step has {len(ids_by_row)}"
            )
        if self._ended_by_others:
            self._close_ended_rows()
        pieces: list[RowText] = []
        self._width += len(ids_by_row[0])
        for row, ids in zip(self.rows, ids_by_row, strict=False):
            pieces += row.take(ids)
        return pieces

    def finish(self) -> list[RowText]:
        self._close_ended_rows()
        reason = "abort" if self.cancelled else "length"
        return [piece for row in self.rows for piece in row.finish(reason)]

    def stopped(self, input_ids: Any) -> Any:
        """The criterion's answer: a bool tensor that says which rows have finished."""
        self._has_criterion = True
        ahead = input_ids.shape[1] - self._width
        if self.cancelled or not self._has_stops or ahead <= 0:
            stopped = [self.cancelled or row.finished for row in self.rows]
        else:
            ids_by_row = input_ids.narrow(1, self._width, ahead).tolist()
            stopped = list(map(Row.would_stop, self.rows, ids_by_row))
        if stopped != self._verdict[0]:
            self._verdict = stopped, torch.tensor(stopped, device=input_ids.device)
        return self._verdict[1]

    def note_ended(self, width: int, rows: list[bool]) -> None:
        """Records which rows other criteria end at `width` ids. A later answer replaces it."""
        self._ended_by_others[width] = rows

    @property
    def lacks_criterion(self) -> bool:
        """Whether a whole step has passed with no call of the criterion."""
        return self._has_stepped and not self._has_criterion

    @property
    def runs_elsewhere(self) -> bool:
        """Whether it runs in another thread and will end, so that a new call can wait for it."""
        return self._is_owned_elsewhere() and self._thread.is_alive()

    def is_next_prompt(self, value: Any) -> bool:
        """Whether `value` starts another call. A prompt has the same shape as a block of ids."""
        return self.ended or (value.ndim == 2 and bool(self.rows) and self._is_owned_elsewhere())

    def _is_owned_elsewhere(self) -> bool:
        # Only these calls are sure to end. A bare `model.generate` may have raised unseen.
        will_end = self._is_wrapped or self.cancelled or self.ended
        return will_end and self._thread is not threading.current_thread()

    def _start(self, rows: list[list[int]]) -> list[RowText]:
        prompts = self.settings.without_left_padding(rows)
        self._width = len(rows[0])
        self.rows = [
            self._new_row(index, prompt, self.settings, len(rows) == 1)
            for index, prompt in enumerate(prompts)
        ]
        return [piece for row in self.rows for piece in row.start()]

    def _close_ended_rows(self) -> None:
        for row in compress(self.rows, self._ended_by_others.pop(self._width, ())):
            row.close()
