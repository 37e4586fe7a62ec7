"""One list of ids as people paste it: bare, in brackets, or as a printed tensor or array.

All the ids of a list stand in the same innermost brackets. Anything else is a batch.
"""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from detok._cli._decode._lines import BAD_BYTES, Line
from detok._cli._errors import InputError, shorten

BATCH = "this is a batch of several sequences; decode them one at a time"
MAX_DEPTH = 32
# int() takes quadratic time, and Python can be set to refuse more digits than this.
MAX_DIGITS = 640

SPACES = " \t\f\v\xa0\u3000"
_SPACE = f"[{SPACES}]"
_WORD_END = rf"(?![^{SPACES},;\])])"
_ID = rf"(?:0|-?[1-9][0-9]{{0,{MAX_DIGITS - 1}}}+){_WORD_END}"
_WRAPPER = r"(?:(?:np|numpy|torch|tf|jnp|mx)\.)?(?:[Tt]ensor|[Aa]rray|u?int(?:8|16|32|64))"
_TRAILER_VALUE = r"""(?:'[^']*+'|"[^"]*+"|\([0-9, ]*+\)|[A-Za-z][A-Za-z0-9_.:]*+)"""

# Every repeat is possessive or bounded, which keeps the time linear.
_TOKEN = re.compile(
    rf"""{_SPACE}*+(?:
        (?P<ids>{_ID}(?:{_SPACE}*+[,;]?{_SPACE}*+{_ID}){{0,1023}}+)
      | (?P<separator>[,;])
      | (?P<bracket>[\[(])
      | (?P<wrapper>{_WRAPPER}\()
      | (?P<close>[\])])
      | (?P<trailer>(?:dtype|device|shape|size|weak_type)={_TRAILER_VALUE})
      | (?P<word>[^{SPACES},;\])]++)
      | $
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?[0-9]+")
_MORE_IDS = re.compile(rf"[{SPACES},;]*+(?:-?[0-9]|[\[(]|{_WRAPPER}\()")


def why_not_an_id(word: str) -> str:
    shown = repr(shorten(word.replace(BAD_BYTES, "\ufffd")))
    if BAD_BYTES in word or "\0" in word:
        return f"{shown} is not text in UTF-8 or UTF-16"
    if word.startswith(("...", "…")):
        return f"{shown} stands for ids that were left out; print them all with .tolist()"
    if word.startswith("{"):
        return 'a JSON object must start its own line, as in {"token_ids": [1, 2]}'
    if _NUMBER.fullmatch(word):
        if len(word) > MAX_DIGITS:
            return f"{shown} is longer than the limit of {MAX_DIGITS} digits"
        return f"{shown} has a leading zero; write ids with no padding or thousands separator"
    return f"{shown} is not a token id: expected a whole number in the digits 0-9"


@dataclass
class _Group:
    """An open bracket, an open wrapper such as `tensor(`, or the bare line around them."""

    opener: str
    line: int
    has_item: bool = False
    separators: int = 0  # commas and semicolons since the last item

    @property
    def is_wrapper(self) -> bool:
        return len(self.opener) > 1


class IdList:
    """Takes lines until `is_closed`. Raises `InputError` for anything but ids.

    With `in_record`, other fields may follow the list's last bracket.
    """

    def __init__(self, in_record: bool = False) -> None:
        self._in_record = in_record
        self.rest = ""  # with `in_record`, the text after the list
        self.may_be_batch = False
        self._ids: array[int] | list[int] = array("q")
        self._groups = [_Group("", 0)]
        self._line = 0
        self._has_ids = False
        self._has_brackets = False
        self._brackets_closed = False

    @property
    def is_closed(self) -> bool:
        return len(self._groups) == 1

    def feed(self, line: Line) -> None:
        self._line = line.number
        for token in _TOKEN.finditer(line.text):
            match token.lastgroup:
                case "ids":
                    self._add_ids(_NUMBER.findall(token["ids"]))
                case "separator":
                    self._groups[-1].separators += 1
                case "bracket":
                    self._open_bracket(token["bracket"])
                case "wrapper":
                    self._open(token["wrapper"])
                case "close":
                    self._close(token["close"])
                    may_end = self._in_record and self.is_closed
                    if may_end and not _MORE_IDS.match(line.text, token.end()):
                        self.rest = line.text[token.end() :]
                        return
                case "trailer":
                    self._pass_trailer(token["trailer"])
                case "word":
                    raise self._error(why_not_an_id(token["word"]))

    def take_ids(self) -> Sequence[int]:
        """The ids read since the last call."""
        ids, self._ids = self._ids, array("q")
        return ids

    def unclosed_error(self) -> InputError:
        group = self._groups[-1]
        return InputError(group.line, f"{group.opener!r} is never closed; is the input cut short?")

    def _add_ids(self, words: list[str]) -> None:
        if self._brackets_closed:
            raise self._error(f"{shorten(words[0])} stands after the end of the list")
        self._start_item(len(words))
        self._has_ids = True
        ids = list(map(int, words))
        if isinstance(self._ids, list):
            self._ids += ids
            return
        try:
            self._ids.fromlist(ids)  # an array takes a fifth of a list's memory
        except OverflowError:
            self._ids = [*self._ids, *ids]

    def _open_bracket(self, opener: str) -> None:
        if self._brackets_closed:
            raise self._error(BATCH)
        if self._has_ids:
            raise self._error(f"{opener!r} starts a second list in the middle of the ids")
        self.may_be_batch = self._has_brackets
        self._has_brackets = True
        self._open(opener)

    def _open(self, opener: str) -> None:
        if len(self._groups) > MAX_DEPTH:
            raise self._error(f"brackets are nested deeper than the limit of {MAX_DEPTH}")
        self._start_item()
        self._groups.append(_Group(opener, self._line))

    def _close(self, closer: str) -> None:
        if self.is_closed:
            raise self._error(f"{closer!r} closes nothing")
        group = self._groups.pop()
        if group.opener[-1] + closer not in ("[]", "()"):
            raise self._error(f"{closer!r} does not match {group.opener!r} on line {group.line}")
        if group.separators > group.has_item or (group.is_wrapper and not group.has_item):
            raise self._error(f"an id is missing before {closer!r}")
        self._brackets_closed |= not group.is_wrapper

    def _start_item(self, count: int = 1) -> None:
        group = self._groups[-1]
        if group.separators > group.has_item:
            raise self._error("an id is missing: there is an empty field")
        if group.is_wrapper and group.has_item + count > 1:
            raise self._error(f"{group.opener!r} takes one id or one list")
        group.has_item, group.separators = True, 0

    def _pass_trailer(self, trailer: str) -> None:
        group = self._groups[-1]
        if not (group.is_wrapper and group.has_item):
            raise self._error(f"{shorten(trailer)!r} belongs at the end of tensor(…) or array(…)")
        group.separators = 0

    def _error(self, cause: str) -> InputError:
        return InputError(self._line, cause)
