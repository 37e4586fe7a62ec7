"""A format beside the request's other options and the other ways to feed it."""

import asyncio
import copy
import pickle

import pytest
from formats.model_output import SPELLINGS, Message, message_of
from formats.outcomes import NOW, TIDE, TOOLS, Broken, calls_text, check, joined, read, read_ids
from formats.stand_ins import stand_in

import detok

VOCAB, encode = stand_in("qwen3_xml")
MODEL = SPELLINGS["qwen3_xml"]
MESSAGE = Message("Hm.", "Ok.", [TIDE, NOW])
PROMPT, IDS = encode(MODEL.prompt), encode(MODEL.write(MESSAGE))
OPTIONS = {"format": "auto", "tools": TOOLS}
FUNCTIONS = [tool["function"] for tool in TOOLS]


def new(**options):
    return detok.Detokenizer(VOCAB, PROMPT, **OPTIONS | options)


@pytest.mark.parametrize(
    "tools",
    [
        TOOLS,
        tuple(TOOLS),
        [{"type": "function", **function} for function in FUNCTIONS],
        [{"name": each["name"], "input_schema": each["parameters"]} for each in FUNCTIONS],
        [{"type": "web_search"}, {"type": "custom", "custom": {"name": "grep"}}, *TOOLS],
        [TOOLS[0], {"type": "function", "function": {"name": "now"}}],
    ],
    ids=["chat", "tuple", "responses", "messages", "built-in", "no parameters"],
)
def test_the_forms_of_tools(tools):
    output = calls_text("qwen3_xml", TIDE) + "<function=now></function>"
    check("qwen3_xml", output, TIDE, NOW, tools=tools)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"format": "qwen"}, ValueError, "qwen3_xml"),
        ({"format": 7}, TypeError, "format"),
        ({"sections": {"r": ("<", ">")}}, ValueError, "sections"),
        ({"stop_after": "a"}, ValueError, "stop_after"),
        ({"start_in": "tool_name"}, ValueError, "tool_name"),
        ({"stop_in": "thinking"}, ValueError, "thinking"),
        ({"tools": "tide"}, TypeError, "tools"),
        ({"tools": TOOLS[0]}, TypeError, "tools"),
        ({"tools": ["tide"]}, TypeError, "tool"),
        ({"format": None}, ValueError, "format"),
    ],
    ids=repr,
)
def test_bad_options_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        new(**options)


def test_auto_on_a_vocabulary_with_no_format_lists_the_names():
    with pytest.raises(ValueError) as caught:
        detok.Detokenizer(detok.Vocab([b"a"]), format="auto")
    assert all(name in str(caught.value) for name in detok.FORMATS)


def test_a_request_has_no_format_unless_it_asks():
    assert detok.Detokenizer(VOCAB).update(encode("<function=now>")) == "<function=now>"


def test_update_gives_the_content_alone():
    request = new()
    assert "".join(map(request.update, IDS)) == "Ok."


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_markup_stays_out_when_special_tokens_are_shown(spelling):
    model = SPELLINGS[spelling]
    output = model.write(Message(calls=[TIDE]))
    check(spelling, output, TIDE, prompt=model.prompt, skip_special_tokens=False)


def test_a_special_token_that_is_not_of_the_format_follows_the_options():
    vocab = detok.Vocab([b"a", b"<pad>", b"<think>", b"</think>"], special_ids=[1, 2, 3])
    for options, text in ({}, "a"), ({"keep_special": ["<pad>"]}, "<pad>a"):
        message = read_ids(vocab, [2, 1, 0, 3, 1, 0], format="hermes", **options)
        assert (message.reasoning, message.content) == (text, text)


def test_stop_strings_count_in_the_sections_of_stop_in():
    output = "<think>a#b</think>c#d"
    call = ("tide", {"port": "e#f"})
    check("hermes", output, reasoning="a#b", content="c", stop="#")
    check("hermes", output, reasoning="a", stop="#", stop_in=["reasoning", "content"])
    check("hermes", calls_text("hermes", call) + "g#h", call, content="g", stop="#")
    check(
        "hermes",
        output + calls_text("hermes", call),
        Broken("tide", '{"port": "e'),
        reasoning="a#b",
        content="c#d",
        stop="#",
        stop_in="tool_call",
    )


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_stop_string_does_not_see_markup(spelling):
    model = SPELLINGS[spelling]
    stop = ["\n", "<", ">", "[", "assistant", "name", "{", "tide"]
    check(spelling, model.write(Message(calls=[TIDE])), TIDE, prompt=model.prompt, stop=stop)


def test_a_stop_may_begin_in_the_newlines_that_a_marker_drops():
    check("hermes", "<think>a</think>\n\nQ: b", reasoning="a", stop="\nQ:")
    check("hermes", "<think>a</think>\n\nb\n\nc", reasoning="a", content="b", stop="\n\n")


@pytest.mark.parametrize(
    ("format", "text"),
    [("hermes", "a <tool_call> b"), ("glm", "a <tool_call> b c"), ("llama3", '{"a": "b"}')],
)
def test_a_stop_fires_in_what_turned_out_to_be_content(format, text):
    message = read(format, text + "# e", stop=text[-2:], finish="length")
    assert (message.content, message.finish_reason) == (text[:-2], "stop")


@pytest.mark.parametrize(
    ("start", "filler", "stop", "content"),
    [
        ("Hi", "\n", "\n\n", "Hi"),
        ("Hi", "\n", "i\n", "H"),
        ("Hi", "\n", "\n" * 20, "Hi"),
        ("", "\n", "\n\n", ""),
        ("<think></think>\n\n", " \n", "\n ", ""),
    ],
)
def test_a_stop_ends_a_runaway_of_white_space(start, filler, stop, content):
    message = read("hermes", start + filler * 100, stop=stop, finish="length")
    assert (message.content, message.finish_reason) == (content, "stop")
    assert message.id_ranges[-1][2] <= len(start) + max(len(stop), 9)


def test_white_space_with_no_stop_in_it_is_still_markup():
    output = "<think></think>" + "\n" * 20 + calls_text("hermes", NOW)
    check("hermes", output, NOW, stop="\n\n")
    check("hermes", "Hi" + "\n" * 20 + calls_text("hermes", NOW), NOW, content="Hi", stop="\nQ:")


def test_a_stop_string_does_not_make_a_draft_a_call():
    draft = "Maybe" + calls_text("hermes", NOW)
    check("hermes", f"<think>{draft}#", reasoning=draft, stop="#", stop_in="reasoning")


def test_a_stop_token_ends_the_turn():
    message = read("qwen3_xml", f"<think>{calls_text('qwen3_xml', NOW)}#a", stop_token_ids=[35])
    assert [(call.name, call.whole) for call in message.tool_calls] == [("now", True)]


def test_an_end_token_waits_for_min_tokens():
    request = detok.Detokenizer(VOCAB, format="auto", min_tokens=3)
    assert request.update(encode("a<|im_end|>bc<|im_end|>d")) == "abc"
    assert (request.finish_reason, request.num_tokens) == ("stop", 5)


def test_start_in_overrules_the_prompt():
    check(
        "hermes",
        "a</think>b",
        prompt="<think>So,",
        start_in="reasoning",
        reasoning="a",
        content="b",
    )
    check("hermes", "a", prompt="<think>", start_in="content", content="a")
    check("harmony", "a<|end|>", start_in="reasoning", reasoning="a")
    check("harmony", "a<|end|>", start_in="content", content="a")


def test_the_output_may_start_in_a_call():
    check("hermes", '{"name": "now"}</tool_call>', NOW, start_in="tool_call")
    check("mistral", "now[ARGS]{}", NOW, start_in="tool_call")
    check("qwen3_xml", "<function=now></function></tool_call>", NOW, start_in="tool_call")


def test_the_open_section_and_the_counts():
    vocab, encode = stand_in("mistral")
    request, sections = detok.Detokenizer(vocab, format="mistral", tools=TOOLS), []
    for text in "[THINK]", "ab[/THINK]", "c", "[TOOL_CALLS]now[ARGS]{":
        request.update(encode(text))
        sections.append(request.section)
    assert sections == ["reasoning", "content", "content", "tool_call"]
    counts = request.section_tokens
    assert set(counts) == {"content", "reasoning", "tool_call"}
    assert counts["reasoning"] == 3 and counts["tool_call"] >= 1


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_id_ranges_cover_the_ids_and_hold_each_sections_text(spelling):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    message = Message("Hm.", "" if model.one_call else "Ok.", [TIDE])
    output = model.write(message)
    ids = encode(output)
    ranges = detok.parse(vocab, ids + encode("more"), encode(model.prompt), **OPTIONS).id_ranges
    sections, starts, ends = zip(*ranges, strict=True)
    assert [0, *ends] == [*starts, len(ids)]
    assert all(start < end for _, start, end in ranges)
    for section, word in ("reasoning", "Hm."), ("content", "Ok."), ("tool_call", "tide"):
        texts = [vocab.decode(ids[start:end]) for name, start, end in ranges if name == section]
        assert any(word in text for text in texts) == (word in output)
    assert "tool_call" in sections


def test_id_ranges_give_a_draft_to_reasoning():
    draft = encode("Maybe" + calls_text("qwen3_xml", TIDE) + " no</think>")
    ranges = detok.parse(VOCAB, draft + encode("Ok."), PROMPT, **OPTIONS).id_ranges
    assert ranges == [("reasoning", 0, len(draft)), ("content", len(draft), len(draft) + 3)]


def test_parse_takes_the_requests_options_and_any_form_of_ids():
    message = detok.parse(VOCAB, b"ab#c", format="hermes", stop="#")
    assert (message.content, message.finish_reason) == ("ab", "stop")
    assert detok.parse(VOCAB, b"ab", format="hermes").finish_reason == "length"
    parsed = detok.parse(VOCAB, tuple(IDS), PROMPT, **OPTIONS)
    assert pickle.loads(pickle.dumps(parsed)) == parsed
    with pytest.raises(TypeError):
        detok.parse(VOCAB, "ab", format="hermes")


def test_a_batch_gives_each_rows_parts():
    requests, rows = [new(), detok.Detokenizer(VOCAB), new(max_tokens=2)], [[], [], []]
    finished = []
    for id in IDS:
        parts, ended = detok.update_batch(requests, [id, ord("a"), id], parts=True)
        finished += ended
        for row, more in zip(rows, parts, strict=True):
            row += more
    assert message_of(rows[0]) == MESSAGE
    assert joined(rows[1]) == [("content", 0, "a" * len(IDS))]
    assert joined(rows[2]) == [("reasoning", 0, "Hm")]
    assert finished == [2, 0]
    assert detok.update_batch([new()], [IDS]) == (["Ok."], [0])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_update_that_raises_changes_nothing(spelling):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    ids = encode(model.write(Message("Hm.", "", [TIDE])))
    request, parts = detok.Detokenizer(vocab, encode(model.prompt), **OPTIONS), []
    for at, id in enumerate(ids[:-1]):
        state = request.state()
        with pytest.raises(TypeError):
            request.update_parts([*ids[at:-1], None])
        with pytest.raises(TypeError):
            detok.update_batch([request, request], [ids[at:-1], [None]], parts=True)
        assert request.state() == state
        parts += request.update_parts(id)
    assert message_of(parts + request.update_parts(ids[-1])).calls == [TIDE]


def test_text_deltas_carry_the_parts():
    async def source():
        for id in IDS:
            yield [id]

    async def collect():
        return [delta async for delta in detok.atext_deltas(new(), source())]

    deltas = list(detok.text_deltas(new(), [[id] for id in IDS]))
    assert message_of([part for delta in deltas for part in delta.parts]) == MESSAGE
    assert "".join(delta.text for delta in deltas) == "Ok."
    assert deltas[-1].finish_reason == "stop"
    assert asyncio.run(collect()) == deltas


def test_a_request_resumes_with_another_max_tokens_but_no_other_format():
    request = new(max_tokens=50)
    parts = request.update_parts(IDS[:40])
    moved = detok.Detokenizer(VOCAB, resume=request.state(), max_tokens=500, **OPTIONS)
    assert message_of(parts + moved.update_parts(IDS[40:])) == MESSAGE
    for options in {"format": "hermes", "tools": TOOLS}, {"format": "auto"}, {}:
        with pytest.raises(ValueError, match="option"):
            detok.Detokenizer(VOCAB, resume=request.state(), **options)


def test_the_list_of_tools_is_left_as_it_was():
    tools = copy.deepcopy(TOOLS)
    new(tools=tools).update(IDS)
    assert tools == TOOLS
