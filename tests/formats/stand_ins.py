"""Small vocabularies that stand in for each model's own."""

import functools
import re

from formats.model_output import ENDS, TOKENS

import detok
from detok._spec import TableSpec, WindowSpec

# Above the 256 bytes: tokens that reach across the edges of tags, strings and characters.
WORDS = [b">\n", b"\n\n", b"\n<", b"</", b'">', b'{"', b'":', b' "', b'",', b'"}', b"}}\n", b"\\n"]
WORDS += [b"parameter", b"function", b"name", b"=port", b" tide", b"\xe6\xbd", b"\xae<"]


@functools.cache
def stand_in(format, tokens="special", kernel="table", *others):
    """A `Vocab` of that format, and a function that encodes text for it.

    The family's `tokens` are "special", "added" or "absent", but its end tokens are always
    special. `others` are tokens of no format. An id below 256 is that byte.
    """
    return small_vocabulary(ENDS[format], TOKENS[format], tokens, kernel, others, format)


def small_vocabulary(ends, tags, tokens, kernel, others=(), format=None):
    names = [*ends, *([] if tokens == "absent" else tags), *others]
    pieces = [bytes([byte]) for byte in range(256)] + [name.encode() for name in names]
    pieces += [] if tokens == "absent" else WORDS
    texts = dict(enumerate(names, 256))
    special = {id: text for id, text in texts.items() if tokens != "added" or text in ends}
    known = {
        "special_texts": special,
        "added_texts": {id: text for id, text in texts.items() if id not in special},
        "format": format,
    }
    vocab = detok.Vocab(TableSpec(pieces, **known))
    if kernel == "window":
        vocab = detok.Vocab(WindowSpec(vocab.decode, len(pieces), **known))
    ids = {piece: id for id, piece in enumerate(pieces)}
    added = b"(" + b"|".join(re.escape(name.encode()) for name in names or ["\0"]) + b")"
    word = re.compile(b"|".join([*map(re.escape, pieces[256:]), b"."]), re.DOTALL)

    def encode(text):
        runs = re.split(added, text.encode())
        return [ids[piece] for run in runs for piece in word.findall(run)]

    return vocab, encode
