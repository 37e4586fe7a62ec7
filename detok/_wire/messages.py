"""Anthropic's Messages: a content block for each part."""

import json
from collections.abc import Callable
from typing import Any

from detok._wire.writers import Events, JsonWriter

_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":%b'
_THINKING = {"type": "thinking", "thinking": "", "signature": ""}


class MessagesEvents(Events):
    """`thinking` is the block that reasoning starts with, and `signature` ends it."""

    def __init__(
        self,
        out: JsonWriter,
        call_id: Callable[[int], str] | None,
        signature: str,
        thinking: dict[str, str] = _THINKING,
        keeps_history: bool = False,
    ) -> None:
        super().__init__(out, call_id, keeps_history)
        self._signature, self._thinking, self.ending = signature, thinking, b"}}\n\n"

    def open_text(self, section: str, number: int) -> None:
        if section == "reasoning":
            self._open(self._thinking, b'{"type":"thinking_delta","thinking":')
        else:
            self._open({"type": "text", "text": ""}, b'{"type":"text_delta","text":')

    def open_call(self, number: int, id: str, name: str) -> None:
        self._open(_tool_use(id, name, b"{}"), b'{"type":"input_json_delta","partial_json":')

    def _open(self, block: dict[str, Any], delta: bytes) -> None:
        self.event("content_block_start", index=self.count, content_block=block)
        self.head = _DELTA % (self.count, delta)

    def close_part(self) -> None:
        if self.section == "reasoning":
            signature = {"type": "signature_delta", "signature": self._signature}
            self.event("content_block_delta", index=self.count, delta=signature)
        self.event("content_block_stop", index=self.count)

    def finish(self, stop_reason: str, stop_sequence: str | None, usage: dict[str, Any]) -> None:
        self.close()
        ending = {"stop_reason": stop_reason, "stop_sequence": stop_sequence}
        self.event("message_delta", delta=ending, usage=usage)
        self.event("message_stop")

    def content(self) -> list[dict[str, Any]]:
        """The blocks of the history."""
        blocks = []
        for section, call, text, is_whole in self.history:
            if call is not None:
                # A whole call's arguments are a JSON object, and go in as the model wrote them.
                arguments = (
                    json.loads(text).encode(errors="backslashreplace") if is_whole else b"{}"
                )
                blocks.append(_tool_use(*call, arguments))
            elif section == "reasoning":
                blocks.append({"type": "thinking", "thinking": text, "signature": self._signature})
            else:
                blocks.append({"type": "text", "text": text})
        return blocks


def _tool_use(id: str, name: str, arguments: bytes) -> dict[str, Any]:
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}
