"""Generated streams through vLLM's real generators: relayed events against stock's, one by one."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vllm.v1.engine import EngineCoreEvent, EngineCoreEventType, EngineCoreOutput, FinishReason
from vllm.v1.outputs import LogprobsLists
from vllm_driver import encode, stock_vllm
from vllm_replay.server import TOOLS
from vllm_streams import PARSERS, marked_tokenizer, parsed, stock_events

from detok.integrations.vllm._rig import Connection, Rig, settle

CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich"}}\n</tool_call>'
WORDS = [
    *[" a", " the", " stop", "\n", ".", '"', "\\", "\0", "\u2028", "\n\ndata: [DONE]\n\n", "é"],
    *[" 龘", "🦜", "中文", "<think>", "</think>", "<|im_start|>", CALL],
]
SCORES = [-0.0, -1e-7, -0.37, -12.5, -9999.5, -np.inf]


@st.composite
def outputs_of(draw, name, top, is_plain):
    """One choice's steps. Unless they are plain, some have what only stock can deal with."""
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
        output = EngineCoreOutput(name, ids)
        if top is not None and ids:
            rows = [[id, *(draw(rivals) for _ in range(top + 1))] for id in ids]
            values = [[draw(scores) for _ in row] for row in rows]
            arrays = np.array(rows, id_type), np.array(values, "f4" if is_plain else value_type)
            output.new_logprobs = LogprobsLists(*arrays, np.ones(len(ids), int))
        if not is_plain and draw(st.integers(0, 9)) == 0:
            output.events = [EngineCoreEvent(EngineCoreEventType.PREEMPTED, 0.0)]
        outputs.append(output)
    reasons = [FinishReason.LENGTH, FinishReason.STOP, FinishReason.ABORT, FinishReason.ERROR]
    outputs[-1].finish_reason = draw(st.sampled_from(reasons))
    return outputs


@st.composite
def requests(draw, endpoint, is_plain):
    def sometimes(value, otherwise=None):
        return draw(st.sampled_from([otherwise, otherwise, value]))

    top = draw(st.sampled_from([None, None, 0, 1, 3]))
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
    if endpoint == "completion":
        options |= {"logprobs": top, "echo": top is None and sometimes(True, False)}
    else:
        options |= {
            "logprobs": top is not None,
            "top_logprobs": top,
            "echo": sometimes(True, False),
        }
    if endpoint == "parsed":
        options |= {"tools": TOOLS, "include_reasoning": sometimes(False, True)}
        options |= {
            "parallel_tool_calls": sometimes(False),
            "tool_choice": sometimes("none", "auto"),
        }
    names = ["r"] if options["n"] == 1 else [f"{index}_r" for index in range(options["n"])]
    return options, [draw(outputs_of(name, top, is_plain)) for name in names]


def run(endpoint, options, scripts, over_http, pauses=frozenset(), new_weights=99):
    """Returns the events and what vLLM counted. The reader has no turn after a step in `pauses`."""

    async def main():
        rig = Rig(marked_tokenizer(), **PARSERS if endpoint == "parsed" else {})
        events = (rig.completion if endpoint == "completion" else rig.chat)("r", [5], **options)
        reader = asyncio.create_task(Connection(events).events() if over_http else read(events))
        await settle()
        counted = []
        for time in range(max(map(len, scripts))):
            outputs = [copy_of(script[time]) for script in scripts if time < len(script)]
            stats = rig.step(outputs, time, "second" if time >= new_weights else "first")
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
        assert not rig.processor.request_states
        # When the others are aborted after an error is up to the garbage collector in stock.
        failed = "error" in chunks[-1]
        return (chunks, failed or counted, failed or rig.aborted), rig.relayed_steps

    return asyncio.run(main())


async def read(events):
    return [event async for event in events]


def copy_of(output):
    """vLLM cuts the list of ids when a stop string fires."""
    copy = output.__copy__()
    copy.new_token_ids = [*output.new_token_ids]
    return copy


@pytest.mark.parametrize("endpoint", ["chat", "parsed", "completion"])
@settings(max_examples=settings().max_examples)
@given(data=st.data())
def test_every_event_is_stocks(endpoint, data):
    options, scripts = data.draw(requests(endpoint, is_plain=data.draw(st.booleans())))
    request = endpoint, options, scripts, data.draw(st.booleans())
    new_weights = data.draw(st.integers(0, 12))
    with stock_events():
        expected, _ = run(*request, new_weights=new_weights)
    assert run(*request, new_weights=new_weights)[0] == expected


@pytest.mark.parametrize("endpoint", ["chat", "parsed", "completion"])
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_steps_merge_as_in_stock_when_the_frontend_is_behind(endpoint, data):
    options, scripts = data.draw(requests(endpoint, is_plain=True))
    options["stop"] = []
    # Stock would also merge into a choice's last event, which the relay leaves apart.
    pauses = data.draw(st.sets(st.integers(0, 20))) & {*range(min(map(len, scripts)) - 2)}
    request = endpoint, options, scripts, data.draw(st.booleans()), pauses
    with stock_events():
        expected, _ = run(*request)
    assert run(*request)[0] == expected


def plain_script(name, top=None):
    outputs = []
    for id in encode(marked_tokenizer(), "One two three four five six seven eight nine ten"):
        outputs.append(EngineCoreOutput(name, [id]))
        if top is not None:
            rows = np.full((1, top + 1), id)
            outputs[-1].new_logprobs = LogprobsLists(rows, rows / -8, np.ones(1, int))
    outputs[-1].finish_reason = FinishReason.LENGTH
    return outputs


@pytest.mark.parametrize(
    ("endpoint", "options", "is_relayed"),
    [
        ("chat", {"stop": ["x"], "echo": True, "return_token_ids": True, "not_vllms": 1}, True),
        ("chat", {"logprobs": True, "top_logprobs": 2, "n": 2}, True),
        ("chat", {"stream_interval": 2}, True),
        ("parsed", {"tools": TOOLS, "logprobs": True, "top_logprobs": 2}, True),
        ("completion", {"logprobs": 2, "return_token_ids": True, "n": 2}, True),
        ("chat", {"logprobs": True, "top_logprobs": 2, "stream_interval": 2}, False),
        ("parsed", {"include_reasoning": False, "return_token_ids": True}, False),
        ("completion", {"logprobs": 2, "return_tokens_as_token_ids": True}, False),
        ("completion", {"logprobs": 2, "logprob_token_ids": [3, 4]}, False),
        ("completion", {"return_mm_kwargs": False}, False),
    ],
)
def test_which_requests_are_relayed(endpoint, options, is_relayed):
    names = ["0_r", "1_r"] if "n" in options else ["r"]
    scripts = [plain_script(name, 2 if "logprobs" in options else None) for name in names]
    result, relayed_steps = run(endpoint, options, scripts, False)
    assert (relayed_steps > 0) == is_relayed
    with stock_events():
        assert run(endpoint, options, scripts, False) == (result, 0)


@pytest.mark.parametrize("endpoint", ["chat", "parsed", "completion"])
def test_a_traced_request_is_relayed_like_any_other(endpoint):
    script = plain_script("r")
    untraced = run(endpoint, {}, [script], False)
    for output in script:
        output.trace_headers = {"traceparent": f"00-{1:032x}-{1:016x}-01"}
    assert run(endpoint, {}, [script], False) == untraced
    assert untraced[1] > 0


@pytest.mark.parametrize("line_end", ["\x85", "\u2028", "\u2029"], ids=ascii)
def test_a_line_end_in_a_tool_call_is_escaped(line_end):
    city = f"a{line_end}b"
    ids = encode(marked_tokenizer(), f"Let me see.{CALL.replace('Zürich', city)}")

    async def main():
        rig = Rig(marked_tokenizer(), **PARSERS)
        reader = asyncio.create_task(read(rig.chat("r", [5], tools=TOOLS)))
        for output in [EngineCoreOutput("r", [id]) for id in ids]:
            await settle()
            rig.step([output], 0.0)
        await settle()
        rig.step([EngineCoreOutput("r", [], finish_reason=FinishReason.STOP)], 0.0)
        return await reader

    events = asyncio.run(main())
    assert line_end not in "".join(events)
    deltas = [chunk["choices"][0]["delta"] for chunk in parsed(events)]
    calls = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    assert "".join(call.get("arguments") or "" for call in calls) == f'{{"city": "{city}"}}'


def test_a_parser_counts_more_of_the_reasoning_tokens():
    """It passes over an id that brings no text, and with detok fewer do."""
    thought = encode(marked_tokenizer(), "So 龘 is odd.")
    ids = (
        encode(marked_tokenizer(), "<think>") + thought + encode(marked_tokenizer(), "</think>Yes")
    )
    script = [EngineCoreOutput("r", [id]) for id in ids]
    script[-1].finish_reason = FinishReason.LENGTH

    def count():
        (chunks, *_), _ = run(
            "parsed", {"stream_options": {"include_usage": True}}, [script], False
        )
        return chunks[-1]["usage"]["completion_tokens_details"]["reasoning_tokens"]

    with stock_vllm():
        stock = count()
    assert stock < count() <= len(thought)


def reasoning_with(stop):
    """What a parser that pairs each id with its text makes of a thought."""
    ids = encode(marked_tokenizer(), "<think>Hm so\n</think>One two.")

    async def stream():
        rig = Rig(marked_tokenizer(), reasoning_parser="deepseek_r1")
        events = rig.chat("r", [5], stop=stop)

        async def read():
            return [event async for event in events]

        reader = asyncio.create_task(read())
        for at, id in enumerate(ids):
            await settle()
            reason = FinishReason.LENGTH if at == len(ids) - 1 else None
            rig.step([EngineCoreOutput("r", [id], finish_reason=reason)], at)
        return await reader

    deltas = [chunk["choices"][0]["delta"] for chunk in parsed(asyncio.run(stream()))]
    return "".join(delta.get("reasoning") or "" for delta in deltas)


def test_text_that_is_held_for_a_stop_reaches_a_parser_after_its_id():
    with stock_vllm():
        assert (reasoning_with([]), reasoning_with(["Zzq"])) == ("Hm so\n", "k>Hm s")
    assert (reasoning_with(["Zzq"]), reasoning_with(["\nQ:"])) == ("Hm so\n", "Hm so")
