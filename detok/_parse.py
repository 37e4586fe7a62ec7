"""`parse`: a whole output at once, as a message."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from detok._core import Vocab
from detok._detokenizer import Detokenizer
from detok._parts import CONTENT, REASONING, TOOL_ARGUMENTS, TOOL_ID, TOOL_NAME, CallEnd
from detok._sections import check_fit_in_message
from detok._types import Ids


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` is JSON text. It is one object if the call is `whole`; run no other call."""

    name: str
    arguments: str
    id: str | None
    whole: bool


@dataclass(frozen=True, slots=True)
class Message:
    """`id_ranges` has `(section, start, end)` for each run of ids that count for one section."""

    reasoning: str
    content: str
    tool_calls: list[ToolCall]
    finish_reason: str
    id_ranges: list[tuple[str, int, int]]


def parse(
    vocab: Vocab,
    ids: Ids,
    prompt_ids: Ids | None = None,
    finish_reason: str = "length",
    **options: Any,
) -> Message:
    """The message in a model's whole output. The options are those of `Detokenizer`.

    `finish_reason` counts if the ids do not end the turn themselves. `format` is the vocabulary's
    unless it or `sections` is given.
    """
    if options.get("sections") is None:
        options.setdefault("format", getattr(vocab, "format", None))
    request = Detokenizer(vocab, prompt_ids, **options)
    if request._format is None:
        check_fit_in_message(request.section_tokens, "parse")
    starts = request._note_section_starts()
    texts: dict[str, list[str]] = defaultdict(list)
    calls = []
    for part in request._update_marked(ids, finish_reason or "length"):
        if isinstance(part, CallEnd):
            name, arguments, id = ("".join(texts.pop(key, ())) for key in _OF_A_CALL)
            calls.append(ToolCall(name, arguments, id or None, part.problem is None))
        else:
            texts[part.section].append(part.text)
    reasoning, content = "".join(texts[REASONING]), "".join(texts[CONTENT])
    ranges = _id_ranges(starts, request.num_tokens)
    return Message(reasoning, content, calls, request.finish_reason or finish_reason, ranges)


_OF_A_CALL = (TOOL_NAME, TOOL_ARGUMENTS, TOOL_ID)


def _id_ranges(starts: list[tuple[str, int]], count: int) -> list[tuple[str, int, int]]:
    ranges: list[tuple[str, int, int]] = []
    for (section, start), (_, end) in zip(starts, [*starts[1:], ("", count)], strict=True):
        if start < end:
            if ranges and ranges[-1][0] == section:
                start = ranges.pop()[1]
            ranges.append((section, start, end))
    return ranges
