"""The stored form of a `Vocab`, which its pickle carries.

Format 4 is one of:

    (4, "table", data)   data: zlib of a JSON object of TableSpec's fields, bytes as Latin-1 text
    (4, "window", decode, size, holes, special_texts, added_texts, eos_ids, format)

`format` is None, a name, ["derived", the Format's JSON], or if it has not yet been asked for
["clues", template, model_types, tokens]. In format 3 it is None or a name. Format 2 lacks it, and
opens with None. Format 1 also lacks `added_texts` and `eos_ids`, and opens with both empty.

zlib's checksum catches damage, and the table is built again from the fields, with every check
that a new one gets. A released format never changes: a new one gets the next number, and
`spec_from` goes on reading the old.
"""

import json
import zlib
from pickle import UnpicklingError
from typing import Any

from detok._describe import describe
from detok._formats._format import Format
from detok._limits import MAX_FILE_BYTES
from detok._spec import Clues, TableSpec, WindowSpec

FORMAT = 4
# Every release compresses at level 1, which cannot shrink anything more than 230 times.
MOST_INFLATION = 256


def stored_form(spec: TableSpec | WindowSpec) -> tuple[object, ...]:
    eos_ids, format = sorted(spec.eos_ids), _stored(spec.format)
    if isinstance(spec, WindowSpec):
        texts = None if spec.special_texts is None else dict(spec.special_texts)
        names = texts, dict(spec.added_texts), eos_ids, format
        return FORMAT, "window", spec.decode, spec.size, sorted(spec.holes), *names
    fields = vars(spec) | {
        "pieces": [None if piece is None else piece.decode("latin-1") for piece in spec.pieces],
        "special_texts": list(spec.special_texts.items()),
        "first_forms": [(id, form.decode("latin-1")) for id, form in spec.first_forms.items()],
        "added_texts": list(spec.added_texts.items()),
        "eos_ids": eos_ids,
        "format": format,
    }
    document = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    data = document.encode("utf-8", "surrogatepass")
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"this Vocab is too big to pickle: the limit is {MAX_FILE_BYTES} bytes")
    return FORMAT, "table", zlib.compress(data, 1)


def spec_from(stored: tuple[Any, ...]) -> TableSpec | WindowSpec:
    """Reads a stored form. A damaged one may raise any error that wrong fields cause."""
    match stored:
        case (1 | 2 | 3 | 4, "table", bytes(data)):
            return _table_spec(data)
        case (1 | 2 | 3 | 4, "window", decode, int(size), list(holes), texts, *later):
            if callable(decode) and isinstance(texts, dict | None):
                names = dict(zip(("added_texts", "eos_ids", "format"), later, strict=False))
                names["format"] = _format_from(names.get("format"))
                return WindowSpec(decode, size, frozenset(holes), texts, **names)
        case (int(number), *_) if number > FORMAT:
            raise UnpicklingError(
                f"this Vocab was pickled in format {describe(number)}, and this detok reads up to "
                f"format {FORMAT}: upgrade detok"
            )
    raise ValueError("its fields are not those of any format")


def _stored(format: str | Format | Clues | None) -> object:
    if isinstance(format, Clues):
        return ["clues", format.template, list(format.model_types), dict(format.tokens)]
    return ["derived", format.to_json()] if isinstance(format, Format) else format


def _format_from(stored: Any) -> str | Format | Clues | None:
    match stored:
        case None | str():
            return stored
        case ["derived", str(text)]:
            return Format.from_json(text)
        case ["clues", None | str() as template, list(types), dict(tokens)]:
            if all(isinstance(text, str) for text in (*types, *tokens, *tokens.values())):
                return Clues(template, types, tokens)
    raise ValueError("its format is neither a name nor a description")


def _table_spec(data: bytes) -> TableSpec:
    inflater = zlib.decompressobj()
    document = inflater.decompress(data, min(2**20 + MOST_INFLATION * len(data), MAX_FILE_BYTES))
    if not inflater.eof or inflater.unused_data:
        raise ValueError("its data is cut short or too long")
    fields = json.loads(document.decode("utf-8", "surrogatepass"))
    fields.update(
        pieces=[None if piece is None else piece.encode("latin-1") for piece in fields["pieces"]],
        special_texts=dict(fields["special_texts"]),
        first_forms={id: form.encode("latin-1") for id, form in fields["first_forms"]},
        added_texts=dict(fields.get("added_texts", ())),
        format=_format_from(fields.get("format")),
    )
    return TableSpec(**fields)
