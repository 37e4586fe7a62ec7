"""The fast lane: a response's events go from the engine's loop straight to its socket.

An engine wakes a task for each response at each step. A lane takes the step in the engine's loop
instead, and one callback writes the events of all the lanes that the step reached.
"""

import asyncio
import weakref
from typing import Any

from detok._wire.writers import JsonWriter

_due_by_loop: weakref.WeakKeyDictionary[Any, list["Lane"]] = weakref.WeakKeyDictionary()


class Lane:
    """One response. If `schedule` agrees, a step is written to `out` or kept for `write_kept`."""

    out: JsonWriter
    error: Exception | None = None
    """The lane met it, and the response's task reports it at the next step."""

    is_waiting = False
    """The response's generator has sent all that it has, and waits for the engine."""

    transport: Any = None
    """None unless the response is being sent, and may be written past the middleware."""

    _is_due = False

    def connect(self, cycle: Any) -> None:
        """`cycle` is uvicorn's `RequestResponseCycle` for the response."""
        self.transport, self._flow = cycle.transport, cycle.flow
        self._due = _due_by_loop.setdefault(asyncio.get_running_loop(), [])

    def schedule(self) -> bool:
        """Asks for the events to be sent. If it says no, the step must go to the response's task,
        which is how a slow client holds events back and how one that has left is noticed."""
        if not self.is_waiting or self.transport is None:
            return False
        if self._flow.write_paused or self.transport.is_closing():
            return False
        if not self._is_due:
            # On the loop's next turn, so that a server which is behind merges steps.
            if not self._due:
                asyncio.get_running_loop().call_soon(_send_all, self._due)
            self._due.append(self)
            self._is_due = True
        return True

    def write_kept(self) -> None:
        """Writes the events of the steps that were kept."""

    def fail(self, error: Exception) -> None:
        self.error, self.is_waiting = error, False


def _send_all(due: list[Lane]) -> None:
    """It makes every event before it sends any, which is kinder to the processor's caches."""
    lanes, chunks = due[:], []
    due.clear()
    for lane in lanes:
        lane._is_due = False
        # If the task has run since, it has sent what the lane kept.
        if lane.is_waiting and lane.transport is not None:
            try:
                lane.write_kept()
                if events := lane.out.take():
                    chunks.append((lane.transport, b"%x\r\n%b\r\n" % (len(events), events)))
            except Exception as error:  # raising would stall the other lanes
                lane.fail(error)
    for transport, chunk in chunks:
        if not transport.is_closing():
            transport.write(chunk)
