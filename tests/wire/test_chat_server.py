"""The server of docs/server.md, on a real socket, under the official `openai` client."""

import asyncio
import json
import socket
import threading

import doc_examples
import pytest
from chunks import AWKWARD, SECTIONS, chunks_of, encode, opened

pytestmark = pytest.mark.needs("openai", "starlette", "uvicorn")
ARGUMENTS = json.dumps({"text": AWKWARD}, ensure_ascii=False)
CALL = f'<tool_call>\n{{"name": "say", "arguments": {ARGUMENTS}}}\n</tool_call>'


@pytest.fixture(scope="module")
def example():
    """The namespace of the example that makes the app."""
    (code,) = [code for code in doc_examples.codes_of("server.md") if "app = " in code]
    return doc_examples.run([code])


@pytest.fixture(scope="module")
def client(example):
    import openai
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(example["app"], log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        http = openai.DefaultHttpxClient(trust_env=False)  # no proxy
        with openai.OpenAI(
            base_url=url, api_key="none", http_client=http, max_retries=0, timeout=60
        ) as client:
            yield client
        server.should_exit = True
        thread.join(60)


def asking_for(output, **options):
    """The example's model repeats the message."""
    return {"model": "m", "messages": [{"role": "user", "content": output}], **options}


def completed(client, output, **options):
    with client.chat.completions.stream(**asking_for(output, **options)) as stream:
        for event in stream:
            if event.type == "chunk":
                type(event.chunk).model_validate(event.chunk.to_dict(), strict=True)
        return stream.current_completion_snapshot


def test_the_client_puts_a_whole_answer_together(client):
    output = f"<think>{AWKWARD}</think>{AWKWARD}{CALL}\n{CALL}"
    completion = completed(client, output, logprobs=True, stream_options={"include_usage": True})
    (choice,) = completion.choices
    message = choice.message
    assert (message.role, message.reasoning, message.content) == ("assistant", AWKWARD, AWKWARD)
    calls = [(call.function.name, call.function.arguments) for call in message.tool_calls]
    assert (calls, choice.finish_reason) == ([("say", ARGUMENTS)] * 2, "tool_calls")
    assert b"".join(bytes(entry.bytes) for entry in choice.logprobs.content) == output.encode()
    assert completion.usage.completion_tokens == len(output.encode())
    reasoning = completion.usage.completion_tokens_details.reasoning_tokens
    assert reasoning == len(f"{AWKWARD}</think>".encode())


@pytest.mark.parametrize(
    ("options", "content", "reason"),
    [
        ({}, "one. two", "stop"),
        ({"stop": ["."]}, "one", "stop"),
        ({"max_tokens": 19}, "on", "length"),
        ({"max_tokens": 19, "max_completion_tokens": None}, "on", "length"),
    ],
)
def test_options_end_the_answer(client, options, content, reason):
    (choice,) = completed(client, "<think>a.</think>one. two", **options).choices
    assert (choice.message.content, choice.finish_reason) == (content, reason)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stop": [""]}, "empty"),
        ({"stop": [1]}, "stop"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"model": 1}, "model"),
        ({"messages": []}, "IndexError"),
        ({"n": 2}, "one choice"),
        ({"stream": False}, "only streams"),
    ],
)
def test_a_bad_option_gets_a_400(client, options, words):
    import openai

    with pytest.raises(openai.BadRequestError, match=words):
        client.chat.completions.create(**asking_for("hi", **{"stream": True, **options}))


@pytest.mark.parametrize("stop", ["aaa", None], ids=["on a stop", "when the client goes away"])
def test_the_engine_is_closed(client, example, monkeypatch, stop):
    closed = threading.Event()

    async def endless(*_):
        try:
            while True:
                await asyncio.sleep(0.001)
                yield [97], None, None
        finally:
            closed.set()

    monkeypatch.setitem(example, "engine", endless)
    with client.chat.completions.create(**asking_for("", stream=True, stop=stop)) as stream:
        next(stream)
        if stop:
            assert list(stream)[-1].choices[0].finish_reason == "stop"
    assert closed.wait(30)


@pytest.mark.parametrize("reason", ["stop", "length", "abort"])
def test_every_finish_fits_the_clients_types(reason):
    from openai.types.chat import ChatCompletionChunk

    _, chat = opened(sections=SECTIONS)
    chunks = chunks_of(chat.update(encode("<think>a</think><call>b"), reason))
    parsed = [ChatCompletionChunk.model_validate(chunk, strict=True) for chunk in chunks]
    assert parsed[-1].choices[0].finish_reason
