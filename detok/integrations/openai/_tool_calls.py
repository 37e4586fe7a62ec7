"""Keeps each tool call's text until its section ends, and makes an entry of `tool_calls` of it."""

import json
import logging
import re
from collections.abc import Callable
from hashlib import blake2b
from typing import NoReturn

from detok._describe import describe
from detok._parts import CONTENT, Part

TOOL_CALL = "tool_call"
MAX_CALL_BYTES = 2**20

Field = tuple[str, int, str | bytes]
"""A `Part`, or the like for any other field of a delta. Bytes are JSON already."""


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


# Numbers are only checked, and `int` refuses long ones.
_JSON = json.JSONDecoder(parse_int=float, parse_constant=_refuse)
_PUNCTUATION = re.compile(r"[\s{:,]*")
_COLON = re.compile(r"\s*:\s*")


def parse_json_call(text: str) -> tuple[str, str] | None:
    """Reads `{"name": ..., "arguments": ...}`. The arguments stay as the model wrote them."""
    call = _JSON.decode(text)
    name, arguments = call["name"], call["arguments"]
    if not isinstance(name, str) or not name:
        return None
    if isinstance(arguments, str) and _is_json(arguments):
        return name, arguments
    return name, _members(text)["arguments"]


def _members(text: str) -> dict[str, str]:
    """The text of each value in a valid JSON object."""
    members, end = {}, 0
    while text[start := _skip(_PUNCTUATION, text, end)] != "}":
        key, end = _JSON.raw_decode(text, start)
        start = _skip(_COLON, text, end)
        _, end = _JSON.raw_decode(text, start)
        members[key] = text[start:end]
    return members


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    return found.end() if (found := pattern.match(text, start)) else start


def _is_json(text: str) -> bool:
    try:
        _JSON.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


class ToolCalls:
    """One stream's calls: the one that is open, and how many were sent."""

    # Lists grow by `+=`, since Python 3.15.1 frees an item twice if `append` runs out of memory.

    def __init__(self, parse: Callable[[str], object] | None, seed: bytes) -> None:
        self.count = 0
        self._parse = parse_json_call if parse is None else parse
        self._seed = seed  # of the calls' ids
        self._number: int | None = None  # the occurrence that is open
        self._kept: bytearray | None = bytearray()  # None if the call is too long to keep

    def route(
        self, parts: list[Part], due: list[Field], unclosed: int | None, finish_reason: str | None
    ) -> None:
        """Adds what can be sent to `due`. If it raises, `parts` keeps those not dealt with.

        `unclosed` is the number of the call that the output ends in. It may have no text yet.
        """
        done = 0
        try:
            for part in parts:
                if part.section != TOOL_CALL or part.number != self._number:
                    self._end(due, cut=False)
                if part.section == TOOL_CALL:
                    self._keep(due, part.number, part.text)
                else:
                    due += [part]
                done += 1
            if unclosed != self._number:
                self._end(due, cut=False)
            elif finish_reason is not None:
                self._end(due, cut=finish_reason != "stop")
        except BaseException:
            del parts[:done]
            raise

    def _keep(self, due: list[Field], number: int, text: str) -> None:
        self._number, data = number, text.encode("utf-8", "surrogatepass")
        if self._kept is None:
            due += [(CONTENT, 0, text)]
        elif len(self._kept) + len(data) <= MAX_CALL_BYTES:
            self._kept += data
        else:
            due += [(CONTENT, 0, self._kept.decode("utf-8", "surrogatepass") + text)]
            self._kept = None

    def _end(self, due: list[Field], cut: bool) -> None:
        empty = bytearray()  # made first, so that nothing can fail once the call is in `due`
        if self._kept:
            text = self._kept.decode("utf-8", "surrogatepass")
            call = self._parsed(text)
            if call is None or (cut and not _is_json(call[1])):
                due += [(CONTENT, 0, text)]
            else:
                due += [("tool_calls", 0, self._entry(*call))]
                self.count += 1
        self._number, self._kept = None, empty

    def _parsed(self, text: str) -> tuple[str, str] | None:
        try:
            call = self._parse(text)
        except Exception:  # a model can write anything, so a parser can raise anything
            return None
        match call:
            case (str(name), str(arguments)):
                return (name, arguments) if name else None
            case None:
                return None
        logging.getLogger("detok").warning(
            "parse_tool_call must return two strings, the name and the arguments' JSON, not %s",
            describe(call),
        )
        return None

    def _entry(self, name: str, arguments: str) -> bytes:
        id = "call_" + blake2b(b"%b%d" % (self._seed, self.count), digest_size=12).hexdigest()
        function = {"name": name, "arguments": arguments}
        entry = {"index": self.count, "id": id, "type": "function", "function": function}
        return json.dumps([entry], separators=(",", ":")).encode()
