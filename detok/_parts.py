"""`Part` and `CallEnd`, and the names that a part's section can have."""

import operator
from itertools import groupby
from typing import NamedTuple

CONTENT = "content"
REASONING = "reasoning"
TOOL_CALL = "tool_call"

# With a format, a call is these parts in this order, and then a `CallEnd`.
TOOL_ID = "tool_id"
TOOL_NAME = "tool_name"
TOOL_ARGUMENTS = "tool_arguments"


class Part(NamedTuple):
    """Some text of one section. `number` counts its occurrences, or the calls, from 0."""

    section: str
    number: int
    text: str


Part.__module__ = "detok"  # the name that pickles keep


class CallEnd(NamedTuple):
    """Follows a call's last part. Only detok's own readers get it: `update_parts` leaves it out."""

    number: int
    problem: str | None  # why the call must not run, or None if it is whole


def joined(parts: list[Part]) -> list[Part]:
    """The parts, with neighbours from one occurrence made one."""
    runs = groupby(parts, operator.itemgetter(0, 1))
    return [Part(name, n, "".join([part.text for part in run])) for (name, n), run in runs]
