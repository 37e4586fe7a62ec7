"""The seeded id sequences that `detok check` tries."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from detok._loaders import Plan

TEXTS = (
    "The ferry left at 6:40, twelve minutes late; nobody on the quay seemed to mind.",
    "She said ' wait ' , didn't she ? They 're sure it is n't ours . I 'm not !",
    "  Two spaces first,   three here,\ta tab,\r\na CRLF,\n\n\nand a space last. ",
    "def mean(xs: list[float]) -> float:\n    return sum(xs) / len(xs)  # no guard\n",
    '{"path": "C:\\\\tmp", "ok": true, "n": [1, 2.5e-3]} <a href="/x?y=1&z">##_</a>',
    "雨停了以后，我们沿着河边慢慢走回去。饕餮、魑魅魍魉和𠮷都是少见的字。",
    "駅の近くで小さな喫茶店を見つけました。 오늘은 바람이 차갑네요.",
    "Привет, мир! Καλημέρα. مرحبا بالعالم. שלום. नमस्ते दुनिया। สวัสดี",
    "Crème brûlée, Straße, İstanbul, e\u0301, ½ × π ≈ 1.57, “quoted” — and ▁ Ġ as text.",
    "👩‍👩‍👧 🧑🏽‍🚀 🇳🇿 ❤️ 🫠🦩 a real \ufffd, two more \ufffd\ufffd, a NUL \0 and a no\xa0break.",
)
_SWEEP_ROW = 16
_LONGEST_RUN = 80  # longer than a stream's window


class Case(NamedTuple):
    ids: tuple[int, ...]
    prompt_length: int = 0
    """This many of the ids are the prompt."""
    skip_special_tokens: bool = False


class Cases:
    """Each method gives the same cases for the same source and seed."""

    def __init__(self, source: Plan, seed: int) -> None:
        self._seed = seed
        size = len(source.vocab)
        self._texts = list(filter(None, map(source.encode, TEXTS))) if source.encode else []
        in_texts = [id for ids in self._texts for id in ids]
        self._every_id: Sequence[int] = (
            range(size) if size else sorted({*in_texts, *source.special_ids})
        )
        broken, short = _awkward_ids(source)
        unknown = [-1, -100, size, size + 1, 2**24, 2**32 + 7, 2**64 + 7] if size else []
        special = sorted(source.special_ids)
        # `broken` is listed twice, to be drawn twice as often.
        pools = [self._every_id, in_texts, broken, broken, short, special, unknown]
        self._pools = [pool for pool in pools if pool]

    def ordinary_ids(self) -> Sequence[int]:
        """A sample to time: real text, if the source can encode."""
        return [id for ids in self._texts for id in ids] or self._every_id

    def text(self, count: int) -> Iterator[Case]:
        """Real text: whole first, then cut anywhere, also inside a character."""
        rng = random.Random(self._seed)
        yield from (Case(tuple(ids)) for ids in self._texts[:count])
        for _ in range(len(self._texts), count if self._texts else 0):
            ids = rng.choice(self._texts) + rng.choice(self._texts)
            start = rng.randrange(len(ids))
            yield _with_options(ids[start : start + rng.randint(1, 48)], rng)

    def hostile(self, count: int) -> Iterator[Case]:
        """Parts of characters, spaces, special and unknown ids, mixed and in long runs."""
        rng = random.Random(self._seed)
        for _ in range(count if self._pools else 0):
            pools = rng.choices(self._pools, k=3)
            ids = [rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 12))]
            if rng.random() < 0.05:
                ids[1:1] = [rng.choice(ids)] * rng.randint(2, _LONGEST_RUN)
            if self._texts and rng.random() < 0.3:
                text = rng.choice(self._texts)
                cut = rng.randrange(len(text))
                ids = text[max(0, cut - 6) : cut] + ids[:3] + text[cut : cut + 6]
            yield _with_options(ids, rng)

    def every_id(self) -> list[Case]:
        """The whole vocabulary, so that one wrong entry cannot go unseen."""
        ids = list(self._every_id)
        random.Random(self._seed).shuffle(ids)
        return [Case(tuple(ids[at : at + _SWEEP_ROW])) for at in range(0, len(ids), _SWEEP_ROW)]


def _with_options(ids: list[int], rng: random.Random) -> Case:
    return Case(tuple(ids), rng.choice([0, rng.randrange(len(ids))]), rng.random() < 0.5)


def _awkward_ids(source: Plan) -> tuple[list[int], list[int]]:
    """The ids that are not whole characters, and those with one character or none."""
    broken, short = [], []
    for id in range(len(source.vocab)):
        text = source.vocab.token_bytes(id).decode(errors="replace")
        if "\ufffd" in text:
            broken.append(id)
        elif text.isascii() and len(text.strip()) <= 1:
            short.append(id)
    return broken, short
