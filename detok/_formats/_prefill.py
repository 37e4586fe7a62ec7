"""Tells from a prompt's last turn whether it has begun the text of the reasoning or the content."""

import re
from collections.abc import Callable

from detok._formats._family import Family, Messages


def prefill_pattern(family: Family, pattern_of: Callable[[str], bytes]) -> re.Pattern[bytes]:
    """It matches any turn. Its last group, if one took part, names the part that has begun."""

    def exactly(text: str) -> bytes:
        return re.escape(pattern_of(text))

    turn = b""
    if isinstance(messages := family.calls, Messages):
        turn = rb"\s*+\w*+%b(?:(?P<reasoning>%b)|(?P<content>%b))%b\s*+." % (
            exactly(messages.channel),
            exactly(messages.reasoning_channel),
            b"|".join(map(exactly, messages.content_channels)),
            exactly(messages.body),
        )
    elif family.reasoning:
        opener, closer = map(exactly, family.reasoning)
        role = rb"\s*+(?:[^\s\xff]++\n\s*+)?(?=%b|%b)" % (opener, closer)
        thoughts = rb"(?:(?:%b.*?)?%b\s*+)*+" % (opener, closer)
        turn = role + thoughts + rb"(?:%b\s*+(?P<reasoning>.)?|(?P<content>.))" % opener
    return re.compile(turn + b"|", re.DOTALL)
