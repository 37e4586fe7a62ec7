"""`decode_with_spans` against a naive reference that follows each byte to its character."""

import codecs
import itertools

import pytest
from both_kernels import (
    EMPTY,
    END,
    HOSTILE_BYTES,
    KERNELS,
    NAMES,
    SMALL_PIECES,
    THINK,
    WORD,
    id_lists,
    small_vocab,
    vocab_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from marked_requests import seeded
from reference import model_of
from test_cleanup import PATTERNS, TOKENS
from test_cleanup import VOCAB as CLEANING

import detok
from detok._spec import TableSpec

MARKED = "\U0010ffff"


def characters_of(pieces, each_byte=False):
    """Each character of the joined pieces, and the places of the pieces that gave it bytes."""
    data, owners = b"".join(pieces), [at for at, piece in enumerate(pieces) for _ in piece]
    lengths = []

    def note(error):
        lengths.append(1 if each_byte else error.end - error.start)
        return MARKED, error.start + lengths[-1]

    codecs.register_error("detok-tests-note", note)
    characters = []
    for letter in data.decode(errors="detok-tests-note"):
        length = lengths.pop(0) if letter == MARKED else len(letter.encode())
        characters.append((letter.replace(MARKED, "\ufffd"), owners[:length]))
        owners = owners[length:]
    return characters


def check(result, characters, count):
    text, spans = result
    assert text == "".join(letter for letter, _ in characters)
    assert len(spans) == count
    for place, span in enumerate(spans):
        own = [at for at, (_, owners) in enumerate(characters) if place in owners]
        # An id with no text that stands inside a character may be put on either side of it.
        low = sum(owners[-1] < place for _, owners in characters)
        high = sum(owners[0] < place for _, owners in characters)
        assert span in ([(own[0], own[-1] + 1)] if own else [(low, low), (high, high)]), place


def test_ids_that_share_a_character_all_cover_it():
    assert small_vocab().decode_with_spans([WORD, END, *"🦉".encode(), -1, 0xFF]) == (
        " word🦉\ufffd",
        [(0, 5), (5, 5), *[(5, 6)] * 4, (6, 6), (6, 7)],
    )
    assert small_vocab().decode_with_spans([]) == ("", [])


@pytest.mark.parametrize("kernel", [*KERNELS, "byte fallback"])
def test_spans_of_hostile_bytes(kernel):
    each_byte = kernel == "byte fallback"
    spec = TableSpec(SMALL_PIECES, {END: "<end>", THINK: "</think>"}, replace_each_byte=True)
    vocab = detok.Vocab(spec) if each_byte else small_vocab(kernel)
    runs = [[id] for id in [*HOSTILE_BYTES, *range(WORD, len(SMALL_PIECES)), 999]]
    runs += [[*letter.encode()] for letter in "é雲🦉\ufffd"] + [
        [0xF0, END, 0x9F, EMPTY, 0xA6, 0x89]
    ]
    for rng in seeded(5):
        ids = [
            id for run in rng.choices(runs, k=rng.randint(1, 6)) for id in run[: rng.randint(1, 9)]
        ]
        skip = rng.random() < 0.7
        hidden = [999, END, THINK] if skip else [999]
        pieces = [b"" if id in hidden else SMALL_PIECES[id] or b"" for id in ids]
        check(vocab.decode_with_spans(ids, skip), characters_of(pieces, each_byte), len(ids))


def test_spans_after_the_clean_up():
    choices = [*range(len(TOKENS)), *[0, 1, 14] * 4]
    for rng in seeded(10):
        ids = rng.choices(choices, k=rng.randint(1, 10))
        characters = characters_of([TOKENS[id].encode() for id in ids])
        for pattern in PATTERNS:
            text, at, dropped = "".join(letter for letter, _ in characters), 0, set()
            while (at := text.find(pattern, at)) >= 0:
                dropped |= {at + n for n, letter in enumerate(pattern) if letter == " "}
                at += len(pattern)
            characters = [each for at, each in enumerate(characters) if at not in dropped]
        check(CLEANING.decode_with_spans(ids), characters, len(ids))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=settings.default.max_examples // 4)
@given(data=st.data(), skip=st.booleans())
def test_spans_on_real_vocabularies(name, kernel, data, skip):
    model, ids = model_of(name), data.draw(id_lists(name))
    text, spans = vocab_of(name, kernel).decode_with_spans(ids, skip)
    assert text == model.decode(ids, skip)
    if model.byte_level or model.byte_fallback:
        pieces = [model.raw([id], skip) for id in ids]
        pieces = (
            [each.replace("▁".encode(), b" ") for each in pieces] if model.byte_fallback else pieces
        )
        characters = characters_of(pieces, model.byte_fallback)
        stripped = len(characters) - len(text)  # a first space
        check((text, spans), characters[stripped:], len(ids))
    else:
        ends = [len(model.decode(ids[:count], skip)) for count in range(len(ids) + 1)]
        assert spans == list(itertools.pairwise(ends))
