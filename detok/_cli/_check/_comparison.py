"""Compares detok's text with the tokenizer's own decode, and shrinks what differs.

A documented exception does not hide other differences. Around an invalid byte-fallback run, the
table kernel's whole text is still compared, and the window kernel's text on either side.
"""

import enum
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import detok
from detok._cli._check._cases import Case
from detok._loaders._errors import naming
from detok._loaders._plan import Decode, Plan

_REPLACEMENT = "\ufffd"
_IDS_PER_UPDATE = 3


class Verdict(enum.StrEnum):
    EQUAL = "equal"
    INVALID_BYTES = "invalid bytes"
    REWRITE = "rewrite"
    MISMATCH = "mismatch"


class Mismatch(NamedTuple):
    case: Case
    expected: str
    route: str
    found: str


class Comparison:
    def __init__(self, source: Plan) -> None:
        self._source = source
        self._vocab = source.vocab
        self._library_decode: Any = source.decode

    def judge(self, case: Case) -> Verdict | Mismatch:
        """Equal, or the documented exception that explains a difference, or what still differs."""
        if (mismatch := self._compare(case, self._decode)) is None:
            return Verdict.EQUAL
        is_blanked = self._source.is_exception(case.ids, case.skip_special_tokens)
        if is_blanked and self._byte_ids.keys() >= set(_REPLACEMENT.encode()):
            return self._compare(case, self._decode_mended) or Verdict.INVALID_BYTES
        may_differ = is_blanked or self._vocab.kernel == "window"
        if may_differ and (found := self._exception_in(case)):
            verdict, cut = found
            sides = case.without(cut, len(case.ids)), case.without(0, max(cut, 1))
            return self._first_mismatch(sides) or verdict
        return mismatch

    def shrink(self, mismatch: Mismatch) -> Mismatch:
        """Drops ids until leaving out any run of them makes the mismatch go away."""
        while smaller := self._first_mismatch(mismatch.case.smaller_cases()):
            mismatch = smaller
        return mismatch

    def _first_mismatch(self, cases: Iterable[Case]) -> Mismatch | None:
        return next((each for each in map(self.judge, cases) if isinstance(each, Mismatch)), None)

    def _compare(self, case: Case, decode: Decode) -> Mismatch | None:
        ids, prompt_length, skip = case
        expected, prompt_text = decode(ids, skip), decode(ids[:prompt_length], skip)
        if prompt_text.endswith(_REPLACEMENT) or not expected.startswith(prompt_text):
            # The decode alone cannot say where such a prompt's text ends.
            case, prompt_text = case._replace(prompt_length=0), ""
        expected = expected.removeprefix(prompt_text)
        for route, found in _texts(self._vocab, case):
            if found != expected:
                return Mismatch(case, expected, route, found)
        return None

    def _decode(self, ids: Sequence[int], skip: bool) -> str:
        with naming("the library's own decode fails"):
            return self._library_decode(list(ids), skip) if ids else ""

    def _decode_mended(self, ids: Sequence[int], skip: bool) -> str:
        """The library's text under detok's rule: each bad byte is replaced by those of U+FFFD."""
        hidden = self._source.special_ids if skip else ()
        shown = (id for id in ids if id not in hidden and self._vocab._text_of(id) is not None)
        mended: list[int] = []
        for is_bytes, run in itertools.groupby(shown, set(self._byte_ids.values()).__contains__):
            if is_bytes:
                text = b"".join(map(self._vocab.token_bytes, run)).decode(errors="surrogateescape")
                data = re.sub("[\udc80-\udcff]", _REPLACEMENT, text).encode()
                run = (self._byte_ids[byte] for byte in data)
            mended += run
        return self._decode(mended, skip)

    @functools.cached_property
    def _byte_ids(self) -> dict[int, int]:
        """The id of each byte that is no character alone."""
        pieces = enumerate(map(self._vocab.token_bytes, range(len(self._vocab))))
        return {piece[0]: id for id, piece in pieces if len(piece) == 1 and not piece.isascii()}

    def _exception_in(self, case: Case) -> tuple[Verdict, int] | None:
        """Why a stream first cannot follow the decode, and how many ids come before that."""
        sent, ids_sent = "", 0
        for length in range(1, len(case.ids) + 1):
            text = self._decode(case.ids[:length], case.skip_special_tokens)
            if text.endswith(_REPLACEMENT) and length < len(case.ids):
                continue  # a stream holds this text back, so it may still change
            if self._source.is_exception(case.ids[:length], case.skip_special_tokens):
                return Verdict.INVALID_BYTES, ids_sent
            if not text.startswith(sent):
                return Verdict.REWRITE, length - 1
            sent, ids_sent = text, length
        return None


def _texts(vocab: detok.Vocab, case: Case) -> Iterator[tuple[str, str]]:
    """Each way in which detok can give the text of the case, and that text."""
    prompt, ids = case.ids[: case.prompt_length], case.ids[case.prompt_length :]
    stream = detok.DecodeStream(vocab, prompt, case.skip_special_tokens)
    yield "DecodeStream.step", "".join(filter(None, [*map(stream.step, ids), stream.flush()]))
    request = detok.Detokenizer(vocab, prompt, skip_special_tokens=case.skip_special_tokens)
    updates = (ids[at : at + _IDS_PER_UPDATE] for at in range(0, len(ids), _IDS_PER_UPDATE))
    yield "Detokenizer.update", "".join(map(request.update, updates)) + request.finish()
    if not prompt:
        yield "Vocab.decode", vocab.decode(ids, case.skip_special_tokens)
