"""The first tier: streamed replies whose events detok writes from vLLM's `RequestOutput`s."""

import contextvars
import copy
import json
import uuid
import weakref
from collections.abc import Callable
from typing import Any, Self

from detok._formats._tools import Tools
from detok._wire.blocks import Block
from detok._wire.chat import ChatEvents
from detok._wire.messages import MessagesEvents
from detok._wire.responses import ResponsesEvents
from detok._wire.writers import Events, dumps
from detok.integrations._common._hooks import Arguments
from detok.integrations._common._relay import CUT, MARK, Relay, data_of, halves
from detok.integrations.vllm._decoders import Logprobs
from detok.integrations.vllm._options import is_known, logprobs_are_known, tools_of, top_logprobs
from detok.integrations.vllm._readers import ParserReader, Reader
from detok.integrations.vllm._tables import log

# It is weak because a connection's later requests inherit the context.
_opened: contextvars.ContextVar[Callable[[], "Reply | None"]] = contextvars.ContextVar("reply")


def starting_reply() -> "Reply | None":
    """The reply for which vLLM is making the state of a choice, if detok writes it."""
    reply = _opened.get(lambda: None)()
    return reply if reply is not None and reply.is_waiting and reply.is_starting else None


class Reply(Relay):
    """It has a reader for each choice. In the fast lane, `queue` is vLLM's for the request."""

    is_starting = True
    queue: Any = None

    def __init__(self, stock: Any, given: Arguments) -> None:
        super().__init__()
        self.readers: list[Reader] = []
        self._given, self._serving, self._request = given, given["self"], given["request"]
        serving = copy.copy(self._serving)
        serving.parser_cls = None  # the readers have the parsers
        self.stock = stock(**{**given, "self": serving, "result_generator": self.inbox})

    @classmethod
    def choose(cls, stock: Any, given: Arguments) -> tuple[Self, Any] | None:
        """The reply and the engine's steps, or None to leave the request to stock."""
        serving, request = given["self"], given["request"]
        can_abort = hasattr(given.get("result_generator"), "aclose")
        if not (can_abort and is_known(serving, request) and cls._suits(serving, request, given)):
            return None
        steps = given.pop("result_generator")
        return cls(stock, given), steps

    @staticmethod
    def _suits(serving: Any, request: Any, given: Arguments) -> bool:
        # To hide the reasoning, stock also hides ids and logprobs.
        hides = serving.parser_cls is not None and not request.include_reasoning
        has_more = request.logprobs or request.return_token_ids
        return not (hides and has_more) and logprobs_are_known(serving, request)

    async def write_opening(self) -> None:
        count = getattr(self._request, "n", None) or 1
        self.readers = [self._new_reader() for _ in range(count)]
        _opened.set(weakref.ref(self))

    def _new_reader(self) -> Reader:
        from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor

        serving, request = self._serving, self._request
        if getattr(serving, "parser_cls", None) is None:
            return Reader()
        options = self._given.get("chat_template_kwargs")
        parser = serving._make_parser(request, self._given["tokenizer"], options)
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
            reader.keep(completion)
            if finish_reason is not None or not reader.takes_lane:
                output.outputs = [completion]
                completion.text, completion.token_ids = MARK, []
                completion.logprobs = None if completion.logprobs is None else []
                if (form := await self.ask_stock(step)) is None:
                    return False
                self._use_form(reader, form, output.prompt_token_ids)
            if reader.ids or reader.all_ids or reader.text or finish_reason:  # not the prefill
                self._write(reader, finish_reason)
        self.write_kept()  # what the fast lane took and could not send
        return True

    def write_kept(self) -> None:
        if self.queue is None or self.queue.output:
            return  # the reply's task is about to run, and sends what the lane took
        for reader in self.readers:
            if reader.ids:
                self._write(reader, None)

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


class ChatReply(Reply):
    _FIELD = "delta"
    _take_logprobs = staticmethod(Logprobs.take_for_chat)

    def _new_reader(self) -> Reader:
        reader = super()._new_reader()
        if (top := top_logprobs(self._request)) is not None:
            reader.logprobs = Logprobs(top)
        return reader

    def _use_form(self, reader: Reader, form: str, prompt_ids: list[int] | None) -> None:
        is_first, reader.chunk = not reader.chunk, data_of(form)
        [choice] = reader.chunk["choices"]
        choice[self._FIELD] = CUT
        if reader.logprobs is not None:
            del choice["logprobs"]
        reader.takes_lane = choice.get("prompt_token_ids") is None  # only the first has them
        self._has_ids = choice.get("token_ids") is not None
        if is_first or choice["finish_reason"] is None:
            start, ending = halves(reader.chunk, finish_reason=None)
            if is_first:
                reader.open(self._new_events(reader, start), prompt_ids)
            reader.events.ending = ending

    def _new_events(self, reader: Reader, start: bytes) -> Events:
        return ChatEvents(self.out, start, call_id=reader.call_ids())

    def _write(self, reader: Reader, finish_reason: str | None) -> None:
        """Logprobs, ids and the finish go in the step's last event."""
        events, chunk, size = reader.events, reader.chunk, self.out.size
        ids = {"token_ids": reader.ids} if self._has_ids else {}
        reader.write(finish_reason)
        if self.out.size == size:
            if not (finish_reason or ids or reader.logprobs):
                return
            events.blank()
        if usage := chunk.get("usage"):
            _counted(usage, [reader])
        ending = events.ending
        if finish_reason or ids or usage:
            ending = halves(chunk, finish_reason=self._reason(reader, finish_reason), **ids)[1]
        events.amend_last(reader.logprobs and self._take_logprobs(reader.logprobs), ending)
        if usage:  # so that the count never goes back in a step of several events
            events.ending = halves(chunk, token_ids=[])[1] if ids else ending

    def _reason(self, reader: Reader, finish_reason: str | None) -> Any:
        from vllm.entrypoints.serve.utils.tool_calls_utils import resolve_finish_reason

        has_calls = finish_reason == "stop" and reader.has_calls_to_run(False)
        return resolve_finish_reason("stop", self._request, True) if has_calls else finish_reason

    def pass_on(self, event: str) -> None:
        if '"choices":[]' not in event or '"usage":{' not in event:
            return super().pass_on(event)
        chunk = data_of(event)
        _counted(chunk["usage"], self.readers)
        self.out.raw(b"data: %b\n\n" % dumps(chunk))


class CompletionReply(ChatReply):
    _FIELD = "text"
    _take_logprobs = staticmethod(Logprobs.take_for_completion)

    @staticmethod
    def _suits(serving: Any, request: Any, given: Arguments) -> bool:
        is_plain = given["num_prompts"] == 1 and not request.echo
        return is_plain and logprobs_are_known(serving, request)

    def _new_events(self, reader: Reader, start: bytes) -> Events:
        events = Events(self.out)
        events.head = start
        return events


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

    @staticmethod
    def _suits(serving: Any, request: Any, given: Arguments) -> bool:
        """Storing a response and running built-in tools take vLLM's own machinery."""
        if request.store or request.is_include_output_logprobs():
            return False
        # With its own parsers, vLLM has its own rules for tools that are no functions.
        is_ours = hasattr(given["context"].response_parser, "new_reader")
        has_known_tools = is_ours or all(tool.type == "function" for tool in request.tools)
        return has_known_tools and type(given["context"]).__name__ == "SimpleContext"

    async def write_opening(self) -> None:
        self._opening = [await anext(self.stock), await anext(self.stock)]
        self.out.raw("".join(self._opening).encode())
        self._events = ResponsesEvents(self.out, str, "")  # to fail with, if no reader can be made
        self._events.sequence = len(self._opening)
        await super().write_opening()
        [reader] = self.readers
        kind = ResponsesEvents if reader.format else _ItemsAsParsed
        tools = Tools(tools_of(self._request)) if reader.format else None
        self._events = kind(self.out, reader.call_ids(), uuid.uuid4().hex, tools)
        self._events.sequence = len(self._opening)

    def _new_reader(self) -> Reader:
        from vllm.entrypoints.serve.utils.tool_calls_utils import maybe_filter_parallel_tool_calls

        context, request = self._given["context"], self._request
        parser, context.response_parser = context.response_parser, None
        if parser is None or hasattr(parser, "new_reader"):
            return Reader() if parser is None else parser.new_reader(request)

        def step(text: str, ids: list[int], finish_reason: str | None, prompt_ids: Any) -> Any:
            delta = parser.parse_delta(text, ids, request, prompt_ids, finished=bool(finish_reason))
            return delta and maybe_filter_parallel_tool_calls(delta, request)

        return ParserReader(parser, step)

    async def write_step(self, step: Any) -> bool:
        [reader], request, output = self.readers, self._request, step.last_output
        if self.is_starting:
            self.is_starting, reader.takes_lane = False, True
            reader.open(self._events, output.prompt_token_ids)
        for completion in output.outputs:
            self._serving._raise_if_error(completion.finish_reason, request.request_id)
            reader.keep(completion)
            reader.write(completion.finish_reason)
            if completion.finish_reason is not None:
                self._events.end("length" if completion.finish_reason == "length" else "stop")
        return True

    async def write_ending(self) -> None:
        if self.inbox:  # an open call is not closed, since some clients run any item that is done
            error = self.inbox.pop()
            log.failure("a streamed response", error)
            message = self._serving.create_error_response(error).error.message
            response = data_of(self._opening[0])["response"]
            response.update(status="failed", error={"code": "server_error", "message": message})
        else:
            response = data_of([event async for event in self.stock][-1])["response"]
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


def _counted(usage: dict[str, Any], readers: list[Reader]) -> dict[str, Any]:
    """Stock's usage, as it would be had stock seen every step."""
    usage["completion_tokens"] = count = sum(len(reader.all_ids) for reader in readers)
    usage["total_tokens"] = usage["prompt_tokens"] + count
    if details := usage.get("completion_tokens_details"):
        details["reasoning_tokens"] = sum(reader.reasoning_tokens() for reader in readers)
    return usage
