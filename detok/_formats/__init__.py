"""How models write reasoning and tool calls: `Format`, the built-in ones, and their compiler."""

from dataclasses import replace
from typing import Any

from detok._describe import describe
from detok._formats._built_in import FORMATS as FORMATS
from detok._formats._format import Format
from detok._limits import MAX_FORMAT_FILE_BYTES


def name_of(format: Format) -> str | None:
    """The name of a format that equals a built-in one."""
    return next((name for name in FORMATS if FORMATS[name] == format), None)


def family_of(format: Format) -> str | None:
    """`name_of`, but for the white space that a model's template puts around its content."""
    wrappers = [each for each in format.content if each.strip() != "$text"]
    return name_of(replace(format, content=wrappers))


def chosen(format: object, vocab: Any) -> str | Format:
    """The built-in name or the `Format` that the `format` option means for this vocabulary."""
    if not isinstance(format, (str, Format)):
        raise TypeError(f'format must be "auto", a name or a detok.Format, not {describe(format)}')
    found = vocab.format if format == "auto" else format
    if isinstance(found, Format):
        return found
    if found not in FORMATS:
        cause = "this vocabulary's format is not known"
        if format != "auto":
            cause = f"there is no format {describe(format)}"
        raise ValueError(f"{cause}: give a detok.Format, or name one of {', '.join(FORMATS)}")
    return str.__str__(found)


def resolved(format: object, vocab: Any) -> Format:
    found = chosen(format, vocab)
    return found if isinstance(found, Format) else FORMATS[found]


def format_from(text: str) -> str | Format:
    """What `format=` takes, for a setting that is "auto", a name or the path of a JSON file."""
    if text == "auto" or text in FORMATS:
        return text
    try:
        with open(text, "rb") as file:
            data = file.read(MAX_FORMAT_FILE_BYTES + 1)
        if len(data) > MAX_FORMAT_FILE_BYTES:
            raise ValueError(f"it passes the limit of {MAX_FORMAT_FILE_BYTES} bytes")
        return Format.from_json(data)
    except OSError as error:
        raise ValueError(
            f"{describe(text)} is no format's file ({error.strerror}), "
            f"and none of auto, {', '.join(FORMATS)}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the format in {describe(text)} cannot be used: {error}") from None
