"""Compares a Vocab with a library's own decode, on ids chosen to hit every kind of token."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

import detok
from detok._loaders.sources import open_source
from detok._stored.vocab import spec_from

TEXT = " He said ' hi ' to me , didn't he ?  Café 中文 🧑‍🚀 \ufffd\n\tdo not stop . "
UNKNOWN_IDS = [-1, 2**24, 2**32 + 5, 2**70]


def with_library(source, **options):
    return open_source(source, **options).with_library()


def streamed(vocab, ids, skip, sizes=(1,)):
    stream = detok.DecodeStream(vocab, skip_special_tokens=skip)
    chunks, start = [], 0
    while start < len(ids):
        size = sizes[len(chunks) % len(sizes)]
        chunks.append(stream.step(ids[start : start + size]) or "")
        start += size
    return "".join(chunks) + (stream.flush() or "")


def spec_of(vocab):
    """What its source gave it, as its pickle has it."""
    return spec_from(vocab.__reduce__()[1])


def hostile_pools(decode, known, special_ids):
    """Ids by kind, as the library's decode shows them: broken bytes, blanks, marks, specials."""
    ids = sorted(known)
    candidates = {*ids[:1400], *ids[-200:], *random.Random(0).sample(ids, min(len(ids), 1500))}
    texts = {id: decode([id], False) for id in sorted(candidates)}
    pools = [
        list(texts),
        [id for id, text in texts.items() if "\ufffd" in text],
        [id for id, text in texts.items() if not text.strip()],
        [id for id, text in texts.items() if text.strip() in {*".,?!'smnt", "re", "ve"}],
        sorted(special_ids),
    ]
    return [pool for pool in pools if pool]


def assert_same(vocab, decode, known, *, special_ids=(), text_ids=(), kernel="table"):
    """`decode(ids, skip)` gets only ids of `known`; the Vocab gets unknown ones as well."""
    assert vocab.kernel == kernel
    assert len(vocab) == max(known) + 1
    pools = [*hostile_pools(decode, known, special_ids), [*UNKNOWN_IDS, len(vocab)]]
    runs = [st.lists(st.sampled_from(pool), min_size=1, max_size=3) for pool in pools]
    if text_ids:
        starts = st.integers(0, len(text_ids) - 1)
        runs.append(st.builds(lambda at, n: text_ids[at : at + n], starts, st.integers(1, 8)))

    def compare(ids, skip, sizes):
        expected = decode([id for id in ids if id in known], skip)
        assert vocab.decode(ids, skip_special_tokens=skip) == expected
        assert streamed(vocab, ids, skip) == expected
        assert streamed(vocab, ids, skip, sizes) == expected

    @settings(max_examples=settings().max_examples // 2)
    @given(st.lists(st.one_of(runs), max_size=6), st.booleans(), st.integers(2, 5))
    def hostile(parts, skip, size):
        compare([id for part in parts for id in part], skip, (size, 1))

    hostile()
    generator = random.Random(1)
    for skip in (False, True):
        compare(list(text_ids), skip, (3,))
        for _ in range(150):
            ids = [generator.choice(generator.choice(pools)) for _ in range(6)]
            compare(ids, skip, (2, 3))
        if kernel == "table":
            compare(sorted(known), skip, (1000,))


def tokenizers_decode(tokenizer, *, byte_fallback=False):
    """The decode of a `tokenizers` object, with the documented exception applied on request.

    There, each invalid byte is swapped for the bytes of U+FFFD, so that the run stays whole.
    """

    def decode(ids, skip):
        return tokenizer.decode(ids, skip_special_tokens=skip) if ids else ""

    if not byte_fallback:
        return decode
    byte_ids = [tokenizer.token_to_id(f"<0x{byte:02X}>") for byte in range(256)]
    byte_of = {id: byte for byte, id in enumerate(byte_ids)}
    hidden = {id for id, token in added_tokens(tokenizer).items() if token.special}
    replacement = [byte_ids[byte] for byte in "\ufffd".encode()]

    def repaired(run):
        ids = []
        for character in bytes(run).decode(errors="surrogateescape"):
            bad = "\udc80" <= character <= "\udcff"
            ids += replacement if bad else [byte_ids[byte] for byte in character.encode()]
        return ids

    def decode_repaired(ids, skip):
        result, run = [], []
        for id in ids:
            if id in byte_of:
                run.append(byte_of[id])
            elif not (skip and id in hidden):
                result += [*repaired(run), id]
                run = []
        return decode(result + repaired(run), skip)

    return decode_repaired


def added_tokens(tokenizer):
    if hasattr(tokenizer, "added_tokens"):
        return tokenizer.added_tokens
    return tokenizer.get_added_tokens_decoder()


def ids_of(tokenizer):
    """The ids that a `tokenizers` object has a token for."""
    end = max(tokenizer.get_vocab().values()) + 1
    return {id for id in range(end) if tokenizer.id_to_token(id) is not None}
