"""One list of ids as people paste it: bare, in brackets, as a printed tensor, or named in a log.

All the ids of a list stand in the same innermost brackets. Anything else is a batch.
"""

import re
from typing import Literal

from detok._cli._console import shorten
from detok._cli._decode._lines import BAD_BYTES, MAX_DEPTH, MAX_DIGITS

BATCH = "this is a batch of several sequences; decode them one at a time"

_BRACKETS = {"[": "]", "(": ")"}
SPACES = " \n\t\f\v\xa0\u3000"
_SPACE = f"[{SPACES}]"
_WORD_END = rf"(?![^{SPACES},;\])])"
_ID = rf"(?:0|-?[1-9][0-9]{{0,{MAX_DIGITS - 1}}}+){_WORD_END}"
_WRAPPER = r"(?:(?:np|numpy|torch|tf|jnp|mx)\.)?(?:[Tt]ensor|[Aa]rray|u?int(?:8|16|32|64))"
_SETTING_VALUE = r"""(?:'[^']*+'|"[^"]*+"|\([0-9, ]*+\)|[A-Za-z][A-Za-z0-9_.:]*+)"""
_SETTING = rf"(?:dtype|device|shape|size|weak_type)={_SETTING_VALUE}"

# Every repeat is possessive or bounded, which keeps the time linear.
_TOKEN = re.compile(
    rf"""{_SPACE}*+(?:
        (?P<ids>{_ID}(?:{_SPACE}*+[,;]?{_SPACE}*+{_ID}){{0,1023}}+)
      | {_WRAPPER}\({_SPACE}*+(?P<scalar>{_ID})(?:,{_SPACE}*+{_SETTING})*+{_SPACE}*+\)
      | (?P<separator>[,;])
      | (?P<opener>[\[(]|{_WRAPPER}\((?={_SPACE}*+(?:[\[(]|$|{_WRAPPER}\()))
      | (?P<closer>[\])])
      | (?P<setting>{_SETTING})
      | (?P<word>[^{SPACES},;\])]++)
      | $
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?[0-9]+")
# A space as some spreadsheets put it into 1 500: after one to three digits, and before three.
_THOUSANDS = re.compile(r"[ \xa0](?<=[0-9].)(?<![0-9]{4}.)([0-9]{3})\b")
_MORE_IDS = re.compile(rf"[{SPACES},;]*+(?:-?[0-9]|[\[(]|{_WRAPPER}\()")

OUTPUT_KEYS, PROMPT_KEY = ("token_ids", "output_token_ids", "output_ids"), "prompt_token_ids"
# The names under which a record may have its ids. If it has several, the first here is used.
ID_KEYS = (*OUTPUT_KEYS, "input_ids", PROMPT_KEY)
_SIGN = f"[{SPACES}]*+[:=]"
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)"""
_KEY = re.compile(rf"{_QUOTED}|(?<!\w)(?P<key>{'|'.join(ID_KEYS)}){_SIGN}")
PRINTED_ENCODING = "{'input_ids':"  # how transformers' printout of an encoded text begins
_LEADING_NAME = re.compile(rf"""[{SPACES}]*+(?:(["']?)\w*+(?<=ids)\1{_SIGN}|{PRINTED_ENCODING})""")


def find_labels(text: str) -> tuple[int, int]:
    """The columns after the name of a line's ids, and after that of their prompt. 0 for none."""
    if "ids" not in text:
        return 0, 0
    labels = [(match["key"], match.end()) for match in _KEY.finditer(text) if match["key"]]
    ends = dict(reversed(labels))
    key = next((key for key in ID_KEYS if key in ends), None)
    if key is None:
        return name.end() if (name := _LEADING_NAME.match(text)) else 0, 0
    if sum(name == key for name, _ in labels) > 1:
        raise ValueError(BATCH)
    return ends[key], ends.get(PROMPT_KEY, 0) if key in OUTPUT_KEYS else 0


def _why_not_an_id(word: str) -> str:
    shown = repr(shorten(word.replace(BAD_BYTES, "\ufffd")))
    if BAD_BYTES in word or "\0" in word:
        return f"{shown} is not text in UTF-8 or UTF-16"
    if word.startswith(("...", "…")):
        return f"{shown} stands for ids that were left out; print them all with .tolist()"
    if word.startswith("{"):
        return 'a JSON object must start its own line, as in {"token_ids": [1, 2]}'
    if re.match(rf"{_WRAPPER}\(", word):
        return f"{shown} does not hold one id or one list"
    if _NUMBER.fullmatch(word):
        if len(word) > MAX_DIGITS:
            return f"{shown} is longer than the limit of {MAX_DIGITS} digits"
        return f"{shown} has a leading zero; write ids with no padding or thousands separator"
    return f"{shown} is not a token id: expected a whole number in the digits 0-9"


class IdList:
    """Takes lines until no `openers` are left. Raises `ValueError` for anything but ids.

    With `in_record`, other fields may follow the list's last bracket.
    """

    def __init__(self, in_record: bool) -> None:
        self.ids: list[int] = []
        self.openers: list[str] = []  # the open brackets, and wrappers such as `tensor(`
        self.brackets = 0  # how many have opened
        self._in_record = in_record
        self._has_ids = self._has_ended = False
        # What came last inside the innermost opener. A gap is a separator that follows no item.
        self._last: Literal["opener", "item", "separator", "gap"] = "opener"

    def feed(self, text: str) -> None:
        for token in _TOKEN.finditer(text):
            if (kind := token.lastgroup) is None:
                return
            self._check(kind, word := token[kind])
            if kind == "separator":
                self._last = "separator" if self._last == "item" else "gap"
                continue
            self._last = "opener" if kind == "opener" else "item"
            if kind in ("ids", "scalar"):
                self.ids += map(int, _NUMBER.findall(word))
                self._has_ids = True
            elif kind == "opener":
                self.openers.append(word)
                self.brackets += word in _BRACKETS
            elif kind == "closer":
                self._has_ended |= self.openers.pop() in _BRACKETS
            may_end = self._in_record and kind != "ids" and not self.openers
            if may_end and not _MORE_IDS.match(text, token.end()):
                return

    def _check(self, kind: str, word: str) -> None:
        match kind:
            case "word":
                raise ValueError(_why_not_an_id(word))
            case "ids" | "scalar" | "opener" | "closer" if self._last == "gap":
                raise ValueError(f"an id is missing before {shorten(word)!r}: an empty field")
            case "ids" | "scalar" if self._has_ended:
                raise ValueError(f"{shorten(word)} stands after the end of the list")
            case "ids" if ("," in word or ";" in word) and (group := _THOUSANDS.search(word)):
                raise ValueError(f"{group[1]} may be an id or end one; use one kind of separator")
            case "opener" if self._has_ended:
                raise ValueError(BATCH)
            case "opener" if self._has_ids:
                raise ValueError(f"{word!r} starts a second list in the middle of the ids")
            case "opener" if len(self.openers) == MAX_DEPTH:
                raise ValueError(f"brackets are nested deeper than the limit of {MAX_DEPTH}")
            case "closer" if not self.openers:
                raise ValueError(f"{word!r} closes nothing")
            case "closer" if _BRACKETS[self.openers[-1][-1]] != word:
                raise ValueError(f"{word!r} does not match {self.openers[-1]!r}")
            case "setting" if not (self._has_ended and self.openers):
                raise ValueError(f"{shorten(word)!r} belongs at the end of tensor(…) or array(…)")
