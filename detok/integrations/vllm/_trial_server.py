"""vLLM's real output path and HTTP stack with no model: the caller says what each step sampled.

Everything is called by the names of its arguments, so that a release may add or drop one.
"""

import inspect
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any

import numpy as np
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.engine.parallel_sampling import ParentRequest
from vllm.v1.outputs import LogprobsLists

from detok.integrations._common._hooks import Arguments, parameters_of, resolved
from detok.integrations._common._trials import with_options_off
from detok.integrations.vllm._routes import GENERATORS


def _arguments(parameters: Mapping[str, inspect.Parameter], **known: Any) -> dict[str, Any]:
    """Those of `known` that are among the parameters, and None for any other that is required."""
    return {
        name: known.get(name)
        for name, each in parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (name in known or each.default is each.empty)
    }


def _new(kind: Any, **known: Any) -> Any:
    return kind(**_arguments(inspect.signature(kind).parameters, **known))


def new_processor(tokenizer: Any, stats: bool = True, **known: Any) -> Any:
    return _new(OutputProcessor, tokenizer=tokenizer, log_stats=stats, collect_stats=stats, **known)


def add_request(
    processor: Any, name: str, prompt_ids: Any, params: Any, queue: Any = None, **known: Any
) -> None:
    """A lone choice has the request's name, and several are "0_name" and so on."""

    def request(id: str, params: Any) -> Any:
        known.update(request_id=id, external_req_id=name, sampling_params=params, arrival_time=0.0)
        return _new(EngineCoreRequest, prompt_token_ids=prompt_ids and [*prompt_ids], **known)

    parent = ParentRequest(request(name, params)) if params.n > 1 else None
    for index in range(params.n):
        choice = (name, params) if parent is None else parent.get_child_info(index)
        processor.add_request(request(*choice), "The prompt", parent, index, queue)


def step_of(outputs: Sequence[tuple[Any, Any]]) -> dict[str, Any]:
    """The arguments of `process_outputs` for outputs, each with its `LogprobsLists` or None."""
    step: dict[str, Any] = {"engine_core_outputs": [output for output, _ in outputs]}
    scored = [(output, lists) for output, lists in outputs if lists is not None]
    if scored and hasattr(scored[0][0], "new_logprobs"):
        for output, lists in scored:
            output.new_logprobs = lists
    elif scored:  # a request's rows are found by its place among the outputs
        counts = [0 if lists is None else len(lists[0]) for _, lists in outputs]
        arrays = map(np.concatenate, zip(*(lists[:3] for _, lists in scored), strict=True))
        step["packed_logprobs"] = LogprobsLists(*arrays, np.cumsum([0, *counts]).tolist())
    return step


def stream_of(
    route: str, tokenizer: Any, outputs: Callable[[Any], Any], server: Arguments, **options: Any
) -> Any:
    """A streamed reply on "chat", "completions", "messages" or "responses", to `outputs(request)`.

    `server` has the serving object's attributes. Any other is None, so its option is off.
    """
    from vllm.entrypoints.generate.base.protocol import RequestResponseMetadata

    messages = [{"role": "assistant", "content": "Hello"}]
    known: Arguments = {"tokenizer": tokenizer, "model_name": "model"}
    if route == "responses":
        from vllm.entrypoints.openai.responses import api_router, context, protocol

        request = protocol.ResponsesRequest(input="Hello", stream=True, store=False, **options)
        parser = (kind := server.get("parser_cls")) and kind(tokenizer, request.tools)
        known["context"] = context.SimpleContext(response_parser=parser)
        known.update(sampling_params=request.to_sampling_params(99, {}), created_time=0)
        results = _contexts(known["context"], outputs(request))
    elif route == "completions":
        from vllm.entrypoints.openai.completion import protocol, serving

        request = protocol.CompletionRequest(prompt="Hello", stream=True, **options)
        known.update(engine_inputs=[{"type": "token"}], num_prompts=1, created_time=0)
        results = serving.merge_async_iterators(outputs(request))
    else:
        from vllm.entrypoints.openai.chat_completion import protocol

        if route == "messages":
            options["stream_options"] = {"include_usage": True, "continuous_usage_stats": True}
        request = protocol.ChatCompletionRequest(messages=messages, stream=True, **options)
        known["conversation"], results = messages, outputs(request)
    known["request_metadata"] = RequestResponseMetadata(request_id=request.request_id)
    known.update(request=request, request_id=request.request_id, result_generator=results)
    owner, name = resolved(GENERATORS[route][0]), GENERATORS[route][1]
    known["self"] = with_options_off(owner, {"response_role": "assistant", **server})
    events = getattr(owner, name)(**_arguments(parameters_of(owner, name), **known))
    return api_router._convert_stream_to_sse_events(events) if route == "responses" else events


async def _contexts(context: Any, outputs: Any) -> AsyncGenerator[Any, None]:
    async for output in outputs:
        context.append_output(output)
        yield context


def parsers(tokenizer: Any, reasoning: str | None, tools: str | None) -> Arguments:
    """The attributes of a server that runs with these parsers."""
    from vllm.parser import ParserManager

    names = {"reasoning_parser_name": reasoning, "tool_parser_name": tools}
    kind = ParserManager.get_parser(**names, enable_auto_tools=True, tokenizer=tokenizer)
    usage = {"_include_reasoning_tokens_details": reasoning is not None}
    return {"parser_cls": kind, "enable_auto_tools": True, **usage}
