"""SGLang's chat, Responses and Messages handlers in this process, for a model of each format.

Only `TokenizerManager.generate_request` is replaced: it replays a text in place of the scheduler.
"""

import asyncio
import contextlib
import functools
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from sglang_driver import OUTCOME, SCRATCH, side
from sglang_replay import write_config

# isort: split
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message
from sglang.srt.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from sglang.srt.entrypoints.anthropic.serving import AnthropicServing
from sglang.srt.entrypoints.engine import init_tokenizer_manager
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest, ResponsesRequest
from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import PortArgs, ServerArgs
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import detok
from detok.integrations._common._hooks import applied, apply

HI = [{"role": "user", "content": "Hi"}]


@functools.cache
def model_folder(spelling, template=None):
    """Its tokenizer has the 256 bytes, and the family's tokens as special ones."""
    model = SPELLINGS[spelling]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: id for id, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(ENDS[model.format] + TOKENS[model.format])
    sample = model.write(Message("Hm", "", [("tide", {"port": "Brest"})]))
    template = (
        template or f"{{# {sample} #}}{{{{ messages[-1].content }}}}{{{{ {model.prompt!r} }}}}"
    )
    folder = tempfile.mkdtemp(dir=SCRATCH)
    options = {"eos_token": ENDS[model.format][0], "chat_template": template}
    PreTrainedTokenizerFast(tokenizer_object=backend, **options).save_pretrained(folder)
    ends = [backend.token_to_id(end) for end in ENDS[model.format]]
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

    def start(self, arguments):
        ports = [f"ipc://{tempfile.mkdtemp(dir=SCRATCH)}/socket" for _ in range(3)]
        ports = PortArgs(*ports, 0, "", "", None, None)
        self.manager, templates = init_tokenizer_manager(arguments, ports)
        # Nothing is sent on them. Left to the collector, zmq may wait for ever.
        self.manager.recv_from_detokenizer.context.destroy(linger=0)
        self._chat = self.manager.serving_chat_class(self.manager, templates)
        self._responses = OpenAIServingResponses(self.manager, templates)
        self._vocab = detok.load(self.manager.tokenizer)

    async def replay(self, obj, request=None):
        """The end token is trimmed, as by the detokenizer. With none, `self.cut` is the reason."""
        self.asked = obj
        ids = self.manager.tokenizer.encode(self._output)
        reason = self.cut
        if ids[-1] in self.manager.model_config.hf_eos_token_id:
            reason = {"type": "stop", "matched": ids.pop()}
        skip = obj.sampling_params.get("skip_special_tokens", True)
        ends = [*range(0, len(ids) + 1, self._size or 1)] if obj.stream else []
        for end, last in [*((end, None) for end in ends), (len(ids), reason)]:
            text = self._vocab.decode(ids[:end], skip).rstrip("\ufffd")
            meta = {"id": "r", "prompt_tokens": 1, "completion_tokens": end, "weight_version": ""}
            result = {"text": text, "output_ids": ids[:end]}
            count = obj.sampling_params.get("n") or 1
            results = [
                {
                    **result,
                    "index": index,
                    "meta_info": {**meta, "finish_reason": last and {**last}},
                }
                for index in range(count)
            ]
            for each in results if obj.stream or count == 1 else [results]:
                yield each

    cut = {"type": "length", "length": 1}  # noqa: RUF012

    def chat(self, output, size=None, choice=0, **fields):
        request = ChatCompletionRequest(**{"messages": HI, "stream": bool(size), **fields})
        reply = Reply()
        for event in self._events(self._chat.handle_request(request, None), output, size):
            for each in event["choices"]:
                if each["index"] == choice:
                    _add_delta(reply, each.get("delta") or each.get("message") or {})
                    reply.finish = each["finish_reason"]
        return reply

    def responses(self, output, size=None, tools=(), **fields):
        tools = [{"type": "function", **tool["function"]} for tool in tools]
        request = ResponsesRequest(model="m", input="Hi", stream=bool(size), tools=tools, **fields)
        last = self._events(self._responses.create_responses(request), output, size)[-1]
        response = last.get("response", last)
        reply = Reply(finish=response["status"])
        for item in response["output"]:
            if item["type"] == "function_call":
                reply.calls.append([item["name"], item["arguments"]])
            else:
                key = "reasoning_content" if item["type"] == "reasoning" else "content"
                _add_delta(reply, {key: "".join(part["text"] for part in item["content"])})
        return reply

    def messages(self, output, size=None, tools=()):
        functions = [tool["function"] for tool in tools]
        tools = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
        request = AnthropicMessagesRequest(
            model="m", messages=HI, max_tokens=999, stream=bool(size), tools=tools
        )
        asked = AnthropicServing(self._chat).handle_messages(request, SimpleNamespace(headers={}))
        reply = Reply()
        for event in self._events(asked, output, size):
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

    def _events(self, handling, output, size):
        """A whole body counts as one event."""

        async def read():
            response = await handling
            if hasattr(response, "model_dump"):
                return [json.loads(response.model_dump_json())]
            if not size or hasattr(response, "body"):
                assert response.status_code == 200, response.body
                return [json.loads(response.body)]
            text = "".join([chunk async for chunk in getattr(response, "body_iterator", response)])
            return [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]

        self._output, self._size = output, size
        return asyncio.run(read())


def _add_delta(reply, delta):
    reply.reasoning += delta.get("reasoning_content") or ""
    reply.content += delta.get("content") or ""
    for call in delta.get("tool_calls") or ():
        if call["function"]["name"]:
            reply.calls.append([call["function"]["name"], ""])
            reply.ids.append(call["id"])
        reply.calls[call["index"]][1] += call["function"]["arguments"]


@contextlib.contextmanager
def serving(spelling, reasoning="detok", tools="detok", template=None, **options):
    parsers = {"reasoning_parser": reasoning, "tool_call_parser": tools}
    folder = str(Path(model_folder(spelling, template)))
    arguments = ServerArgs(
        model_path=folder, served_model_name="m", device="cpu", **parsers, **options
    )
    publish(arguments, role="tokenizer", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
    endpoints, before = Endpoints(), len(OUTCOME.stock)
    replay = staticmethod(endpoints.replay)
    with side(plugin=True), applied([(TokenizerManager, "generate_request", replay)]):
        try:
            endpoints.start(arguments)
            yield endpoints
        finally:
            while len(OUTCOME.stock) > before:  # what the plugin patched for this manager
                apply([OUTCOME.stock.pop(0)])
