"""Stand-in models for the parser `detok`, and what vLLM answers with it on each route."""

import functools
import json

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message, tool
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager
from vllm_driver import FinishReason, as_served, encode, stock_vllm
from vllm_streams import Frontend, replayed

from detok.integrations.vllm._models import model_of

DETOK = ("detok", "detok")
TOOLS = [
    tool("tide", {"port": {"type": "string"}}),
    {"type": "function", "function": {"name": "now"}},
]
TWO_CALLS = Message("Hm.", "Ok.", [("tide", {"port": "Brest"}), ("now", {})], TOOLS)
INTEGER = {"type": "integer"}
NAMED = {"type": "function", "function": {"name": "tide"}}


def new_tokenizer(template, tokens=(), ends=("</s>",)):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*ends, *tokens])
    options = {"eos_token": ends[0], "chat_template": template}
    return as_served(TokenizersBackend(tokenizer_object=backend, **options))


@functools.cache
def model(name):
    """A tokenizer with the family's tokens, whose template has its markers, and its prompt."""
    spelling = SPELLINGS[name]
    template = json.dumps(spelling.prompt + spelling.write(TWO_CALLS), ensure_ascii=False)
    template = template.replace("<|im_start|>", "").replace("\\n", "\n")
    tokenizer = new_tokenizer(template, TOKENS[spelling.format], ENDS[spelling.format])
    return with_format(tokenizer, spelling.format), encode(tokenizer, spelling.prompt)


def with_format(tokenizer, format):
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("DETOK_FORMAT", format)
        model_of(tokenizer)
    return tokenizer


def parser_for(tokenizer, reasoning="detok", tools="detok"):
    names = {"reasoning_parser_name": reasoning, "tool_parser_name": tools}
    return ParserManager.get_parser(**names, enable_auto_tools=True, tokenizer=tokenizer)


def chat_request(**options):
    return ChatCompletionRequest(messages=[{"role": "user", "content": "Hi"}], **options)


def chat_says(chunks):
    """The reasoning, the content, each call's name and arguments, and the finish reason."""
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks if chunk["choices"]]
    calls = {}
    for call in (call for delta in deltas for call in delta.get("tool_calls", ())):
        name, arguments = calls.get(call["index"], (call["function"].get("name"), ""))
        calls[call["index"]] = name, arguments + (call["function"].get("arguments") or "")
    texts = ("".join(delta.get(key) or "" for delta in deltas) for key in ("reasoning", "content"))
    return *texts, [*calls.values()], chunks[len(deltas) - 1]["choices"][0]["finish_reason"]


def messages_says(events):
    calls, texts = [], {"thinking": "", "text": ""}
    for event in events:
        block, delta = event.get("content_block", {}), event.get("delta", {})
        if block.get("type") == "tool_use":
            calls.append((block["name"], ""))
        if "partial_json" in delta:
            calls[-1] = calls[-1][0], calls[-1][1] + delta["partial_json"]
        texts = {key: text + delta.get(key, "") for key, text in texts.items()}
    return *texts.values(), calls, events[-2]["delta"]["stop_reason"]


def responses_says(events):
    """Each item of the last event, which must be what the events before it add up to."""
    items = events[-1]["response"]["output"]
    done = [each["item"] for each in events if each["type"] == "response.output_item.done"]
    assert [each["type"] for each in done] == [each["type"] for each in items]
    assert [each["sequence_number"] for each in events] == [*range(len(events))]
    said = []
    for index, item in enumerate(items):
        deltas = [each.get("delta", "") for each in events if each.get("output_index") == index]
        said.append((item.get("name") or item["type"], "".join(deltas), item.get("status")))
    return said


def over_responses(name, text, finish=FinishReason.STOP, group=1, tools=TOOLS, **options):
    tokenizer, prompt = model(name)
    tools = [
        {"type": "function", "parameters": {}, **each["function"]} if "function" in each else each
        for each in tools
    ]
    request = "responses", encode(tokenizer, text), finish, group
    return replayed(Frontend(DETOK, tokenizer), *request, prompt=prompt, tools=tools, **options)


def whole_says(name, ids, request):
    tokenizer, prompt = model(name)
    parser = parser_for(tokenizer)(tokenizer, request.tools)
    parser.set_prompt_token_ids(prompt)
    reasoning, content, calls = parser.parse("", request, True, model_output_token_ids=ids)
    return reasoning or "", content or "", [(call.name, call.arguments) for call in calls]


def answer(name, text, finish=FinishReason.STOP, group=1, **options):
    """What chat says, which must be the same in each tier, without them, and whole."""
    tokenizer, prompt = model(name)
    ids = encode(tokenizer, text) if isinstance(text, str) else text

    def streamed(route, over_http=True):
        frontend = Frontend(DETOK, tokenizer)
        return replayed(frontend, route, ids, finish, group, over_http, prompt=prompt, **options)

    said = chat_says(streamed("chat"))
    assert chat_says(streamed("chat", over_http=False)) == said
    messages = messages_says(streamed("messages"))
    assert messages[:3] == said[:3]
    assert (messages[3] == "tool_use") == (said[3] == "tool_calls" or is_named(options, said))
    with stock_vllm():
        assert chat_says(streamed("chat")) == said
        assert messages_says(streamed("messages")) == messages
    assert whole_says(name, ids, chat_request(**options)) == said[:3]
    return said


def is_named(options, said):
    """Chat ends a whole call to a named tool with "stop"."""
    return options.get("tool_choice") == NAMED and said[2][-1][1].endswith("}")


def as_message(said):
    reasoning, content, calls, _ = said
    return Message(reasoning, content, [(name, json.loads(each)) for name, each in calls])
