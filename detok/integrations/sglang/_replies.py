"""The first tier: streamed replies whose events detok writes from the manager's steps.

SGLang's own generator writes the envelope, on a copy of its handler that has no parsers.
"""

import copy
import secrets
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pydantic import TypeAdapter
from sglang.srt.entrypoints.openai.protocol import ResponsesResponse
from sglang.srt.entrypoints.openai.responses_adapters import encode_reasoning_state

from detok._formats._tools import Tools
from detok._wire.blocks import Block
from detok._wire.chat import ChatEvents
from detok._wire.messages import MessagesEvents
from detok._wire.responses import ResponsesEvents
from detok._wire.writers import Events, dumps
from detok.integrations._common._relay import CUT, MARK, Relay, data_of, halves
from detok.integrations.sglang._reader import IdReader, Start, new_call_ids, new_ids

_OUTPUT_FIELD = ResponsesResponse.model_fields["output"]
_OUTPUT: Any = TypeAdapter(_OUTPUT_FIELD.annotation)


@dataclass(slots=True)
class Track:
    """One choice. With no reader it has only content, whose text SGLang has decoded."""

    events: Events
    reader: IdReader | None
    usage: dict[str, Any] | None = None  # which then ends each event
    count: int = 0  # of the ids that it has had
    length: int = 0  # of their text

    def write(self, ids: Any, text: str, count: int, thought: int, reason: Any) -> None:
        """`count` and `thought` are the scheduler's counts of all ids, and of the reasoning's."""
        self.count = count
        self.length += len(text)
        if (usage := self.usage) is not None:
            total = usage["prompt_tokens"] + count
            usage.update(completion_tokens=count, reasoning_tokens=thought, total_tokens=total)
            start, key, _ = self.events.ending.rpartition(b'"usage":')
            self.events.ending = b"%b%b%b}\n\n" % (start, key, dumps(usage))
        if (reader := self.reader) is None:
            if text:
                self.events.text("content", 0, text)
        elif reader.is_plain and not reason:
            self.events.feed(reader.request, ids)
        else:
            self.events.write(reader.read(ids, reason))


class Reply(Relay):
    """`start` is None if no parser reads the reply."""

    _ends_at_errors = True  # stock sends nothing of an abort that has a status but the error

    def __init__(self, handler: Any, start: Start | None) -> None:
        super().__init__()
        self._manager, self._start = handler.tokenizer_manager, start
        self._tracks: dict[int, Track] = {}
        inbox, self.bare_handler = self.inbox, copy.copy(handler)
        self.bare_handler.is_bare = True
        self.bare_handler.reasoning_parser = self.bare_handler.tool_call_parser = None
        self.bare_handler.tokenizer_manager = copy.copy(self._manager)
        self.bare_handler.tokenizer_manager.generate_request = lambda *args, **kwargs: inbox

    async def write_step(self, step: Any) -> bool:
        meta, index = step["meta_info"], step.get("index", 0)
        reason = meta.get("finish_reason")
        if reason and self._ends_at_errors and isinstance(reason.get("status_code"), HTTPStatus):
            self.inbox.append({**step, "text": ""})
            return False
        if (track := self._tracks.get(index)) is None:
            marked = {**step, "text": MARK, "meta_info": {**meta, "finish_reason": None}}
            if (track := await self._open(marked, self._start and IdReader(self._start))) is None:
                return False
            self._tracks[index] = track
            if (state := self._manager.rid_to_state.get(meta["id"])) is not None:
                state.detok_lane = self, track
        ids, text = new_ids(step, track.count), step["text"]
        if not self._manager.incremental_streaming_output:
            text = text[track.length :]
        track.write(ids, text, meta["completion_tokens"], meta.get("reasoning_tokens", 0), reason)
        if reason:
            track.events.close()
            if reason["type"] == "stop" and track.reader and track.reader.request._has_calls_to_run:
                meta = {**meta, "finish_reason": {**reason, "type": "tool_calls"}}
            self.inbox.append({**step, "text": "", "meta_info": meta})
        return True

    async def _open(self, marked: dict[str, Any], reader: Any) -> Track | None:
        """Gives stock a choice's first step. Returns None if stock has ended."""
        raise NotImplementedError


class ChatReply(Reply):
    async def _open(self, marked: dict[str, Any], reader: Any) -> Track | None:
        if (form := await self.ask_stock(marked)) is None:
            return None
        chunk = data_of(form)
        start, ending = halves(chunk, delta=CUT)
        call_id = new_call_ids(self._start)
        field, beside = "reasoning_content", b',"reasoning_content":null'
        events = ChatEvents(self.out, start, ending, call_id, False, field, beside)
        return Track(events, reader, chunk.get("usage"))


class MessagesReply(Reply):
    async def _open(self, marked: dict[str, Any], reader: Any) -> Track | None:
        if await self.ask_stock(marked) is None:
            return None
        thinking = {"type": "thinking", "thinking": ""}
        return Track(MessagesEvents(self.out, new_call_ids(self._start), None, thinking), reader)

    async def write_ending(self) -> None:
        for track in self._tracks.values():
            track.events.close(False)  # strict clients want each block closed, also before an error
        await super().write_ending()

    def pass_on(self, event: str) -> None:
        if not event.startswith("event: content_block_"):
            super().pass_on(event)


class _Items(ResponsesEvents):
    """Adds what SGLang's items have beyond the protocol's least."""

    encrypts = False

    def item(self, index: int, block: Block) -> dict[str, Any]:
        item = super().item(index, block)
        if block.json and item["type"] == "message":
            item["phase"] = "commentary" if block.precedes_call else "final_answer"
        elif block.json and item["type"] == "reasoning":
            item["content"] = [{"type": "reasoning_text", "text": block.json}]
            if self.encrypts:
                item["encrypted_content"] = encode_reasoning_state(block.text())
        return item


class ResponsesReply(Reply):
    """Stock builds and stores the final response, with the items that detok sent."""

    _ends_at_errors = False

    def __init__(self, handler: Any, start: Start | None, request: Any) -> None:
        super().__init__(handler, start)
        custom = Tools([{"type": "custom", "name": n} for n in handler._custom_tool_names(request)])
        summary = handler._wants_reasoning_summary(request)
        items = _Items(self.out, new_call_ids(start), secrets.token_hex(12), custom, summary)
        items.encrypts = request.is_include_encrypted_reasoning()
        self._items = items

        def build(*args: Any, **kwargs: Any) -> Any:
            kwargs["output"] = _OUTPUT.validate_json(dumps(items.output()))
            return handler._build_response(*args, **kwargs)

        self.bare_handler._build_response = build

    async def write_opening(self) -> None:
        for _ in ("response.created", "response.in_progress"):
            self.pass_on(await anext(self.stock))

    async def write_step(self, step: Any) -> bool:
        return await super().write_step(step.last_output)

    async def _open(self, marked: dict[str, Any], reader: Any) -> Track:
        self.inbox.append({**marked, "text": ""})  # an abort's last step lacks some of the usage
        return Track(self._items, reader)

    def pass_on(self, event: str) -> None:
        start, key, _ = event.rpartition('"sequence_number":')  # which is its last field
        super().pass_on(f"{start}{key}{self._items.sequence}}}\n\n")
        self._items.sequence += 1
