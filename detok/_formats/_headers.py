"""Reads the header of a message, in a format whose openers all end in one tag: the body's.

The rest of each opener is a piece that says what the message is. `Format.header` has the pieces
that say nothing. They come in any order, with up to two other words, such as the body's type.
"""

import re
from typing import NamedTuple

from detok._formats._edges import A_TAG, TAG, encoded, steps_of
from detok._formats._spelling import FIELDS, Spelling
from detok._formats._tools import Tools

_PLACES = ("", "content", "reasoning", "at json")  # a later one wins over an earlier
_MOST_PIECES = 12
_WORD = re.compile(rb"\s*+[\w./?-]+")
_BRACE = re.compile(rb"(?=\s*{)")


class Header(NamedTuple):
    length: int
    """0 if it is no header."""
    place: str = ""
    name: str = ""


class _Piece(NamedTuple):
    text: bytes
    """Up to its placeholder."""
    pattern: re.Pattern[bytes]
    place: str


def header_reader(*by_place: list[Spelling]) -> "HeaderReader | None":
    """Takes the spellings of the header, the content, the reasoning and the calls."""
    header, content, reasoning, _ = by_place
    openers = [steps_of(each.before) for each in content + reasoning]
    ends = {steps[-1] if len(steps) > 1 else ("", "") for steps in openers}
    if not header or len(ends) != 1 or (end := ends.pop())[0] != TAG:
        return None
    return HeaderReader(end[1], by_place)


class HeaderReader:
    def __init__(self, body: str, by_place: tuple[list[Spelling], ...]) -> None:
        self.body, self._body = body, re.compile(rb"\s*+" + re.escape(encoded(body)))
        self._pieces: list[_Piece] = []
        self._starts = {encoded(body)[:n] for n in range(len(encoded(body)))}
        self._words: set[str] = set()
        for place, spellings in zip(_PLACES, by_place, strict=True):
            for each in spellings:
                if place != "at json" or self.reads(each):
                    self._add(each.before.strip().removesuffix(body).strip(), place)
        for tag in re.findall(A_TAG, by_place[0][0].before):  # which may be doubled
            self._add(tag, "")
        self._answer = next((each for each in self._pieces if each.place == "content"), None)

    def reads(self, call: Spelling) -> bool:
        return call.body == "json" and call.before.strip().endswith(self.body)

    def _add(self, markup: str, place: str) -> None:
        tag, word, field = re.findall(f"({A_TAG})?([^{FIELDS}]*)(.?)", markup)[0]
        # The tag before a word may be left out, if the body's tag then comes.
        pattern = rb"\s*+(%b)%b\s*+%b" % (
            re.escape(encoded(tag)),
            b"?" if word else b"",
            re.escape(encoded(word)),
        )
        pattern += rb"([^\s<{\xff]*)" if field else b"()"
        self._pieces.append(_Piece(encoded(tag + word), re.compile(pattern), place))
        self._words |= set() if field else {word}
        for text in encoded(tag + word), encoded(word):
            self._starts |= {text[:n] for n in range(len(text))}

    def __call__(self, tape: bytes, tools: Tools, is_all: bool, is_cut: bool) -> Header | None:
        """None if more of the tape is needed."""
        header = sure = answer = Header(0)
        has_tag, words, boundaries = False, 0, [0]
        while not (body := self._body.match(tape, header.length)):
            has_room = len(boundaries) <= _MOST_PIECES
            found = has_room and self._piece_at(tape, header.length, tools)
            if found:
                piece, match, name = found
                is_stronger = _PLACES.index(piece.place) > _PLACES.index(header.place)
                header = Header(0, piece.place, name) if is_stronger else header
                end = match.start(2) + len(name.encode()) if name else match.end()
                has_tag |= bool(match[1])
                if piece is self._answer and is_stronger and match[1]:
                    answer = header._replace(length=end)
            elif header.length and words < 2 and (word := _WORD.match(tape, header.length)):
                words, end = words + 1, word.end()
            else:
                break
            header = header._replace(length=end)
            boundaries.append(end)
            sure = header if has_tag and not words else sure
        if body:
            return Header(body.end(), header.place or "content", header.name)
        rest = tape[header.length :].decode(errors="replace")
        in_name = header.name and [it for it in tools if it.startswith(header.name + rest)]
        in_piece = self._starts & {tape[at:].lstrip() for at in boundaries}
        is_all |= len(boundaries) > _MOST_PIECES or len(tape) - len(tape.rstrip()) > _MOST_PIECES
        if not is_all and (in_name or in_piece):
            if not is_cut:
                return None
            if has_tag:  # a name at the very end may be the start of a longer one
                is_named = header.name and not tape.endswith(header.name.encode())
                return Header(len(tape), *(header[1:] if is_named else ["outside"]))
        if not answer.length and has_tag and header.name and _BRACE.match(tape, header.length):
            return header
        length, place, name = answer if answer.length else sure  # the body's tag never came
        if length and tape.startswith(b" ", length):
            length += 1
        return Header(length, place or "outside", name)

    def _piece_at(
        self, tape: bytes, at: int, tools: Tools
    ) -> tuple[_Piece, re.Match[bytes], str] | None:
        """The longest piece there, and of those the one that is spelled out furthest."""
        matches = [
            (each, found) for each in self._pieces if (found := each.pattern.match(tape, at))
        ]
        matches.sort(key=lambda it: (it[1].end(), len(it[0].text), it[0].place == "at json"))
        for index, (piece, match) in reversed([*enumerate(matches)]):
            if piece.place != "at json":
                return piece, match, ""
            name = self._name_at(tape, match, tools)
            is_plain = any(other.text == piece.text for other, _ in matches[:index])
            if name in tools or (name and not is_plain):
                return piece, match, name
        return None

    def _name_at(self, tape: bytes, match: re.Match[bytes], tools: Tools) -> str:
        """A declared name may have any characters, or have lost the tag that should follow it."""
        name = match[2].decode(errors="replace")
        if name in tools:
            return name
        rest = tape[match.start(2) :].decode(errors="replace")
        known = [each for each in tools if rest.startswith(each)]
        fitting = [it for it in known if len(it) > len(name) or name[len(it) :] in self._words]
        return max(fitting, key=len, default=name)
