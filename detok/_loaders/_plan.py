"""What a loader finds out about a source, and the choice of kernel that follows from it."""

import copy
import logging
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from detok._core import Vocab
from detok._loaders._errors import MOST_HOLES, LoadError, attempt, logger, naming
from detok._loaders._sample import sample
from detok._spec import Clues, TableSpec, WindowSpec

Decode = Callable[[Sequence[int], bool], str]
Step = Callable[[int], str | None]


@dataclass
class Plan:
    """A source, described. It keeps the library's object alive; a table `vocab` alone does not."""

    description: str
    """The library and the format, such as "tokenizers 0.23.3, tokenizer.json"."""

    table: TableSpec | None = None
    """The tokens' bytes and the rules for joining them. `settle` adds the names of tokens."""

    tokens: Sequence[object] = ()
    """Anything for each id that has a token, and None for a hole. `decode` gets only the former."""

    decode: Decode | None = None
    """The library's `decode(ids, skip_special_tokens)`. It checks the table, or is the window's."""

    reason: str = "each of its tokens has fixed bytes"
    """Why it gets its kernel, as a clause."""

    added: Mapping[int, str] = field(default_factory=dict)
    """The texts of the added tokens, special or not."""

    special_ids: Collection[int] = ()
    eos_ids: Collection[int] = ()
    clues: Clues = field(default_factory=Clues)

    sees_skipped: bool = False
    """Whether a skipped special token can change the text, so that `decode` must be given it."""

    needs_copy: bool = False
    """Whether a window gets its own copy of the tokenizer, which later changes cannot reach."""

    is_exception: Callable[[Sequence[int], bool], bool] = lambda ids, skip_special_tokens: False
    """Whether `decode` is no reference for these ids, as for a byte-fallback run of bad UTF-8."""

    encode: Callable[[str], list[int]] | None = None
    """Text to ids, with no special tokens put around it. Only the command uses it."""

    new_stream: Callable[[bool], Step] | None = None
    """Given `skip_special_tokens`, the `step(id)` of a new stream of the library's own."""

    library: "Callable[[], Plan] | None" = None
    """For a file that detok reads itself: the same file as its own library reads it."""

    vocab: Vocab = field(default_factory=lambda: Vocab([]))
    """Empty until `settle` builds it."""

    def drop_table(self, reason: str) -> None:
        self.table, self.reason = None, reason

    def drop_table_if_overridden(self, tokenizer: Any, base: type, *methods: str) -> bool:
        """Returns whether one of the tokenizer's methods is not the one that `base` has."""
        for name in methods:
            own = getattr(tokenizer, name, None)
            if getattr(own, "__func__", own) is not getattr(base, name, None):
                self.drop_table(f"{type(tokenizer).__name__} overrides {name}")
                return True
        return False

    def with_library(self) -> "Plan":
        """The same `vocab` beside its library's own `decode`, which passes over unknown ids."""
        with naming("loading with its own library"):
            whole = self.library() if self.library else self
        if (decode := whole.decode) is None:
            raise LoadError("only detok reads this format: nothing to compare or to encode with")

        def known(ids: Sequence[int]) -> list[int]:
            return [id for id in ids if 0 <= id < len(self.tokens) and self.tokens[id] is not None]

        return replace(whole, vocab=self.vocab, decode=lambda ids, skip: decode(known(ids), skip))


def settle(plan: Plan, log_level: int = logging.INFO) -> Plan:
    """Builds the table if it agrees with the library on a sample, else the window kernel."""
    specials = {id: plan.added[id] for id in sorted(plan.special_ids)}
    others = {id: text for id, text in plan.added.items() if id not in specials}
    names = dict[str, Any](special_texts=specials, added_texts=others)
    names.update(eos_ids=plan.eos_ids, format=plan.clues)
    if plan.table is not None:
        table = replace(plan.table, **names)
        plan.vocab = Vocab(table)
        if (difference := _difference(plan, table)) is None:
            return plan
        plan.reason, log_level = difference, logging.WARNING
    logger.log(log_level, "%s: using the window kernel, because %s", plan.description, plan.reason)
    if plan.sees_skipped:  # markers still name the special tokens by their texts
        names.update(special_texts=None, added_texts=plan.added)
    decode = _kept_decode(plan.library() if plan.library else plan)
    plan.vocab = Vocab(WindowSpec(decode, len(plan.tokens), _holes(plan), **names))
    return plan


def _difference(plan: Plan, table: TableSpec) -> str | None:
    if plan.decode is None:
        return None
    for ids, skip in product(sample(table), (False, True)):
        if plan.is_exception(ids, skip):
            continue
        expected, found = attempt(plan.decode, ids, skip), plan.vocab.decode(ids, skip)
        if expected != found:
            return (
                f"its decode of {ids} with skip_special_tokens={skip} is {expected!r}, "
                f"where the table gives {found!r}"
            )
    return None


def _kept_decode(plan: Plan) -> Any:
    if plan.decode is None or not plan.needs_copy:
        return plan.decode
    copied: Any = attempt(copy.deepcopy, plan.decode)
    # A copy may fail, or go through JSON and renumber the added tokens. Then the original is used.
    ids = sorted(plan.added)
    is_faithful = attempt(copied, ids, False) == attempt(plan.decode, ids, False)
    return copied if is_faithful else plan.decode


def _holes(plan: Plan) -> frozenset[int]:
    # Listing holes only saves calls of `decode`, so a set that would be huge is left empty.
    if not 0 < plan.tokens.count(None) <= MOST_HOLES:
        return frozenset()
    return frozenset(id for id, token in enumerate(plan.tokens) if token is None)


def loaded_class(module: str, name: str) -> Any:
    """For `isinstance`. It imports nothing: no object is of a class that was never imported."""
    return getattr(sys.modules.get(module), name, ())
