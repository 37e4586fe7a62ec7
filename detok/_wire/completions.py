"""OpenAI's legacy Completions: a chunk for each piece of text."""

from detok._wire.writers import Events, JsonWriter


class CompletionEvents(Events):
    """One choice's chunks. Each is `start`, the text and `ending`."""

    def __init__(self, out: JsonWriter, start: bytes, ending: bytes) -> None:
        super().__init__(out)
        self.head, self.ending = start, ending
