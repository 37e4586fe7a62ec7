"""Lines of pasted ids or text to engine updates. No I/O here.

A bad line gives no ids. Each update is yielded before the next line is read.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from detok._cli._decode._id_list import PRINTED_ENCODING, SPACES, IdList, find_labels
from detok._cli._decode._json import JsonUpdates, read_object
from detok._cli._decode._lines import BAD_BYTES, InputError, Line, check_size

# An empty row of a spreadsheet, a Markdown fence, or a line of an event stream that has no chunk.
_NO_IDS = re.compile(r"|```[a-z]*+|data: *+\[DONE\]|event: *+[\w.]++|:(?: *+[a-zA-Z].*+)?")
# The usual line, which is quicker to read without an IdList.
_BARE_IDS = re.compile(r"(?:[1-9][0-9]{0,8}+[ \n]){1,64}+")
_QUOTED_ROW = re.compile(r'(?: *+"[0-9]++" *+(?:[,;\t]|$))++\n?')  # CSV with every field in quotes
_OBJECT_START = re.compile(rf"[{SPACES}]*+(?:data: *+)?(?=\{{)(?!{PRINTED_ENCODING})")


class Update(NamedTuple):
    line: int
    token_ids: Sequence[int]
    finish_reason: str | None = None
    prompt_ids: Sequence[int] = ()
    may_begin_reply: bool = True  # False on a list's later lines: ids after an end token pad it


def parse_updates(lines: Iterator[Line]) -> Iterator[Update]:
    """The updates of one reply after another. Raises `InputError` at anything else."""
    finished_on = 0
    for update in _updates(lines):
        if not finished_on or update.prompt_ids:
            finished_on = update.line if update.finish_reason else 0
            yield update
        elif update.token_ids or update.finish_reason:
            cause = f'input goes on after the "finish_reason" on line {finished_on}'
            raise InputError(update.line, f"{cause}; decode one sequence at a time")


def text_updates(lines: Iterator[Line]) -> Iterator[Update]:
    """For `detok.TEXT`: the code points of each line."""
    for number, text in lines:
        if BAD_BYTES in text:
            raise InputError(number, "this is not text in UTF-8 or UTF-16")
        code_points = memoryview(text.encode("utf-32")).cast("I")[1:]  # less the BOM
        yield Update(number, code_points, may_begin_reply=not text.isspace())


def _updates(lines: Iterator[Line]) -> Iterator[Update]:
    objects = JsonUpdates()
    for number, text in lines:
        try:
            if _BARE_IDS.fullmatch(text):
                yield Update(number, list(map(int, text.split())))
            elif start := _OBJECT_START.match(text):
                # Spaces in place of "data:" keep the columns of an error right.
                text = text[start.end() :].rjust(len(text))
                fields = read_object(itertools.chain([(number, text)], lines), number)
                yield Update(number, *objects.read(fields))
            elif not _NO_IDS.fullmatch(text.strip(SPACES + ",;")):
                text = text.replace('"', "") if _QUOTED_ROW.fullmatch(text) else text
                yield from _list_updates(number, text, lines)
        except ValueError as error:
            raise InputError(number, error) from None


def _list_updates(first: int, head: str, rest: Iterator[Line]) -> Iterator[Update]:
    """The updates of the list that starts on the line `head`, whose number is `first`."""
    start, prompt_start = find_labels(head)
    prompt_ids = _prompt_ids(head[prompt_start:]) if prompt_start else ()
    id_list, size, is_first = IdList(in_record=start > 0), 0, True
    for number, text in itertools.chain([(first, head[start:])], rest):
        try:
            id_list.feed(text)
        except ValueError as error:
            raise InputError(number, error) from None
        is_nested = id_list.brackets > 1
        if is_nested and id_list.openers:  # it waits until it is known to have only one row
            size += len(text.encode(errors="replace"))
            check_size(size, first, "the nested list that starts here")
        elif id_list.ids or (is_first and not id_list.openers):
            yield Update(first if is_nested else number, id_list.ids, None, prompt_ids, is_first)
            id_list.ids, is_first = [], False
        if not id_list.openers:
            break
    else:
        raise ValueError(f"{id_list.openers[-1]!r} is never closed; is the input cut short?")
    if head.lstrip(SPACES).startswith(PRINTED_ENCODING) and "}" not in text:
        next((line for line in rest if "}" in line[1]), None)  # skips its attention mask


def _prompt_ids(text: str) -> Sequence[int]:
    id_list = IdList(in_record=True)
    with suppress(ValueError):  # a log may show None, or leave ids out
        id_list.feed(text)
        return id_list.ids
    return ()
