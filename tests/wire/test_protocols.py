"""The three writers with a format: streamed equals whole, and each way to end."""

import json
import re

import pytest
from both_kernels import groupings
from chunks import AWKWARD, SECTIONS, vocab_of
from chunks import encode as encode_sections
from counted_memory import traced
from formats.model_output import SPELLINGS, Message, tool
from formats.random_messages import messages
from formats.stand_ins import stand_in
from hypothesis import given, settings
from hypothesis import strategies as st
from replies import AGENT_TOOLS, BODY_OF, CALLED, CUT, ENDED, WRITERS, Reply, reply_of, written

import detok

TOOLS = [tool("say", {"text": {"type": "string"}})]
CALL = '<tool_call>{"name": "say", "arguments": {"text": "a"}}</tool_call>'
SAY = ("say", {"text": "a"})
each_protocol = pytest.mark.parametrize("protocol", WRITERS)


def hermes(**options):
    return detok.Detokenizer(stand_in("hermes")[0], format="hermes", tools=TOOLS, **options)


def encode(text):
    return stand_in("hermes")[1](text)


def reply_to(protocol, output, finish_reason="stop", **options):
    return written(protocol, lambda: hermes(**options), encode(output), finish_reason)


def replies_to(spelling, message, split):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    prompt, groups = encode(model.prompt), split(encode(model.write(message)))

    def new_request():
        return detok.Detokenizer(vocab, prompt, format="auto", tools=message.tools)

    return {name: written(name, new_request, groups, "length")[0] for name in WRITERS}


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=10)
@given(st.data())
def test_a_random_message_comes_back_streamed_and_whole(spelling, data):
    message, model = data.draw(messages(spelling)), SPELLINGS[spelling]
    replies = replies_to(spelling, message, lambda ids: data.draw(groupings(ids)))
    for protocol, reply in replies.items():
        ending = (CALLED if message.calls else ENDED)[protocol]
        assert reply == Reply(message.reasoning, message.content, message.calls, ending)
        usual = "toolu_[0-9a-f]{24}" if protocol == "messages" else "call_[0-9a-f]{24}"
        made = "[a-zA-Z0-9]{9}" if model.format == "mistral" else usual
        for id, own in zip(reply.ids, model.call_ids(message), strict=True):
            assert id == own if own else re.fullmatch(made, id)
        assert len(set(reply.ids)) == len(reply.ids)


@each_protocol
@pytest.mark.parametrize(
    ("example", "shape"),
    [
        ((), "(call|toolu)_[0-9a-f]{24}"),
        ("op-a1B2", "op-[a-zA-Z0-9]{4}"),
        ("n7", "[a-zA-Z0-9]{2}"),
        ("#7", r"#\d\d?"),
    ],
)
def test_a_format_of_ones_own(protocol, example, shape):
    format = detok.Format(
        reasoning="<r>$text</r>",
        call='<call>{"name": "$name", "arguments": $json}</call>',
        id=example,
    )
    output = "<r>a</r>b" + '<call>{"name": "say", "arguments": {"text": "a"}}</call>' * 12
    reply, _ = written(
        protocol, lambda: detok.Detokenizer(detok.TEXT, format=format, tools=TOOLS), output, "stop"
    )
    assert reply == Reply("a", "b", [SAY] * 12, CALLED[protocol])
    assert len(set(reply.ids)) == 12 and all(re.fullmatch(shape, id) for id in reply.ids)


@pytest.mark.parametrize("spelling", ["hermes", "qwen3_xml", "gemma4"])
def test_model_text_stays_text(spelling):
    message = Message(AWKWARD, AWKWARD, [("say", {"text": AWKWARD})], TOOLS)
    for protocol, reply in replies_to(spelling, message, list).items():
        assert reply == Reply(AWKWARD, AWKWARD, message.calls, CALLED[protocol])


@each_protocol
@pytest.mark.parametrize("reason", ["length", "abort"])
@pytest.mark.parametrize("arguments", ["", '{"text": "b'])
def test_a_cut_call_is_marked_and_never_completed(protocol, reason, arguments):
    output = f'{CALL}<tool_call>{{"name": "say", "arguments": {arguments}'
    reply, body = reply_to(protocol, output, reason)
    cut = ("say", {} if protocol == "messages" else arguments or "{")  # "" could pass for {}
    assert reply == Reply(calls=[SAY, cut], ending=CUT[protocol])
    if protocol == "responses":
        assert [item["status"] for item in body["output"]] == ["completed", "incomplete"]
        assert body["incomplete_details"] == {"reason": "max_output_tokens"}


@each_protocol
def test_a_limit_after_a_whole_call_is_a_limit(protocol):
    reply, _ = reply_to(protocol, CALL + "more", max_tokens=len(encode(CALL)))
    assert reply == Reply(calls=[SAY], ending=CUT[protocol])


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_a_malformed_call_asks_no_client_to_run_any(protocol):
    reply, body = reply_to(
        protocol, '<tool_call>{"name": "say", "arguments": {"a" 1}}</tool_call>' + CALL
    )
    assert (len(reply.calls), reply.calls[1], reply.ending) == (2, SAY, ENDED[protocol])
    if protocol == "responses":
        assert [item["status"] for item in body["output"]] == ["incomplete", "completed"]


@each_protocol
@pytest.mark.parametrize(("before", "calls"), [("", []), (CALL, [SAY])])
def test_a_stop_string_is_not_the_end_of_a_turn(protocol, before, calls):
    reply, body = reply_to(protocol, before + "one. two", stop=".")
    ending = "stop_sequence" if protocol == "messages" else ENDED[protocol]
    assert reply == Reply(content="one", calls=calls, ending=ending)
    assert body.get("stop_sequence", ".") == "."


@each_protocol
def test_an_empty_reply(protocol):
    assert reply_to(protocol, "<|im_end|>", None)[0] == Reply(ending=ENDED[protocol])


def test_cut_text_is_an_incomplete_item():
    _, body = reply_to("responses", "<think>a</think>b", "length")
    assert [item["status"] for item in body["output"]] == ["completed", "incomplete"]


def test_usage():
    usages = [reply_to(name, "<think>ab</think>c<|im_end|>x")[1]["usage"] for name in WRITERS]
    assert usages == [
        {
            "prompt_tokens": 3,
            "completion_tokens": 6,
            "total_tokens": 9,
            "completion_tokens_details": {"reasoning_tokens": 3},
        },
        {
            "input_tokens": 3,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 6,
            "output_tokens_details": {"reasoning_tokens": 3},
            "total_tokens": 9,
        },
        {"input_tokens": 3, "output_tokens": 6, "output_tokens_details": {"thinking_tokens": 3}},
    ]


@each_protocol
def test_a_name_goes_out_before_its_arguments_and_those_as_they_come(protocol):
    writer = WRITERS[protocol](hermes())
    assert b'"say"' in writer.update(encode('<tool_call>{"name": "say", "arguments": {"text": "'))
    assert [b'"%c"' % id in writer.update(id) for id in b"xyz"] == [True] * 3


@each_protocol
def test_sections_and_no_sections(protocol):
    ids = encode_sections("<think>a</think>b")
    reply, _ = written(
        protocol, lambda: detok.Detokenizer(vocab_of(), sections=SECTIONS), ids, "stop"
    )
    assert reply == Reply("a", "b", ending=ENDED[protocol])
    reply, _ = written(protocol, lambda: detok.Detokenizer(vocab_of()), ids, "stop")
    assert reply == Reply(content="ab", ending=ENDED[protocol])


@pytest.mark.parametrize(
    ("protocol", "name"),
    [*((protocol, "tool_call") for protocol in WRITERS), ("responses", "x"), ("messages", "x")],
)
def test_a_section_that_the_protocol_cannot_hold(protocol, name):
    with pytest.raises(ValueError, match=f"no place for the section '{name}'.*Format"):
        WRITERS[protocol](detok.Detokenizer(vocab_of(), sections={name: ("[", "]")}))


@pytest.mark.parametrize("name", ["tool_call", "note"])
def test_parse_drops_no_section_in_silence(name):
    with pytest.raises(ValueError, match=f"no place for the section '{name}'.*Format"):
        detok.parse(vocab_of(), b"a[b]", sections={name: ("[", "]")})


@each_protocol
@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"request": None}, TypeError, "request must be"),
        ({"id": 1}, TypeError, "id must be"),
        ({"model": None}, TypeError, "model must be"),
        ({"prompt_tokens": -1}, ValueError, "prompt_tokens must not"),
    ],
)
def test_a_bad_option_is_named(protocol, options, error, words):
    with pytest.raises(error, match=words):
        WRITERS[protocol](**{"request": hermes(), **options})


@each_protocol
def test_a_writer_that_was_never_set_up_says_so(protocol):
    with pytest.raises(RuntimeError, match="__init__"):
        WRITERS[protocol].__new__(WRITERS[protocol]).update([])


@each_protocol
@pytest.mark.needs("_testcapi")
@pytest.mark.parametrize("stream", [True, pytest.param(False, marks=pytest.mark.fails_list_append)])
def test_a_failed_allocation_loses_nothing(protocol, stream):
    import _testcapi

    first, ids = encode("<think>a"), encode(f"b</think>c{CALL}<|im_end|>")
    reply_to(protocol, f"<think>a</think>c{CALL}")  # fills the caches
    moved = set()
    for number in range(0, 900, 3):
        request = hermes()
        writer = WRITERS[protocol](request, stream=stream)
        data = writer.update(first)
        _testcapi.set_nomemory(number, number + 1)
        try:
            rest = writer.update(ids)
        except MemoryError:
            rest = None
        finally:
            _testcapi.remove_mem_hooks()
        if rest is None:
            moved.add(request.finished)
            rest = writer.update(ids)
        body = BODY_OF[protocol](data + rest) if stream else json.loads(rest)
        assert reply_of(body) == Reply("ab", "c", [SAY], CALLED[protocol])
    assert moved == {False, True}


@pytest.mark.needs("_testcapi")
@pytest.mark.fails_list_append  # crashes Python 3.15: python/cpython#151818
def test_a_failed_allocation_loses_none_of_a_custom_tools_input():
    import _testcapi

    call = '<tool_call>{"name": "run_sql", "arguments": {"input": "a\\|nb\\|"c"}}</tool_call>'
    first, *later = map(encode, call.split("|"))
    for number in range(200):
        request = detok.Detokenizer(stand_in("hermes")[0], format="hermes", tools=AGENT_TOOLS)
        writer = WRITERS["responses"](request)
        data = writer.update(first)
        for ids in later:
            before, events = request.num_tokens, None
            _testcapi.set_nomemory(number, number + 1)
            try:
                events = writer.update(ids)
            except MemoryError:
                pass
            finally:
                _testcapi.remove_mem_hooks()
            data += events or writer.update(ids if request.num_tokens == before else [])
        body = BODY_OF["responses"](data + writer.update([], "stop"))
        assert reply_of(body).calls == [("run_sql", 'a\nb"c')]


@pytest.mark.parametrize("protocol", ["chat", "messages"])
def test_a_streamed_reply_keeps_no_history(protocol):
    writer, ids = WRITERS[protocol](hermes()), encode("Some text. " + CALL)
    writer.update(ids)
    with traced() as in_use:
        for _ in range(500):
            writer.update(ids)
        writer.update(encode('<tool_call>{"name": "say", "arguments": {"text": "'))
        for _ in range(500):
            writer.update([97] * 200)
        assert in_use() < 32 * 2**10
