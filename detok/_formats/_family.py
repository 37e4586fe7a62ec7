"""The data that describes a model family. Each family's file is one `Family`.

A tag is a sequence of pieces: texts as the model writes them, and fields to capture. White space
may stand between two pieces. Where several tags are listed, each is a spelling, and the first that
matches counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias


class Field(Enum):
    NAME = auto()
    """The tool's name."""
    ID = auto()
    """The call's id."""
    KEY = auto()
    """A parameter's name. A text must follow it."""
    ENVELOPE = auto()
    """A JSON object with the name and the arguments in it. It ends the tag."""


NAME, ID, KEY, ENVELOPE = Field
Tag: TypeAlias = Sequence[str | Field]


@dataclass(frozen=True)
class Signs:
    """How the family is recognised."""

    rank: int
    """Families are tried from the lowest rank up, since a template may have the signs of two."""

    templates: Sequence[Sequence[str]]
    """A chat template is of this family if it has all the texts of one of these."""

    model_types: Sequence[str] = ()
    """These two count only for a model with no template. It needs every one of `tokens`."""

    tokens: Sequence[str] = ()


@dataclass(frozen=True)
class Tagged:
    """Arguments that are raw values between tags."""

    closers: Sequence[str]

    keys: Sequence[Tag] = ()
    """What opens a value whose type the tool's schema gives."""

    string_keys: Sequence[Tag] = ()
    """What opens a value that the tag calls a string."""

    json_keys: Sequence[Tag] = ()
    """What opens a value that the tag calls JSON."""

    pads_values: bool = False
    """Whether one newline on each side of a value is markup."""


@dataclass(frozen=True)
class BareKeys:
    """Arguments that are JSON with bare keys, and with `quote` around strings that are raw."""

    quote: str


@dataclass(frozen=True)
class Calls:
    """A call is an opener, a head with the name, the arguments, and closers."""

    openers: Sequence[str]
    """One may serve several calls. Without it, the name must be one of the tools."""

    heads: Sequence[Tag]

    arguments: Tagged | BareKeys | None = None
    """None for JSON."""

    closers: Sequence[str] = ()
    """The markup that ends one call of several."""

    last_closers: Sequence[str] = ()
    """The markup that ends what an opener began."""

    punctuation: Sequence[str] = ()
    """Markup only straight after a call, since prose has it too."""

    name_in_id: str | None = None
    """For a head with an id and no name: a regex for the whole id, whose one group is the name."""


@dataclass(frozen=True)
class Messages:
    """Output that is messages, each with a header that says what it is."""

    start: str
    role: str
    channel: str
    constrain: str
    recipient: str
    body: str
    end: str
    reasoning_channel: str
    content_channels: Sequence[str]
    """The first is that of the answer."""
    functions: str
    """A recipient that starts with this is a tool."""


@dataclass(frozen=True)
class Family:
    signs: Signs
    end_tokens: Sequence[str]
    calls: Calls | Messages

    reasoning: tuple[str, str] | None = None
    """Its opener and its closer."""
