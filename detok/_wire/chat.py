"""OpenAI's Chat Completions: a chunk for each part."""

from collections.abc import Callable
from typing import Any

from detok._wire.writers import Events, JsonWriter, dumps


def ending_with(finish_reason: str | None) -> bytes:
    """All of a chunk that follows its delta."""
    return b',"finish_reason":%b}]}\n\n' % dumps(finish_reason)


USUAL_ENDING = ending_with(None)


class ChatEvents(Events):
    """One choice's chunks. Each is `start`, a delta and `ending`, so an engine can give its own."""

    def __init__(
        self,
        out: JsonWriter,
        start: bytes,
        ending: bytes = USUAL_ENDING,
        call_id: Callable[[int], str] | None = None,
        keeps_history: bool = False,
    ) -> None:
        super().__init__(out, call_id, keeps_history)
        self._start, self.ending = start, ending

    def delta(self, delta: dict[str, Any] | bytes) -> None:
        self.out.raw(self._start + dumps(delta) + self.ending)

    def blank(self) -> None:
        self.delta(b"{}")

    def open_text(self, section: str, number: int) -> None:
        self.head, self.tail = b"%b{%b:" % (self._start, dumps(section)), b"}"

    def open_call(self, number: int, id: str, name: str) -> None:
        self.delta({"tool_calls": [{"index": number, **_tool_call(id, name, "")}]})
        self.resume_call(number)

    def resume_call(self, number: int) -> None:
        self.head = self._start + b'{"tool_calls":[{"index":%d,"function":{"arguments":' % number
        self.tail = b"}}]}"

    def message(self) -> dict[str, Any]:
        """What the deltas of the history add up to."""
        texts: dict[str, list[bytes]] = {"content": []}
        calls = []
        for section, call, text, _ in self.history:
            if call is None:
                texts.setdefault(section, []).append(text[1:-1])
            else:
                calls.append(_tool_call(*call, text))
        message: dict[str, Any] = {"role": "assistant"}
        message.update((field, b'"%b"' % b"".join(pieces)) for field, pieces in texts.items())
        if calls:
            message.update(
                content=message["content"] if texts["content"] else None, tool_calls=calls
            )
        return message


def _tool_call(id: str, name: str, arguments: str | bytes) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
