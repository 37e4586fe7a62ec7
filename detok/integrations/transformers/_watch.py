"""Tells whether transformers' `generate` still runs, since it tells no streamer when it raises.

This serves only to end a failed call. A caller's own loop is not watched, whatever its name.
"""

import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType


@dataclass(frozen=True)
class Watch:
    """Holds no frame, which would keep a failed call's tensors alive."""

    thread: int
    code: CodeType

    def is_running(self) -> bool:
        frames = _generate_frames(sys._current_frames().get(self.thread))
        return any(frame.f_code is self.code for frame in frames)


def watch_generate() -> Watch | None:
    """A watch on the `generate` of transformers that this thread is in, if there is one."""
    for frame in _generate_frames(sys._getframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("transformers", "transformers_modules"):  # the second has remote code
            return Watch(threading.get_ident(), frame.f_code)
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
