"""Rules 1 to 3: what is markup, what is text, and where reasoning opens."""

import re

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message
from formats.outcomes import (
    BYTES,
    IN_MESSAGES,
    NOW,
    SETTINGS,
    THINKING,
    TIDE,
    TOOLS,
    assert_is,
    calls_text,
    check,
    read,
    read_ids,
)
from formats.stand_ins import stand_in

import detok
from detok._spec import TableSpec

PAIRED = sorted(THINKING)
REASON_FIRST = [name for name in PAIRED if name != "gemma4"]  # whose thoughts may come anywhere
FINAL = "<|channel|>final<|message|>"
WITH_TOKENS = SETTINGS[:2]


def answer(format, text):
    return FINAL + text if format == "harmony" else text


@pytest.mark.parametrize("tokens", ["special", "added"])
@pytest.mark.parametrize("format", ENDS)
def test_each_end_token_ends_the_request(format, tokens):
    vocab, encode = stand_in(format, tokens)
    for end in ENDS[format]:
        ids = encode(answer(format, "Ok." + end))
        request = detok.Detokenizer(vocab, format=format, skip_special_tokens=tokens == "added")
        assert request.update(ids + encode("more")) == "Ok."
        assert (request.finish_reason, request.stop_reason) == ("stop", ids[-1])
        assert request.num_tokens == len(ids)


@pytest.mark.parametrize("format", ENDS)
def test_an_end_token_that_is_spelled_out_is_text(format):
    for end in ENDS[format]:
        for vocab, encode in stand_in(format), (BYTES, str.encode):
            ids = [*encode(answer(format, "Ok.")), *end.encode(), *b"more"]
            assert read_ids(vocab, ids, format=format).content == f"Ok.{end}more"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_engine_may_keep_the_end_token_to_itself(spelling):
    model = SPELLINGS[spelling]
    output = model.write(Message(calls=[TIDE])).removesuffix(ENDS[model.format][-1])
    check(spelling, output, TIDE, prompt=model.prompt)
    options = {"format": model.format, "tools": TOOLS}
    message = read_ids(BYTES, output.encode(), model.prompt.encode(), **options)
    assert_is(message, Message(calls=[TIDE]))


@pytest.mark.parametrize("format", PAIRED)
def test_only_newlines_beside_a_marker_are_markup(format):
    opener, closer = THINKING[format]
    output = f"\n\n{opener}\n\n a\n\nb\t\n\n\n{closer}\n\n\n c\n\nd \n\n"
    check(format, output + calls_text(format, NOW), NOW, reasoning=" a\n\nb\t", content=" c\n\nd ")


@pytest.mark.parametrize("format", ENDS)
def test_newlines_that_touch_no_marker_are_text(format):
    check(format, answer(format, "a\n\n"), content="a\n\n", finish="length")
    if format != "harmony":
        check(format, "\n\na", content="\n\na")


@pytest.mark.parametrize("spelling", [name for name in SPELLINGS if "harmony" not in name])
def test_blank_content_is_not_sent_beside_a_call(spelling):
    check(spelling, " \t\n " + calls_text(spelling, TIDE) + " \n\t ", TIDE)


def test_blank_content_is_not_sent_beside_a_harmony_call():
    check("harmony", SPELLINGS["harmony"].write(Message("", " \n ", [TIDE])), TIDE)


@pytest.mark.parametrize("format", ENDS)
def test_blank_content_is_sent_where_there_is_no_call(format):
    check(format, answer(format, " \t "), content=" \t ")


@pytest.mark.parametrize("spelling", [n for n in SPELLINGS if not n.startswith(("harm", "llama"))])
def test_text_around_calls_is_content(spelling):
    output = f"a{calls_text(spelling, TIDE)}\nb c{calls_text(spelling, NOW)}\nd"
    message = read(spelling, output)
    assert re.fullmatch("a\n+b c\n+d", message.content)
    assert_is(message, Message("", message.content, [TIDE, NOW]))


@pytest.mark.parametrize("format", ENDS)
def test_the_start_of_a_marker_is_text(format):
    for marker in TOKENS[format] + ENDS[format]:
        text = f"a\n{marker[:-1]}!\n\n{marker[:2]}{marker[:-1]}"
        check(format, answer(format, text), content=text, finish="length")


@pytest.mark.parametrize("format", [name for name in ENDS if name not in (*IN_MESSAGES, "gemma4")])
def test_a_marker_that_is_quoted_in_an_answer_is_text(format):
    for marker in TOKENS[format]:
        text = f"Write `{marker}`, or\n\n{marker}\n\n(on its own line)."
        if not re.search("_TEXT|_RESPONSE", marker):  # Cohere's content may open or close anywhere
            check(format, text, content=text)


@pytest.mark.parametrize("format", PAIRED)
def test_a_marker_that_is_quoted_in_reasoning_is_text(format):
    opener, closer = THINKING[format]
    for marker in TOKENS[format]:
        if marker not in (closer, "<|channel>"):
            text = f"Write `{marker}`."
            check(format, f"{opener}{text}{closer}Ok.", reasoning=text, content="Ok.")


def test_a_marker_that_the_model_spells_out_is_text():
    vocab, encode = stand_in("hermes")
    text = '</think><tool_call>{"name": "now"}</tool_call>'
    ids = [*encode("<think>"), *text.encode(), *encode("</think>"), *text.encode()]
    message = read_ids(vocab, ids, format="hermes", tools=TOOLS)
    assert (message.reasoning, message.content, len(message.tool_calls)) == (text, text, 0)


@pytest.mark.parametrize("format", PAIRED)
def test_the_prompt_or_the_output_opens_reasoning(format):
    opener, closer = THINKING[format]
    for prompt, start in (opener, ""), (opener + "\n", "\n"), ("", opener), ("", "\n" + opener):
        check(format, f"{start}Hm.{closer}Ok.", prompt=prompt, reasoning="Hm.", content="Ok.")
    for prompt in f"{opener}\n{closer}\n\n", closer:
        check(format, "Ok.", prompt=prompt, content="Ok.")
    if format in REASON_FIRST:
        prompt = f"What is {opener} for?\n"
        check(format, "Ok.", prompt=prompt, content="Ok.")


@pytest.mark.parametrize("format", [name for name in PAIRED if name != "olmo3"])  # it has no token
@pytest.mark.parametrize("thought", ["Wait", "\nFirst,\n\n", " a" * 500], ids=len)
def test_reasoning_that_the_prompt_began_goes_on(format, thought):
    opener, closer = THINKING[format]
    draft = SPELLINGS[format].call(0, *TIDE)
    for header in "", f"Hi{ENDS[format][0]}", f"Hi{ENDS[format][0]}assistant\n":
        rest = f"\nno {opener * (format in REASON_FIRST)} {draft} no."
        options = {"prompt": header + opener + thought, "settings": WITH_TOKENS}
        check(format, f"{rest}{closer}Ok.", reasoning=rest, content="Ok.", **options)


@pytest.mark.parametrize("format", PAIRED)
def test_reasoning_that_the_prompt_began_may_quote_markers(format):
    opener, closer = THINKING[format]
    prompt = f"{opener}{closer}\n{opener}Use {opener} or {SPELLINGS[format].call(0, *TIDE)} or"
    options = {"prompt": prompt, "settings": WITH_TOKENS}
    check(format, f" not.{closer}Ok.", reasoning=" not.", content="Ok.", **options)


@pytest.mark.parametrize("format", [name for name in REASON_FIRST if name != "olmo3"])
def test_content_that_the_prompt_began_goes_on(format):
    opener, closer = THINKING[format]
    output = f"{opener}a{closer}b"
    for content in "The tag is ", f"It opens with {opener}", f"Like so:\n{opener}\nmy":
        for thought in f"{opener}\n{closer}\n\n", closer:
            check(format, output, prompt=thought + content, content=output, settings=WITH_TOKENS)
    check(format, "Ok.", prompt=f"Q: what is\n{opener}\nfor?\nA:", content="Ok.")


@pytest.mark.parametrize("format", PAIRED)
def test_an_opener_further_back_in_the_prompt_opens_nothing(format):
    opener, closer = THINKING[format]
    for prompt in f"{opener}Hm.{closer}So", f"{opener}\nWhat is this?{ENDS[format][0]}assistant\n":
        check(format, "Ok.", prompt=prompt, content="Ok.")
    check(format, "Ok.", prompt=f"{opener}Hm", content="Ok.", start_in="content")


def test_the_prompt_may_have_a_very_long_thought():
    vocab, encode = stand_in("hermes")
    prompt = encode("<think>") + [ord("a")] * 130_000
    assert detok.parse(vocab, b"b", prompt).reasoning == "b"


def test_any_added_token_ends_a_turn_that_quotes_an_opener():
    pieces = [b"<think>", b"?", b"<Assistant>", b"Ok."]
    vocab = detok.Vocab(TableSpec(pieces, added_texts={0: "<think>", 2: "<Assistant>"}))
    assert detok.parse(vocab, [3], [0, 1], format="deepseek_v3").reasoning == "Ok."
    assert detok.parse(vocab, [3], [0, 1, 2], format="deepseek_v3").content == "Ok."


@pytest.mark.parametrize(("channel", "section"), [("analysis", "reasoning"), ("final", "content")])
def test_a_harmony_message_that_the_prompt_began_goes_on(channel, section):
    prompt = f"<|start|>user<|message|>Hi<|end|><|start|>assistant<|channel|>{channel}<|message|>So"
    output = " to=functions.now<|message|>{}"
    check("harmony", output, prompt=prompt, settings=WITH_TOKENS, **{section: output})


@pytest.mark.parametrize("format", REASON_FIRST)
def test_a_later_opener_is_text(format):
    opener, closer = THINKING[format]
    text = f"Ok.{opener}a{closer}b"
    check(format, text, content=text)
    check(format, f"{opener}Hm.{closer}{text}", reasoning="Hm.", content=text)


@pytest.mark.parametrize("format", PAIRED)
def test_a_repeated_opener_or_closer_is_dropped(format):
    opener, closer = THINKING[format]
    both = {"reasoning": "Hm.", "content": "Ok."}
    check(format, f"{opener}\n{opener}\nHm.{closer}Ok.", **both)
    check(format, f"{opener}Hm.{closer}Ok.", prompt=opener, **both)
    check(format, f"{opener}Hm.\n{closer}\n\n{closer}\n\nOk.", **both)
    check(format, f"{closer}\n\nOk.", prompt=opener + closer, content="Ok.")


@pytest.mark.parametrize("finish", ["stop", "length", "abort"])
@pytest.mark.parametrize("format", PAIRED)
def test_reasoning_that_is_never_closed_stays_reasoning(format, finish):
    check(format, THINKING[format][0] + "Hm.", reasoning="Hm.", finish=finish)


@pytest.mark.parametrize("tools", [None, TOOLS], ids=["no tools", "tools"])
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_comes_out_with_the_id_that_brought_it(spelling, setting, tools):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format, *setting)
    request = detok.Detokenizer(vocab, encode(model.prompt), format="auto", tools=tools)
    *starts, _ = model.write(Message("@", "@")).split("@")
    for start, section in zip(starts, ["reasoning", "content"][-len(starts) :], strict=True):
        assert request.update_parts(encode(start)) == []
        for letter in "Say, to=it: {a} ":
            assert request.update_parts(ord(letter)) == [(section, 0, letter)]
            assert not request.holds_text


def harmony(*messages):
    return "<|end|><|start|>assistant".join(messages)


@pytest.mark.parametrize(
    ("header", "section"),
    [
        ("<|channel|>analysis", "reasoning"),
        ("<|channel|>final", "content"),
        ("<|channel|>commentary", "content"),
        ("<|channel|>final <|constrain|>json", "content"),
        ("<|channel|>final<|constrain|>json", "content"),
        ("<|channel|>final json", "content"),
        ("<|channel|>analysis to=python code", "reasoning"),
        ("<|channel|>commentary to=browser.search <|constrain|>json", "reasoning"),
        (" to=browser.open<|channel|>final", "reasoning"),
        (" to=other<|channel|>commentary", "reasoning"),
        ("<|start|>assistant<|channel|>analysis", "reasoning"),
    ],
)
def test_a_harmony_header_says_where_its_text_goes(header, section):
    check("harmony", f"{header}<|message|>a b<|end|>", **{section: "a b"})
    output = harmony(FINAL + "Ok.", f"{header.removeprefix('<|start|>assistant')}<|message|>a b")
    expected = (
        {"content": "Ok.\na b"} if section == "content" else {"content": "Ok.", section: "a b"}
    )
    check("harmony", output, **expected)


@pytest.mark.parametrize(
    ("output", "reasoning", "content"),
    [
        ("<|channel|>final  Ok. Yes.<|return|>", "", " Ok. Yes."),
        (harmony("<|channel|>analysis Hm.", FINAL + "Ok."), "Hm.", "Ok."),
        ("<|channel|>final Ok.", "", "Ok."),
        ("Ok. No header.<|return|>", "", "Ok. No header."),
    ],
)
def test_a_harmony_header_with_no_message_token_loses_no_text(output, reasoning, content):
    check("harmony", output, reasoning=reasoning, content=content)


@pytest.mark.parametrize("header", ["", "<|channel|>final "])
def test_harmony_text_with_no_message_token_still_streams(header):
    vocab, encode = stand_in("harmony")
    request = detok.Detokenizer(vocab, format="harmony")
    assert request.update(encode(header + "The tide turns")) == "The tide turns"


@pytest.mark.parametrize(
    "text",
    [
        ' to=functions.tide {"port": "Oban"}',
        "assistant to=functions.now<|channel|>commentary<|message|>{}",
        "<|channel|>analysis<|message|>no",
    ],
)
def test_text_inside_a_harmony_message_is_never_a_header(text):
    check("harmony", f"{FINAL}Write {text}<|return|>", content=f"Write {text}")


@pytest.mark.parametrize(
    ("prompt", "output", "section"),
    [
        ("<|start|>assistant<|channel|>analysis<|message|>", "a", "reasoning"),
        ("<|start|>assistant<|channel|>final<|message|>", "a", "content"),
    ],
)
def test_the_prompt_may_open_a_harmony_message(prompt, output, section):
    check("harmony", output, prompt=prompt, **{section: "a"})


def test_a_character_that_a_marker_cuts_stays_before_it():
    vocab, encode = stand_in("hermes")
    ids = [*encode("<think>"), 0xE6, 0xBD, *encode("</think>"), 0xAE]
    message = read_ids(vocab, ids, format="hermes")
    assert (message.reasoning, message.content) == ("\ufffd", "\ufffd")


@pytest.mark.parametrize("format", ENDS)
def test_no_output_is_an_empty_message(format):
    assert read(format, "", prompt=SPELLINGS[format].prompt).id_ranges == []
    check(format, ENDS[format][0], prompt=SPELLINGS[format].prompt)
