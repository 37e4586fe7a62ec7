"""vLLM's real output path and HTTP stack with no model: the caller says what each step sampled.

Everything is called by the names of its arguments, so that a release may add or drop one.
"""

import inspect
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any

from detok.integrations._common._trial_http import with_options_off


def _arguments(function: Any, **known: Any) -> dict[str, Any]:
    """Those of `known` that the function takes, and None for what else it requires."""
    return {
        name: known.get(name)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (name in known or each.default is each.empty)
    }


def new_processor(tokenizer: Any, stats: bool = True, **options: Any) -> Any:
    from vllm.v1.engine.output_processor import OutputProcessor

    options.update(tokenizer=tokenizer, log_stats=stats, collect_stats=stats)
    return OutputProcessor(**_arguments(OutputProcessor, **options))


def add_request(
    processor: Any, name: str, prompt_ids: Any, params: Any, queue: Any = None, **fields: Any
) -> None:
    """A lone choice has the request's name, and several are "0_name" and so on."""
    from vllm.v1.engine import EngineCoreRequest
    from vllm.v1.engine.parallel_sampling import ParentRequest

    def request(id: str, params: Any) -> Any:
        known = {"request_id": id, "external_req_id": name, "sampling_params": params, **fields}
        known.update(prompt_token_ids=prompt_ids and [*prompt_ids], arrival_time=0.0)
        return EngineCoreRequest(**_arguments(EngineCoreRequest, **known))

    parent = ParentRequest(request(name, params)) if params.n > 1 else None
    for index in range(params.n):
        choice = (name, params) if parent is None else parent.get_child_info(index)
        processor.add_request(request(*choice), "The prompt", parent, index, queue)


def step_of(outputs: Sequence[tuple[Any, Any]]) -> dict[str, Any]:
    """The arguments of `process_outputs` for outputs, each with its `LogprobsLists` or None."""
    import numpy as np
    from vllm.v1.outputs import LogprobsLists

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


def process(processor: Any, outputs: Sequence[tuple[Any, Any]], *args: Any, **kwargs: Any) -> Any:
    step = step_of(outputs)
    return processor.process_outputs(step.pop("engine_core_outputs"), *args, **step, **kwargs)


def stream_of(
    route: str,
    tokenizer: Any,
    outputs: Callable[[Any], Any],
    server: dict[str, Any],
    **options: Any,
) -> Any:
    """A streamed reply on "chat", "completions", "messages" or "responses", to `outputs(request)`.

    `server` has the serving object's attributes. Any other is None, so its option is off.
    """
    from vllm.entrypoints.generate.base.protocol import RequestResponseMetadata
    from vllm.entrypoints.openai.chat_completion import protocol as chat_protocol
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    messages, more = [{"role": "assistant", "content": "Hello"}], {}
    if route == "responses":
        from vllm.entrypoints.openai.responses import api_router, context, protocol, serving

        owner = serving.OpenAIServingResponses
        generator = namer = owner.responses_stream_generator
        request = protocol.ResponsesRequest(input="Hello", stream=True, store=False, **options)
        parser = (kind := server.get("parser_cls")) and kind(tokenizer, request.tools)
        more["context"] = context.SimpleContext(response_parser=parser)
        more["sampling_params"] = request.to_sampling_params(99, {})
        results = _contexts(more["context"], outputs(request))
    elif route == "completions":
        from vllm.entrypoints.openai.completion import protocol, serving

        owner = serving.OpenAIServingCompletion
        generator = namer = owner.completion_stream_generator
        request = protocol.CompletionRequest(prompt="Hello", stream=True, **options)
        results = serving.merge_async_iterators(outputs(request))
    else:
        owner, namer = OpenAIServingChat, OpenAIServingChat.chat_completion_stream_generator
        if route == "messages":
            from vllm.entrypoints.anthropic.serving import AnthropicServingMessages

            owner = AnthropicServingMessages
            options["stream_options"] = {"include_usage": True, "continuous_usage_stats": True}
        generator = owner.chat_completion_stream_generator
        request = chat_protocol.ChatCompletionRequest(messages=messages, stream=True, **options)
        results = outputs(request)
    arguments = _arguments(
        namer,
        self=with_options_off(owner, {"response_role": "assistant", **server}),
        request=request,
        result_generator=results,
        request_id=request.request_id,
        request_metadata=RequestResponseMetadata(request_id=request.request_id),
        model_name="model",
        conversation=messages,
        tokenizer=tokenizer,
        engine_inputs=[{"type": "token"}],
        num_prompts=1,
        created_time=0,
        **more,
    )
    events = generator(arguments.pop("self"), **arguments)
    return api_router._convert_stream_to_sse_events(events) if more else events


async def _contexts(context: Any, outputs: Any) -> AsyncGenerator[Any, None]:
    async for output in outputs:
        context.append_output(output)
        yield context


def parsers(tokenizer: Any, reasoning: str | None, tools: str | None) -> dict[str, Any]:
    """The attributes of a server that runs with these parsers."""
    from vllm.parser import ParserManager

    names = {"reasoning_parser_name": reasoning, "tool_parser_name": tools}
    return {
        "parser_cls": ParserManager.get_parser(
            **names, enable_auto_tools=True, tokenizer=tokenizer
        ),
        "enable_auto_tools": True,
        "_include_reasoning_tokens_details": reasoning is not None,
    }
