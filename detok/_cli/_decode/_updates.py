"""Lines of pasted ids to engine updates. No I/O here.

A line is taken whole or not at all, and no line is asked for before the last one's update is out.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from detok._cli._decode._id_list import SPACES, IdList
from detok._cli._decode._json_update import read_json_update
from detok._cli._decode._labels import PRINTED_ENCODING, after_label
from detok._cli._decode._lines import Line, SizeLimit
from detok._cli._errors import InputError

_CODE_FENCE = re.compile(r"```[a-z]*+")  # around ids that were copied from an issue or a chat


class Update(NamedTuple):
    line: int
    token_ids: Sequence[int]
    finish_reason: str | None = None


def parse_updates(lines: Iterable[Line]) -> Iterator[Update]:
    """The updates of one sequence. Raises `InputError` at the first thing that is not one."""
    lines = iter(lines)
    sequence: dict[str, object] = {}
    for line in lines:
        if _is_blank(line):
            continue
        is_encoding = PRINTED_ENCODING.match(line.text)
        if line.text.lstrip(SPACES).startswith("{") and not is_encoding:
            update = Update(line.number, *read_json_update(line, lines, sequence))
            yield update
            if update.finish_reason is not None:
                _refuse_more(lines, finished_on=line.number)
            continue
        labelled = after_label(line)
        id_list = IdList(in_record=labelled is not None)
        yield from _list_updates(id_list, labelled or line, lines)
        if is_encoding and "}" not in id_list.rest:
            next((later for later in lines if "}" in later.text), None)  # past its attention mask


def _is_blank(line: Line) -> bool:
    # Spreadsheets save an empty row as separators alone.
    text = line.text.strip(SPACES + ",;")
    return not text or _CODE_FENCE.fullmatch(text) is not None


def _list_updates(id_list: IdList, first: Line, rest: Iterator[Line]) -> Iterator[Update]:
    limit = SizeLimit(first.number, "the nested list that starts here")
    has_yielded = False
    for line in itertools.chain([first], rest):
        id_list.feed(line)
        if id_list.may_be_batch and not id_list.is_closed:
            limit.add(line.text)  # held, so that no text comes from a batch that is then refused
            continue
        ids = id_list.take_ids()
        if ids or (id_list.is_closed and not has_yielded):
            has_yielded = True
            yield Update(first.number if id_list.may_be_batch else line.number, ids)
        if id_list.is_closed:
            return
    raise id_list.unclosed_error()


def _refuse_more(lines: Iterator[Line], finished_on: int) -> None:
    for line in lines:
        if not _is_blank(line):
            cause = f'input goes on after the "finish_reason" on line {finished_on}'
            raise InputError(line.number, f"{cause}; decode one sequence at a time")
