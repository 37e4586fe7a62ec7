"""OpenAI's Responses: an output item for each block."""

from collections.abc import Callable
from typing import Any

from detok._formats._tools import Tools
from detok._wire.blocks import Block, is_cut_call
from detok._wire.writers import Events, JsonWriter, dumps

# For each kind of block: what its item's id starts with, and what its events are named after.
_KINDS = {
    "content": ("msg", "response.output_text"),
    "reasoning": ("rs", "response.reasoning_text"),
    "summary": ("rs", "response.reasoning_summary_text"),
    "function": ("fc", "response.function_call_arguments"),
    "custom": ("ctc", "response.custom_tool_call_input"),
    "tool_search": ("tsc", ""),
}
# For each kind of text: its part's type, the events around that, and the field of its index.
_TEXTS = {
    "content": ("output_text", "response.content_part", "content_index"),
    "reasoning": ("reasoning_text", "response.content_part", "content_index"),
    "summary": ("summary_text", "response.reasoning_summary_part", "summary_index"),
}
_DELTA = b'event: %b.delta\ndata: {"type":"%b.delta",%b,"delta":'
_REQUIRED = {"content": {"logprobs": ()}}  # in the events that have a kind's text
_NO_TOOLS = Tools(None)


class ResponsesEvents(Events):
    """It keeps the history, since the protocol repeats an item when it ends. Ids have `stem`.

    `tools` tell a call's kind and namespace. With `summary`, reasoning is sent as its own summary.
    """

    def __init__(
        self,
        out: JsonWriter,
        call_id: Callable[[int], str],
        stem: str,
        tools: Tools | None = None,
        summary: bool = False,
    ) -> None:
        super().__init__(out, call_id, keeps_history=True)
        self._stem, self._tools, self._summary = stem, tools or _NO_TOOLS, summary
        self.sequence, self.tail, self.ending = 0, b',"sequence_number":', b"}\n\n"

    def open_block(self, section: str) -> None:
        block = Block(section, self.call)
        kind, item = self._kind(block), self.item(self.count, block)
        self.event("response.output_item.added", output_index=self.count, item=item)
        place = self._place(kind, item)
        if kind in _TEXTS:
            self.event(f"{_TEXTS[kind][1]}.added", **place, part=_part(kind, ""))
        elif kind != "function":
            self.send_input(kind == "custom")
        name = _KINDS[kind][1].encode()
        self.head = _DELTA % (name, name, dumps(place | _REQUIRED.get(kind, {}))[1:-1])

    def close_block(self) -> None:
        block = self.history[-1]
        kind = self._kind(block)
        item = self.item(self.count, block)
        place, name = self._place(kind, item), f"{_KINDS[kind][1]}.done"
        if kind in _TEXTS:
            self.event(name, **place, **_REQUIRED.get(kind, {}), text=block.json)
            self.event(f"{_TEXTS[kind][1]}.done", **place, part=_part(kind, block.json))
        elif kind == "function":
            self.event(name, **place, name=item["name"], arguments=item["arguments"])
        elif kind == "custom":
            self.event(name, **place, input=item["input"])
        self.event("response.output_item.done", output_index=self.count, item=item)

    def output(self, in_body: bool = False) -> list[dict[str, Any]]:
        """The items. `in_body`, a call that is not whole is text if a client could run it."""
        return [
            self.item(index, block.as_text() if in_body and self._must_be_text(index) else block)
            for index, block in enumerate(self.history)
        ]

    def item(self, index: int, block: Block) -> dict[str, Any]:
        kind, text = self._kind(block), block.json
        status = "completed" if block.is_whole else "incomplete" if text else "in_progress"
        item = {"id": f"{_KINDS[kind][0]}_{self._stem}{index}", "status": status}
        if block.call is not None:
            return dict(item, call_id=block.call[0], **self._call(block, block.call[1], kind))
        parts = [_part(kind, text)] if text else []
        if kind == "content":
            return dict(item, type="message", role="assistant", content=parts)
        summary, content = (parts, []) if kind == "summary" else ([], parts)
        return dict(item, type="reasoning", summary=summary, content=content)

    def _call(self, block: Block, name: str, kind: str) -> dict[str, Any]:
        """Agents run any item that is done, so one that is not whole has nothing to run."""
        if kind == "tool_search":
            arguments = block.as_object() if block.is_whole else {}
            return {"type": "tool_search_call", "execution": "client", "arguments": arguments}
        tool, names = self._tools.find(name), {"name": name}
        if tool is not None and tool.namespace is not None:
            names = {"name": tool.name, "namespace": tool.namespace}
        if kind == "custom":
            text = block.json if block.is_whole else ""
            return {"type": "custom_tool_call", **names, "input": text}
        is_harmless = not block.json or block.is_whole or block.arguments() is None
        written = (block.json or "") if is_harmless else "{" + block.text()  # "{" spoils the JSON
        return {"type": "function_call", **names, "arguments": written}

    def _must_be_text(self, index: int) -> bool:
        block = self.history[index]
        if block.call is None or block.is_whole or is_cut_call(self.history, index, self.is_cut):
            return False
        return self._kind(block) != "function" or block.arguments() is not None

    def _kind(self, block: Block) -> str:
        if block.call is not None:
            tool = self._tools.find(block.call[1])
            return "function" if tool is None else tool.type
        return "summary" if self._summary and block.section == "reasoning" else block.section

    def _place(self, kind: str, item: dict[str, Any]) -> dict[str, Any]:
        place = {"item_id": item["id"], "output_index": self.count}
        if kind in _TEXTS:
            place[_TEXTS[kind][2]] = 0
        return place


def _part(kind: str, text: str | bytes) -> dict[str, Any]:
    part = {"type": _TEXTS[kind][0], "text": text}
    return {**part, "annotations": [], "logprobs": []} if kind == "content" else part
