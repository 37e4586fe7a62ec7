"""The server of docs/server.md, on a real socket, under the makers' clients and an agent."""

import asyncio
import json
import socket
import threading

import doc_examples
import published
import pytest
from chunks import AWKWARD
from formats.model_output import SPELLINGS, tool
from formats.random_messages import messages
from formats.stand_ins import stand_in
from hypothesis import given, settings
from hypothesis import strategies as st
from replies import CALLED, CUT, ENDED, WRITERS, Reply, reply_of

import detok

pytestmark = pytest.mark.needs("openai", "anthropic", "starlette", "uvicorn", "jsonschema")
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


def checked(protocol, model):
    """Its fields, once they are seen to be valid."""
    fields = model.to_dict()
    published.check(protocol, fields)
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
    reply = reply_of(checked(protocol, apis[protocol].create(**body)))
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
        assert len([checked(protocol, event) for event in events]) > 100


@pytest.mark.parametrize("spelling", [name for name, it in detok.FORMATS.items() if it.call])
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
    whole = checked("chat", apis["chat"].create(**body))
    usage = streamed(apis["chat"], {**body, "stream_options": {"include_usage": True}})["usage"]
    assert (reply_of(whole).content, whole["usage"], usage["total_tokens"]) == ("hi", usage, 14)


@pytest.mark.parametrize(
    ("protocol", "options", "words"),
    [
        ("chat", {"stop": [""]}, "empty"),
        ("chat", {"messages": []}, "IndexError"),
        ("chat", {"n": 2}, "one choice"),
        ("responses", {"model": 1}, "model"),
        ("responses", {"previous_response_id": "resp_1"}, "stores no conversation"),
        ("messages", {"extra_body": {"thread": {"type": "create"}}}, "stores no conversation"),
        ("messages", {"max_tokens": -1}, "max_tokens"),
    ],
)
def test_a_bad_option_gets_a_400(apis, protocol, options, words):
    import anthropic
    import openai

    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match=words):
        apis[protocol].create(**asking_for(protocol, "hi", **options))


def test_a_tool_that_a_search_found_can_be_called(apis):
    found = {"type": "namespace", "name": "voice", "tools": asking_for("responses", "")["tools"]}
    said = {"role": "user", "content": call_of("a").replace("say", "voice__say")}
    items = [{"type": "tool_search_output", "tools": [found]}, said]
    (call,) = apis["responses"].create(model="m", input=items).output
    assert (call.namespace, call.name) == ("voice", "say")


@each_protocol
def test_a_client_that_wants_no_call_gets_none(apis, protocol):
    none = {"type": "none"} if protocol == "messages" else "none"
    reply = answer(apis, protocol, "Hi." + call_of("a"), tool_choice=none)
    assert reply == Reply(content="Hi.", ending=ENDED[protocol])


@each_protocol
def test_an_engine_that_ends_with_no_reason_has_aborted(apis, example, monkeypatch, protocol):
    async def engine(_):
        yield list(b"Hi"), None

    monkeypatch.setitem(example, "engine", engine)
    assert answer(apis, protocol, "") == Reply(content="Hi", ending=CUT[protocol])


@each_protocol
@pytest.mark.parametrize("until", ["", "<think>a", "</think>b", '"text": "c', "</tool_call>"])
def test_an_engine_that_raises_is_the_clients_error(apis, example, monkeypatch, protocol, until):
    import anthropic
    import openai

    class EngineError(Exception):
        def __repr__(self):
            return AWKWARD

    async def engine(_):
        output = "<think>a</think>b" + call_of("cd")
        if until:
            yield list(output[: output.index(until) + len(until)].encode()), None
        raise EngineError

    monkeypatch.setitem(example, "engine", engine)
    api, body = apis[protocol], asking_for(protocol, "")
    ways = [api.create, lambda **body: [*api.create(**body, stream=True)]]
    for ask in [*ways, lambda **body: streamed(api, body)]:
        with pytest.raises(anthropic.APIError if protocol == "messages" else openai.APIError) as it:
            ask(**body)
        error = it.value.body.get("error", it.value.body)
        assert error["message"] == f"The engine failed: {AWKWARD}"


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("stop", ["aaa", None], ids=["on a stop", "when the client goes away"])
def test_the_engine_is_closed(apis, example, monkeypatch, stop, stream):
    import openai

    closed = threading.Event()

    async def endless(_):
        try:
            while True:
                await asyncio.sleep(0.001)
                yield [97], None
        finally:
            closed.set()

    monkeypatch.setitem(example, "engine", endless)
    body = asking_for("chat", "", stream=stream, stop=stop)
    if stream:
        with apis["chat"].create(**body) as chunks:
            next(chunks)
            if stop:
                assert list(chunks)[-1].choices[0].finish_reason == "stop"
    elif stop:
        assert apis["chat"].create(**body).choices[0].finish_reason == "stop"
    else:
        with pytest.raises(openai.APITimeoutError):
            apis["chat"].create(**body, timeout=0.3)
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


@pytest.mark.needs("agents")
@pytest.mark.parametrize("stream", [True, False])
def test_the_agents_sdk_runs_a_custom_tool_a_namespaced_one_and_a_function(url, stream):
    import agents
    import openai

    agents.set_tracing_disabled(True)  # it would send traces outside
    ran = []

    def calling(name, **arguments):
        return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"

    # The example's model repeats each tool's result, so that is its next turn.
    async def run_sql(_, text):
        ran.append(text)
        return calling("fs__read", line=2)

    def read(line: int) -> str:
        ran.append(line)
        return calling("say", text="a")

    def say(text: str) -> str:
        ran.append(text)
        return "<think>It spoke.</think>Done."

    files = [agents.function_tool(read)]
    tools = [
        agents.CustomTool(name="run_sql", description="SQL", on_invoke_tool=run_sql),
        *agents.tool_namespace(name="fs", description="Files", tools=files),
        agents.function_tool(say),
    ]

    async def four_turns():
        options = client_options(f"{url}/v1", openai.DefaultAsyncHttpxClient)
        async with openai.AsyncOpenAI(**options) as client:
            agent = agents.Agent("a", model=agents.OpenAIResponsesModel("m", client), tools=tools)
            prompt = "<think>Look.</think>" + calling("run_sql", input=AWKWARD)
            if not stream:
                return (await agents.Runner.run(agent, prompt)).final_output
            result = agents.Runner.run_streamed(agent, prompt)
            async for _ in result.stream_events():
                pass
            return result.final_output

    assert (asyncio.run(four_turns()), ran) == ("Done.", [AWKWARD, 2, "a"])


@pytest.mark.needs("transformers")
def test_a_chat_request_becomes_a_prompt():
    from real_tokenizers import hub_file
    from transformers import PreTrainedTokenizerFast

    (code,) = [code for code in doc_examples.codes_of("server.md") if "def prompt_of" in code]
    prompt_of = doc_examples.run([code])["prompt_of"]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(hub_file("openai-community/gpt2")))
    tokenizer.chat_template = (
        "{{ (tools or []) | length }} {{ enable_thinking }} {% for m in messages %}{{ m.content }}"
        "{% for call in m.tool_calls %}{{ call.function.arguments.text }}{% endfor %};{% endfor %}"
    )
    call = {"id": "1", "function": {"name": "say", "arguments": '{"text": "b"}'}}
    said = [
        {"role": "user", "content": [{"type": "text", "text": "a"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "c"},
    ]
    ids = prompt_of(tokenizer, {"messages": said, "tools": TOOLS, "reasoning_effort": "none"})
    assert tokenizer.decode(ids) == "1 False a;b;c;"
