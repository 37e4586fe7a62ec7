"""Fuzzes streams and stops on any table, against Python's own UTF-8 decoder and `str.find`."""

import sys

import atheris

import detok


class Joiner:
    def __init__(self, pieces):
        self.pieces = pieces

    def decode(self, ids, skip_special_tokens=True):
        known = (self.pieces[id] for id in ids if 0 <= id < len(self.pieces))
        return b"".join(known).decode(errors="replace")


@atheris.instrument_func
def fuzz(data):
    take = atheris.FuzzedDataProvider(data)

    def several(most, make):
        return [make() for _ in range(take.ConsumeIntInRange(0, most))]

    def some_ids():
        return several(40, lambda: take.ConsumeIntInRange(-1, len(source.pieces)))

    source = Joiner(several(12, lambda: take.ConsumeBytes(take.ConsumeIntInRange(0, 20))))
    stops = several(4, lambda: source.decode(some_ids())[: take.ConsumeIntInRange(1, 200)] or "x")
    prompt, updates = some_ids(), several(8, some_ids)
    ids = [id for update in updates for id in update]

    expected = source.decode(ids)
    ends = [
        (expected.find(stop) + len(stop), at) for at, stop in enumerate(stops) if stop in expected
    ]
    if ends:
        end, at = min(ends)
        expected = expected[: end - len(stops[at])]

    for vocab in (detok.Vocab(source.pieces), detok.load(source)):
        request = detok.Detokenizer(vocab, stop=stops)
        assert "".join(map(request.update, updates)) + request.finish() == expected
        stream = detok.DecodeStream(vocab, prompt)
        text = "".join(stream.step(update) or "" for update in updates) + (stream.flush() or "")
        whole, before = source.decode(prompt + ids), len(source.decode(prompt))
        assert text in (whole[before:], whole[before - 1 :])  # the prompt may end in mid-character
        assert len(stream.tokens()) <= 64


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
