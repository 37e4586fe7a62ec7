"""`Part`, and the names that a part's section can have."""

import operator
from itertools import groupby
from typing import NamedTuple

CONTENT = "content"
REASONING = "reasoning"
TOOL_CALL = "tool_call"

# With a format, a call is these parts in this order. Only the writers and `parse` see the last.
TOOL_ID = "tool_id"
TOOL_NAME = "tool_name"
TOOL_ARGUMENTS = "tool_arguments"
TOOL_END = "tool_end"


class Part(NamedTuple):
    """Some text of one section. `number` counts its occurrences, or the calls, from 0."""

    section: str
    number: int
    text: str


Part.__module__ = "detok"  # the name that pickles keep


def joined(parts: list[Part]) -> list[Part]:
    """The parts, with neighbours from one occurrence made one."""
    runs = groupby(parts, operator.itemgetter(0, 1))
    return [Part(name, n, "".join([part.text for part in run])) for (name, n), run in runs]
