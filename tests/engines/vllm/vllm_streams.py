"""vLLM's frontend in this process, with no engine: a test says what each step sampled."""

import asyncio
import functools
import json

import real_tokenizers as real
from stream_clients import Connection
from transformers import AutoTokenizer
from vllm.parser.abstract_parser import DelegatingParser
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.detokenizer import IncrementalDetokenizer
from vllm.v1.engine.output_processor import RequestOutputCollector
from vllm.v1.metrics.stats import IterationStats
from vllm_driver import OUTCOME, as_served
from vllm_replay.server import END, MARKERS, TEMPLATE

from detok.integrations._common._hooks import applied
from detok.integrations._common._trials import settle
from detok.integrations.vllm import _trial_server as trial

ROUTES = ["chat", "completions", "messages", "responses"]
ITEMS = ("message", "reasoning", "function_call")
PARSERS = ("qwen3", "hermes")
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich"}}\n</tool_call>'


@functools.cache
def marked_tokenizer():
    tokenizer = AutoTokenizer.from_pretrained(real.SMOLLM, chat_template=TEMPLATE, eos_token=END)
    tokenizer.add_tokens(MARKERS)
    return as_served(tokenizer)


def stock_events():
    """All is stock but the text, which detok may put in another event."""
    kept = (IncrementalDetokenizer, DelegatingParser)
    return applied([patch for patch in OUTCOME.stock if patch[0] not in kept])


class Frontend:
    """A lone choice has its request's name, and several are "0_name" and so on."""

    log_requests = False

    def __init__(self, parsers=None, tokenizer=None, **server):
        self.tokenizer = tokenizer or marked_tokenizer()
        self.processor = trial.new_processor(self.tokenizer)
        self.aborted = []
        self.lane_steps = 0  # those that put nothing in some request's queue
        self._server = server | (trial.parsers(self.tokenizer, *parsers) if parsers else {})

    def stream(self, route, name="r", prompt=(5,), **options):
        def outputs(request):
            return AsyncLLM.generate(self, [*prompt], request.to_sampling_params(99, {}), name)

        options["request_id"] = name
        return trial.stream_of(route, self.tokenizer, outputs, self._server, **options)

    def step(self, outputs, time=0.0, weight_version="default"):
        """An output may come with its logprobs. Returns the step's `IterationStats`."""
        outputs = [each if type(each) is tuple else (each, None) for each in outputs]
        stats, states = IterationStats(), self.processor.request_states
        queues = [state.queue for state in states.values() if state.stream_interval == 1]
        self.aborted += self.processor.process_outputs(
            **trial.step_of(outputs),
            engine_core_timestamp=time,
            iteration_stats=stats,
            weight_version=weight_version,
        ).reqs_to_abort
        self.lane_steps += any(queue.output is None for queue in queues)
        return stats

    async def add_request(self, name, prompt, params, **_):
        queue = RequestOutputCollector(params.output_kind, name)
        trial.add_request(self.processor, name, prompt, params, queue)
        return queue

    async def abort(self, name, internal=False):
        self.aborted += self.processor.abort_requests([name], internal)


async def read(events):
    return [event async for event in events]


def replayed(frontend, route, ids, finish=FinishReason.STOP, group=1, over_http=True, **options):
    """The events of one reply."""

    async def main():
        events = frontend.stream(route, **options)
        reader = asyncio.create_task(Connection(events).events() if over_http else read(events))
        for at in range(0, len(ids), group):
            await settle()
            reason = finish if at + group >= len(ids) else None
            frontend.step([EngineCoreOutput("r", ids[at : at + group], finish_reason=reason)])
        return parsed(await reader)

    return asyncio.run(main())


def parsed(events):
    """The events' JSON, without what differs from run to run."""

    def steady(fields):
        fields.pop("created", None)
        if fields.get("type") in ("function", "tool_use", *ITEMS) and fields.get("id"):
            fields["id"] = "random"
        for name in ("signature", "item_id", "call_id", "created_at", "completed_at"):
            if fields.get(name):
                fields[name] = "random"
        return fields

    pairs = [event.strip("\n").split("data: ", 1) for event in events]
    if not pairs[0][0]:
        assert pairs.pop() == ["", "[DONE]"]
    chunks = [json.loads(data, object_hook=steady) for _, data in pairs]
    for (kind, _), chunk in zip(pairs, chunks, strict=True):
        assert kind == (f"event: {chunk['type']}\n" if "type" in chunk else "")
    return chunks
