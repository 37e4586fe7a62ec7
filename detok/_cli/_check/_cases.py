"""The seeded id sequences that `detok check` tries."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from detok._loaders._plan import Plan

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

    def without(self, start: int, end: int) -> "Case":
        prompt_length = min(self.prompt_length, start) + max(self.prompt_length - end, 0)
        return Case(self.ids[:start] + self.ids[end:], prompt_length, self.skip_special_tokens)

    def smaller_cases(self) -> Iterator["Case"]:
        if self.prompt_length:
            yield self._replace(prompt_length=0)
        for size in range(len(self.ids) - 1, 0, -1):
            for start in range(len(self.ids) - size + 1):
                yield self.without(start, start + size)


class Cases:
    """The same source and seed give the same cases."""

    def __init__(self, source: Plan, seed: int) -> None:
        self._rng = random.Random(seed)
        self._size = size = len(source.vocab)
        self._texts = list(filter(None, map(source.encode, TEXTS))) if source.encode else []
        in_texts = [id for ids in self._texts for id in ids]
        self.ordinary_ids: Sequence[int] = in_texts or range(size)
        texts = source.vocab.token_texts(range(size))
        broken = [id for id, text in enumerate(texts) if "\ufffd" in text]
        short = [id for id, text in enumerate(texts) if text.isascii() and len(text.strip()) <= 1]
        unknown = [-1, -100, size, size + 1, 2**24, 2**32 + 7, 2**64 + 7]
        # `broken` is listed twice, to be drawn twice as often.
        pools = [range(size), in_texts, broken, broken, short, sorted(source.special_ids), unknown]
        self._pools = [pool for pool in pools if pool]

    def groups(self, count: int) -> Iterator[tuple[str, Iterator[Case], int]]:
        """The name, the cases and the size of each row of the report."""
        yield "text", map(self._text, range(count if self._texts else 0)), count
        yield "hostile ids", (self._hostile() for _ in range(count)), count
        # The whole vocabulary, so that one wrong entry cannot go unseen.
        ids = tuple(self._rng.sample(range(self._size), self._size))
        starts = range(0, self._size, _SWEEP_ROW)
        yield "every id", (Case(ids[at : at + _SWEEP_ROW]) for at in starts), len(starts)

    def _text(self, number: int) -> Case:
        """Real text: whole first, then cut anywhere, also inside a character."""
        if number < len(self._texts):
            return Case(tuple(self._texts[number]))
        ids = self._rng.choice(self._texts) + self._rng.choice(self._texts)
        start = self._rng.randrange(len(ids))
        return self._with_options(ids[start : start + self._rng.randint(1, 48)])

    def _hostile(self) -> Case:
        """Parts of characters, spaces, special and unknown ids, mixed and in long runs."""
        rng = self._rng
        pools = rng.choices(self._pools, k=3)
        ids = [rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 12))]
        if rng.random() < 0.05:
            ids[1:1] = [rng.choice(ids)] * rng.randint(2, _LONGEST_RUN)
        if self._texts and rng.random() < 0.3:
            text = rng.choice(self._texts)
            cut = rng.randrange(len(text))
            ids = text[max(0, cut - 6) : cut] + ids[:3] + text[cut : cut + 6]
        return self._with_options(ids)

    def _with_options(self, ids: list[int]) -> Case:
        prompt_length = self._rng.choice([0, self._rng.randrange(len(ids))])
        return Case(tuple(ids), prompt_length, self._rng.random() < 0.5)
