"""OpenAI's Responses: an output item for each part."""

from collections.abc import Callable
from typing import Any

from detok._wire.writers import Events, JsonWriter, dumps

# For each section: what its items' ids start with, and what its delta events are named after.
_KINDS = {
    "content": ("msg", "response.output_text"),
    "reasoning": ("rs", "response.reasoning_text"),
    "tool_arguments": ("fc", "response.function_call_arguments"),
}


class ResponsesEvents(Events):
    """It keeps the history, since the protocol repeats an item when it ends. Ids have `stem`."""

    def __init__(self, out: JsonWriter, call_id: Callable[[int], str], stem: str) -> None:
        super().__init__(out, call_id, keeps_history=True)
        self._stem, self.sequence, self.ending = stem, 0, b"}\n\n"
        self.tail = b',"sequence_number":'

    def open_text(self, section: str, number: int) -> None:
        item = self._item(self.count, section, self.call, None, "in_progress")
        self.event("response.output_item.added", output_index=self.count, item=item)
        place = self._place(section)
        if self.call is None:
            self.event("response.content_part.added", **place, part=_content(section, ""))
        name = f"{_KINDS[section][1]}.delta"
        fields = dumps({"type": name, **place, **_logprobs(section)})
        self.head = b'event: %b\ndata: %b,"delta":' % (name.encode(), fields[:-1])

    def open_call(self, number: int, id: str, name: str) -> None:
        self.open_text("tool_arguments", number)

    def close_part(self) -> None:
        section, call, text, _ = self.history[-1]
        place, name = self._place(section), f"{_KINDS[section][1]}.done"
        if call is None:
            self.event(name, **place, **_logprobs(section), text=text)
            self.event("response.content_part.done", **place, part=_content(section, text))
        else:
            self.event(name, **place, name=call[1], arguments=text)
        self.event(
            "response.output_item.done", output_index=self.count, item=self._done(self.count)
        )

    def output(self) -> list[dict[str, Any]]:
        """The items of the history."""
        return list(map(self._done, range(self.count)))

    def _id(self, index: int, section: str) -> str:
        return f"{_KINDS[section][0]}_{self._stem}{index}"

    def _place(self, section: str) -> dict[str, Any]:
        place = {"item_id": self._id(self.count, section), "output_index": self.count}
        return {**place, "content_index": 0} if self.call is None else place

    def _done(self, index: int) -> dict[str, Any]:
        section, call, text, is_whole = self.history[index]
        return self._item(index, section, call, text, "completed" if is_whole else "incomplete")

    def _item(
        self,
        index: int,
        section: str,
        call: tuple[str, str] | None,
        text: bytes | None,
        status: str,
    ) -> dict[str, Any]:
        item = {"id": self._id(index, section), "status": status}
        if call is not None:
            id, name = call
            return dict(item, type="function_call", call_id=id, name=name, arguments=text or "")
        content = [] if text is None else [_content(section, text)]
        if section == "reasoning":
            return dict(item, type="reasoning", summary=[], content=content)
        return dict(item, type="message", role="assistant", content=content)


def _content(section: str, text: str | bytes) -> dict[str, Any]:
    if section == "reasoning":
        return {"type": "reasoning_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _logprobs(section: str) -> dict[str, Any]:
    """The protocol requires this field in the events of an answer's text."""
    return {"logprobs": []} if section == "content" else {}
