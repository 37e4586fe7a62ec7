"""Anthropic's Messages: a content block for each part."""

from collections.abc import Callable
from typing import Any

from detok._wire.blocks import is_cut_call
from detok._wire.writers import Events, JsonWriter

_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":%b'
_THINKING = {"type": "thinking", "thinking": "", "signature": ""}


class MessagesEvents(Events):
    """`thinking` is the block that reasoning starts with, and `signature`, if any, ends it."""

    def __init__(
        self,
        out: JsonWriter,
        call_id: Callable[[int], str] | None,
        signature: str | None,
        thinking: dict[str, str] = _THINKING,
        keeps_history: bool = False,
    ) -> None:
        super().__init__(out, call_id, keeps_history)
        self._signature, self._thinking, self.ending = signature, thinking, b"}}\n\n"

    def open_block(self, section: str) -> None:
        if self.call is not None:
            block = _tool_use(*self.call, b"{}")
            delta = b'{"type":"input_json_delta","partial_json":'
        elif section == "reasoning":
            block, delta = self._thinking, b'{"type":"thinking_delta","thinking":'
        else:
            block, delta = {"type": "text", "text": ""}, b'{"type":"text_delta","text":'
        self.event("content_block_start", index=self.count, content_block=block)
        self.head = _DELTA % (self.count, delta)

    def close_block(self) -> None:
        if self.section == "reasoning" and self._signature is not None:
            signature = {"type": "signature_delta", "signature": self._signature}
            self.event("content_block_delta", index=self.count, delta=signature)
        self.event("content_block_stop", index=self.count)

    def content(self) -> list[dict[str, Any]]:
        """The history. A malformed call is text, since some clients run any `tool_use`."""
        blocks = []
        for index, block in enumerate(self.history):
            if block.section == "reasoning":
                signature = self._signature or ""
                blocks.append({"type": "thinking", "thinking": block.json, "signature": signature})
            elif block.call is None:
                blocks.append({"type": "text", "text": block.json})
            elif block.is_whole:
                blocks.append(_tool_use(*block.call, block.as_object()))
            elif is_cut_call(self.history, index, self.is_cut):
                blocks.append(_tool_use(*block.call, b"{}"))
            else:
                blocks.append({"type": "text", "text": block.as_text().json})
        return blocks


def _tool_use(id: str, name: str, arguments: bytes) -> dict[str, Any]:
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}
