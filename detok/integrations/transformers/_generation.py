"""The state of one `generate` call, which the streamer and its stopping criterion share.

Only `put` changes a row. `generate` may call the criterion before `put` or after it, and with draft
ids that it then rejects. So the criterion tries any new ids on a copy of the row.
"""

import threading
from itertools import compress
from typing import Any

import torch

from detok.integrations.transformers._rows import Row, RowText
from detok.integrations.transformers._settings import Settings


class Generation:
    """`is_wrapped` says that `streamer.generate` makes the call, and so sees it raise."""

    def __init__(self, settings: Settings, is_wrapped: bool) -> None:
        self.settings = settings
        self.thread = threading.current_thread()
        self._is_wrapped = is_wrapped
        self.rows: list[Row] = []  # empty until the prompt comes
        self.width = 0  # how many ids of each row `put` has had
        self.cancelled = self.ended = self.has_stepped = self.has_criterion = False
        self._verdict: tuple[list[bool], Any] = [], None  # the criterion's last answer, cached

    def will_end_elsewhere(self) -> bool:
        """Whether another thread is sure to end it. A bare `model.generate` may have raised."""
        will_end = self._is_wrapped or self.cancelled or self.ended
        return will_end and self.thread is not threading.current_thread()

    def step(self, value: Any) -> list[RowText]:
        """Takes one id for each row, or a block of them."""
        ids_by_row = value.tolist()
        if value.ndim == 1:
            ids_by_row = [ids_by_row] if len(self.rows) == 1 else [[id] for id in ids_by_row]
        if len(ids_by_row) != len(self.rows):
            raise ValueError(f"the prompt had {len(self.rows)} rows, not {len(ids_by_row)}")
        if self.settings.ended_rows:
            self._close_ended_rows()
        self.has_stepped = True
        self.width += len(ids_by_row[0])
        pieces: list[RowText] = []
        for row, ids in zip(self.rows, ids_by_row, strict=False):
            pieces += row.take(ids)
        return pieces

    def finish(self) -> list[RowText]:
        self._close_ended_rows()
        reason = "abort" if self.cancelled else "length"
        return [piece for row in self.rows for piece in row.finish(reason)]

    def stopped(self, input_ids: Any) -> Any:
        """The criterion's answer: a bool tensor that says which rows have finished."""
        self.has_criterion = True
        ahead = input_ids.shape[1] - self.width
        if self.cancelled or ahead <= 0:
            stopped = [self.cancelled or row.finished for row in self.rows]
        else:
            ids_by_row = input_ids.narrow(1, self.width, ahead).tolist()
            stopped = list(map(Row.would_stop, self.rows, ids_by_row))
        if stopped != self._verdict[0]:
            self._verdict = stopped, torch.tensor(stopped, device=input_ids.device)
        return self._verdict[1]

    def _close_ended_rows(self) -> None:
        for row in compress(self.rows, self.settings.ended_rows.pop(self.width, ())):
            row.finished = True  # the ids that follow are padding
