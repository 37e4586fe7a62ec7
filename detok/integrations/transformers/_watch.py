"""Finds `generate` on a thread's stack, because it tells a streamer nothing when it raises."""

import sys
import threading
from dataclasses import dataclass
from types import CodeType, FrameType


@dataclass(frozen=True)
class GenerateCall:
    """Holds no frame, which would keep a failed call's tensors alive."""

    thread: int
    code: CodeType
    instruction: int

    def is_running(self) -> bool:
        frame = sys._current_frames().get(self.thread)
        while frame is not None and frame.f_code is not self.code:
            frame = frame.f_back
        return frame is not None

    def is_at_same_place(self, other: "GenerateCall") -> bool:
        return (self.code, self.instruction) == (other.code, other.instruction)


def current_generate() -> GenerateCall | None:
    """The nearest caller that is named `generate`, if there is one."""
    frame = _generate_frame(sys._getframe(1))
    if frame is None:
        return None
    return GenerateCall(threading.get_ident(), frame.f_code, frame.f_lasti)


def any_generate_runs() -> bool:
    """Whether another thread is in a `generate`, which this streamer's may be queued behind."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(map(_generate_frame, frames.values()))


def _generate_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and frame.f_code.co_name != "generate":
        frame = frame.f_back
    return frame
