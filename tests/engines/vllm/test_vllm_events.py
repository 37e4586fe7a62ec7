"""Generated streams through vLLM's real generators: detok's events against stock's, one by one."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vllm.v1.engine import EngineCoreEvent, EngineCoreEventType, EngineCoreOutput, FinishReason
from vllm.v1.outputs import LogprobsLists
from vllm_driver import BEFORE_0_35, encode, stock_vllm
from vllm_replay.server import TOOLS
from vllm_streams import (
    CALL,
    PARSERS,
    Connection,
    Frontend,
    marked_tokenizer,
    parsed,
    read,
    replayed,
    settle,
    stock_events,
)

from detok.integrations._common._socket import lanes

ENDPOINTS = ["chat", "parsed chat", "completions", "messages", "parsed messages"]
WORDS = [
    *[" a", " the", " stop", "\n", ".", '"', "\\", "\0", "\u2028", "\n\ndata: [DONE]\n\n", "é"],
    *[" 龘", "🦜", "中文", "<think>", "</think>", "<|im_start|>", CALL],
]
SCORES = [-0.0, -1e-7, -0.37, -12.5, -9999.5, -np.inf]
SERVER = {"system_fingerprint": "print", "enable_prompt_tokens_details": True}


@st.composite
def outputs_of(draw, name, top, is_plain, shares_strings):
    """One choice's steps. Unless they are plain, some are empty or have odd logprobs."""
    tokenizer = marked_tokenizer()
    words = draw(st.lists(st.sampled_from(WORDS), min_size=4, max_size=14))
    left = encode(tokenizer, "".join([*words, " end"]))
    rivals = st.sampled_from([*left, *encode(tokenizer, "龘靐")])
    id_type, value_type = draw(st.sampled_from([("i4", "f4"), ("i8", "f8"), ("i4", "f2")]))
    scores = st.sampled_from(SCORES if is_plain else [*SCORES * 9, np.nan, np.inf])
    outputs = []
    while left:
        size = draw(st.sampled_from([1, 1, 1, 2, 5] + [0] * (not is_plain)))
        ids, left = left[:size], left[size:]
        output, lists = EngineCoreOutput(name, ids), None
        if top is not None and ids:
            rows = [
                [id, *(draw(rivals) if shares_strings else id for _ in range(top + 1))]
                for id in ids
            ]
            values = [[draw(scores) for _ in row] for row in rows]
            arrays = np.array(rows, id_type), np.array(values, "f4" if is_plain else value_type)
            lists = LogprobsLists(*arrays, np.ones(len(ids), int))
        if not is_plain and draw(st.integers(0, 9)) == 0:
            output.events = [EngineCoreEvent(EngineCoreEventType.PREEMPTED, 0.0)]
        outputs.append((output, lists))
    reasons = [FinishReason.LENGTH, FinishReason.STOP, FinishReason.ABORT, FinishReason.ERROR]
    outputs[-1][0].finish_reason = draw(st.sampled_from(reasons))
    return outputs


@st.composite
def requests(draw, endpoint, is_plain):
    def sometimes(value, otherwise=None):
        return draw(st.sampled_from([otherwise, otherwise, value]))

    top = draw(st.sampled_from([None, None, 0, 1, 3]))
    if "messages" in endpoint:
        options = {"stop": sometimes([" stop", "rich"], []), "max_tokens": 99}
        options |= {"tools": TOOLS, "tool_choice": "auto"} if "parsed" in endpoint else {}
        return options, [draw(outputs_of("r", None, is_plain, True))]
    usage = {"include_usage": draw(st.booleans()), "continuous_usage_stats": draw(st.booleans())}
    options = {
        "n": draw(st.sampled_from([1, 1, 2, 3])),
        "stop": sometimes([" stop", "龘"], []),
        "min_tokens": sometimes(6, 0),
        "max_tokens": 99,
        "include_stop_str_in_output": sometimes(True, False),
        "skip_special_tokens": sometimes(False, True),
        "return_token_ids": sometimes(True),
        "return_weight_versions": sometimes(True, False),
        "stream_interval": sometimes(3),
        "stream_options": usage,
    }
    if endpoint == "completions":
        options |= {"logprobs": top, "echo": top is None and sometimes(True, False)}
    else:
        options |= {
            "logprobs": top is not None,
            "top_logprobs": top,
            "echo": sometimes(True, False),
        }
    if "parsed" in endpoint:
        options |= {"tools": TOOLS, "include_reasoning": sometimes(False, True)}
        options |= {
            "parallel_tool_calls": sometimes(False),
            "tool_choice": sometimes("none", "auto"),
        }
    names = ["r"] if options["n"] == 1 else [f"{index}_r" for index in range(options["n"])]
    shares_strings = not (BEFORE_0_35 and endpoint == "completions")  # a documented difference
    return options, [draw(outputs_of(name, top, is_plain, shares_strings)) for name in names]


def run(endpoint, options, scripts, over_http, pauses=frozenset(), new_weights=99):
    """Returns the events with what vLLM counted, and whether each of the two tiers was used.

    The reader has no turn after a step in `pauses`.
    """

    async def main():
        frontend = Frontend(PARSERS if "parsed" in endpoint else None, **SERVER)
        events = frontend.stream(endpoint.removeprefix("parsed "), **options)
        is_ours = events in lanes
        reader = asyncio.create_task(Connection(events).events() if over_http else read(events))
        await settle()
        counted = []
        for time in range(max(map(len, scripts))):
            outputs = [copy_of(script[time]) for script in scripts if time < len(script)]
            stats = frontend.step(outputs, time, "second" if time >= new_weights else "first")
            ended = [each.num_generation_tokens for each in stats.finished_requests]
            counted += [
                stats.num_generation_tokens,
                sorted(stats.inter_token_latencies_iter),
                ended,
            ]
            if time not in pauses:
                await settle()
        chunks = parsed(await asyncio.wait_for(reader, 30))
        await settle()
        assert not frontend.processor.request_states
        # When the others are aborted after an error is up to the garbage collector in stock.
        failed = "error" in chunks[-1]
        return (chunks, failed or counted, failed or frontend.aborted), (
            is_ours,
            frontend.lane_steps > 0,
        )

    return asyncio.run(main())


def copy_of(step):
    """vLLM cuts the list of ids when a stop string fires."""
    output, lists = step
    copy = output.__copy__()
    copy.new_token_ids = [*output.new_token_ids]
    return copy, lists


def by_choice(result):
    """The lane does not wait for another choice's first or last event, so the order may differ."""
    chunks, *rest = result
    return sorted(chunks, key=lambda chunk: (chunk.get("choices") or [{}])[0].get("index", 9)), rest


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@settings(max_examples=settings().max_examples * 2 // 3)
@given(data=st.data())
def test_every_event_is_stocks(endpoint, data):
    options, scripts = data.draw(requests(endpoint, is_plain=data.draw(st.booleans())))
    request = endpoint, options, scripts, data.draw(st.booleans())
    new_weights = data.draw(st.integers(0, 12))
    with stock_events():
        expected, _ = run(*request, new_weights=new_weights)
    result, _ = run(*request, new_weights=new_weights)
    if "error" in expected[0][-1] and len(scripts) > 1:  # the others stop where they are
        assert result[0][-1] == expected[0][-1]
    else:
        assert by_choice(result) == by_choice(expected)


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_steps_merge_as_in_stock_when_the_frontend_is_behind(endpoint, data):
    options, scripts = data.draw(requests(endpoint, is_plain=True))
    for script in scripts:
        script[-1][0].finish_reason = FinishReason.STOP
    request = (
        endpoint,
        options,
        scripts,
        data.draw(st.booleans()),
        data.draw(st.sets(st.integers(0, 20))),
    )
    with stock_events():
        expected, _ = run(*request)
    assert by_choice(run(*request)[0]) == by_choice(expected)


def without_blanks(value):
    if isinstance(value, dict):
        return {key: without_blanks(it) for key, it in value.items() if it not in (None, [])}
    return [*map(without_blanks, value)] if isinstance(value, list) else value


@pytest.mark.parametrize("endpoint", ["responses", "parsed responses"])
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_responses_has_stocks_events_less_their_blank_fields(endpoint, data):
    words = data.draw(st.lists(st.sampled_from(WORDS[:14]), min_size=1, max_size=6))
    text = f"<think>So{words[0]}</think>A{''.join(words)}" + CALL * data.draw(st.integers(0, 2))
    ids, size = encode(marked_tokenizer(), text), data.draw(st.sampled_from([1, 1, 2]))
    script = [(EngineCoreOutput("r", ids[at : at + size]), None) for at in range(0, len(ids), size)]
    script[-1][0].finish_reason = data.draw(
        st.sampled_from([FinishReason.STOP, FinishReason.LENGTH])
    )
    options = {
        "tools": [{"type": "function", **TOOLS[0]["function"]}],
        "stop": data.draw(st.sampled_from([[], [" stop"]])),
        "parallel_tool_calls": data.draw(st.booleans()),
        "include_reasoning": data.draw(st.booleans()),
    }
    request = endpoint, options, [script], data.draw(st.booleans())
    with stock_events():
        (expected, *counted), _ = run(*request)
    (events, *our_counted), (is_ours, _) = run(*request)
    assert (without_blanks(events), our_counted) == (without_blanks(expected), counted)
    assert is_ours


def plain_script(name, top=None):
    outputs = []
    for id in encode(marked_tokenizer(), "One two three four five six seven eight nine ten"):
        rows = np.full((1, (top or 0) + 1), id)
        lists = None if top is None else LogprobsLists(rows, rows / -8, np.ones(1, int))
        outputs.append((EngineCoreOutput(name, [id]), lists))
    outputs[-1][0].finish_reason = FinishReason.LENGTH
    return outputs


BOTH, FIRST, NEITHER = (True, True), (True, False), (False, False)


@pytest.mark.parametrize(
    ("endpoint", "options", "tiers"),
    [
        ("chat", {"stop": ["x"], "echo": True, "return_token_ids": True, "not_vllms": 1}, BOTH),
        ("chat", {"logprobs": True, "top_logprobs": 2, "n": 2}, BOTH),
        ("chat", {"logprobs": True, "top_logprobs": 100}, BOTH),
        ("parsed chat", {"tools": TOOLS, "logprobs": True, "top_logprobs": 2}, BOTH),
        ("parsed messages", {"tools": TOOLS}, BOTH),
        ("completions", {"logprobs": 2, "return_token_ids": True, "n": 2}, BOTH),
        ("chat", {"logprobs": True, "top_logprobs": 2, "stream_interval": 2}, FIRST),
        ("parsed chat", {"include_reasoning": False, "return_token_ids": True}, NEITHER),
        ("completions", {"logprobs": 2, "return_tokens_as_token_ids": True}, NEITHER),
        ("completions", {"logprobs": 2, "logprob_token_ids": [3, 4]}, NEITHER),
        ("completions", {"echo": True}, NEITHER),
        ("responses", {"enable_response_messages": True}, NEITHER),
        ("parsed responses", {"tools": [{"type": "custom", "name": "sql"}]}, NEITHER),
    ],
)
def test_which_tiers_a_request_takes(endpoint, options, tiers):
    names = ["0_r", "1_r"] if "n" in options else ["r"]
    scripts = [plain_script(name, 2 if "logprobs" in options else None) for name in names]
    result, used = run(endpoint, options, scripts, True)
    assert used == tiers
    with stock_events():
        assert run(endpoint, options, scripts, True) == (result, NEITHER)


def test_each_request_of_a_step_gets_its_own_logprobs():
    """Between two that take the lane stand one that is left to stock, and one with no logprobs."""
    scored = {"logprobs": True, "top_logprobs": 1}
    requests = [scored, scored | {"return_tokens_as_token_ids": True}, {}, scored]

    async def main():
        frontend = Frontend()
        connections = [
            Connection(frontend.stream("chat", str(at), **each)) for at, each in enumerate(requests)
        ]
        for time in range(6):
            await settle()
            step = []
            for at, options in enumerate(requests):
                rows = np.full((at % 3 + 1, 2), 300 + at)
                lists = LogprobsLists(rows, np.full(rows.shape, -at - time / 8), np.ones(len(rows)))
                reason = FinishReason.LENGTH if time == 5 else None
                output = EngineCoreOutput(str(at), rows[:, 0].tolist(), finish_reason=reason)
                step.append((output, lists if options else None))
            frontend.step(step)
        return [(parsed(await each.events()), each.direct_writes) for each in connections]

    results = asyncio.run(main())
    assert [writes for _, writes in results] == [4, 0, 4, 4]
    for at in (0, 1, 3):
        rows = [chunk["choices"][0]["logprobs"]["content"] for chunk in results[at][0][1:]]
        expected = [[-at - time / 8] * (at % 3 + 1) for time in range(6)]
        assert [[each["logprob"] for each in row] for row in rows] == expected


def test_a_subclass_that_replaces_a_method_is_left_to_stock(monkeypatch):
    from vllm.entrypoints.openai.chat_completion import serving

    class Shouting(serving.OpenAIServingChat):
        def _create_chat_logprobs(self, *args, **kwargs):
            raise NotImplementedError

    assert Frontend().stream("chat") in lanes
    monkeypatch.setattr(serving, "OpenAIServingChat", Shouting)
    assert Frontend().stream("chat") not in lanes


def joined(chunks, field):
    return "".join(chunk["choices"][0]["delta"].get(field) or "" for chunk in chunks)


@pytest.mark.parametrize("line_end", ["\x85", "\u2028", "\u2029"], ids=ascii)
def test_a_line_end_in_a_tool_call_is_escaped(line_end):
    city = f"a{line_end}b"
    ids = encode(marked_tokenizer(), f"Let me see.{CALL.replace('Zürich', city)}")

    async def main():
        frontend = Frontend(PARSERS)
        reader = asyncio.create_task(read(frontend.stream("chat", tools=TOOLS)))
        for output in [EngineCoreOutput("r", [id]) for id in ids]:
            await settle()
            frontend.step([output])
        frontend.step([EngineCoreOutput("r", [], finish_reason=FinishReason.STOP)])
        return await reader

    events = asyncio.run(main())
    assert line_end not in "".join(events)
    deltas = [chunk["choices"][0]["delta"] for chunk in parsed(events)]
    calls = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    assert "".join(call.get("arguments") or "" for call in calls) == f'{{"city": "{city}"}}'


def test_a_parser_counts_more_of_the_reasoning_tokens():
    """It passes over an id that brings no text, and with detok fewer do."""
    thought = encode(marked_tokenizer(), "So 龘 is odd.")
    ids = encode(marked_tokenizer(), "<think>So 龘 is odd.</think>Yes")

    def count():
        usage = {"stream_options": {"include_usage": True}}
        chunks = replayed(Frontend(PARSERS), "chat", ids, FinishReason.LENGTH, **usage)
        return chunks[-1]["usage"]["completion_tokens_details"]["reasoning_tokens"]

    with stock_vllm():
        stock = count()
    assert stock < count() <= len(thought)


@pytest.mark.parametrize("left_to_stock", [{}, {"routed_experts_prompt_start": 1}])
@pytest.mark.parametrize(
    ("stop", "reasoning", "content"),
    [
        (" the final answer is", "So I give the final answer", "42\nThen"),
        (">So we", "So I give the final answer", "42\nThen"),
        ("answer</think>42\nQ:", "So I give the final answer", "42\nThen"),
        (" the final", "So I give", ""),
        ("\nTh", "So I give the final answer", "42"),
    ],
)
def test_a_parser_gets_each_id_with_its_text(stop, reasoning, content, left_to_stock):
    ids = encode(marked_tokenizer(), "<think>So I give the final answer</think>42\nThen")
    frontend = Frontend(("deepseek_r1", None))
    chunks = replayed(frontend, "chat", ids, FinishReason.LENGTH, stop=[stop], **left_to_stock)
    assert (joined(chunks, "reasoning"), joined(chunks, "content")) == (reasoning, content)
