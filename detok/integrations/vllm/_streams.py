"""The first tier: streamed responses whose events detok writes from vLLM's `RequestOutput`s.

Stock's generator still runs beside ours, but it is given only a choice's first and last outputs,
with a mark in the place of their text. So the roles, the usage, the errors and the form of an event
are those of whichever release is installed, and detok fills in the text and the counts.
"""

import collections
import contextvars
import copy
import functools
import inspect
import secrets
from collections.abc import AsyncGenerator, Callable
from typing import Any

from detok._wire.writers import JsonWriter
from detok.integrations._common._hooks import Patch
from detok.integrations._common._lane import Lane
from detok.integrations._common._socket import lanes
from detok.integrations.vllm._choices import ChatChoice, Choice, CompletionChoice, MessagesChoice
from detok.integrations.vllm._options import chat_is_known, completion_is_known

_MARK = secrets.token_hex(16)  # a client must not be able to forge it

Arguments = dict[str, Any]
"""Those of stock's generator by name, with the serving object as "self"."""

starting: contextvars.ContextVar[list["Stream"]] = contextvars.ContextVar("starting")
"""Carries a response to where vLLM makes the states of its choices, until its first output."""


def chat_patches() -> list[Patch]:
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    stock = OpenAIServingChat.chat_completion_stream_generator
    return [_patch(OpenAIServingChat, stock, stock, chat_is_known, ChatChoice)]


def completion_patches() -> list[Patch]:
    from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion

    stock = OpenAIServingCompletion.completion_stream_generator
    return [_patch(OpenAIServingCompletion, stock, stock, completion_is_known, CompletionChoice)]


def messages_patches() -> list[Patch]:
    from vllm.entrypoints.anthropic.serving import AnthropicServingMessages
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    stock = AnthropicServingMessages.chat_completion_stream_generator
    chat = OpenAIServingChat.chat_completion_stream_generator
    return [_patch(AnthropicServingMessages, stock, chat, chat_is_known, MessagesChoice)]


def _patch(
    owner: type, stock: Any, namer: Any, is_known: Callable[[Arguments], bool], kind: type[Choice]
) -> Patch:
    """`namer` is the function whose signature names the arguments."""
    names = [*inspect.signature(namer).parameters]

    @functools.wraps(stock)
    def stream_generator(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False), **kwargs)
        outputs: Any = given.pop("result_generator", None)
        subclass: Any = type(args[0])
        if _overrides(subclass, owner) or not hasattr(outputs, "aclose") or not is_known(given):
            return stock(*args, **kwargs)
        stream = Stream(stock, given, kind)
        events = stream.events(outputs)
        lanes[events] = stream
        return events

    return owner, stock.__name__, stream_generator


@functools.cache
def _overrides(subclass: type, owner: type) -> bool:
    """A subclass that replaces any of stock's methods may write other events."""
    return any(
        not name.startswith("__") and callable(getattr(owner, name, None))
        for each in subclass.__mro__[: subclass.__mro__.index(owner)]
        for name in vars(each)
    )


class Stream(Lane):
    """One response. It does not hold the engine's generator, so dropping ours aborts at once."""

    def __init__(self, stock: Any, given: Arguments, kind: type[Choice]) -> None:
        self.out = JsonWriter()
        self.tokenizer = given["tokenizer"]
        self.choices: list[Choice] = []
        self.queue: Any = None
        self.error: Exception | None = None
        """The fast lane met it, and the next output reports it."""
        self._given, self._kind, self._inbox = given, kind, _Inbox()
        serving = copy.copy(given["self"])
        serving.parser_cls = None  # the choices have the parsers
        self._stock = stock(**{**given, "self": serving, "result_generator": self._inbox})

    async def events(self, outputs: AsyncGenerator[Any, None]) -> AsyncGenerator[str, None]:
        starting.set(carried := [self])
        try:
            count = self._given["request"].n or 1
            self.choices = [self._kind(self.out, self._given) for _ in range(count)]
            self.is_waiting = True
            async for item in outputs:
                self.is_waiting = False
                carried.clear()
                goes_on = await self._write(item)
                for event in self._take_events():
                    yield event
                if not goes_on:
                    break
                self.is_waiting = True
        except Exception as error:
            self.is_waiting = False
            self._inbox.append(error)  # stock logs it, and tells the client
            for event in self._take_events():  # which drops one that is half written
                yield event
        finally:
            self.is_waiting = False
            carried.clear()  # the connection's later requests inherit this context
        await outputs.aclose()  # aborts the request, if it has not ended
        await self._write_ending()
        for event in self._take_events():
            yield event

    def due_events(self) -> bytes:
        if self.queue.output:
            return b""  # the response's task is about to run, and sends what the lane took
        try:
            for choice in self.choices:
                choice.write()
        except Exception as error:
            self.fail(error)
            return b""
        return self.out.take()

    def fail(self, error: Exception) -> None:
        self.error, self.is_waiting = error, False

    async def _write(self, item: Any) -> bool:
        """Returns False if stock has ended the response."""
        if self.error is not None:
            raise self.error
        output = item[1] if type(item) is tuple else item  # completions number their prompts
        for completion in output.outputs:
            choice = self.choices[completion.index]
            choice.add(completion, output.prompt_token_ids)
            if completion.finish_reason is not None or not choice.has_form:
                output.outputs = [completion]
                completion.text, completion.token_ids = _MARK, []
                completion.logprobs = None if completion.logprobs is None else []
                if (form := await self._ask_stock(item)) is None:
                    return False
                choice.use_form(form)
            choice.write(completion.finish_reason)
        for choice in self.choices:
            choice.write()  # what the fast lane took and could not send
        return True

    async def _ask_stock(self, item: Any) -> str | None:
        """Returns stock's event for a marked output, and passes on those that come before it."""
        self._inbox.append(item)
        async for event in self._stock:
            if _MARK in event:
                return str(event)
            self._pass_on(event)
        return None

    async def _write_ending(self) -> None:
        async for event in self._stock:
            self._pass_on(event)
        if (usage := self._given["request_metadata"].final_usage_info) is not None:
            counted = self._kind.counted(usage.model_dump(exclude_unset=True), self.choices)
            self._given["request_metadata"].final_usage_info = type(usage)(**counted)

    def _pass_on(self, event: str) -> None:
        self.out.raw(self._kind.amend(event, self.choices))

    def _take_events(self) -> list[str]:
        """One by one and as text, which is what those who call vLLM from Python expect."""
        return [event + "\n\n" for event in self.out.take_str().split("\n\n")[:-1]]


class _Inbox(collections.deque[Any]):
    """What stock's generator reads in the place of the engine's outputs. It never waits."""

    def __aiter__(self) -> "_Inbox":
        return self

    async def __anext__(self) -> Any:
        if not self:
            raise StopAsyncIteration
        if isinstance(self[0], Exception):
            raise self.popleft()
        return self.popleft()
