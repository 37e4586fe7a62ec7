"""Fuzzes streams, stops, sections and batches on any table, against plain `str` methods."""

import itertools
import sys

import atheris

import detok


class Joiner:
    def __init__(self, pieces):
        self.pieces = pieces

    def decode(self, ids, skip_special_tokens=True):
        known = (self.pieces[id] for id in ids if 0 <= id < len(self.pieces))
        return b"".join(known).decode(errors="replace")


def split_at(text, opener, closer):
    """All the text of each section."""
    split = {"content": "", "inner": ""}
    for name, marker in itertools.cycle([("content", opener), ("inner", closer)]):
        before, found, text = text.partition(marker)
        split[name] += before
        if not found:
            return split
        rest = text.lstrip("\n")
        following = closer if name == "content" else opener
        at = text.find(following)  # markers see the newlines first
        text = text[at:] if 0 <= at < len(text) - len(rest) else rest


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

    opener, closer = (
        source.decode(some_ids())[: take.ConsumeIntInRange(1, 9)] or "x" for _ in "ab"
    )
    sections, split = {"inner": (opener, closer)}, split_at(source.decode(ids), opener, closer)

    for vocab in (detok.Vocab(source.pieces), detok.load(source)):
        request = detok.Detokenizer(vocab, stop=stops)
        assert "".join(map(request.update, updates)) + request.finish() == expected
        stream = detok.DecodeStream(vocab, prompt)
        text = "".join(stream.step(update) or "" for update in updates) + (stream.flush() or "")
        whole, before = source.decode(prompt + ids), len(source.decode(prompt))
        assert text in (whole[before:], whole[before - 1 :])  # the prompt may end in mid-character
        assert len(stream.tokens()) <= 64

        texts = [source.decode(update) for update in updates]
        assert vocab.decode_batch(updates) == texts
        text, spans = vocab.decode_with_spans(ids)
        assert text == source.decode(ids) and len(spans) == len(ids)
        assert all(0 <= start <= end <= len(text) for start, end in spans)

        request, batched = (detok.Detokenizer(vocab, sections=sections) for _ in "ab")
        parts = [part for update in updates for part in request.update_parts(update)]
        parts += request.update_parts([], "length")
        assert {
            name: "".join(p.text for p in parts if p.section == name) for name in split
        } == split
        texts, _ = detok.update_batch([batched] * len(updates), updates)
        assert "".join(texts) + batched.finish() == split["content"]

        options = {"sections": sections, "stop": stops, "stop_in": list(split)}
        request, moved = (detok.Detokenizer(vocab, prompt, **options) for _ in "ab")
        for update in updates:
            moved = detok.Detokenizer(vocab, resume=moved.state(), **options)
            assert moved.update_parts(update) == request.update_parts(update)
        assert moved.finish() == request.finish()


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
