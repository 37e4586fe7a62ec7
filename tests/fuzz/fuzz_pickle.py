"""Fuzzes the stored form of a Vocab. It opens and works, or raises UnpicklingError."""

import copy
import json
import pickle
import sys
import zlib

import atheris

with atheris.instrument_imports(include=["detok"]):
    import detok

UNPICKLE, (*HEADER, DATA) = detok.Vocab([b"a"]).__reduce__()


@atheris.instrument_func
def fuzz(data):
    take = atheris.FuzzedDataProvider(data)

    def several(make):
        return [make() for _ in range(take.ConsumeIntInRange(0, 6))]

    def piece():
        return take.ConsumeBytes(take.ConsumeIntInRange(0, 18)).decode("latin-1")

    def some_id():
        return take.ConsumeIntInRange(-1, 6)

    # Random bytes would never pass the checksum, so damage goes in at either side of it.
    fields = {
        "pieces": several(lambda: piece() if take.ConsumeIntInRange(0, 9) else None),
        "special_texts": several(lambda: [some_id(), piece()]),
        "first_forms": several(lambda: [some_id(), piece()]),
        "ends_character": several(some_id),
        "keeps_start": several(some_id),
        "replace_each_byte": take.ConsumeBool(),
        "clean_up_spaces": take.ConsumeBool(),
        "added_texts": several(lambda: [some_id(), piece()]),
        "eos_ids": several(some_id),
    }
    prompt, ids = several(some_id) + several(some_id), several(some_id) + several(some_id)
    marker = "".join(text for _, text in fields["special_texts"][:1] + fields["added_texts"]) or "a"
    stored = json.dumps(fields).encode()
    for layer in (zlib.compress, bytes):
        at, patch = take.ConsumeIntInRange(0, len(stored)), piece().encode("latin-1")
        stored = layer(stored[:at] + patch + stored[at + len(patch) :])
    try:
        vocab = UNPICKLE(*HEADER, stored)
    except pickle.UnpicklingError:
        return
    stream = detok.DecodeStream(vocab, prompt, take.ConsumeBool())
    texts = [stream.step(ids), stream.flush(), vocab.decode(ids), *vocab.token_texts(ids)]
    assert all(text.encode().decode() == text for text in texts if text)
    assert vocab.decode_with_spans(ids)[0] == vocab.decode(ids)
    request = detok.Detokenizer(vocab, prompt, sections={"r": (marker, None)})
    for id in ids:
        moved = detok.Detokenizer(vocab, resume=request.state(), sections={"r": (marker, None)})
        assert moved.update_parts([id, *ids], "length") == copy.copy(request).update_parts(
            [id, *ids], "length"
        )
        request.update(id)
    assert pickle.loads(pickle.dumps(vocab)).decode(ids) == vocab.decode(ids)


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
