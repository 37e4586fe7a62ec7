"""Finds a list of ids by its name, as logs and printed objects give it."""

import re

from detok._cli._decode._id_list import BATCH, SPACES
from detok._cli._decode._lines import Line
from detok._cli._errors import InputError

OUTPUT_KEYS, PROMPT_KEY = ("token_ids", "output_token_ids", "output_ids"), "prompt_token_ids"
# The names under which a record may have its ids. If it has several, the first here is used.
ID_KEYS = (*OUTPUT_KEYS, "input_ids", PROMPT_KEY)

_SIGN = f"[{SPACES}]*+[:=]"
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)"""
_KEY = re.compile(rf"{_QUOTED}|(?<!\w)(?P<key>{'|'.join(ID_KEYS)}){_SIGN}")
_LEADING_NAME = re.compile(rf"""[{SPACES}]*+(["']?)\w*+(?<=ids)\1{_SIGN}""")
# What transformers prints for an encoded text.
PRINTED_ENCODING = re.compile(rf"[{SPACES}]*+\{{'input_ids':")


def after_labels(line: Line) -> tuple[Line | None, Line | None]:
    """The rest of the line after the name of its ids, and after that of their prompt."""
    if "ids" not in line.text:
        return None, None
    ends: dict[str, list[int]] = {}
    for match in _KEY.finditer(line.text):
        if match["key"]:
            ends.setdefault(match["key"], []).append(match.end())
    key = next((key for key in ID_KEYS if key in ends), None)
    if key is None:
        name = _LEADING_NAME.match(line.text) or PRINTED_ENCODING.match(line.text)
        return name and line.after(name.end()), None
    if len(ends[key]) > 1:
        raise InputError(line.number, BATCH)
    has_prompt = key in OUTPUT_KEYS and PROMPT_KEY in ends
    return line.after(ends[key][0]), line.after(ends[PROMPT_KEY][0]) if has_prompt else None
