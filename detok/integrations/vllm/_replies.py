"""The first tier: streamed replies whose events detok writes from vLLM's `RequestOutput`s."""

import contextvars
import copy
import json
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from detok._formats._tools import Tools
from detok._wire.blocks import Block
from detok._wire.chat import ChatEvents
from detok._wire.messages import MessagesEvents
from detok._wire.responses import ResponsesEvents
from detok._wire.writers import Events, LogprobEntries, Logprobs, dumps
from detok.integrations._common._relay import MARK, Relay
from detok.integrations.vllm._log import log
from detok.integrations.vllm._options import tools_of, top_logprobs
from detok.integrations.vllm._readers import ParserReader, Reader

Arguments = dict[str, Any]
"""Those of stock's generator by name, with the serving object as "self"."""

_CUT = b"\0"  # the writer takes bytes for JSON, and no JSON has this one
_NO_ENTRIES = LogprobEntries(lambda id: None)  # each string is then asked for
# It is weak because a connection's later requests inherit the context.
_opened: contextvars.ContextVar[Callable[[], "Reply | None"]] = contextvars.ContextVar("reply")


def starting_reply() -> "Reply | None":
    """The reply for which vLLM is making the state of a choice, if detok writes it."""
    reply = _opened.get(lambda: None)()
    return reply if reply is not None and reply.is_waiting and reply.is_starting else None


class Reply(Relay):
    """It has a reader for each choice. In the fast lane, `queue` is vLLM's for the request."""

    is_starting = True
    _has_only_text = True  # in mid-stream: no logprobs, ids or usage

    def __init__(self, stock: Any, given: Arguments) -> None:
        super().__init__()
        self.tokenizer = given["tokenizer"]
        self.readers: list[Reader] = []
        self.queue: Any = None
        self._given = given
        serving = copy.copy(given["self"])
        serving.parser_cls = None  # the readers have the parsers
        self.stock = stock(**{**given, "self": serving, "result_generator": self.inbox})

    async def write_opening(self) -> None:
        count = getattr(self._given["request"], "n", None) or 1
        self.readers = [self._new_reader() for _ in range(count)]
        _opened.set(weakref.ref(self))

    def _new_reader(self) -> Reader:
        from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor

        serving, request = self._given["self"], self._given["request"]
        if getattr(serving, "parser_cls", None) is None:
            return Reader()
        options = self._given.get("chat_template_kwargs")
        parser = serving._make_parser(request, self.tokenizer, options)
        if hasattr(parser, "new_reader"):
            return parser.new_reader(request)  # type: ignore[no-any-return]
        step = ChatStreamProcessor(
            request, parser, enable_auto_tools=serving.enable_auto_tools, parser_cls=type(parser)
        ).step
        return ParserReader(parser, lambda *args: step(*args).delta)

    async def write_step(self, step: Any) -> bool:
        self.is_starting = False
        output = step[1] if type(step) is tuple else step  # completions number their prompts
        for completion in output.outputs:
            index, finish_reason = completion.index, completion.finish_reason
            reader = self.readers[index]
            self._keep(reader, completion)
            if finish_reason is not None or not reader.takes_lane:
                output.outputs = [completion]
                completion.text, completion.token_ids = MARK, []
                completion.logprobs = None if completion.logprobs is None else []
                if (form := await self.ask_stock(step)) is None:
                    return False
                self._use_form(reader, form, output.prompt_token_ids)
            if reader.ids or reader.all_ids or reader.text or finish_reason:  # not the prefill
                self._write(reader, finish_reason)
        self._write_kept()  # what the fast lane took and could not send
        return True

    def due_events(self) -> bytes:
        if self.queue.output:
            return b""  # the reply's task is about to run, and sends what the lane took
        try:
            self._write_kept()
        except Exception as error:
            self.fail(error)
            return b""
        return self.out.take()

    def divert_logprobs(self, state: Any, reader: Reader) -> bool:
        """False unless the hook for lane logprobs has replaced this method."""
        return False

    def fail(self, error: Exception) -> None:
        self.error, self.is_waiting = error, False

    def _write_kept(self) -> None:
        for reader in self.readers:
            if reader.ids and self._has_only_text:
                reader.write()
            elif reader.ids:
                self._write(reader, None)

    def _keep(self, reader: Reader, completion: Any) -> None:
        reader.text += completion.text
        reader.ids += completion.token_ids

    def _use_form(self, reader: Reader, form: str, prompt_ids: list[int] | None) -> None:
        """A form is the event that stock would write in this place, with a mark for its text."""
        raise NotImplementedError

    def _write(self, reader: Reader, finish_reason: str | None) -> None:
        reader.write(finish_reason)

    async def write_ending(self) -> None:
        await super().write_ending()
        metadata = self._given["request_metadata"]
        if (usage := metadata.final_usage_info) is not None:
            counted = _counted(usage.model_dump(exclude_unset=True), self.readers)
            metadata.final_usage_info = type(usage)(**counted)


class _Form:
    """A chunk of stock's, whose `field` detok writes."""

    def __init__(self, event: str, field: str, has_logprobs: bool) -> None:
        self._chunk = json.loads(event.removeprefix("data: "))
        [self.choice] = self._chunk["choices"]
        self.choice[field] = _CUT
        if has_logprobs:
            del self.choice["logprobs"]
        self.has_ids = self.choice.get("token_ids") is not None
        self.usage = self._chunk.get("usage")

    def start_and_ending(self, **fields: Any) -> list[bytes]:
        self.choice.update(fields)
        return (b"data: %b\n\n" % dumps(self._chunk)).split(_CUT)


class ChatReply(Reply):
    _FIELD = "delta"

    def __init__(self, stock: Any, given: Arguments) -> None:
        super().__init__(stock, given)
        self._forms: dict[Reader, _Form] = {}
        self._rows: dict[Reader, dict[int, Any]] = {}  # vLLM's logprobs that wait, by their place

    def _new_reader(self) -> Reader:
        reader = super()._new_reader()
        reader.writes_empty = True
        if (top := top_logprobs(self._given["request"])) is not None:
            rows = self._rows[reader] = {}
            reader.logprobs = Logprobs(_NO_ENTRIES, top, lambda id, at: rows[at][id].decoded_token)
        return reader

    def _keep(self, reader: Reader, completion: Any) -> None:
        if (rows := completion.logprobs) and reader.logprobs is not None:
            self._rows[reader].clear()
            self._rows[reader].update(enumerate(rows, len(reader.all_ids) + len(reader.ids)))
            values = [[each.logprob for each in row.values()] for row in rows]
            reader.logprobs.add([[*row] for row in rows], values)
        super()._keep(reader, completion)

    def _use_form(self, reader: Reader, form: str, prompt_ids: list[int] | None) -> None:
        is_first = reader not in self._forms
        read = self._forms[reader] = _Form(form, self._FIELD, reader.logprobs is not None)
        reader.takes_lane = read.choice.get("prompt_token_ids") is None  # only the first has them
        self._has_only_text = not (read.has_ids or read.usage or reader.logprobs is not None)
        if is_first or read.choice["finish_reason"] is None:
            start, ending = read.start_and_ending(finish_reason=None)
            if is_first:
                reader.open(self._new_events(reader, start), prompt_ids)
            reader.events.ending = ending

    def _write(self, reader: Reader, finish_reason: str | None) -> None:
        """Logprobs, ids and the finish go in the step's last event."""
        form, events, ids = self._forms[reader], reader.events, reader.ids
        size = self.out.size
        reader.write(finish_reason)
        if self.out.size == size:
            if finish_reason is None and not form.has_ids and reader.logprobs is None:
                return
            events.blank()
        events.reopen()
        if reader.logprobs is not None:
            self._write_logprobs(reader.logprobs)
        varies = finish_reason is not None or form.has_ids or form.usage
        self.out.raw(self._ending(reader, ids, finish_reason) if varies else events.ending)

    def _ending(self, reader: Reader, ids: list[int], finish_reason: str | None) -> bytes:
        from vllm.entrypoints.serve.utils.tool_calls_utils import resolve_finish_reason

        form = self._forms[reader]
        if form.usage:
            _counted(form.usage, [reader])
        if finish_reason == "stop" and reader.has_calls_to_run(False):
            finish_reason = resolve_finish_reason(finish_reason, self._given["request"], True)
        fields = {"token_ids": ids} if form.has_ids else {}
        ending = form.start_and_ending(finish_reason=finish_reason, **fields)[1]
        if form.usage:  # so that the count never goes back in a step of several events
            reader.events.ending = form.start_and_ending(token_ids=[])[1] if fields else ending
        return ending

    def _new_events(self, reader: Reader, start: bytes) -> Events:
        return ChatEvents(self.out, start, call_id=reader.call_ids())

    def _write_logprobs(self, logprobs: Logprobs) -> None:
        logprobs.write(self.out)

    def pass_on(self, event: str) -> None:
        if '"choices":[]' not in event or '"usage":{' not in event:
            return super().pass_on(event)
        chunk = json.loads(event.removeprefix("data: "))
        _counted(chunk["usage"], self.readers)
        self.out.raw(b"data: %b\n\n" % dumps(chunk))


class CompletionReply(ChatReply):
    _FIELD = "text"

    def __init__(self, stock: Any, given: Arguments) -> None:
        super().__init__(stock, given)
        self._text_offsets: dict[Logprobs, int] = {}

    def _new_events(self, reader: Reader, start: bytes) -> Events:
        events = Events(self.out)
        events.head = start
        return events

    def _write_logprobs(self, logprobs: Logprobs) -> None:
        offsets = self._text_offsets
        offsets[logprobs] = logprobs.write_for_completion(self.out, offsets.get(logprobs, 0))


class MessagesReply(Reply):
    """detok writes the content blocks, and stock what comes before and after them."""

    def _use_form(self, reader: Reader, form: str, prompt_ids: list[int] | None) -> None:
        if not reader.takes_lane:
            thinking = {"type": "thinking", "thinking": ""}
            events = MessagesEvents(self.out, reader.call_ids(), uuid.uuid4().hex, thinking)
            reader.open(events, prompt_ids)
            reader.takes_lane = True

    def pass_on(self, event: str) -> None:
        kind, _, data = event.partition("\ndata: ")
        if kind.startswith("event: content_block_"):
            return
        if self.readers and (reader := self.readers[0]).takes_lane:
            reader.events.close()
        if kind != "event: message_delta":
            return super().pass_on(event)
        fields = json.loads(data)
        fields["usage"]["output_tokens"] = len(reader.all_ids)
        reason = fields["delta"]["stop_reason"]
        met_stop = reason == "stop_sequence"
        if (met_stop or reason == "end_turn") and reader.has_calls_to_run(met_stop):
            fields["delta"].update(stop_reason="tool_use", stop_sequence=None)
        self.out.raw(b"%b\ndata: %b\n\n" % (kind.encode(), dumps(fields)))


class ResponsesReply(Reply):
    """detok writes the items. Stock gets no step: it writes the response before and after them.

    A step is the request's context, in which stock collects the outputs that pass the lane.
    """

    async def write_opening(self) -> None:
        self._opening = [await anext(self.stock), await anext(self.stock)]
        self.out.raw("".join(self._opening).encode())
        self._events = ResponsesEvents(self.out, str, "")  # to fail with, if no reader can be made
        self._events.sequence = len(self._opening)
        await super().write_opening()

    def _new_reader(self) -> Reader:
        from vllm.entrypoints.serve.utils.tool_calls_utils import maybe_filter_parallel_tool_calls

        context, request = self._given["context"], self._given["request"]
        parser, context.response_parser = context.response_parser, None
        if parser is None or hasattr(parser, "new_reader"):
            return Reader() if parser is None else parser.new_reader(request)

        def step(text: str, ids: list[int], finish_reason: str | None, prompt_ids: Any) -> Any:
            delta = parser.parse_delta(text, ids, request, prompt_ids, finished=bool(finish_reason))
            return delta and maybe_filter_parallel_tool_calls(delta, request)

        return ParserReader(parser, step)

    async def write_step(self, step: Any) -> bool:
        [reader], request, output = self.readers, self._given["request"], step.last_output
        if self.is_starting:
            self.is_starting, reader.takes_lane = False, True
            kind = ResponsesEvents if reader.format else _ItemsAsParsed
            tools = Tools(tools_of(request)) if reader.format else None
            self._events = kind(self.out, reader.call_ids(), uuid.uuid4().hex, tools)
            self._events.sequence = len(self._opening)
            reader.open(self._events, output.prompt_token_ids)
        for completion in output.outputs:
            self._given["self"]._raise_if_error(completion.finish_reason, request.request_id)
            self._keep(reader, completion)
            reader.write(completion.finish_reason)
            if completion.finish_reason is not None:
                self._events.end("length" if completion.finish_reason == "length" else "stop")
        return True

    async def write_ending(self) -> None:
        if self.inbox:  # an open call is not closed, since some clients run any item that is done
            error = self.inbox.pop()
            log.failure("a streamed response", error)
            message = self._given["self"].create_error_response(error).error.message
            response = _data(self._opening[0])["response"]
            response.update(status="failed", error={"code": "server_error", "message": message})
        else:
            response = _data([event async for event in self.stock][-1])["response"]
            [reader], usage = self.readers, response["usage"]
            usage["output_tokens"] = len(reader.all_ids)
            usage["total_tokens"] = usage["input_tokens"] + len(reader.all_ids)
            usage["output_tokens_details"]["reasoning_tokens"] = reader.reasoning_tokens()
        response["output"] = self._events.output()
        self._events.event(f"response.{response['status']}", response=response)


class _ItemsAsParsed(ResponsesEvents):
    """With one of vLLM's parsers, a cut call keeps its arguments as they came, as in stock."""

    def item(self, index: int, block: Block) -> dict[str, Any]:
        item = super().item(index, block)
        return {**item, "arguments": block.json} if block.call and block.json else item


def _data(event: str) -> Any:
    return json.loads(event.partition("\ndata: ")[2])


def _counted(usage: dict[str, Any], readers: list[Reader]) -> dict[str, Any]:
    """Stock's usage, as it would be had stock seen every step."""
    usage["completion_tokens"] = count = sum(len(reader.all_ids) for reader in readers)
    usage["total_tokens"] = usage["prompt_tokens"] + count
    if details := usage.get("completion_tokens_details"):
        details["reasoning_tokens"] = sum(reader.reasoning_tokens() for reader in readers)
    return usage
