"""OpenAI's Chat Completions: a chunk for each part."""

from collections.abc import Callable
from typing import Any

from detok._wire.writers import Events, JsonWriter, dumps


def ending_with(finish_reason: str | None) -> bytes:
    """All of a chunk that follows its delta."""
    return b',"finish_reason":%b}]}\n\n' % dumps(finish_reason)


USUAL_ENDING = ending_with(None)


class ChatEvents(Events):
    """One choice's chunks. Each is `start`, a delta and `ending`, so an engine can give its own.

    `beside` is JSON members, each after a comma, for every delta that is not of reasoning.
    """

    def __init__(
        self,
        out: JsonWriter,
        start: bytes,
        ending: bytes = USUAL_ENDING,
        call_id: Callable[[int], str] | None = None,
        keeps_history: bool = False,
        reasoning_field: str = "reasoning",
        beside: bytes = b"",
    ) -> None:
        super().__init__(out, call_id, keeps_history)
        self._start, self.ending = start, ending
        self._fields, self._beside = {"reasoning": reasoning_field}, beside

    def delta(self, delta: dict[str, Any] | bytes) -> None:
        self.out.raw(self._start + dumps(delta) + self.ending)

    def blank(self) -> None:
        self.delta(b"{%b}" % self._beside[1:])

    def open_block(self, section: str) -> None:
        self.head = b"%b{%b:" % (self._start, dumps(self._fields.get(section, section)))
        self.tail = b"}" if section == "reasoning" else self._beside + b"}"

    def open_call(self, number: int, id: str, name: str) -> None:
        call = dumps({"index": number, **_tool_call(id, name, "")})
        self.delta(b'{"tool_calls":[%b]%b}' % (call, self._beside))
        self.resume_call(number)

    def resume_call(self, number: int) -> None:
        self.head = self._start + b'{"tool_calls":[{"index":%d,"function":{"arguments":' % number
        self.tail = b"}}]%b}" % self._beside

    def message(self) -> dict[str, Any]:
        """What the deltas add up to, but a call that is not whole is text if its JSON is valid."""
        texts: dict[str, list[bytes]] = {}
        calls, shown = [], []
        for block in self.history:
            if block.call is None:
                field = self._fields.get(block.section, block.section)
                texts.setdefault(field, []).append(block.json[1:-1])
            elif block.is_whole or block.arguments() is None:
                calls.append(_tool_call(*block.call, block.json))
            else:
                shown.append(block.as_text().json[1:-1])
        if shown:
            content = b"".join(texts.get("content", ()))
            texts["content"] = [rb"\n".join(filter(None, [content, *shown]))]
        message: dict[str, Any] = {"role": "assistant", "refusal": None}
        message["content"] = None if calls else ""
        message.update((field, b'"%b"' % b"".join(pieces)) for field, pieces in texts.items())
        if calls:
            message["tool_calls"] = calls
        return message


def _tool_call(id: str, name: str, arguments: str | bytes) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
