"""Finds a list of ids by its name, as logs and printed objects give it."""

import re

from detok._cli._decode._id_list import BATCH, SPACES
from detok._cli._decode._lines import Line
from detok._cli._errors import InputError

# Where a record has several of these, the first one counts: the output before the prompt.
ID_KEYS = ("token_ids", "output_token_ids", "output_ids", "input_ids", "prompt_token_ids")

_SIGN = f"[{SPACES}]*+[:=]"
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)"""
_KEY = re.compile(rf"{_QUOTED}|(?<!\w)(?P<key>{'|'.join(ID_KEYS)}){_SIGN}")
_LEADING_NAME = re.compile(rf"""[{SPACES}]*+(["']?)\w*+(?<=ids)\1{_SIGN}""")
# What transformers prints for an encoded text.
PRINTED_ENCODING = re.compile(rf"[{SPACES}]*+\{{'input_ids':")


def after_label(line: Line) -> Line | None:
    """The rest of the line after the name of its ids, or None if it names none."""
    if "ids" not in line.text:
        return None
    keys = [match for match in _KEY.finditer(line.text) if match["key"]]
    for key in ID_KEYS:
        if found := [match for match in keys if match["key"] == key]:
            if len(found) > 1:
                raise InputError(line.number, BATCH)
            return Line(line.number, line.text[found[0].end() :])
    name = _LEADING_NAME.match(line.text) or PRINTED_ENCODING.match(line.text)
    return Line(line.number, line.text[name.end() :]) if name else None
