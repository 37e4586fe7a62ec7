"""The short cuts for updates of whole tokens, at their edges."""

from hypothesis import given
from hypothesis import strategies as st

import detok

LETTERS = "a_A\n<1é雲🦉"
CACHED_STRS = 8192


@given(
    st.lists(st.sampled_from([1, 13, 14, 15, 16, 240, 256, 497, 498, 511, 512, 513]), max_size=40)
)
def test_long_tokens_in_one_update(lengths):
    texts = ["x", *(chr(ord("a") + at % 26) * length for at, length in enumerate(lengths))]
    vocab, ids = detok.Vocab(map(str.encode, texts)), list(range(1, len(texts)))
    stream = detok.DecodeStream(vocab, [0])
    assert (stream.step(ids) or "") == "".join(texts[1:])
    assert stream.tokens() == [len(texts) - 1]
    assert detok.Detokenizer(vocab, [0], stop="!").update(ids) == "".join(texts[1:])


@given(
    texts=st.lists(st.text(LETTERS, min_size=1, max_size=3), min_size=4, max_size=4),
    picks=st.lists(st.integers(0, 3), max_size=40),
    stop=st.text(LETTERS, min_size=1, max_size=2),
)
def test_ids_that_share_a_place_in_the_cache(texts, picks, stop):
    pieces = [None] * (3 * CACHED_STRS + 1)
    pieces[::CACHED_STRS] = map(str.encode, texts)
    vocab, ids = detok.Vocab(pieces), [pick * CACHED_STRS for pick in picks]
    whole = "".join(texts[pick] for pick in picks)
    stream, request = detok.DecodeStream(vocab, [0]), detok.Detokenizer(vocab, [0], stop=stop)
    assert "".join(map(stream.step, ids)) == whole
    assert "".join(map(request.update, ids)) + request.finish() == whole.partition(stop)[0]


@given(st.lists(st.text("a \x7f\x80é\xff\u0100\u07ff\u0800雲\uffff🦉", max_size=20), max_size=3))
def test_text_of_any_width_equals_pythons_own(texts):
    """A str that is stored wider than it need be equals no other."""
    vocab, ids = detok.Vocab(map(str.encode, texts)), list(range(len(texts)))
    assert vocab.decode(ids) == detok.Detokenizer(vocab).update(ids) == "".join(texts)
    assert detok.TEXT.decode("\ud83e".join(texts)) == "\ud83e".join(texts)
