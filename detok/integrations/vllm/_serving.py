"""The hooks that let a relay write the events of streamed chat and completions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from detok.integrations._common._hooks import Patch, Unfit
from detok.integrations.vllm._choices import ChatChoice, CompletionChoice
from detok.integrations.vllm._options import chat_is_known, completion_is_known
from detok.integrations.vllm._relay import Sorter
from detok.integrations.vllm._response import NewChoice, Response


def relay_patches() -> list[Patch]:
    from msgspec.structs import astuple
    from vllm.v1.engine import EngineCoreOutput
    from vllm.v1.engine.output_processor import OutputProcessor

    stock = OutputProcessor.process_outputs
    fields = EngineCoreOutput.__struct_fields__
    # Every output of a traced request has these, and stock reads only those of the last.
    ignored = fields.index("trace_headers") if "trace_headers" in fields else -1
    sorter = Sorter(astuple, astuple(EngineCoreOutput("", [])), ignored)

    def process_outputs(
        self: Any,
        engine_core_outputs: list[Any],
        engine_core_timestamp: float | None = None,
        iteration_stats: Any = None,
        weight_version: str | None = None,
    ) -> Any:
        step = (engine_core_timestamp, iteration_stats, weight_version)
        return stock(self, sorter.rest(self, engine_core_outputs, *step), *step)

    if [*inspect.signature(stock).parameters] != [*inspect.signature(process_outputs).parameters]:
        raise Unfit("process_outputs takes other arguments")
    if fields[:3] != ("request_id", "new_token_ids", "new_logprobs"):
        raise Unfit("EngineCoreOutput has other fields")
    return [(OutputProcessor, "process_outputs", process_outputs)]


def chat_patches() -> list[Patch]:
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    name = "chat_completion_stream_generator"
    return [_relayed(OpenAIServingChat, name, chat_is_known, ChatChoice)]


def completion_patches() -> list[Patch]:
    from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion

    name = "completion_stream_generator"
    return [_relayed(OpenAIServingCompletion, name, completion_is_known, CompletionChoice)]


def _relayed(
    owner: Any, name: str, is_known: Callable[[Any, Any], bool], new_choice: NewChoice
) -> Patch:
    stock = getattr(owner, name)
    parameters = [*inspect.signature(stock).parameters][1:]

    @functools.wraps(stock)
    def stream(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(parameters, args, strict=False), **kwargs)
        request, outputs = given["request"], given["result_generator"]
        if (
            type(self) is not owner  # a subclass may write other events
            or given.get("num_prompts", 1) != 1
            or not hasattr(self.engine_client, "output_processor")
            or not inspect.isasyncgen(outputs)
            or not is_known(self, request)
        ):
            return stock(self, *args, **kwargs)
        response = given["result_generator"] = Response(self, outputs, new_choice, request.n or 1)
        return response.events(stock(self, **given))

    return owner, name, stream
