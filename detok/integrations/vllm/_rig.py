"""vLLM's real output path with no engine behind it: the caller says what each step sampled."""

import asyncio
import copy
import http.client
import inspect
import io
from collections.abc import AsyncGenerator
from typing import Any
from unittest.mock import MagicMock


def new_processor(tokenizer: Any, stats: bool = True, **options: Any) -> Any:
    from vllm.v1.engine.output_processor import OutputProcessor

    before_0_35 = "log_stats" in inspect.signature(OutputProcessor.__init__).parameters
    options["log_stats" if before_0_35 else "collect_stats"] = stats
    return OutputProcessor(tokenizer, **options)


def new_request(name: str, prompt_ids: list[int] | None, params: Any, **fields: Any) -> Any:
    from vllm.v1.engine import EngineCoreRequest

    unused = ["mm_features", "pooling_params", "lora_request", "cache_salt", "data_parallel_rank"]
    return EngineCoreRequest(
        request_id=name,
        prompt_token_ids=copy.copy(prompt_ids),
        sampling_params=params,
        arrival_time=0.0,
        **{"external_req_id": name, **dict.fromkeys(unused), **fields},
    )


class Rig:
    """The serving classes over a real `AsyncLLM.generate`. All that they only store is a dummy."""

    def __init__(self, tokenizer: Any, **chat_options: Any) -> None:
        self.processor = new_processor(tokenizer)
        self.aborted: list[str] = []
        self.relayed_steps = 0  # those with an event that did not go by stock's queue
        self._chat_options = chat_options
        engine = self._engine = MagicMock(log_requests=False, vllm_config=None)
        engine.model_config.model = "model"
        engine.renderer.tokenizer = tokenizer
        engine.output_processor = self.processor
        engine.add_request, engine.abort = self._add_request, self._abort

    def chat(self, name: str, prompt_ids: list[int], **options: Any) -> AsyncGenerator[str, None]:
        from vllm.entrypoints.openai.chat_completion import protocol, serving

        messages = [{"role": "user", "content": "Hello"}]
        request = protocol.ChatCompletionRequest(messages=messages, stream=True, **options)
        chat = serving.OpenAIServingChat(
            self._engine,
            MagicMock(),
            "assistant",
            online_renderer=MagicMock(),
            request_logger=None,
            chat_template=None,
            chat_template_content_format="auto",
            **self._chat_options,
        )
        outputs = self._generate(name, prompt_ids, request)
        events: AsyncGenerator[str, None] = chat.chat_completion_stream_generator(
            request, outputs, name, "model", messages, self.processor.tokenizer, MagicMock()
        )
        return events

    def completion(
        self, name: str, prompt_ids: list[int], **options: Any
    ) -> AsyncGenerator[str, None]:
        from vllm.entrypoints.openai.completion import protocol, serving

        request = protocol.CompletionRequest(prompt=prompt_ids, stream=True, **options)
        completion = serving.OpenAIServingCompletion(
            self._engine, MagicMock(), online_renderer=MagicMock(), request_logger=None
        )
        outputs = serving.merge_async_iterators(self._generate(name, prompt_ids, request))
        events: AsyncGenerator[str, None] = completion.completion_stream_generator(
            request, [{"type": "token"}], outputs, name, 0, "model", 1, self.processor.tokenizer,
            MagicMock(),
        )  # fmt: skip
        return events

    def step(self, outputs: list[Any], time: float, weight_version: str = "default") -> Any:
        """Returns the step's `IterationStats`."""
        from vllm.v1.metrics.stats import IterationStats

        stats, states = IterationStats(), [*self.processor.request_states.values()]
        sent = [state.sent_tokens_offset for state in states]
        processed = self.processor.process_outputs(outputs, time, stats, weight_version)
        self.aborted += processed.reqs_to_abort
        self.relayed_steps += any(
            state.queue.output is None
            and (state.stream_interval == 1 or state.sent_tokens_offset > before)
            for state, before in zip(states, sent, strict=True)
        )
        return stats

    def _generate(self, name: str, prompt_ids: list[int], request: Any) -> Any:
        from vllm.v1.engine.async_llm import AsyncLLM

        return AsyncLLM.generate(self._engine, prompt_ids, request.to_sampling_params(99, {}), name)

    async def _add_request(self, name: str, prompt_ids: list[int], params: Any, **_: Any) -> Any:
        """A choice is called `name` if it is the only one, and else "0_name" and so on."""
        from vllm.v1.engine.output_processor import RequestOutputCollector
        from vllm.v1.engine.parallel_sampling import ParentRequest

        queue = RequestOutputCollector(params.output_kind, name)
        request = new_request(name, prompt_ids, params)
        parent = ParentRequest(request) if params.n > 1 else None
        for index in range(params.n):
            if parent is not None:
                child, child_params = parent.get_child_info(index)
                request = new_request(child, prompt_ids, child_params, external_req_id=name)
            self.processor.add_request(request, "The prompt", parent, index, queue)
        return queue

    async def _abort(self, name: str, internal: bool = False) -> None:
        self.aborted += self.processor.abort_requests([name], internal)


class Connection:
    """Sends events through Starlette and uvicorn, to a stand-in for a socket."""

    def __init__(self, events: AsyncGenerator[str, None], middleware: Any = ()) -> None:
        from starlette.applications import Starlette
        from starlette.responses import StreamingResponse
        from starlette.routing import Route
        from uvicorn import Config
        from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
        from uvicorn.server import ServerState

        async def respond(request: Any) -> Any:
            return StreamingResponse(events, media_type="text/event-stream")

        self.received = bytearray()
        self.writes_outside_tasks = 0
        self._state = ServerState()
        app = Starlette(routes=[Route("/", respond)], middleware=middleware)
        self.protocol = HttpToolsProtocol(Config(app, log_config=None, ws="none"), self._state, {})
        self.protocol.access_log = False
        self.transport = MagicMock(write=self._write)
        self.transport.is_closing.return_value = False
        self.transport.get_extra_info.return_value = None
        self.protocol.connection_made(self.transport)
        # The CORS middleware wraps a response only if the request has an origin.
        self.protocol.data_received(b"GET / HTTP/1.1\r\nHost: rig\r\nOrigin: null\r\n\r\n")

    async def events(self) -> list[str]:
        """Waits for the response to end."""
        await asyncio.gather(*self._state.tasks)
        response = http.client.HTTPResponse(MagicMock(makefile=lambda _: io.BytesIO(self.received)))
        response.begin()
        return response.read().decode().split("\n\n")[:-1]

    def _write(self, data: bytes) -> None:
        self.writes_outside_tasks += asyncio.current_task() is None
        self.received += data


async def settle() -> None:
    """Lets the other tasks do what they can."""
    for _ in range(8):
        await asyncio.sleep(0)
