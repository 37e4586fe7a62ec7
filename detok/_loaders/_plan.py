"""What a loader finds out about a source, and the choice of kernel that follows from it."""

import copy
import logging
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from detok._core import Vocab
from detok._loaders._errors import MOST_HOLES, LoadError, attempt, logger, summary
from detok._loaders._sample import sample
from detok._spec import Clues, TableSpec, WindowSpec

Decode = Callable[[Sequence[int], bool], str]
Step = Callable[[int], str | None]
T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    """A source, described. It keeps the library's object alive; a table `vocab` alone does not."""

    description: str
    """The library and the format, such as "tokenizers 0.23.3, tokenizer.json"."""

    reason: str
    """Why it gets its kernel, as a clause: "its ByteLevel decoder compiles"."""

    table: TableSpec | None

    window: Callable[[], WindowSpec] | None = None
    """Makes the fallback, which may copy the tokenizer. None where the table is all there is."""

    is_unexpected: bool = False
    """Whether the window kernel deserves a warning."""

    special_ids: frozenset[int] = frozenset()

    added: Mapping[int, str] = field(default_factory=dict)
    """The texts of the added tokens, special or not."""

    eos_ids: frozenset[int] = frozenset()

    clues: Clues = field(default_factory=Clues)

    decode: Decode | None = None
    """The library's one-shot `decode(ids, skip_special_tokens)`, less the ids it does not know."""

    encode: Callable[[str], list[int]] | None = None
    """Text to ids, with no special tokens put around it."""

    is_exception: Callable[[Sequence[int], bool], bool] = lambda ids, skip_special_tokens: False
    """Whether `decode` is no reference for these ids, as for a byte-fallback run of bad UTF-8."""

    new_stream: Callable[[bool], Step] | None = None
    """Given `skip_special_tokens`, the `step(id)` of a new stream of the library's own."""

    library: "Callable[[], Plan] | None" = None
    """For a file that detok reads itself: the same file as its own library reads it."""

    missing_library: str | None = None
    """The package that `library` needs. None once `decode` is set."""

    vocab: Vocab = field(default_factory=lambda: Vocab([]))
    """Empty until `settle` builds it."""

    def without_table(self, reason: str) -> "Plan":
        return replace(self, table=None, reason=reason)


def settle(plan: Plan) -> Plan:
    """Builds the table if it agrees with the library on a sample, else the window kernel."""
    if plan.table is not None:
        vocab = _build(plan.table, plan)
        difference = _difference(vocab, plan.table, plan)
        if difference is None:
            return replace(plan, vocab=vocab)
        plan = replace(plan.without_table(difference), is_unexpected=True)
    if plan.window is None:
        raise LoadError(plan.reason)
    level = logging.WARNING if plan.is_unexpected else logging.INFO
    logger.log(level, "%s: using the window kernel, because %s", plan.description, plan.reason)
    return replace(plan, vocab=_build(plan.window(), plan))


def with_library(plan: Plan) -> Plan:
    """Adds the library's decode and encode for a file that was read without it."""
    if plan.library is None:
        return plan
    reference = attempt(plan.library)
    if isinstance(reference, ImportError):
        return plan  # `missing_library` says so
    if isinstance(reference, BaseException):
        failure = f"{plan.missing_library} cannot read it ({summary(reference)})"
        return replace(plan, reason=f"{plan.reason}; {failure}", decode=None)
    calls = ("decode", "encode", "is_exception", "new_stream")
    return replace(plan, missing_library=None, **{name: getattr(reference, name) for name in calls})


def _build(spec: TableSpec | WindowSpec, plan: Plan) -> Vocab:
    # Markers name tokens by text, so special ones count as added if the spec does not list them.
    named = spec.special_texts or {}
    added = {id: text for id, text in plan.added.items() if id not in named}
    try:
        return Vocab(replace(spec, added_texts=added, eos_ids=plan.eos_ids, format=plan.clues))
    except ValueError as error:
        raise LoadError(str(error)) from error


def _difference(vocab: Vocab, table: TableSpec, plan: Plan) -> str | None:
    if plan.decode is None:
        return None
    for ids in sample(table):
        for skip in (False, True):
            if plan.is_exception(ids, skip):
                continue
            try:
                expected = plan.decode(ids, skip)
            except Exception as error:
                return f"its decode of {ids} fails ({summary(error)})"
            if expected != (found := vocab.decode(ids, skip)):
                return (
                    f"its decode of {ids} with skip_special_tokens={skip} is {expected!r}, "
                    f"where the table gives {found!r}"
                )
    return None


def known_only(decode: Decode, tokens: Sequence[object], holes: Container[int] = ()) -> Decode:
    """`decode`, given only the ids that have an entry in `tokens` and are not among `holes`."""

    def decode_known(ids: Sequence[int], skip: bool) -> str:
        known = [id for id in ids if 0 <= id < len(tokens) and tokens[id] is not None]
        return decode([id for id in known if id not in holes] if holes else known, skip)

    return decode_known


def holes_in(tokens: Sequence[object]) -> frozenset[int]:
    # Listing holes only saves calls of `decode`, so a set that would be huge is left empty.
    if not 0 < tokens.count(None) <= MOST_HOLES:
        return frozenset()
    return frozenset(id for id, token in enumerate(tokens) if token is None)


def snapshot(tokenizer: T) -> T:
    """A copy that later changes cannot reach, or the tokenizer itself if it cannot be copied."""
    copied = attempt(copy.deepcopy, tokenizer)
    return tokenizer if isinstance(copied, BaseException) else copied


def loaded_class(module: str, name: str) -> Any:
    """For `isinstance`. It imports nothing: no object is of a class that was never imported."""
    return getattr(sys.modules.get(module), name, ())


def overridden(tokenizer: Any, base: type, *names: str) -> str | None:
    """A reason for the window kernel, if one of the named methods is not the one `base` has."""
    for name in names:
        own, stock = getattr(tokenizer, name, None), getattr(base, name, None)
        if getattr(own, "__func__", own) is not stock:
            return f"{type(tokenizer).__name__} overrides {name}"
    return None
