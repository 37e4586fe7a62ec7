"""What a loader finds out about a source, and the choice of kernel that follows from it."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from detok._kernels._spec import TableSpec, WindowSpec
from detok._loaders._errors import LoadError, is_failure, summary
from detok._loaders._sample import sample
from detok._loaders._source import Decode, Source, Step
from detok._vocab import Vocab

logger = logging.getLogger("detok")
T = TypeVar("T")

# A set of more holes than this would dwarf the vocabulary; `decode` passes over them itself.
MAX_LISTED_HOLES = 2**20


@dataclass(frozen=True)
class Plan:
    """Fields that `Source` also has mean the same here."""

    description: str
    reason: str
    table: TableSpec | None
    window: Callable[[], WindowSpec] | None = None
    """Makes the fallback, which may copy the tokenizer. None where the table is all there is."""

    decode: Decode | None = None
    encode: Callable[[str], list[int]] | None = None
    special_ids: frozenset[int] = frozenset()
    added: Mapping[int, str] = field(default_factory=dict)
    is_exception: Callable[[Sequence[int], bool], bool] = lambda ids, skip_special_tokens: False
    new_stream: Callable[[bool], Step] | None = None
    missing_library: str | None = None

    library: "Callable[[], Plan] | None" = None
    """For a file that detok reads itself: the same file as its own library reads it."""

    def without_table(self, reason: str) -> "Plan":
        return replace(self, table=None, reason=reason)


def settle(plan: Plan) -> tuple[Vocab, str]:
    """The table if it agrees with the library on a sample, else the window kernel; and why."""
    reason, level = plan.reason, logging.INFO
    if plan.table is not None:
        vocab = _build(plan.table, plan)
        difference = _difference(vocab, plan.table, plan)
        if difference is None:
            return vocab, reason
        reason, level = difference, logging.WARNING
    if plan.window is None:
        raise LoadError(reason)
    logger.log(level, "%s: using the window kernel, because %s", plan.description, reason)
    return _build(plan.window(), plan), reason


def as_source(plan: Plan) -> Source:
    vocab, reason = settle(plan)
    reference = plan
    if plan.library is not None:
        try:
            reference = plan.library()
        except ImportError:
            pass  # `missing_library` says so
        except BaseException as error:
            if not is_failure(error):
                raise
            reason += f"; {plan.missing_library} cannot read it ({summary(error)})"
            reference = replace(plan, missing_library=None)
    return Source(
        vocab=vocab,
        description=plan.description,
        reason=reason,
        decode=reference.decode,
        encode=reference.encode,
        special_ids=plan.special_ids,
        is_exception=reference.is_exception,
        new_stream=reference.new_stream,
        missing_library=reference.missing_library,
    )


def _build(spec: TableSpec | WindowSpec, plan: Plan) -> Vocab:
    named = spec.special_texts or {}
    added = {id: text for id, text in plan.added.items() if id not in named}
    try:
        return Vocab(replace(spec, added_texts=added))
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


def known_only(decode: Decode, tokens: Sequence[object]) -> Decode:
    """`decode`, given only the ids that have an entry in `tokens`."""

    def decode_known(ids: Sequence[int], skip_special_tokens: bool) -> str:
        known = [id for id in ids if 0 <= id < len(tokens) and tokens[id] is not None]
        return decode(known, skip_special_tokens)

    return decode_known


def holes_in(tokens: Sequence[object]) -> frozenset[int]:
    if tokens.count(None) > MAX_LISTED_HOLES:
        return frozenset()
    return frozenset(id for id, token in enumerate(tokens) if token is None)


def snapshot(tokenizer: T) -> T:
    """A copy that later changes cannot reach, or the tokenizer itself if it cannot be copied."""
    try:
        return copy.deepcopy(tokenizer)
    except BaseException as error:
        if not is_failure(error):
            raise
        return tokenizer


def overridden(tokenizer: Any, base: type, *names: str) -> str | None:
    """A reason for the window kernel, if one of the named methods is not the one `base` has."""
    for name in names:
        own, stock = getattr(tokenizer, name, None), getattr(base, name, None)
        if getattr(own, "__func__", own) is not stock:
            return f"{type(tokenizer).__name__} overrides {name}"
    return None
