"""Fuzzes a request's stored state. It is refused with ValueError, or it goes on and gives text."""

import copy
import sys
import zlib

import atheris

with atheris.instrument_imports(include=["detok"]):
    import detok
    from detok._spec import TableSpec, WindowSpec

PIECES = [
    *(b"[A]", b"[B]", b"a", b"<", b" ", b"'", b" n", b".", b"\n", "雲".encode(), b"", None),
    *(b"\xf0", b"\x9f", b"\xa6", b"\x89a\xe9", b"\x9b\xb2", b"\xff", b"long " * 30),
]
SPECIAL, HOLES = {0: "[A]", 1: "[B]"}, frozenset([PIECES.index(None)])
TABLE = detok.Vocab(TableSpec(PIECES, SPECIAL))
ODD = {"first_forms": {4: b""}, "ends_character": [1], "replace_each_byte": True}
VOCABS = [
    TABLE,
    detok.Vocab(TableSpec(PIECES, SPECIAL, clean_up_spaces=True, **ODD)),
    detok.Vocab(WindowSpec(TABLE.decode, len(PIECES), HOLES, SPECIAL)),
    detok.Vocab(WindowSpec(TABLE.decode)),
]
STOPS = ["雲雲a", "a<a", "[B]", "long " * 31]
SECTIONS = {"r": ("[A]雲[A]<", "a[B]雲a"), "t": ("<雲<", None)}
OPTIONS = [
    {},
    {"stop": STOPS, "stop_token_ids": [7], "max_tokens": 30},
    {"stop": STOPS, "stop_after": "雲<", "include_stop_str_in_output": True},
    {"stop": STOPS, "sections": SECTIONS, "stop_in": ["content", "r"], "min_tokens": 3},
    {"stop": STOPS, "sections": SECTIONS, "start_in": "r", "skip_special_tokens": False},
]
HEADER_BYTES = 62  # damage in these is refused before any field is read


@atheris.instrument_func
def fuzz(data):
    take = atheris.FuzzedDataProvider(data)

    def up_to(most):
        return take.ConsumeIntInRange(0, most)

    def some_ids():
        return [up_to(len(PIECES)) for _ in range(up_to(8))]

    vocab, options = take.PickValueInList(VOCABS), take.PickValueInList(OPTIONS)
    request = detok.Detokenizer(vocab, some_ids(), **options)
    request.update(some_ids())
    state = request.state()[:-4]
    for _ in range(1 + up_to(2)):
        at = HEADER_BYTES + up_to(len(state) - HEADER_BYTES)
        if up_to(4):  # most fields are one small number, and other damage shifts all that follow
            state = state[:at] + bytes([up_to(take.PickValueInList([1, 4, 20]))]) + state[at + 1 :]
        else:
            state = state[:at] + take.ConsumeBytes(up_to(10)) + state[at + up_to(10) :]
    state += zlib.crc32(state).to_bytes(4, "big")
    try:
        request = detok.Detokenizer(vocab, resume=state, **options)
    except ValueError as error:
        assert "damaged: " in str(error)
        return

    texts = [copy.copy(request).finish()]
    for _ in range(up_to(6)):
        texts += [part.text for part in request.update_parts(some_ids())]
        texts += [
            request.update(up_to(len(PIECES))),
            *detok.update_batch([request], [some_ids()])[0],
        ]
        assert request.holds_text in (True, False) and request.state()
    texts += [delta.text for delta in detok.text_deltas(request, [some_ids()], offsets=True)]
    assert request.finished and sum(request.section_tokens.values()) == request.num_tokens
    for text in texts:  # a str that was built from broken UTF-8 does not come back equal
        assert text.encode(errors="surrogatepass").decode(errors="surrogatepass") == text


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
