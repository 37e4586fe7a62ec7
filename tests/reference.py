"""A naive detokenizer to test against: decode everything again after each id, then search.

It shares no code with detok. The text comes from the tokenizer's own one-shot decode; token
bytes are used only to tell where a character is unfinished or a fallback byte is bad.
"""

import functools
import re
from dataclasses import dataclass, field

from real_tokenizers import GEMMA_STYLE, GPT2, LLAMA_STYLE, SMOLLM, live_tokenizer

MARK = "\ufffd"
ENDINGS = [bytes([second]) + b"\x80" * more for second in (0x80, 0x90, 0xA0) for more in range(3)]


def is_one_character(data):
    try:
        return len(data.decode()) == 1
    except UnicodeDecodeError:
        return False


def unfinished_tail(data):
    """The bytes at the end that some later bytes would make into a character."""
    for tail in (data[-1:], data[-2:], data[-3:]):
        if tail and any(is_one_character(tail + ending) for ending in ENDINGS):
            return tail
    return b""


@functools.cache
def byte_level_alphabet():
    shown = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in shown]
    return {chr(byte): byte for byte in shown} | {chr(256 + n): b for n, b in enumerate(hidden)}


class Model:
    """What the reference needs to know of a real tokenizer."""

    def __init__(self, name):
        self.tokenizer = live_tokenizer(name)
        self.byte_level = name in (GPT2, SMOLLM)
        self.byte_fallback = name in (LLAMA_STYLE, GEMMA_STYLE)
        added = getattr(self.tokenizer, "added_tokens", None)
        if added is None:
            added = self.tokenizer.get_added_tokens_decoder()
        self.specials = {id: token.content for id, token in added.items() if token.special}
        self.size = self.tokenizer.get_vocab_size()
        while not self.knows(self.size - 1):
            self.size -= 1

    def knows(self, id):
        return 0 <= id < 2**31 and self.tokenizer.id_to_token(id) is not None

    def shown(self, ids, skip):
        return [id for id in ids if self.knows(id) and not (skip and id in self.specials)]

    def bytes_of(self, id):
        token = self.tokenizer.id_to_token(id)
        if self.byte_level and id not in self.specials:
            return bytes(byte_level_alphabet()[letter] for letter in token)
        if self.byte_fallback and re.fullmatch("<0x..>", token):
            return bytes.fromhex(token[3:5])
        return token.encode()

    def raw(self, ids, skip):
        return b"".join(map(self.bytes_of, self.shown(ids, skip)))

    def decode(self, ids, skip):
        ids = self.shown(ids, skip)
        if self.byte_fallback:
            ids = self._with_bad_bytes_replaced(ids)
        return self.tokenizer.decode(ids, skip_special_tokens=False)

    def _with_bad_bytes_replaced(self, ids):
        """The contract's exception: a bad byte does not blank the valid ones in its run."""
        pieces = [self.bytes_of(id) for id in ids]
        text = b"".join(pieces).decode(errors="surrogateescape")
        is_bad = []
        for letter in text:
            bad = "\udc80" <= letter <= "\udcff"
            is_bad += [True] if bad else [False] * len(letter.encode())
        result, position = [], 0
        for id, piece in zip(ids, pieces, strict=True):
            result.append(self.tokenizer.token_to_id(MARK) if is_bad[position] else id)
            position += len(piece)
        return result

    def unfinished_marks(self, ids, skip):
        tail = unfinished_tail(self.raw(ids, skip))
        return len(tail) if self.byte_fallback else min(len(tail), 1)

    def output(self, prompt, ids, skip, final):
        """The text past the prompt's. Unless `final`, an unfinished character is left out."""
        text = self.decode(prompt + ids, skip)
        if not final:
            text = text[: len(text) - self.unfinished_marks(prompt + ids, skip)]
        start = len(self.decode(prompt, skip))
        begun, rest = unfinished_tail(self.raw(prompt, skip)), self.raw(ids, skip)
        if begun and any(is_one_character(begun + rest[:more]) for more in (1, 2, 3)):
            start -= self.unfinished_marks(prompt, skip)
        return text[start:]


model_of = functools.cache(Model)


@dataclass
class Outcome:
    text: str = ""
    finish_reason: str | None = None
    stop_reason: str | int | None = None
    num_tokens: int = 0
    unknown_ids: int = 0
    sent_after: list[str] = field(default_factory=lambda: [""], compare=False)
    """All the text that must be out after 0, 1, 2... ids of an unfinished request."""
    offsets: list[int] = field(default_factory=list, compare=False)


def first_match(text, stops, ends_after, starts_from):
    for end in range(ends_after + 1, len(text) + 1):
        for stop in stops:
            if text[starts_from:end].endswith(stop):
                return stop, end
    return None


def held_length(text, stops):
    return max(
        (n for stop in stops for n in range(len(stop)) if text.endswith(stop[:n])), default=0
    )


def run(
    model,
    prompt,
    ids,
    finish_reason="length",
    *,
    skip_special_tokens=True,
    stop=(),
    stop_token_ids=(),
    include_stop_str_in_output=False,
    min_tokens=0,
    stop_after=None,
):
    """What a Detokenizer must make of `ids`, the last of which arrive with `finish_reason`."""
    skip, include = skip_special_tokens, include_stop_str_in_output
    outcome = Outcome()
    armed_at = 0 if stop_after is None else None
    text = ""

    def search(grown, seen):
        nonlocal armed_at
        if armed_at is None and isinstance(stop_after, str) and stop_after in grown:
            armed_at = grown.index(stop_after) + len(stop_after)
        may_fire = armed_at is not None and outcome.num_tokens > min_tokens
        match = may_fire and first_match(grown, stop, len(seen), armed_at)
        if match:
            outcome.finish_reason, (outcome.stop_reason, end) = "stop", match
            outcome.text = grown[: end if include else end - len(outcome.stop_reason)]
        return match

    def end(kept, reason, stop_reason, searched=True):
        outcome.text = model.output(prompt, ids[:kept], skip, final=True)
        outcome.finish_reason, outcome.stop_reason = reason, stop_reason
        if searched:
            search(outcome.text, text)
        return outcome

    for count, id in enumerate(ids, 1):
        outcome.num_tokens = count
        outcome.unknown_ids += not model.knows(id)
        outcome.offsets.append(len(text))
        from_engine = finish_reason == "stop" and count == len(ids)
        is_end_token = id in stop_token_ids or id in model.specials
        if (from_engine and is_end_token) or (id in stop_token_ids and count > min_tokens):
            return end(count if include else count - 1, "stop", id, searched=not include)
        seen, text = text, model.output(prompt, ids[:count], skip, final=False)
        if search(text, seen):
            return outcome
        skipped = model.specials.get(id) if skip else None
        if armed_at is None:
            if stop_after in (id, skipped):
                armed_at = len(text)
        elif skipped in stop and count > min_tokens:
            return end(count, "stop", skipped)
        hold = 0 if include or armed_at is None else held_length(text[armed_at:], stop)
        outcome.sent_after.append(text[: len(text) - hold])
    return end(len(ids), finish_reason, None)
