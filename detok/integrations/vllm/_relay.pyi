from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, final

from detok.integrations.vllm._logprobs import LogprobRows

class Slot(IntEnum):
    INDEX = 0
    TEXT = 1
    DELTA = 2
    CHAT_LOGPROBS = 3
    COMPLETION_LOGPROBS = 4
    TOKEN_IDS = 5
    COMPLETION_TOKENS = 6
    TOTAL_TOKENS = 7
    REASONING_TOKENS = 8

@final
class Sorter:
    def __new__(
        cls, fields_of: Callable[[Any], tuple[Any, ...]], plain: tuple[Any, ...], ignored: int
    ) -> Sorter: ...
    def rest(
        self,
        processor: Any,
        outputs: Iterable[Any],
        timestamp: float | None,
        stats: Any,
        weight_version: str | None,
    ) -> list[Any]: ...

@final
class Relay:
    def __new__(cls, template: Any, wake: Callable[[], object], cycle: Any) -> Relay: ...
    def add_lane(self, state: Any, choice: Any, logprobs: LogprobRows | None) -> None: ...
    def open(self) -> None: ...
    def close(self) -> None: ...
    def task_sleeps(self) -> None: ...
    def remove_lanes(self) -> None: ...
    def next_event(self) -> str | None: ...
