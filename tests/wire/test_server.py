"""The server of docs/server.md, on a real socket, under the makers' clients and an agent."""

import asyncio
import json
import socket
import threading

import doc_examples
import pytest
from chunks import AWKWARD
from formats.model_output import SPELLINGS, messages, stand_in, tool
from hypothesis import given, settings
from hypothesis import strategies as st
from replies import CALLED, CUT, ENDED, WRITERS, Reply, reply_of

import detok

pytestmark = pytest.mark.needs("openai", "anthropic", "starlette", "uvicorn")
each_protocol = pytest.mark.parametrize("protocol", WRITERS)
TOOLS = [tool("say", {"text": {"type": "string"}})]


@pytest.fixture(scope="module")
def example():
    """The namespace of the example that makes the app."""
    (code,) = [code for code in doc_examples.codes_of("server.md") if "app = " in code]
    return doc_examples.run([code])


@pytest.fixture(scope="module")
def url(example):
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(example["app"], log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        yield address
        server.should_exit = True
        thread.join(60)


def client_options(url, http_client):
    http = http_client(trust_env=False)  # no proxy
    return {
        "base_url": url,
        "api_key": "none",
        "http_client": http,
        "max_retries": 0,
        "timeout": 60,
    }


@pytest.fixture(scope="module")
def apis(url):
    import anthropic
    import openai

    with (
        openai.OpenAI(**client_options(f"{url}/v1", openai.DefaultHttpxClient)) as first,
        anthropic.Anthropic(**client_options(url, anthropic.DefaultHttpxClient)) as second,
    ):
        yield {
            "chat": first.chat.completions,
            "responses": first.responses,
            "messages": second.messages,
        }


def asking_for(protocol, output, tools=TOOLS, limit=None, **options):
    """A request in the protocol's own words. The example's model repeats the message."""
    said, functions = [{"role": "user", "content": output}], [each["function"] for each in tools]
    if protocol == "chat":
        body = {"messages": said, "tools": tools, "max_completion_tokens": limit}
    elif protocol == "responses":
        tools = [{"type": "function", **each} for each in functions]
        body = {"input": output, "tools": tools, "max_output_tokens": limit}
    else:
        tools = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
        body = {"messages": said, "tools": tools, "max_tokens": limit or 10_000}
    return {"model": "m", **body, **options}


def checked(model):
    """Its fields, once they are seen to fit the client's own type."""
    fields = model.to_dict()
    type(model).model_validate(fields, strict=True)
    return fields


def streamed(api, body):
    """What the client's streaming helper adds the events up to."""
    with api.stream(**body) as stream:
        *_, last = stream
        if hasattr(stream, "get_final_message"):
            return stream.get_final_message().to_dict()
        if hasattr(stream, "current_completion_snapshot"):
            return stream.current_completion_snapshot.to_dict()
        return last.response.to_dict()


def answer(apis, protocol, output, **options):
    """The reply, once the streamed and the whole one are seen to be equal."""
    body = asking_for(protocol, output, **options)
    reply = reply_of(checked(apis[protocol].create(**body)))
    assert reply_of(streamed(apis[protocol], body)) == reply
    return reply


def call_of(text):
    call = json.dumps({"name": "say", "arguments": {"text": text}}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


@each_protocol
def test_model_text_reaches_the_client_in_events_of_its_types(apis, protocol):
    output = f"<think>{AWKWARD}</think>{AWKWARD}{call_of(AWKWARD)}\n{call_of('')}"
    calls = [("say", {"text": AWKWARD}), ("say", {"text": ""})]
    assert answer(apis, protocol, output) == Reply(AWKWARD, AWKWARD, calls, CALLED[protocol])
    for limit in (None, len(output.encode()) - 16):
        events = apis[protocol].create(**asking_for(protocol, output, limit=limit, stream=True))
        assert len(list(map(checked, events))) > 100


@pytest.mark.parametrize("spelling", detok.FORMATS)
@settings(max_examples=3)
@given(st.data())
def test_a_random_message_in_every_format(apis, example, spelling, data):
    message = data.draw(messages(spelling))
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    ids = encode(model.write(message))

    async def engine(_):
        for start in range(0, len(ids), 5):
            yield ids[start : start + 5], None

    with pytest.MonkeyPatch.context() as patch:
        yours = {"vocab": vocab, "FORMAT": "auto", "engine": engine}
        for name, value in {**yours, "apply_template": lambda _: encode(model.prompt)}.items():
            patch.setitem(example, name, value)
        for protocol in WRITERS:
            ending = (CALLED if message.calls else ENDED)[protocol]
            expected = Reply(message.reasoning, message.content, message.calls, ending)
            assert answer(apis, protocol, "", tools=message.tools) == expected


@each_protocol
def test_a_file_in_a_call_reaches_the_client_while_it_is_written(
    apis, example, monkeypatch, protocol
):
    lines = [f"line {number:03} of the file {'.' * 30}\n" for number in range(100)]
    opening, closing = call_of("|").split("|")
    has_read = threading.Semaphore(0)

    async def engine(_):
        yield list(opening.encode()), None
        for line in lines:
            yield list(json.dumps(line)[1:-1].encode()), None
            assert await asyncio.to_thread(has_read.acquire, timeout=30)
        yield list(closing.encode()), "stop"

    monkeypatch.setitem(example, "engine", engine)
    unread = [line.strip() for line in lines]
    for event in apis[protocol].create(**asking_for(protocol, "", stream=True)):
        if unread and unread[0] in event.to_json():
            del unread[0]
            has_read.release()
    assert not unread and len("".join(lines)) > 5000


@each_protocol
def test_a_limit_ends_the_answer(apis, protocol):
    reply = answer(apis, protocol, "<think>a.</think>one. two", limit=19)
    assert reply == Reply("a.", "on", ending=CUT[protocol])


@pytest.mark.parametrize(
    ("protocol", "option", "ending"),
    [("chat", "stop", "stop"), ("messages", "stop_sequences", "stop_sequence")],
)
def test_a_stop_string_ends_the_answer(apis, protocol, option, ending):
    reply = answer(apis, protocol, "<think>a.</think>one. two", **{option: ["."]})
    assert reply == Reply("a.", "one", ending=ending)


def test_a_plain_request_and_the_usage_event(apis):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    whole = checked(apis["chat"].create(**body))
    usage = streamed(apis["chat"], {**body, "stream_options": {"include_usage": True}})["usage"]
    assert (reply_of(whole).content, whole["usage"], usage["total_tokens"]) == ("hi", usage, 9)


@pytest.mark.parametrize(
    ("protocol", "options", "words"),
    [
        ("chat", {"stop": [""]}, "empty"),
        ("chat", {"messages": []}, "IndexError"),
        ("chat", {"n": 2}, "one choice"),
        ("responses", {"model": 1}, "model"),
        ("messages", {"max_tokens": -1}, "max_tokens"),
    ],
)
def test_a_bad_option_gets_a_400(apis, protocol, options, words):
    import anthropic
    import openai

    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match=words):
        apis[protocol].create(**asking_for(protocol, "hi", **options))


@pytest.mark.parametrize("stop", ["aaa", None], ids=["on a stop", "when the client goes away"])
def test_the_engine_is_closed(apis, example, monkeypatch, stop):
    closed = threading.Event()

    async def endless(_):
        try:
            while True:
                await asyncio.sleep(0.001)
                yield [97], None
        finally:
            closed.set()

    monkeypatch.setitem(example, "engine", endless)
    with apis["chat"].create(**asking_for("chat", "", stream=True, stop=stop)) as stream:
        next(stream)
        if stop:
            assert list(stream)[-1].choices[0].finish_reason == "stop"
    assert closed.wait(30)


def agents_model(protocol, url):
    import anthropic
    import openai
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if protocol == "messages":
        client = anthropic.AsyncAnthropic(**client_options(url, anthropic.DefaultAsyncHttpxClient))
        return client, AnthropicModel("m", provider=AnthropicProvider(anthropic_client=client))
    client = openai.AsyncOpenAI(**client_options(f"{url}/v1", openai.DefaultAsyncHttpxClient))
    model = OpenAIChatModel if protocol == "chat" else OpenAIResponsesModel
    return client, model("m", provider=OpenAIProvider(openai_client=client))


@each_protocol
@pytest.mark.needs("pydantic_ai")
@pytest.mark.parametrize("stream", [True, False])
def test_an_agent_runs_a_tool_and_gets_the_answer(url, protocol, stream, monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")  # it would ask a server outside
    from pydantic_ai import Agent

    said = []

    def say(text: str) -> str:
        said.append(text)
        return "<think>It spoke.</think>Done."

    async def two_turns():
        client, model = agents_model(protocol, url)
        agent, prompt = Agent(model, tools=[say]), f"<think>Speak.</think>{call_of(AWKWARD)}"
        agent.instrument = False
        async with client:
            if not stream:
                return (await agent.run(prompt)).output
            async with agent.run_stream(prompt) as result:
                return await result.get_output()

    assert (asyncio.run(two_turns()), said) == ("Done.", [AWKWARD])
