"""Finds a list of ids by its name, as logs and printed objects give it."""

import re

from detok._cli._decode._id_list import BATCH, SPACES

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
