"""`parse`: a whole output at once, as a message."""

from dataclasses import dataclass
from typing import Any

from detok._core import Vocab, read_whole
from detok._detokenizer import Detokenizer
from detok._sections import check_fit_in_message
from detok._types import Ids


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` is JSON text. It is one object if the call is `whole`; run no other call."""

    name: str
    arguments: str
    id: str | None
    whole: bool
    problem: str | None = None
    """Why the call is not whole, in a few words."""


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
    if "format" not in options and options.get("sections") is None:
        options["format"] = getattr(vocab, "format", None)
    request = Detokenizer(vocab, prompt_ids, **options)
    if request._format is None:
        check_fit_in_message(request.section_tokens, "parse")
    reasoning, content, read, ranges = read_whole(request, ids, finish_reason or "length")
    calls = [ToolCall(name, text, id, problem is None, problem) for name, text, id, problem in read]
    return Message(reasoning, content, calls, request.finish_reason or finish_reason, ranges)
