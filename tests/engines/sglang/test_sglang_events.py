"""detok's events and its fast lane beside SGLang's own streams, on all three routes."""

import json
from array import array
from http import HTTPStatus

import pytest
from sglang_endpoints import ROUTES, serving

# isort: split
from formats.model_output import tool
from sglang.srt.entrypoints.openai.responses_adapters import decode_reasoning_state
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.managers.req_types import FINISH_ABORT
from sglang.srt.managers.tokenizer_manager import TokenizerManager

from detok.integrations._common._hooks import apply, turn_on
from detok.integrations._common._trials import byte_tokenizer
from detok.integrations.sglang import _hooks, _replies

END = "<|im_end|>"
TOOLS = [tool("tide", {"port": {"type": "string"}})]
CALL = '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest HALT é"}}\n</tool_call>'
TURN = f'Hm "é".</think>Ok 🦜\n\ndata: x.{CALL}{END}'
TIERS = {"stock": 0, "events": 3, "lane": 4}  # how many of the hooks are on
VARYING = {"id", "item_id", "call_id", "created", "created_at", "completed_at"}
OUT_OF_MEMORY = FINISH_ABORT("No memory", HTTPStatus.SERVICE_UNAVAILABLE, "ServiceUnavailable")


def comparable(events):
    """Less the ids, what is null or empty, and what the docs list as different."""

    def kept(fields):
        if fields.get("status") == "in_progress":
            fields.pop("phase", None)
        if fields.get("type") == "function":
            del fields["type"]
        return {key: value for key, value in fields.items() if value and key not in VARYING}

    return json.loads(json.dumps(events), object_hook=kept)


def limit(route, count):
    return {"max_output_tokens" if route == "responses" else "max_tokens": count}


def stop(route, text):
    return {"stop_sequences" if route == "messages" else "stop": [text]}


def replies(server, route, size):
    """The events for each way in which a reply can end."""
    cases = [(TURN, None, {}), (END, None, {}), (TURN[:40], FINISH_ABORT(), {})]
    cases += [(TURN, None, limit(route, count)) for count in (1, 12, 20)]
    cases += [(TURN, None, stop(route, text)) for text in ("🦜", "data")]
    cases += [(TURN[:20], OUT_OF_MEMORY, {}), ([], OUT_OF_MEMORY, {})]
    if route != "responses":
        cases += [(TURN, None, limit(route, 80)), (TURN, None, stop(route, "HALT"))]
    if route == "chat":
        own_stop = {"stop_token_ids": server.ids("x")}
        cases += [(TURN, None, {"stream_options": {"include_usage": True}, "n": n}) for n in (1, 3)]
        cases += [(TURN, None, {"stream_options": {"continuous_usage_stats": True}, "n": 2})]
        cases += [(TURN, None, {"stop": "HALT", "no_stop_trim": True}), (TURN, None, own_stop)]
        cases += [(TURN, None, own_stop | {"no_stop_trim": True})]
        cases += [(TURN, None, {"stop_regex": "H.LT"}), (TURN, None, {"tool_choice": "none"})]
        cases += [
            (TURN, None, {name: False}) for name in ("separate_reasoning", "stream_reasoning")
        ]
    found = []
    for output, server.cut, fields in cases:
        events = comparable(server.events(route, output, size, tools=TOOLS, **fields))
        found.append(sorted(events, key=lambda each: each.get("choices", [{}])[0].get("index", 0)))
    return found


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("parsers", "size", "options"),
    [
        ((None, None), 1, {}),
        ((None, None), 5, {"incremental_streaming_output": True}),
        (("detok", "detok"), 5, {"enable_cache_report": True}),
        (("detok", "detok"), 2, {"incremental_streaming_output": True}),
        ((None, "detok"), 7, {}),
        (("detok", None), 7, {}),
        (("qwen3", "detok"), 3, {}),
    ],
)
def test_each_tier_gives_the_events_of_sglangs_own_stream(route, parsers, size, options):
    found, went_past = {}, {}
    for tier, hooks in TIERS.items():
        with serving("hermes-thinking", *parsers, stream_hooks=hooks, **options) as server:
            found[tier] = replies(server, route, size)
            server.events(route, TURN, size, tools=TOOLS)
            went_past[tier] = server.connection.direct_writes > 0
    assert found["events"] == found["stock"] and found["lane"] == found["stock"]
    assert went_past == {"stock": False, "events": False, "lane": True}


@pytest.fixture
def server():
    with serving("hermes-thinking", enable_response_store=True) as server:
        yield server


def test_every_chat_delta_has_the_reasoning_field(server):
    """OpenAI's client raises if a program reads a field that the event lacks."""
    events = server.events("chat", TURN, 1, tools=TOOLS)
    assert all("reasoning_content" in event["choices"][0]["delta"] for event in events)


def test_a_request_that_needs_sglangs_own_events(server):
    fields = {"tools": TOOLS, "return_output_ids_in_sglext": True}
    assert server.chat(TURN, 1, **fields) == server.chat(TURN, tools=TOOLS)
    assert server.connection.direct_writes == 0


def test_a_parsed_stream_keeps_every_logprob(server):
    async def with_logprobs(*args):
        async for step in generate(*args):
            rows = [(-1.0, id, "x") for id in step["output_ids"]]
            step["meta_info"].update(output_token_logprobs=rows)
            step["meta_info"].update(output_token_logprobs_length=len(rows))
            yield step

    generate, server.manager.generate_request = server.manager.generate_request, with_logprobs
    server.manager.convert_logprob_style = lambda *args, **kwargs: None  # the replay has none
    events = server.events("chat", TURN, 3, tools=TOOLS, logprobs=True)
    found = [event["choices"][0].get("logprobs") for event in events]
    assert sum(len(each["content"]) for each in found if each) == len(server.ids(TURN))
    assert events[1]["choices"][0]["delta"]["reasoning_content"] and found[1]
    assert server.chat(TURN, 3, tools=TOOLS, logprobs=True) == server.chat(TURN, tools=TOOLS)


def test_sglangs_own_parsers_keep_its_own_events():
    with serving("hermes-thinking", "qwen3", "qwen") as server:
        assert server.chat(TURN, 1, tools=TOOLS).calls[0][0] == "tide"
        assert server.connection.direct_writes == 0
        assert server.chat(f"Ok.{END}", 1, separate_reasoning=False).content == "Ok."
        assert server.connection.direct_writes == 2


def test_a_subclass_with_events_of_its_own_keeps_them(server):
    class Shouting(OpenAIServingChat):
        async def _generate_stream_content(self, **given):
            async for event in super()._generate_stream_content(**given):
                yield event.replace('"content":"k"', '"content":"K"')

    server.chat_handler.__class__ = Shouting
    for endpoint in (server.chat, server.messages):
        assert endpoint(f"</think>Ok.{END}", 1).content == "OK."


def test_a_request_that_is_refused_gets_its_status_before_any_event(server):
    [error] = server.events("chat", "", 1, messages=[{"role": "user", "content": "x" * 40000}])
    assert error["code"] == 400 and "context length" in error["message"]


@pytest.mark.parametrize(
    ("route", "last"), [("messages", ["error", "message_stop"]), ("responses", ["response.failed"])]
)
def test_a_fault_in_the_lane_ends_only_its_reply(server, monkeypatch, route, last):
    write = _replies.Track.write

    def failing(track, ids, text, *rest):
        if "H" in text and track.count > 1:
            raise MemoryError
        write(track, ids, text, *rest)

    monkeypatch.setattr(_replies.Track, "write", failing)
    events = server.events(route, TURN, 1, tools=TOOLS)
    assert [event["type"] for event in events[-len(last) :]] == last
    assert "function_call_arguments.done" not in str(events)  # Codex runs any call that is done
    assert len(server.scheduler.aborted) == 1 and not server.manager.rid_to_state


def test_the_lane_keeps_what_sglang_logs_and_measures(server, monkeypatch):
    logged, measured = [], []
    manager = server.manager
    monkeypatch.setattr(manager, "enable_metrics", True)
    monkeypatch.setattr(manager, "collect_metrics", lambda _, b, i, s: measured.append(s))
    monkeypatch.setattr(
        manager.request_logger, "log_finished_request", lambda _, out, **k: logged.append(out)
    )
    server.chat(TURN, 1, tools=TOOLS)
    [out], ids = logged, server.ids(TURN)
    assert (out["text"] + END, out["output_ids"]) == (TURN, ids)
    assert len(measured) == len(ids) and all(each.prompt_tokens for each in measured)
    assert server.connection.direct_writes > 20


def test_responses_streams_a_message_that_stock_would_hold_for_its_phase(server):
    events = server.events("responses", TURN, 1, tools=TOOLS)
    assert [event["sequence_number"] for event in events] == [*range(len(events))]
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert comparable(done) == comparable(events[-1]["response"]["output"])
    assert [item.get("phase") for item in done] == [None, "commentary", None]


def test_responses_as_codex_asks_for_them():
    patch = CALL.replace("tide", "patch").replace("port", "input")
    fields = {
        "tools": [{"type": "custom", "name": "patch"}],
        "reasoning": {"summary": "auto"},
        "include": ["reasoning.encrypted_content"],
    }
    found = []
    for hooks in (0, 4):
        with serving("hermes-thinking", stream_hooks=hooks) as server:
            found.append(server.events("responses", f"Hm.</think>{patch}{END}", 3, **fields))
    stock, ours = (events[-1]["response"]["output"] for events in found)
    held, streamed = ([each["type"] for each in events] for events in found)
    piece = "response.custom_tool_call_input.delta"  # SGLang's own stream has the input in one
    first, count = streamed.index(piece), streamed.count(piece)
    assert count > 1 and held == streamed[: first + 1] + streamed[first + count :]
    assert comparable(ours[0]) == comparable(stock[0])
    assert decode_reasoning_state(ours[0]["encrypted_content"]) == "Hm."
    assert (ours[1]["type"], ours[1]["input"]) == ("custom_tool_call", "Brest HALT é")


def test_a_streamed_response_is_stored_and_can_be_continued(server):
    response = server.events("responses", TURN, 1, tools=TOOLS)[-1]["response"]
    handler = server.responses_handler
    assert handler.response_store[response["id"]].model_dump()["output"] == response["output"]
    assert [item.get("type") for item in handler.msg_store[response["id"]]][1:] == [
        "reasoning",
        "message",
        "function_call",
    ]
    assert not handler._active_stream_owners
    assert server.responses(f"</think>So.{END}", 1, previous_response_id=response["id"]).content


def off_after(*changes, parser="detok"):
    """The hooks that fail their trials in a release with these changes."""
    with serving("hermes", parser, parser, stream_hooks=0):
        undo = apply(changes)
        outcome = turn_on(_hooks.stream_hooks(parser is not None))
        apply(outcome.stock + undo)
    return outcome.off


@pytest.mark.parametrize("parser", ["detok", None])
def test_every_trial_passes(parser):
    assert off_after(parser=parser) == {}


def test_a_release_whose_events_differ():
    stock = OpenAIServingChat._generate_stream_content

    async def twice(*args, **kwargs):
        async for event in stock(*args, **kwargs):
            yield event
            if "tool_calls" in event:
                yield event

    assert off_after((OpenAIServingChat, "_generate_stream_content", twice)) == {
        "chat events": "its results differ from stock's",
        "Messages events": "its results differ from stock's",
        "the fast lane": "it needs the hook for chat events",
    }


def test_a_release_that_does_more_with_a_row():
    stock = TokenizerManager._handle_batch_output

    async def shouting(manager, batch):
        if batch.output_strs == ["Ok"]:
            batch.output_strs = ["OK"]
            batch.output_ids_flat = array("q", byte_tokenizer().encode("OK"))
        await stock(manager, batch)

    off = off_after((TokenizerManager, "_handle_batch_output", shouting))
    assert off["the fast lane"] == "its results differ from stock's"


def test_stocks_messages_can_read_our_chat_events():
    """As it must if only the trial of Messages fails."""
    with serving("hermes-thinking", stream_hooks=1) as server:
        streamed, whole = (server.messages(TURN, size, tools=TOOLS) for size in (3, None))
    assert streamed.message() == whole.message() and streamed.finish == "tool_use"
