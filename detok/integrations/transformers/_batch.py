"""The state of one `generate` call, which the streamer and its stopping criterion share.

Plain decoding shows each step to the criterion first and to `put` afterwards, on some devices a
step later. Assisted decoding calls `put` first, and may show the criterion ids that it then
rejects. So the criterion may read ahead, but text waits in `pending` until a `put` confirms it.
"""

from collections.abc import Callable
from typing import Any

import torch

import detok
from detok.integrations.transformers._echo import PromptEcho
from detok.integrations.transformers._rows import Markers, Row, RowText


class Batch:
    def __init__(
        self,
        prompts: list[list[int]],
        width: int,
        new_detokenizer: Callable[[list[int]], detok.Detokenizer],
        new_echo: Callable[[list[int]], PromptEcho | None],
        markers: Markers,
    ) -> None:
        self.pending: list[RowText] = []
        self._prompts = prompts
        self._prompt_width = width
        self._new_detokenizer = new_detokenizer
        self._new_echo = new_echo
        self._markers = markers
        self._assisted = False
        self._restart()
        self.pending = [
            row.piece(row.echo.start) for row in self.rows if row.echo and row.echo.start
        ]

    def _restart(self) -> None:
        self.rows = [
            Row(index, self._new_detokenizer(prompt), self._new_echo(prompt), self._markers)
            for index, prompt in enumerate(self._prompts)
        ]
        self.pending.clear()
        self._width = self._prompt_width  # the columns that the rows have taken
        self._ahead = 0  # how many of them `put` has yet to bring
        self._stopped: Any = None

    def put(self, value: Any) -> None:
        """Take a step's ids: one for each row, or under assisted decoding several."""
        if value.ndim == 2:
            if self._ahead and not self._assisted:
                self._restart()  # the criterion's first call had a candidate
            self._assisted = True
            self._take(value.tolist())
        elif self._ahead:
            self._ahead -= 1
        else:
            self._take([[id] for id in value.tolist()])

    def stopped(self, input_ids: Any) -> Any:
        """A bool tensor that says which rows have finished."""
        if not self._assisted and input_ids.shape[1] == self._width + 1:
            self._take(input_ids[:, -1:].tolist())
            self._ahead += 1
        if self._stopped is None:
            finished = [row.detokenizer.finished for row in self.rows]
            self._stopped = torch.tensor(finished, device=input_ids.device)
        return self._stopped

    def finish(self) -> None:
        self.pending += [piece for row in self.rows if (piece := row.finish()) is not None]

    def _take(self, ids_by_row: list[list[int]]) -> None:
        if len(ids_by_row) != len(self.rows):
            raise ValueError(
                f"the prompt had {len(self.rows)} rows, but this step has {len(ids_by_row)}"
            )
        self._width += len(ids_by_row[0])
        for row, ids in zip(self.rows, ids_by_row, strict=False):
            piece = row.take(ids)
            if piece is not None:
                self.pending.append(piece)
                if piece.finish_reason:
                    self._stopped = None
