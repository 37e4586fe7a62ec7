"""The lines that an adapter writes to its engine's log."""

import contextlib
import logging
from collections.abc import Iterator

from detok.integrations._common._hooks import Outcome, reason


class Log:
    def __init__(self, engine: str, logger: str) -> None:
        self._engine = engine
        self._logger = logging.getLogger(logger)
        self._said: set[object] = set()

    def report(self, release: str, outcome: Outcome) -> None:
        """One line that says what is on, and why anything is not."""
        where = f"{self._engine} {release}"
        line = f"detok is on in {where} for {', '.join(outcome.on)}"
        if not outcome.on:
            line = f"detok is off in {where}"
        names_by_reason: dict[str, list[str]] = {}
        for name, why in outcome.off.items():
            names_by_reason.setdefault(why, []).append(name)
        for why, names in names_by_reason.items():
            line += f"; left to stock: {', '.join(names)} ({why})"
        self._logger.log(logging.WARNING if outcome.off else logging.INFO, "%s", line)

    def failure(self, what: str, error: Exception) -> None:
        self._logger.error("%s failed", what, exc_info=error)

    @contextlib.contextmanager
    def on_failure(self, what: str) -> Iterator[None]:
        """Leaves `what` to stock if the block raises, as a release that nobody tested may."""
        try:
            yield
        except Exception as error:
            self.left_to_stock(what, error)

    def left_to_stock(self, what: str, why: str | Exception) -> None:
        """Warns once. Errors of one type count as one reason, so requests cannot fill the log."""
        key = (what, why if isinstance(why, str) else type(why))
        if key not in self._said:
            self._said.add(key)
            self._logger.warning("detok leaves %s to stock %s: %s", what, self._engine, reason(why))
