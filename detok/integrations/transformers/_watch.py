"""Finds the runs of transformers' `generate`, since it tells no streamer when it raises.

This serves only to end a failed call. A caller's own loop is not watched, whatever its name.
"""

import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

_PACKAGES = ("transformers", "transformers_modules")  # the second has models' remote code


class Run(NamedTuple):
    """One run of `generate`. It holds no frame, which would keep a failed run's tensors alive."""

    thread: int
    frame_id: int
    mark: object
    """Left in the frame, because the next run's frame often has the same id."""

    def is_over(self) -> bool:
        frames = _generate_frames(sys._current_frames().get(self.thread))
        return self.frame_id not in map(id, frames)


def current_run() -> Run | None:
    """The run of transformers' `generate` that this thread is in, if it feeds a streamer."""
    for frame in _generate_frames(sys._getframe(1)):
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _PACKAGES:
            names = frame.f_locals
            if names.get("streamer", names.get("kwargs", {}).get("streamer")) is not None:
                mark = names.setdefault("__detok_run__", object())
                return Run(threading.get_ident(), id(frame), mark)
    return None


def any_generate_runs() -> bool:
    """Whether another thread is in a `generate`, which this streamer's may be queued behind."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(any(_generate_frames(frame)) for frame in frames.values())


def _generate_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        if frame.f_code.co_name == "generate":
            yield frame
        frame = frame.f_back
