"""Tool calls in a format of the user's own: a "tool_call" section is kept, then parsed whole."""

import json
import logging
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from detok._describe import describe
from detok._wire.writers import own_sections

TOOL_CALL = "tool_call"
MAX_CALL_BYTES = 2**20

Parser = Callable[[str], tuple[str, str] | None]
_log = logging.getLogger("detok")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


# Numbers are only checked, and `int` refuses long ones.
_JSON = json.JSONDecoder(parse_int=float, parse_constant=_refuse)
_PUNCTUATION = re.compile(r"[\s{:,]*")
_COLON = re.compile(r"\s*:\s*")
_NOT_JSON = object()


def parse_json_call(text: str) -> tuple[str, str] | None:
    """Reads `{"name": ..., "arguments": ...}`. The arguments stay as the model wrote them."""
    call = _value_of(text)
    if not isinstance(call, dict) or not isinstance(name := call.get("name"), str):
        return None
    key = "arguments" if "arguments" in call else "parameters"
    if key not in call:
        # Any other key may hold the arguments, which a call with none would lose.
        return (name, "{}") if call.keys() <= {"name", "id", "type"} else None
    value = call[key]
    if isinstance(value, str) and (not value.strip() or _value_of(value) is not _NOT_JSON):
        return name, value if value.strip() else "{}"
    return name, _members(text)[key]


def parse_object_call(text: str) -> tuple[str, str] | None:
    """The same, for a protocol in which arguments can only be an object."""
    call = parse_json_call(text)
    return call if call and isinstance(_value_of(call[1]), dict | None) else None


def _value_of(text: str) -> object:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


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


class CallSoFar(NamedTuple):
    """The state between two updates. `kept` may have grown since, in an update that failed."""

    number: int  # of the next call that is sent
    kept: bytearray | None = None  # the open call with its opener, or None
    size: int = 0  # of the open call, or 0 if none is open
    markup: int = 0  # how much of that is the opener and the newlines after it
    is_text: bool = False  # the last call failed, so the rest of it is content, markup included


class SectionCalls:
    """Reads one request's calls. `sent` of them went out before it moved here."""

    def __init__(self, parse: Parser, sent: int) -> None:
        self._parse, self.start = parse, CallSoFar(sent)

    def read(self, parts: list[Any], call: CallSoFar, request: Any) -> tuple[list[Any], CallSoFar]:
        """The parts that can be sent, and the next state. A call's text is (name, arguments).

        A marker is a part with no section. Its number is the section that it leads to, or None for
        the newlines that are dropped after it.
        """
        due: list[Any] = []  # it grows by `+=`: Python 3.15.1 frees an item twice if `append` fails
        if call.kept is not None:
            del call.kept[call.size :]
        for section, target, text in parts:
            if section is None and target is not None:
                is_closer = target != TOOL_CALL
                call = self._end(due, call, text if is_closer else "", is_cut=False)
                if not is_closer:
                    call = self._keep(due, CallSoFar(call.number), text, is_markup=True)
            elif section == TOOL_CALL or (section is None and (call.kept or call.is_text)):
                call = self._keep(due, call, text, is_markup=section is None)
            elif section is not None:
                due += [(section, target, text)]
        if request.finished:
            call = self._end(due, call, "", is_cut=request.finish_reason != "stop")
        request._calls = call.number
        return due, call

    def _keep(self, due: list[Any], call: CallSoFar, text: str, is_markup: bool) -> CallSoFar:
        if call.is_text:
            due += [("content", 0, text)]
            return call
        kept = bytearray() if call.kept is None else call.kept
        kept += text.encode("utf-8", "surrogatepass")
        markup = len(kept) if is_markup else call.markup
        if max(markup, len(kept) - markup) <= MAX_CALL_BYTES:
            return CallSoFar(call.number, kept, len(kept), markup)
        due += [("content", 0, _text(kept))]
        return CallSoFar(call.number, size=len(kept), is_text=True)

    def _end(self, due: list[Any], call: CallSoFar, closer: str, is_cut: bool) -> CallSoFar:
        if not call.size:
            return CallSoFar(call.number)
        kept = call.kept or b""
        parsed = self._parsed(_text(kept[call.markup :]), is_cut) if kept[call.markup :] else None
        if parsed is not None:
            due += [(TOOL_CALL, call.number, parsed)]
            return CallSoFar(call.number + 1)
        if text := _text(kept) + closer:
            due += [("content", 0, text)]
        return CallSoFar(call.number, is_text=True)

    def _parsed(self, text: str, is_cut: bool) -> tuple[str, str] | None:
        try:
            call: object = self._parse(text)
        except MemoryError:
            raise
        except Exception:  # a model can write anything, so a parser can raise anything
            _log.warning("parse_tool_call raised, so the call goes out as content", exc_info=True)
            return None
        match call:
            case (str(name), str(arguments)):
                if not name or (is_cut and _value_of(arguments) is _NOT_JSON):
                    return None
                return str(name), "{}" if arguments.strip() in ("", "null") else str(arguments)
            case None:
                return None
        _log.warning(
            "parse_tool_call must return two strings, the name and the arguments' JSON, not %s",
            describe(call),
        )
        return None


def calls_of_new(request: Any, writer: str) -> SectionCalls | None:
    """Checks the request of a protocol whose events count from the start, and have fixed kinds."""
    sections = own_sections(request)
    if request.num_tokens:
        raise ValueError(f"a {writer} cannot go on from a request that has consumed ids")
    if others := sections - {"content", "reasoning", TOOL_CALL}:
        raise ValueError(
            f"a {writer} has no place for the section {min(others)!r}: "
            'it knows "content", "reasoning" and "tool_call"'
        )
    return SectionCalls(parse_object_call, 0) if TOOL_CALL in sections else None


def _text(kept: bytes | bytearray) -> str:
    return kept.decode("utf-8", "surrogatepass")
