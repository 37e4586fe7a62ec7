"""The stored form of a format's machine: where in the message a request is.

Nothing in it counts a format's spellings or edges, so a format may gain some. A record may be
forged, so every field has its bound, and each position must lie between two characters.
"""

from typing import Any

from detok._record import MOST, Field, Reader

PLACES = (
    *("outside", "content", "reasoning", "among calls", "beside calls", "at member", "in member"),
    *("at json", "in json", "in held json", "in keywords", "at argument", "at value", "in value"),
    *("done", "header", "line"),
)
# Places on the tape, which has the held text.
_POSITIONS = (
    "read",  # how far it has been read
    "clear",  # the white space before this is held
    "value",  # where the part of a value begins that is not sent yet
    "doubt",  # where the value may have ended,
    "closed",  # and its closer
    "searched",  # how far a look ahead has come
    "settled",  # no value's closer comes again before this
    "quiet",  # no call begins before this
    "muted",  # the text before this is the prompt's
)
# The highest value of each.
_NUMBERS = {
    "place": PLACES.index("done"),
    "section": 2,
    "part_section": 2,
    "part_number": MOST,
    "envelope": 512,  # how many objects are open around the arguments
    "kinds": 255,  # the types that the value may have
    "form": 3,  # how it is being sent
    "quote": 511,  # what opened the literal's string
    "previous": 255,  # that string's last byte, if it matters
    "closer": 6,  # what put the value in doubt
    "seen": 3,  # what has followed since
    "open_tags": 2**20,  # in the value, which a closer would pair with
    "own_call": 2,  # how many closers a call inside the value still lacks
    "ticks": 4,  # how many backticks came last
    "depth": MOST,  # these two are of the JSON
    "expects": 6,
}
_FLAGS = (
    "has_text",  # more than white space has come in this place
    *("has_content", "ends_in_space", "in_fence", "drops_newlines"),
    "is_wrapped",  # an opener is open that serves the next call too
    *("is_open", "has_arguments"),  # these two are of the call
    "has_markup",  # the value has a tag that would be stray if its closer is missing
    "has_extra",  # a sign of a lost argument: a stray member or tag, or an irregular value
    "is_stray",  # the envelope's member is not of the call
    "has_two_ends",  # the value could end at a later closer as well
    "has_space",  # white space followed the keyword, or a newline the value's opener
    "was_unwrapped",  # the keywords so far came under one key that held them all
    *("in_string", "is_malformed"),  # these two are of the JSON
    *("has_broken_call", "ignores_end_tokens", "ends_after_call"),
)
_TEXTS = (
    *("call_name", "call_id", "problem", "key", "given", "others", "words", "opener"),
    *("thought", "blank", "withheld"),
)
_SCALARS = (*_POSITIONS, *_NUMBERS, *_FLAGS)
_OF_JSON = ("depth", "expects", "in_string", "is_malformed")
# The fields that the machine keeps as they are stored.
ATTRIBUTES = {*_SCALARS, "call_name", "call_id", "key", "others", "words"} - {*_OF_JSON}
_QUOTES = (0, 1, 2, *b"'\"", *(256 + quote for quote in b"'\""))  # see `quoted.pyx`
_BRACKET_WORDS = 32  # each has two bits for each of 16 open brackets


def packed(fields: dict[str, Any]) -> list[Field]:
    names = (*_SCALARS, *_TEXTS, "tape", "path", "stamps")
    return [*(fields[name] for name in names), fields["brackets"][: (fields["depth"] + 15) // 16]]


def unpacked(record: Reader, format: Any, num_tokens: int) -> dict[str, Any]:
    fields = _of_format_2(record, format) if record.format == 2 else _of_format_3(record)
    tape = fields["tape"]
    for piece in tape.split(b"\xff"):
        piece.decode("utf-8", "surrogatepass")
    for name in _POSITIONS:
        fields[name] = min(fields[name], len(tape))
        is_inside = b"\x80" <= tape[fields[name] :][:1] < b"\xc0"
        record.expect(not is_inside, "a position is inside a character")
    record.expect(all(n <= num_tokens for _, n in fields["stamps"]), "its counts do not add up")
    record.expect(fields["quote"] in _QUOTES, "its string has no known quote")
    record.expect(fields["given"][:2] == "0x", "its keys are no set of bits")
    record.expect(fields["is_open"] <= (fields["part_section"] == 2), "its call is in no part")
    fields["brackets"] += [0] * (_BRACKET_WORDS - len(fields["brackets"]))
    return fields


def _of_format_3(record: Reader) -> dict[str, Any]:
    fields: dict[str, Any] = {name: record.number() for name in _POSITIONS}
    fields |= {name: record.number(most) for name, most in _NUMBERS.items()}
    fields |= {name: record.number(1) for name in _FLAGS}
    fields |= {name: record.text() for name in _TEXTS} | {"tape": record.data()}
    levels = range(record.number(3 * 64) // 3)
    fields["path"] = [(record.text(), record.text(), record.number(1)) for _ in levels]
    fields["stamps"] = [(record.number(), record.number()) for _ in range(record.number(64) // 2)]
    fields["brackets"] = record.numbers(_BRACKET_WORDS, 2**32 - 1)
    return fields


# Format 2 counted the states of a table, and the phases of another reader.
_FIELDS_2 = {
    **dict.fromkeys(["read", "clear", "mark", "body", "value", "quiet", "draft", "opened"], MOST),
    **{"phase": 8, "kinds": 255},
    **dict.fromkeys(["is_draft", "has_opener", "is_wrapped", "has_name", "in_envelope"], 1),
    **dict.fromkeys(["wants_arguments", "has_arguments", "in_raw_string", "is_stray"], 1),
    **dict.fromkeys(["has_text", "spells_opener", "spells_key"], 1),
    **{"depth": MOST, "expects": 6, "in_string": 1, "is_malformed": 1},
}
# For each state: its place, whether that has had text (None: as stored), and whether any content.
_STATES_2 = [
    *[("outside", 0, 0), ("outside", 0, 1), ("outside", 1, 1), ("reasoning", None, 0)],
    *[("among calls", 0, 0), ("among calls", 0, 1), ("among calls", 1, 1)],
]
_MESSAGE_STATES_2 = [("outside", 0, 0), ("content", 0, 0), ("content", 1, 1), *_STATES_2[3:5]]
_PHASES_2 = {2: "at member", 3: "at member", 4: "at json", 5: "in json", 6: "at json"}
_PHASES_2 |= {7: "at argument", 8: "in value"}


def _of_format_2(record: Reader, format: Any) -> dict[str, Any]:
    """The tape is read again from its start, where that reader too had dealt with all before."""
    states = _MESSAGE_STATES_2 if len(format.header) > 1 else _STATES_2
    place, has_text, has_content = states[record.number(len(states) - 1)]
    fields: dict[str, Any] = dict.fromkeys(_SCALARS, 0)
    fields |= dict.fromkeys(_TEXTS, "") | {"path": []}
    fields |= {"section": record.number(2), "tape": record.data()}
    old = {name: record.number(most) for name, most in _FIELDS_2.items()}
    objects = int.from_bytes(record.data()[:64], "little")  # one bit for each open bracket
    fields["brackets"] = [
        sum((objects >> (first + level) & 1) << (2 * level) for level in range(16))
        for first in range(0, objects.bit_length(), 16)
    ]
    fields |= {name: record.text() for name in ("call_name", "call_id", "given", "words")}
    for name in "is_open", "has_broken_call", "ignores_end_tokens", "drops_newlines":
        fields[name] = record.number(1)
    fields |= {"part_section": record.number(2), "part_number": record.number()}
    fields["stamps"] = [(len(fields["tape"]), old["opened"] - 1)] if old["opened"] else []
    fields |= {name: old[name] for name in ("quiet", "kinds", "is_wrapped")}
    if old["is_draft"]:
        place, has_text, fields["words"] = "reasoning", 1, ""
    elif old["phase"] in _PHASES_2 and old["has_name"]:
        place = _PHASES_2[old["phase"]]
        fields |= _call_of_format_2(old, place, bool(format.quote))
        place = "in keywords" if format.quote and place == "in json" else place
    fields["place"], fields["has_content"] = PLACES.index(place), has_content
    fields["has_text"] = old["has_text"] if has_text is None else has_text
    fields["drops_newlines"] &= not has_content
    if not fields["is_open"]:
        fields["blank"], fields["words"] = fields["words"], ""
    return fields


def _call_of_format_2(old: dict[str, int], place: str, has_quotes: bool) -> dict[str, int]:
    call = {"envelope": old["in_envelope"], "has_arguments": old["has_arguments"]}
    if place == "at json":
        call["has_arguments"] = 0
    elif place == "at member":
        call["has_arguments"] = 1 - old["wants_arguments"]
    elif place == "in value":
        call |= {"form": old["in_raw_string"], "open_tags": old["spells_key"]}
        call |= {"value": old["value"], "read": old["value"]}
    elif place == "in json":
        call |= {name: old[name] for name in _OF_JSON}
        if has_quotes:
            quote = ord('"') if old["in_string"] else old["in_raw_string"]
            call |= {"quote": quote, "in_string": 0, "previous": ord("a")}
    return call
