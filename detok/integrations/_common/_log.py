"""Says in the engine's log what is on, and what is left to stock because it failed."""

import contextlib
import logging
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from detok.integrations._common._hooks import Outcome, reason

_Built = TypeVar("_Built")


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

    def per_tokenizer(self, build: Callable[[Any], _Built]) -> Callable[[Any], _Built | None]:
        """Builds once for each tokenizer. None leaves all of that tokenizer's work to stock."""
        built: weakref.WeakKeyDictionary[Any, _Built | None] = weakref.WeakKeyDictionary()

        def find(tokenizer: Any) -> _Built | None:
            try:
                if tokenizer is not None and tokenizer not in built:
                    built[tokenizer] = None  # a build that fails is not tried for each request
                    built[tokenizer] = build(tokenizer)
                return None if tokenizer is None else built[tokenizer]
            except Exception as error:  # a tokenizer may be any model repository's own code
                self.left_to_stock(type(tokenizer).__name__, error)
                return None

        return find

    def left_to_stock(self, what: str, why: str | Exception) -> None:
        """Warns once. Errors of one type count as one reason, so requests cannot fill the log."""
        key = (what, why if isinstance(why, str) else type(why))
        if key not in self._said:
            self._said.add(key)
            self._logger.warning("detok leaves %s to stock %s: %s", what, self._engine, reason(why))
