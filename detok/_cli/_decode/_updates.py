"""Lines of pasted ids or text to engine updates. No I/O here.

A bad line gives no ids. Each update is yielded before the next line is read.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from detok._cli._decode._id_list import SPACES, IdList
from detok._cli._decode._json_object import read_object
from detok._cli._decode._json_update import JsonUpdates
from detok._cli._decode._labels import PRINTED_ENCODING, after_labels
from detok._cli._decode._lines import Line, SizeLimit
from detok._cli._errors import InputError

# An empty row of a spreadsheet, a Markdown fence, or a line of an event stream that has no chunk.
_NO_IDS = re.compile(r"|```[a-z]*+|data: *+\[DONE\]|event: *+[\w.]++|:(?: *+[a-zA-Z].*+)?")
# The usual line, which is quicker to read without an IdList.
_BARE_IDS = re.compile(r"(?:[1-9][0-9]{0,8}+(?: |$)){1,64}+")
_QUOTED_ROW = re.compile(r'(?: *+"[0-9]++" *+(?:[,;\t]|$))++')  # CSV with every field in quotes
_OBJECT_START = re.compile(rf"[{SPACES}]*+(?:data: *+)?(?=\{{)")


class Update(NamedTuple):
    line: int
    token_ids: Sequence[int]
    finish_reason: str | None = None
    prompt_ids: Sequence[int] = ()
    may_begin_reply: bool = True  # False on a list's later lines: ids after an end token pad it


def parse_updates(lines: Iterable[Line]) -> Iterator[Update]:
    """The updates of one reply after another. Raises `InputError` at anything else."""
    finished_on = 0
    for update in _updates(iter(lines)):
        if not finished_on or update.prompt_ids:
            finished_on = update.line if update.finish_reason else 0
            yield update
        elif update.token_ids or update.finish_reason:
            cause = f'input goes on after the "finish_reason" on line {finished_on}'
            raise InputError(update.line, f"{cause}; decode one sequence at a time")


def text_updates(lines: Iterable[Line]) -> Iterator[Update]:
    """For `detok.TEXT`: the code points of each line."""
    for line in lines:
        text = line.text + line.end
        try:
            code_points = memoryview(text.encode("utf-32")).cast("I")[1:]  # less the BOM
        except UnicodeEncodeError:
            raise InputError(line.number, "this is not text in UTF-8 or UTF-16") from None
        yield Update(line.number, code_points, may_begin_reply=not text.isspace())


def _updates(lines: Iterator[Line]) -> Iterator[Update]:
    objects = JsonUpdates()
    for line in lines:
        if _BARE_IDS.fullmatch(line.text):
            yield Update(line.number, list(map(int, line.text.split())))
            continue
        if _NO_IDS.fullmatch(line.text.strip(SPACES + ",;")):
            continue
        is_encoding = PRINTED_ENCODING.match(line.text)
        if (start := _OBJECT_START.match(line.text)) and not is_encoding:
            # Spaces in place of "data:" keep the columns of an error right.
            line = Line(line.number, " " * start.end() + line.text[start.end() :])
            try:
                update = Update(line.number, *objects.read(read_object(line, lines)))
            except ValueError as error:
                raise InputError(line.number, str(error)) from None
            yield update
            continue
        if _QUOTED_ROW.fullmatch(line.text):
            line = Line(line.number, line.text.replace('"', ""))
        labelled, prompt = after_labels(line)
        id_list = IdList(in_record=labelled is not None)
        yield from _list_updates(id_list, labelled or line, lines, _prompt_ids(prompt))
        if is_encoding and "}" not in id_list.rest:
            next((later for later in lines if "}" in later.text), None)  # skips its attention mask


def _prompt_ids(line: Line | None) -> Sequence[int]:
    id_list = IdList(in_record=True)
    with suppress(InputError):  # a log may show None, or leave ids out
        if line is not None:
            id_list.feed(line)
            return id_list.take_ids()
    return ()


def _list_updates(
    id_list: IdList, first: Line, rest: Iterator[Line], prompt_ids: Sequence[int]
) -> Iterator[Update]:
    limit = SizeLimit(first.number, "the nested list that starts here")
    has_yielded = False
    for line in itertools.chain([first], rest):
        id_list.feed(line)
        if id_list.may_be_batch and not id_list.is_closed:
            limit.add(line.text)  # nothing is printed until it is known to have only one row
            continue
        ids = id_list.take_ids()
        if ids or (id_list.is_closed and not has_yielded):
            number = first.number if id_list.may_be_batch else line.number
            yield Update(number, ids, None, prompt_ids, may_begin_reply=not has_yielded)
            has_yielded = True
        if id_list.is_closed:
            return
    raise id_list.unclosed_error()
