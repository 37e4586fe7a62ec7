"""A reply's blocks of text and its calls, and which calls a body that is not streamed may have."""

import json
from typing import Any, NamedTuple

from detok._parts import CONTENT

# As lenient as any client: raw newlines in strings, NaN, and integers of any length.
_JSON = json.JSONDecoder(strict=False, parse_int=float)

# In valid JSON the first two stand only between values, and the others only in strings.
_LINE_ENDS = {10: " ", 13: " ", 0x85: r"\u0085", 0x2028: r"\u2028", 0x2029: r"\u2029"}


class Block(NamedTuple):
    section: str
    call: tuple[str, str] | None  # its id and name
    json: bytes = b""  # its text or its arguments as a JSON string; empty while it is open
    is_whole: bool = False
    precedes_call: bool = False

    def text(self) -> str:
        return str(json.loads(self.json))

    def arguments(self) -> Any:
        """A call's arguments as a lenient client reads them, or None if they are no JSON."""
        try:
            return _JSON.decode(self.text().strip() or "{}")  # clients run a call with none
        except ValueError:
            return None
        except RecursionError:
            return []  # too deep for Python, but perhaps not for a client

    def as_object(self) -> bytes:
        """A whole call's arguments, as the model wrote them but on one line."""
        return self.text().translate(_LINE_ENDS).encode(errors="backslashreplace")

    def as_text(self) -> "Block":
        """A call as content, which no client runs."""
        assert self.call is not None
        text = f"{self.call[1]}({self.text()})"
        return Block(CONTENT, None, json.dumps(text).encode(), is_whole=True)


def is_cut_call(history: list[Block], index: int, reply_is_cut: bool) -> bool:
    """Whether a limit ended the reply inside this call. Each protocol's own server sends those."""
    is_last = reply_is_cut and index == len(history) - 1
    return is_last and not history[index].text().rstrip().endswith("}")
