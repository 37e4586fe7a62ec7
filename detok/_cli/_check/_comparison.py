"""Compares detok's text with the tokenizer's own decode, and shrinks what differs.

A documented exception does not hide other differences. Around an invalid byte-fallback run, the
table kernel's whole text is still compared, and the window kernel's text on either side.
"""

import enum
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import detok
from detok._cli._check._cases import Case
from detok._loaders._errors import attempt
from detok._loaders._plan import Decode, Plan

_REPLACEMENT = "\ufffd"
_BLANKED = _REPLACEMENT * 2  # the shortest run that can hide a valid character
_IDS_PER_UPDATE = 3


class Verdict(enum.Enum):
    EQUAL = "equal"
    INVALID_BYTES = "invalid bytes"
    REWRITE = "rewrite"
    LIBRARY_FAILED = "library failed"
    MISMATCH = "mismatch"


class Mismatch(NamedTuple):
    case: Case
    expected: str
    route: str
    found: str | BaseException


class _LibraryError(Exception):
    """The tokenizer's own decode raised, so there is nothing to compare with."""


class Comparison:
    def __init__(self, source: Plan, decode: Decode) -> None:
        self._source = source
        self._vocab = source.vocab
        self._library_decode = decode

    def judge(self, case: Case) -> tuple[Verdict, Mismatch | None]:
        try:
            return self._judge(case)
        except _LibraryError:
            return Verdict.LIBRARY_FAILED, None

    def shrink(self, mismatch: Mismatch) -> Mismatch:
        """Drops ids until leaving out any run of them makes the mismatch go away."""
        while True:
            smaller = (self.judge(case)[1] for case in _smaller_cases(mismatch.case))
            if (found := next(filter(None, smaller), None)) is None:
                return mismatch
            mismatch = found

    def _judge(self, case: Case) -> tuple[Verdict, Mismatch | None]:
        mismatch = self._compare(case, self._decode)
        if mismatch is None:
            return Verdict.EQUAL, None
        verdict, cut = Verdict.MISMATCH, None
        if self._vocab.kernel == "table":
            if self._source.is_exception(case.ids, case.skip_special_tokens) and self._stand_ins:
                verdict = Verdict.INVALID_BYTES
                mismatch = self._compare(case, self._decode_keeping_valid_bytes)
        elif isinstance(mismatch.found, str):  # an error is a mismatch in any case
            verdict, cut = Verdict.INVALID_BYTES, self._cut_before_blanked_run(case)
            if cut is None:
                verdict, cut = Verdict.REWRITE, self._cut_before_rewrite(case)
        if cut is not None:
            sides = (_without(case, cut, len(case.ids)), _without(case, 0, max(cut, 1)))
            mismatch = next(filter(None, (self.judge(side)[1] for side in sides)), None)
        return (verdict, None) if mismatch is None else (Verdict.MISMATCH, mismatch)

    def _compare(self, case: Case, decode: Decode) -> Mismatch | None:
        skip = case.skip_special_tokens
        expected = decode(case.ids, skip)
        prompt_text = decode(case.ids[: case.prompt_length], skip)
        if prompt_text.endswith(_REPLACEMENT) or not expected.startswith(prompt_text):
            # The decode alone cannot say where such a prompt's text ends.
            case, prompt_text = case._replace(prompt_length=0), ""
        expected = expected.removeprefix(prompt_text)
        for name, route in _ROUTES.items():
            if route is _one_shot and case.prompt_length:
                continue
            found = attempt(route, self._vocab, case)
            if found != expected:
                return Mismatch(case, expected, name, found)
        return None

    def _decode(self, ids: Sequence[int], skip: bool) -> str:
        text = attempt(self._library_decode, list(ids), skip) if ids else ""
        if isinstance(text, BaseException):
            raise _LibraryError from text
        return text

    def _decode_keeping_valid_bytes(self, ids: Sequence[int], skip: bool) -> str:
        """The library's text with one U+FFFD for each bad byte, and nothing else blanked.

        It decodes twice, with another letter in place of the bad bytes each time. They stood
        where the two texts differ.
        """
        bad = self._bad_byte_places(ids, skip)
        one, other = (
            self._decode([stand_in if place in bad else id for place, id in enumerate(ids)], skip)
            for stand_in in self._stand_ins
        )
        return "".join(a if a == b else _REPLACEMENT for a, b in itertools.zip_longest(one, other))

    def _bad_byte_places(self, ids: Sequence[int], skip: bool) -> set[int]:
        data, places = b"", []
        for place, id in enumerate(ids):
            stream = detok.DecodeStream(self._vocab)
            stream.push_token(id)
            if not stream.unknown_ids and not (skip and id in self._source.special_ids):
                piece = self._vocab.token_bytes(id) or b" "  # an empty token ends a run too
                data += piece
                places += [place] * len(piece)
        bad, offset = set(), 0
        for char in data.decode(errors="surrogateescape"):
            if "\udc80" <= char <= "\udcff":
                bad.add(places[offset])
            offset += len(char.encode(errors="surrogateescape"))
        return bad

    @functools.cached_property
    def _characters(self) -> list[tuple[str, int]]:
        """The ordinary tokens that are one character, with their ids, lowest character first."""
        ids = (id for id in range(len(self._vocab)) if id not in self._source.special_ids)
        texts = ((self._vocab.token_bytes(id).decode(errors="replace"), id) for id in ids)
        return sorted((text, id) for text, id in texts if len(text) == 1)

    @functools.cached_property
    def _stand_ins(self) -> list[int]:
        """The ids of two different letters or digits, or none."""
        ids = list({text: id for text, id in self._characters if text.isalnum()}.values())
        return ids[:2] if len(ids) >= 2 else []

    @functools.cached_property
    def _blanks_runs(self) -> bool:
        """Whether a bad byte makes the decode blank a good one that follows it."""
        bad = [id for text, id in self._characters if text == _REPLACEMENT]
        good = [id for text, id in self._characters if text.isascii()]
        pairs = itertools.product(bad[:4], good)  # the first few may be a real U+FFFD
        return any(self._decode(pair, False) == _BLANKED for pair in pairs)

    def _cut_before_blanked_run(self, case: Case) -> int | None:
        """The longest start of the ids in which nothing is blanked, unless that is all of them."""
        for length in range(len(case.ids), -1, -1):
            text = self._decode(case.ids[:length], case.skip_special_tokens)
            if not (_BLANKED in text and self._blanks_runs):
                break
        return length if length < len(case.ids) else None

    def _cut_before_rewrite(self, case: Case) -> int | None:
        """How many ids come before the one that makes the decode change its earlier text."""
        sent = ""
        for length in range(1, len(case.ids) + 1):
            text = self._decode(case.ids[:length], case.skip_special_tokens)
            if text.endswith(_REPLACEMENT) and length < len(case.ids):
                continue  # a stream holds this text back, so it may still change
            if not text.startswith(sent):
                return length - 1
            sent = text
        return None


def _by_steps(vocab: detok.Vocab, case: Case) -> str:
    prompt, ids = case.ids[: case.prompt_length], case.ids[case.prompt_length :]
    stream = detok.DecodeStream(vocab, prompt, case.skip_special_tokens)
    return "".join(filter(None, [*map(stream.step, ids), stream.flush()]))


def _by_updates(vocab: detok.Vocab, case: Case) -> str:
    prompt, ids = case.ids[: case.prompt_length], case.ids[case.prompt_length :]
    detokenizer = detok.Detokenizer(vocab, prompt, skip_special_tokens=case.skip_special_tokens)
    updates = (
        ids[start : start + _IDS_PER_UPDATE] for start in range(0, len(ids), _IDS_PER_UPDATE)
    )
    return "".join(map(detokenizer.update, updates)) + detokenizer.finish()


def _one_shot(vocab: detok.Vocab, case: Case) -> str:
    return vocab.decode(case.ids, case.skip_special_tokens)


_ROUTES = {
    "DecodeStream.step": _by_steps,
    "Detokenizer.update": _by_updates,
    "Vocab.decode": _one_shot,
}


def _without(case: Case, start: int, end: int) -> Case:
    dropped_from_prompt = min(end, case.prompt_length) - min(start, case.prompt_length)
    return case._replace(
        ids=case.ids[:start] + case.ids[end:],
        prompt_length=case.prompt_length - dropped_from_prompt,
    )


def _smaller_cases(case: Case) -> Iterator[Case]:
    if case.prompt_length:
        yield case._replace(prompt_length=0)
    for size in range(len(case.ids) - 1, 0, -1):
        for start in range(len(case.ids) - size + 1):
            yield _without(case, start, start + size)
