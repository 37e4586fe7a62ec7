"""Reads the header of a message, for a family that writes `Messages`."""

import re
from collections.abc import Callable

from detok._formats._family import Messages
from detok._marker_plan import TOKEN


class HeaderReader:
    """Called with the tape from where a header may begin."""

    def __init__(self, family: Messages, pattern_of: Callable[[str], bytes]) -> None:
        def exactly(text: str) -> bytes:
            return re.escape(pattern_of(text))

        channels = [family.reasoning_channel, *family.content_channels]
        channel = rb"%b\s*(?P<channel>%b)?" % (
            exactly(family.channel),
            b"|".join(map(exactly, channels)),
        )
        recipient = rb"%b(?P<recipient>[^\s<{\xff]*)" % exactly(family.recipient)
        start = rb"%b\s*(?:%b)?" % (exactly(family.start), exactly(family.role))
        self._piece = re.compile(
            rb"\s*(?:%b)" % b"|".join([channel, recipient, start, exactly(family.constrain)])
        )
        self._role = re.compile(rb"(?:%b)?" % exactly(family.role))
        # Two other words may stand in a header, for the type of the message.
        self._type = re.compile(rb"\s*[\w./?-]+")
        final = exactly(family.content_channels[0])
        self._answer = re.compile(rb"(?:%b)?\s*%b%b ?" % (start, exactly(family.channel), final))
        self._json = re.compile(rb"\s*json")
        self._body = re.compile(rb"\s*" + exactly(family.body))
        texts = [family.start, family.channel, family.constrain, family.body]
        texts += [family.role, family.recipient, *channels]
        self._starts = {text[:n] for text in map(pattern_of, texts) for n in range(len(text) + 1)}
        self._family = family

    def __call__(self, tape: bytes, is_all: bool, is_cut: bool) -> tuple[int, bool, str] | None:
        """The header's length, whether its message is reasoning, and the tool that it calls.

        None if more of the tape is needed, and a length of 0 if it is no header.
        """
        found: dict[str, bytes] = {}
        start = _end(self._role, tape, 0)
        length = self._read_pieces(tape, start, found)
        with_type, end = dict(found), length
        for _ in range(2):
            end = self._read_pieces(tape, _end(self._type, tape, end), with_type)
        if body := self._body.match(tape, end):
            length, found = body.end(), with_type
        elif not is_all and self._may_go_on(tape[end:]):
            return None
        elif length == start or not (
            tape[start:].lstrip()[:1] in (TOKEN, b"<") or "channel" in found
        ):
            return 0, False, ""
        elif is_cut and self._may_go_on(tape[end if "recipient" in found else length :]):
            if tape.endswith(found.get("recipient", b"")):
                found.pop("recipient", None)  # it may be the start of a longer name
            length = len(tape)
        elif answer := self._answer.match(tape):  # with no body token, a recipient is its text
            return answer.end(), False, ""
        else:  # the body's token never came
            length = _end(self._json, tape, length) if "recipient" in found else length
            length += tape.startswith(b" ", length)
        family = self._family
        recipient = found.get("recipient", b"").decode("utf-8", "replace")
        is_reasoning = bool(recipient) or found.get("channel") == family.reasoning_channel.encode()
        is_call = recipient.startswith(family.functions)
        return length, is_reasoning, recipient.removeprefix(family.functions) if is_call else ""

    def _read_pieces(self, tape: bytes, at: int, found: dict[str, bytes]) -> int:
        while piece := self._piece.match(tape, at):
            at = piece.end()
            for name, value in piece.groupdict().items():
                if value and value not in (self._family.role.encode(), b"user"):  # no recipients
                    found.setdefault(name, value)
        return at

    def _may_go_on(self, rest: bytes) -> bool:
        return rest.lstrip() in self._starts


def _end(pattern: re.Pattern[bytes], tape: bytes, at: int) -> int:
    found = pattern.match(tape, at)
    return found.end() if found else at
