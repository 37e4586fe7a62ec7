"""Prints the pieces of one call."""

from detok.integrations.transformers._rows import RowText


class Printer:
    """One row goes out as it comes, and a batch in whole lines that start with `[row]`.

    Each section starts a line with its name, since its markers are gone.
    """

    def __init__(self, rows: int) -> None:
        self._lines = [""] * rows  # each row's text since its last newline
        self._sections = [("content", 0)] * rows

    def write(self, piece: RowText) -> None:
        row, text = piece.row, str(piece)
        if text and self._sections[row] != (piece.section, piece.number):
            self._sections[row] = piece.section, piece.number
            text = ("\n" if self._lines[row] else "") + f"[{piece.section}] {text}"
        *lines, self._lines[row] = (self._lines[row] + text).split("\n")
        if len(self._lines) == 1:
            self._lines[0] = self._lines[0][-1:]  # printed now; keep only that the line is open
            print(text, end="", flush=True)
            return
        if piece.finish_reason and self._lines[row]:
            lines.append(self._lines[row])
        for line in lines:
            print(f"[{row}] {line}", flush=True)

    def close(self) -> None:
        if len(self._lines) == 1:
            print(flush=True)
