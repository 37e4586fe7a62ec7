"""The failures that the command reports as one line, with no traceback."""

_LONGEST_EXCERPT = 40


class CommandError(Exception):
    """The command cannot go on. The message is for the user."""


class InputError(CommandError):
    """A line of input cannot be read as ids."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.cause = cause


def shorten(text: str) -> str:
    """As much of the user's input as a one-line message can hold."""
    return text if len(text) <= _LONGEST_EXCERPT else text[:_LONGEST_EXCERPT] + "…"
