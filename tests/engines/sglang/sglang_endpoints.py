"""SGLang's chat, Responses and Messages handlers in this process, for a model of each format.

The model is replayed, and a streamed reply goes through uvicorn, so that it may take the fast lane.
"""

import asyncio
import contextlib
import dataclasses
import functools
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from sglang_driver import OUTCOME, SCRATCH, side
from sglang_replay import write_config
from sglang_scheduler import Scheduler

# isort: split
from formats.any_format import tokens_of
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message
from sglang.srt.entrypoints import http_server  # noqa: F401 (with it, the plugin writes events)
from sglang.srt.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from sglang.srt.entrypoints.anthropic.serving import AnthropicServing
from sglang.srt.entrypoints.engine import init_tokenizer_manager
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest, ResponsesRequest
from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import PortArgs, ServerArgs
from stream_clients import Connection
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from detok.integrations._common._hooks import applied, apply
from detok.integrations._common._trials import settle
from detok.integrations.sglang import _hooks

ROUTES = ("chat", "messages", "responses")
LAST_MESSAGE = "{{ messages[-1].content }}"
HI = [{"role": "user", "content": "Hi"}]


@functools.cache
def model_folder(spelling, template=None):
    """Its tokenizer has the 256 bytes, and as special tokens those of a spelling or a `Format`."""
    if isinstance(spelling, str):
        model = SPELLINGS[spelling]
        end_tokens, tokens = ENDS[model.format], [*TOKENS[model.format], "<|im_start|>"]
        sample = model.write(Message("Hm", "", [("tide", {"port": "Brest"})]))
        template = template or f"{{# {sample} #}}{LAST_MESSAGE}{{{{ {model.prompt!r} }}}}"
    else:
        end_tokens, tokens = [*spelling.end], tokens_of(spelling)
        template = template or LAST_MESSAGE
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: id for id, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*end_tokens, *tokens])
    folder = tempfile.mkdtemp(dir=SCRATCH)
    options = {"eos_token": end_tokens[0], "chat_template": template}
    PreTrainedTokenizerFast(tokenizer_object=backend, **options).save_pretrained(folder)
    ends = [backend.token_to_id(end) for end in end_tokens]
    write_config(folder, vocab_size=backend.get_vocab_size(), eos_token_id=ends)
    return folder


@dataclass
class Reply:
    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)  # [name, arguments as JSON]
    finish: str | None = None
    ids: list = field(default_factory=list, compare=False)

    def message(self):
        calls = [(name, json.loads(arguments)) for name, arguments in self.calls]
        return Message(self.reasoning, self.content, calls)


class Endpoints:
    """Each method has the model write `output`, `size` ids in a step, or else not streamed."""

    cut = None
    """Why the scheduler ends an output that has no end token, if not for its length."""

    def start(self, arguments):
        ports = [f"ipc://{tempfile.mkdtemp(dir=SCRATCH)}/socket" for _ in range(3)]
        ports = PortArgs(*ports, 0, "", "", None, None)
        self.manager, templates = init_tokenizer_manager(arguments, ports)
        # Nothing is sent on them. Left to the collector, zmq may wait for ever.
        self.manager.recv_from_detokenizer.context.destroy(linger=0)
        self.manager.create_abort_task = lambda request: None  # it sleeps for 2 seconds
        self.scheduler = Scheduler(self.manager)
        self.chat_handler = self.manager.serving_chat_class(self.manager, templates)
        self.responses_handler = OpenAIServingResponses(
            self.manager, templates, enable_prompt_tokens_details=True
        )

    @property
    def asked(self):
        """The last request, as the scheduler got it."""
        return self.scheduler.asked

    def ids(self, output):
        return self.manager.tokenizer.encode(output) if isinstance(output, str) else output

    def handle(self, route, stream=True, tools=None, **fields):
        """The coroutine of a route's handler. `tools` are as Chat Completions has them."""
        functions = [tool.get("function", tool) for tool in tools or ()]
        if route == "chat":
            fields = {"messages": HI, "stream": stream, "tools": tools, **fields}
            return self.chat_handler.handle_request(ChatCompletionRequest(**fields), None)
        if route == "responses":
            tools = [{"type": "function", **each} for each in functions]
            fields = {"model": "m", "input": "Hi", "stream": stream, "tools": tools, **fields}
            return self.responses_handler.create_responses(ResponsesRequest(**fields))
        tools = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
        fields = {"model": "m", "messages": HI, "max_tokens": 2000, "tools": tools, **fields}
        request = AnthropicMessagesRequest(stream=stream, **fields)
        return AnthropicServing(self.chat_handler).handle_messages(request, None)

    def events(self, route, output, size=None, **fields):
        """A whole body counts as one event."""
        ids = self.ids(output)

        async def read():
            response = await self.handle(route, bool(size), **fields)
            if hasattr(response, "model_dump"):
                return [json.loads(response.model_dump_json())]
            if hasattr(response, "body"):
                return [json.loads(response.body)]
            self.connection = Connection(getattr(response, "body_iterator", response))
            return parsed(await self.connection.events())

        async def run():
            reading = asyncio.ensure_future(read())
            while not reading.done() or self.scheduler.running:
                await settle()
                await self.scheduler.step(lambda past: ids[len(past) :][: size or 40], self.cut)
            return reading.result()

        return asyncio.run(asyncio.wait_for(run(), 60))

    def chat(self, output, size=None, choice=0, **fields):
        reply = Reply()
        for event in self.events("chat", output, size, **fields):
            for each in event["choices"]:
                if each["index"] == choice:
                    _add_delta(reply, each.get("delta") or each.get("message") or {})
                    reply.finish = each["finish_reason"]
        return reply

    def responses(self, output, size=None, **fields):
        last = self.events("responses", output, size, **fields)[-1]
        response = last.get("response", last)
        reply = Reply(finish=response["status"])
        for item in response["output"]:
            if item["type"] == "function_call":
                reply.calls.append([item["name"], item["arguments"]])
            else:
                key = "reasoning_content" if item["type"] == "reasoning" else "content"
                _add_delta(reply, {key: "".join(part["text"] for part in item["content"])})
        return reply

    def messages(self, output, size=None, **fields):
        reply = Reply()
        for event in self.events("messages", output, size, **fields):
            blocks = event.get("content") or [event.get("content_block") or event.get("delta", {})]
            for block in blocks:
                reply.reasoning += block.get("thinking", "")
                reply.content += block.get("text", "")
                if block.get("type") == "tool_use":
                    reply.calls.append([block["name"], "" if size else json.dumps(block["input"])])
                elif "partial_json" in block:
                    reply.calls[-1][1] += block["partial_json"]
                reply.finish = event.get("stop_reason") or block.get("stop_reason") or reply.finish
        return reply


def parsed(events):
    data = [event.partition("data: ")[2] for event in events if event != "data: [DONE]"]
    return [json.loads(each) for each in data]


def _add_delta(reply, delta):
    reply.reasoning += delta.get("reasoning_content") or ""
    reply.content += delta.get("content") or ""
    for call in delta.get("tool_calls") or ():
        if call["function"].get("name"):
            reply.calls.append([call["function"]["name"], ""])
            reply.ids.append(call["id"])
        reply.calls[call["index"]][1] += call["function"]["arguments"]


@contextlib.contextmanager
def serving(spelling, reasoning="detok", tools="detok", template=None, stream_hooks=4, **options):
    """The first `stream_hooks` of the HTTP process are on, with no trial."""
    parsers = {"reasoning_parser": reasoning, "tool_call_parser": tools}
    folder = str(Path(model_folder(spelling, template)))
    arguments = ServerArgs(
        model_path=folder, served_model_name="m", device="cpu", **parsers, **options
    )
    publish(arguments, role="tokenizer", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
    endpoints, before = Endpoints(), len(OUTCOME.stock)
    hooks = [
        dataclasses.replace(hook, trial=lambda is_on: None) for hook in _hooks.stream_hooks(True)
    ]
    with side(plugin=True):
        try:
            with applied([(_hooks, "stream_hooks", lambda _: hooks[:stream_hooks])]):
                endpoints.start(arguments)
            yield endpoints
        finally:
            while len(OUTCOME.stock) > before:  # what the plugin patched for this manager
                apply([OUTCOME.stock.pop(0)])
