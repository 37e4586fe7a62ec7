"""Tool calls: when they end, how they are read, and what becomes of those that cannot be."""

import json

import pytest
from both_kernels import KERNELS
from chunks import AWKWARD, SECTIONS, calls_of, encode, finish_of, message_of, opened, vocab_of

import detok
from detok.integrations.openai import ChatStream

CALL = '{"name": "f", "arguments": {"x": 1}}'
SENT = ("call", ("f", '{"x": 1}'))
NO_CLOSER = {"tool_call": ("<call>", None)}


def split_at_colon(text):
    return tuple(text.split(":", 1))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("sections", "ending", "reason", "finish"),
    [
        (SECTIONS, "</call>", None, None),
        (SECTIONS, "</call><call>", None, None),
        (NO_CLOSER, "<call>", None, None),
        (SECTIONS, "</call>", "stop", "tool_calls"),
        (SECTIONS, "</call>", "length", "length"),
        (SECTIONS, "<end>", "stop", "tool_calls"),
        (NO_CLOSER, "<end>", "stop", "tool_calls"),
        (NO_CLOSER, "", "length", "length"),
    ],
)
def test_a_call_is_sent_in_the_update_that_ends_it(kernel, sections, ending, reason, finish):
    _, chat = opened(kernel, sections=sections)
    chat.update([])
    assert {chat.update(id) for id in encode("<call>" + CALL)} == {b""}
    data = chat.update(encode(ending), reason)
    assert (message_of(data), finish_of(data)) == ([SENT], finish)


def test_calls_are_numbered_without_gaps_and_have_their_own_ids():
    ids = encode(f"<call>{CALL}</call><call>no</call><call></call><call>{CALL}</call>")
    calls = []
    for id, index in [("a", 0), ("a", 1), ("b", 0)]:
        chat = ChatStream(detok.Detokenizer(vocab_of(), sections=SECTIONS), id, "m", 1, index)
        data = chat.update(ids)
        assert message_of(data) == [SENT, ("content", "<call>no</call><call></call>"), SENT]
        calls += calls_of(data)
    assert [(call["index"], call["type"]) for call in calls] == [
        (0, "function"),
        (1, "function"),
    ] * 3
    assert len({call["id"] for call in calls}) == 6


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('{"arguments":{"a" :1.10, "b":1e999},"name":"f"}', '{"a" :1.10, "b":1e999}'),
        (' {\n"name" : "f" , "id": "}", "arguments" :\t{"name": "g"} }\n', '{"name": "g"}'),
        ('{"name": "f", "arguments": "{\\"a\\": 1}"}', '{"a": 1}'),
        ('{"name": "f", "arguments": "text"}', '"text"'),
        ('{"name": "f", "parameters": {"a": 1}}', '{"a": 1}'),
        ('{"name": "f"}', "{}"),
        ('{"name": "f", "arguments": null}', "{}"),
        ('{"name": "f", "arguments": ""}', "{}"),
        ('{"name": "f", "arguments": " "}', "{}"),
        ('{"name": "f", "arguments": ["\\ud800"]}', '["\\ud800"]'),
        (f'{{"name": "f", "arguments": [{"9" * 5000}]}}', f"[{'9' * 5000}]"),
        (
            json.dumps({"name": "f", "arguments": {"a": AWKWARD}}, ensure_ascii=False),
            json.dumps({"a": AWKWARD}, ensure_ascii=False),
        ),
    ],
    ids=range(12),
)
def test_the_default_parser_keeps_the_arguments_as_written(text, arguments):
    _, chat = opened(sections=SECTIONS)
    assert message_of(chat.update(encode(f"<call>{text}</call>"))) == [("call", ("f", arguments))]


@pytest.mark.parametrize(
    "text",
    [
        AWKWARD,
        CALL[:-1],
        CALL + CALL,
        f"[{CALL}]",
        "null",
        '{"name": "f", "args": {"x": 1}}',
        '{"name": 1, "arguments": {}}',
        '{"name": "", "arguments": {}}',
        '{"name": "f", "arguments": {"x": NaN}}',
        "[" * 5000,
    ],
    ids=range(10),
)
def test_text_that_is_no_call_goes_out_as_content(text, caplog):
    _, chat = opened(sections=SECTIONS)
    data = chat.update(encode(f"<call>{text}</call><end>"), "stop")
    assert (message_of(data), finish_of(data)) == ([("content", f"<call>{text}</call>")], "stop")
    assert not caplog.text


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "sections", [SECTIONS, NO_CLOSER, {"tool_call": ("[[", "]]")}, {"tool_call": (258, 259)}]
)
@pytest.mark.parametrize(
    "text", ["Use {0} and {1} tags.", "{0}\n\na\n{1}\n\nb", "{0}{1}{0}\n{1}\n", "a {0}", "{0}a{0}b"]
)
def test_a_call_that_fails_keeps_its_markers_and_newlines(kernel, sections, text):
    opener, closer = sections["tool_call"]
    if opener == 258:
        opener, closer = SECTIONS["tool_call"]
    if closer and text.startswith("{0}a{0}"):
        text = text.replace("a", "a{1}")  # an opener inside a section is no marker
    text = text.format(opener, closer or "")
    for groups in ([encode(text)], encode(text)):
        _, chat = opened(kernel, sections=sections)
        data = b"".join(map(chat.update, groups)) + chat.update([], "stop")
        assert (message_of(data), finish_of(data)) == ([("content", text)], "stop")


@pytest.mark.parametrize("arguments", ["", " ", "null"])
def test_a_parser_that_finds_no_arguments_gives_an_empty_object(arguments):
    _, chat = opened(parse=split_at_colon, sections=SECTIONS)
    assert message_of(chat.update(encode(f"<call>f:{arguments}</call>"))) == [("call", ("f", "{}"))]


def test_what_a_parser_returns_stays_text():
    _, chat = opened(parse=lambda text: (text, "\ud800" + text), sections=SECTIONS)
    data = chat.update(encode(f"<call>{AWKWARD}</call>"))
    assert message_of(data) == [("call", (AWKWARD, "\ud800" + AWKWARD))]


@pytest.mark.parametrize(
    ("parse", "logged"),
    [
        (lambda text: jsn.loads(text), "NameError"),  # noqa: F821
        (lambda text: 1 / 0, "ZeroDivisionError"),
        (lambda text: next(iter(())), "StopIteration"),
        (lambda text: None, ""),
        (lambda text: ("", "{}"), ""),
        (lambda text: ("f", {}), "must return two strings"),
        (lambda text: ("f", b"{}"), "must return two strings"),
        (lambda text: ("f", "{}", ""), "must return two strings"),
        (lambda text: "ab", "must return two strings"),
    ],
)
def test_a_parser_that_fails_loses_no_text(parse, logged, caplog):
    _, chat = opened(parse=parse, sections=SECTIONS)
    data = chat.update(encode("a<call>b</call>c<end>"), "stop")
    assert (message_of(data), finish_of(data)) == ([("content", "a<call>b</call>c")], "stop")
    assert logged in caplog.text and bool(caplog.text) == bool(logged)


@pytest.mark.parametrize("reason", ["length", "abort"])
def test_a_cut_call_is_content_even_if_its_parser_takes_it(reason):
    _, chat = opened(parse=split_at_colon, sections=NO_CLOSER)
    data = chat.update(encode('<call>f:{}<call>g:{"x'), reason)
    assert message_of(data) == [("call", ("f", "{}")), ("content", '<call>g:{"x')]
    assert finish_of(data) == "length"


@pytest.mark.parametrize("sections", [SECTIONS, NO_CLOSER])
@pytest.mark.parametrize("split", range(7))
def test_a_call_that_ended_is_not_cut_with_the_empty_one_after_it(sections, split):
    _, chat = opened(parse=split_at_colon, sections=sections)
    ids = encode("<call>f:x</call><call>")
    data = chat.update(ids[:split]) + chat.update(ids[split:], "length")
    assert message_of(data) == [("call", ("f", "x")), ("content", "<call>")]
    assert finish_of(data) == "length"


@pytest.mark.parametrize("excess", [0, 1])
def test_a_call_over_1_mib_streams_as_content(excess):
    vocab = detok.Vocab([b"<", b">", b"f:", "é".encode() * 512, "é".encode() * 511, b"x"])
    request = detok.Detokenizer(vocab, sections={"tool_call": (0, 1)})
    chat = ChatStream(request, parse_tool_call=split_at_colon)
    arguments = "é" * (2**19 - 1)
    assert message_of(chat.update([0, 2, 4] + [3] * 1023)) == []
    if excess:
        assert message_of(chat.update(5)) == [("content", f"<f:{arguments}x")]
        assert message_of(chat.update(5)) == [("content", "x")]
    last = [("content", ">")] if excess else [("call", ("f", arguments))]
    assert message_of(chat.update([1, 0, 2, 5, 1])) == [*last, ("call", ("f", "x"))]
