"""The streaming form of transformers' clean_up_tokenization_spaces, against the plain one."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

import detok
from detok._spec import TableSpec

PATTERNS = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"]
TOKENS = [*" '.?!,ntmsverx", " '", " n", "' ", " ' ", "'t", "ve", " word", "é"]
VOCAB = detok.Vocab(TableSpec([token.encode() for token in TOKENS], clean_up_spaces=True))
IDS = st.lists(st.integers(0, len(TOKENS) - 1) | st.sampled_from([0, 1, 14]), max_size=30)


def cleaned_output(prompt, ids):
    """Replaces as `str.replace` does, but knows which letters are the prompt's."""
    letters = [
        (letter, position >= len(prompt))
        for position, id in enumerate(prompt + ids)
        for letter in TOKENS[id]
    ]
    for pattern in PATTERNS:
        text, at, dropped = "".join(letter for letter, _ in letters), 0, set()
        while (at := text.find(pattern, at)) >= 0:
            dropped |= {at + n for n, letter in enumerate(pattern) if letter == " "}
            at += len(pattern)
        letters = [letter for at, letter in enumerate(letters) if at not in dropped]
    return "".join(letter for letter, is_output in letters if is_output)


@settings(max_examples=500)
@given(IDS, IDS)
@example([14] * 101, [0, 13])
@example([14] * 100, [0, 13])
def test_the_filter_is_exact(prompt, ids):
    stream = detok.DecodeStream(VOCAB, prompt)
    streamed = "".join(stream.step(id) or "" for id in ids) + (stream.flush() or "")
    assert streamed == cleaned_output(prompt, ids)
    assert VOCAB.decode(ids) == cleaned_output([], ids)


def test_a_word_is_not_held():
    stream = detok.DecodeStream(VOCAB)
    steps = [stream.step(TOKENS.index(token)) for token in (" word", " n", "'t", " ", ".")]
    assert steps == [" word", None, "n't", None, "."]
