"""Finds a model's format, from its own chat template if it has one.

`_sandbox` runs the template, `_probes` has it write messages with sentinel values, and `_derive`
guesses formats from those. One that is built in or guessed counts only if it passes `_trial`.
`_signs` serves where there is no template to go by.
"""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from itertools import islice, product

from detok._core import Vocab
from detok._formats import FORMATS, name_of
from detok._formats._format import Format
from detok._spec import Clues, Finding
from detok._templates import _signs
from detok._templates._derive import Fields, Pair, guesses
from detok._templates._probes import Samples
from detok._templates._trial import Trial

logger = logging.getLogger("detok")
_MOST_GUESSES = 48


def format_of(template: str | None, vocab: Vocab) -> str | Format | None:
    """The format of the vocabulary's model, if `template` is used in place of its own."""
    if template is None:
        return vocab.format
    return find(replace(vocab._clues or Clues(), template=template), vocab).format


def find(clues: Clues, vocab: Vocab) -> Finding:
    tokens = vocab._added_tokens()
    family = _signs.family_of_model(clues.model_types, tokens)
    pairs = [pair for pair in _signs.think_pairs(" ".join(tokens)) if pair[0] in tokens]
    if clues.template:
        return _from_template(clues.template, clues.tokens, vocab, family, pairs)
    if family:
        return Finding(family, "there is no chat template, so by its model type or tokens")
    if pairs:
        is_usual = _has_pair(FORMATS["think"], pairs)
        format = "think" if is_usual else Format(reasoning="$text".join(pairs[0]))
        return Finding(format, "there is no chat template, and its tokens only mark reasoning")
    return Finding(None, "there is no chat template, and no known model type or tokens")


def _from_template(
    template: str, named: Mapping[str, str], vocab: Vocab, family: str | None, in_tokens: list[Pair]
) -> Finding:
    """`family` and `in_tokens` are what the rest of the model suggests."""
    from jinja2 import TemplateSyntaxError  # too slow to import for every model

    from detok._templates._sandbox import Sandbox, TooCostly

    eos = [text for id in sorted(vocab.eos_ids) if (text := (vocab._text_of(id) or "").strip())]
    named = {"bos_token": "", "eos_token": "".join(eos[:1]), **named}
    try:
        samples = Samples(Sandbox().renderer(template), named, eos, _signs.reasoning_keys(template))
    except TooCostly as error:
        return _failure(f"its chat template was stopped, because {error}")
    except Exception as error:
        line = f" in line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
        return _failure(f"its chat template fails{line}: {type(error).__name__}: {error!s:.300}")
    pairs = list(islice(_signs.think_pairs(template, samples.opened), 8))
    if samples.has_calls:
        names = _spelled_alike(samples, pairs)
    elif name := _signs.family_of_template(template) or (family if samples.shows_tools else None):
        return Finding(name, "its chat template renders no calls, so by this family's signs")
    elif "a call" not in samples and samples.errors:
        return _failure(f"its chat template fails on a call: {samples.errors[-1]!s:.300}")
    elif "a call" in samples and "Zvalue" in (output := samples["a call"].output):
        return _failure(f"its chat template writes no name: {output!r}")
    elif "content" in samples and (pairs or in_tokens or samples.has_reasoning):
        names = ["think"] if _has_pair(FORMATS["think"], pairs or in_tokens) else []
    else:
        return Finding(None, "its chat template renders no calls and no reasoning")
    eos = [text for text in eos if text in template or text == named["eos_token"]]
    guessed = guesses(samples, pairs + in_tokens, eos, vocab._added_tokens())
    return _first_to_read(samples, vocab, names, guessed)


def _first_to_read(
    samples: Samples, vocab: Vocab, names: list[str], guessed: Iterator[Fields]
) -> Finding:
    trial, problems = Trial(samples, vocab._added_tokens()), []
    known = [asdict(FORMATS[name]) for name in names]
    for fields in known if any(samples.padding) else ():
        fields["content"] = fields["content"] or ["$text".join(samples.padding)]
    simplest = sorted(guessed, key=lambda fields: len(fields.get("call", ())))[:_MOST_GUESSES]
    # Last, a built-in format may put up with stray indentation, which no model writes.
    for fields, is_exact in [*product(known + simplest, [True]), *product(known, [False])]:
        try:
            problem = trial.misreading(format := Format(**fields), is_exact)
        except ValueError as error:
            problems.append(f"the guess {fields} cannot work: {error}")
            continue
        if not problem:
            return Finding(name_of(format) or format, "it reads back what the chat template writes")
        problems.append(f"as {name_of(format) or format}, {problem}")
    problems.append(f"no shape fits these probes: {[it.output for it in samples.values()][:4]}")
    return _failure(f"no format reads back what its chat template writes: {problems[0]}")


def _failure(why: str) -> Finding:
    logger.warning("this model's format is not known: %s", why)
    return Finding(None, why)


def _has_pair(format: Format, pairs: Collection[Pair]) -> bool:
    return any(closer in spelling for spelling in format.reasoning for _, closer in pairs)


def _spelled_alike(samples: Samples, pairs: Collection[Pair]) -> list[str]:
    """The built-in formats whose tags the template writes. Those that spell a call so themselves
    come before those that only put up with it."""
    text = "".join("".join(sample.output.split()) + sample.end for sample in samples.values())

    def is_written(spelling: str) -> bool:
        return all(piece in text for piece in re.split(r'\$[a-z]+|[\s{}",:]', spelling))

    ranks = {}
    for name, format in FORMATS.items():
        call, calls = ([*filter(is_written, each)] for each in (format.call, format.calls))
        has_end = any(end in text for end in format.end)
        # Many families write bare JSON or Python, so then the end token must agree too.
        is_own = has_end or re.search(r"<|\[[A-Z]", "".join(call + calls))
        # A template may mention markers of reasoning that it leaves out of past turns.
        can_reason = samples.has_reasoning or not pairs or _has_pair(format, pairs)
        if call and (calls or not format.calls) and is_own and can_reason:
            ranks[name] = format.call.index(call[0]), not has_end
    return sorted(ranks, key=ranks.__getitem__)
