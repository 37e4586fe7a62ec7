"""`TextStreamer` and its stopping criterion under the real `generate`."""

import collections
import copy
import functools
import itertools
import json

import pytest
import real_tokenizers as real
import torch
from generation import END, by_row, dictate, endings, pretrained, run, thin_model
from hypothesis import given
from hypothesis import strategies as st
from transformers import EosTokenCriteria, GenerationConfig, MaxLengthCriteria, StopStringCriteria

import detok
from detok.integrations.transformers import TextStreamer

THINK = {"reasoning": ("<think>", "</think>"), "call": ("<|im_start|>", "]")}


@functools.cache
def with_pad(token):
    tokenizer = copy.deepcopy(pretrained()[1])
    tokenizer.pad_token = token
    return tokenizer


def test_free_generation_of_a_batch_equals_decode(stream, tokenizer):
    questions = ["Say hi.", "Please count from one to ten, slowly."]
    chats = [[{"role": "user", "content": question}] for question in questions]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    pieces, ids = stream(
        {**inputs, "max_new_tokens": 12}, pretrained()[0], skip_special_tokens=True
    )
    assert by_row(pieces) == tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert all(by_row(pieces))


def test_cjk_and_emoji_come_out_as_soon_as_they_are_whole(stream, tokenizer):
    text = "こんにちは、世界。🦜"
    pieces, [ids] = stream(dictate(["Hi"], [text]))
    whole = [tokenizer.decode(ids[:end]).rstrip("\ufffd") for end in range(len(ids) + 1)]
    steps = [after[len(before) :] for before, after in itertools.pairwise(whole)]
    assert pieces == [*filter(None, steps), ""]
    assert "".join(pieces) == text


def test_each_row_stops_alone_and_no_stop_string_shows(stream, tokenizer):
    outputs = ["one two\nQ: three four five six", "a\nQ: b", f"x{END}"]
    pieces, ids = stream(dictate(["Hi", "A longer one\n", "Q"], outputs), stop="\nQ:")
    assert by_row(pieces) == ["one two", "a", f"x{END}"]
    assert sorted(endings(pieces)) == [(0, "stop", "\nQ:"), (1, "stop", "\nQ:"), (2, "stop", None)]
    assert tokenizer.batch_decode(ids) == ["one two\nQ:", f"a\nQ:{END}", f"x{END * 4}"]


def test_stop_strings_do_not_match_into_the_prompt_and_held_text_is_released(stream):
    pieces, _ = stream(dictate(["Hi\n"], ["Q: no\nQ"]), stop=["\nQ:"])
    assert "".join(pieces) == "Q: no\nQ"
    assert endings(pieces) == [(0, "length", None)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include_stop_str_in_output": True}, "a."),
        ({"min_tokens": 2}, "a. b"),
        ({"stop_after": " c"}, "a. b. c"),
    ],
)
def test_stop_options(stream, options, expected):
    pieces, _ = stream(dictate(["Hi"], ["a. b. c. d"]), stop=".", **options)
    assert "".join(pieces) == expected


def test_prompt_shows_without_its_padding(stream):
    arguments = dictate(["Hi", f"A{END} longer prompt"], [f" you{END}", " goes on and on"])
    pieces, _ = stream(arguments, skip_prompt=False, stop="longer")
    assert by_row(pieces) == [f"Hi you{END}", f"A{END} longer prompt goes on and on"]


def test_output_completes_the_prompts_last_character(stream, tokenizer):
    *prompt, last = tokenizer.encode("Hi 龘")
    arguments = {"input_ids": torch.tensor([prompt]), "max_new_tokens": 1}
    pieces, _ = stream(
        {**arguments, "prefix_allowed_tokens_fn": lambda *_: [last]}, skip_prompt=False
    )
    assert "".join(pieces) == "Hi 龘"


def test_padding_that_is_not_the_end_token(stream):
    tokenizer = with_pad("<|endoftext|>")
    outputs = [f"a{END}", "b<|endoftext|> c d e"]
    arguments = {**dictate(["Hi", "Hi you"], outputs, tokenizer), "pad_token_id": 0}
    assert by_row(stream(arguments, tokenizer=tokenizer)[0]) == outputs


def test_end_token_that_generate_was_told_to_ignore(stream):
    outputs = [f"a{END}{END} b", "c STOP d"]
    pieces, _ = stream({**dictate(["Hi", "Hi"], outputs), "eos_token_id": None}, stop=" STOP")
    assert by_row(pieces) == [outputs[0], "c"]


def test_row_ends_at_once_on_an_end_token_given_to_generate(tokenizer):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append)
    arguments = dictate(["Hi", "Hi"], ["a. b c", "d e f g"])
    dot, filler = tokenizer.encode(".x")[0], tokenizer.encode("x")[0]
    streamer.generate(thin_model(), **arguments, eos_token_id=[dot], pad_token_id=filler)
    assert pieces == ["a", "d", ".", " e", " f", " g", ""]
    assert endings(pieces) == [(0, "stop", None), (1, "length", None)]


@pytest.mark.parametrize("way", ["a config by position", "a criterion"])
def test_end_tokens_that_are_given_another_way(tokenizer, way):
    pieces, dot = [], tokenizer.encode(".")
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append)
    arguments = dictate(["Hi"], [f"a{END} b. c"])
    positional = [arguments.pop("input_ids")]
    if way == "a criterion":
        arguments["stopping_criteria"] = [EosTokenCriteria(dot)]
    else:
        positional.append(GenerationConfig(eos_token_id=dot, pad_token_id=0))
    ids = streamer.generate(thin_model(), *positional, **arguments)
    assert by_row(pieces) == [f"a{END} b."] == [tokenizer.decode(ids[0, 1:])]
    assert endings(pieces) == [(0, "stop", None)]


def test_a_loop_may_put_numpy_arrays(tokenizer):
    pieces = []
    streamer = TextStreamer(tokenizer, on_text=pieces.append)
    for ids in ([tokenizer.encode("Hi")], tokenizer.encode(" you")):
        streamer.put(torch.tensor(ids).numpy())
    streamer.end()
    assert by_row(pieces) == ["Hi you"]


def test_several_sequences_for_one_prompt(stream, tokenizer):
    torch.manual_seed(0)
    inputs = tokenizer(["Hi", "Hi you"], return_tensors="pt", padding=True)
    arguments = {**inputs, "max_new_tokens": 5, "do_sample": True, "num_return_sequences": 2}
    pieces, ids = stream(arguments, skip_prompt=False, skip_special_tokens=True)
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    prompts = ["Hi", "Hi", "Hi you", "Hi you"]
    assert by_row(pieces) == [prompt + text for prompt, text in zip(prompts, texts, strict=True)]


def test_prompt_embeddings(tokenizer):
    pieces = []
    model = thin_model()
    embeddings = model.get_input_embeddings()(torch.tensor([tokenizer.encode("Hi you")]))
    streamer = TextStreamer(tokenizer, on_text=pieces.append)
    ids = streamer.generate(model, inputs_embeds=embeddings, max_new_tokens=4)
    assert "".join(pieces) == tokenizer.decode(ids[0])


@pytest.mark.parametrize("clean_up", [None, True, False])
def test_encoder_decoder(stream, clean_up):
    model, tokenizer = pretrained(real.T5)
    texts = [f"translate English to German: {text}" for text in ("Hello.", "The house is small.")]
    arguments = {**tokenizer(texts, return_tensors="pt", padding=True), "max_new_tokens": 12}
    options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": clean_up}
    pieces, ids = stream(arguments, model, tokenizer, **options)
    assert by_row(pieces) == tokenizer.batch_decode(ids, **options)
    assert "Haus" in by_row(pieces)[1]


@given(
    words=st.lists(st.sampled_from(["a", "▁", "▁a", "'", "▁'", "s", ",", "n", "t"]), min_size=2),
    data=st.data(),
)
def test_cleanup_of_spaces_across_the_prompts_end_equals_decode(words, data):
    tokenizer = pretrained(real.T5)[1]
    ids = torch.tensor([tokenizer.convert_tokens_to_ids(words)])
    cut = data.draw(st.integers(1, len(words) - 1))
    pieces = []
    streamer = TextStreamer(tokenizer, on_text=pieces.append, clean_up_tokenization_spaces=True)
    for value in (ids[:, :cut], *ids[:, cut:].unbind(1)):
        streamer.put(value)
    streamer.end()
    assert "".join(pieces) == tokenizer.decode(ids[0], clean_up_tokenization_spaces=True)


@pytest.mark.parametrize("output", [[99, 250], [99], [0], []], ids=str)
def test_a_shown_prompt_that_ends_inside_a_character_equals_decode(output):
    vocab, prompt, pieces = detok.load(real.GPT2), [15496, 12520], []
    streamer = TextStreamer(vocab, on_text=pieces.append)
    for value in ([prompt], *([id] for id in output)):
        streamer.put(torch.tensor(value))
    streamer.end()
    assert "".join(pieces) == real.live_tokenizer(real.GPT2).decode(prompt + output)


@pytest.mark.parametrize("by_id", [False, True])
def test_padding_after_another_criterion_is_not_shown(tokenizer, by_id):
    pieces, arguments = [], dictate(["Hi", "Hi"], ["a b c d e", "x Tokyo y z w"])
    ending = {"stop_strings": "Tokyo", "tokenizer": tokenizer}
    if by_id:
        ending = {"stopping_criteria": [EosTokenCriteria(tokenizer.encode(" Tokyo"))]}
    TextStreamer(tokenizer, True, on_text=pieces.append).generate(
        thin_model(), **arguments, **ending, pad_token_id=0
    )
    assert by_row(pieces) == ["a b c d e", "x Tokyo"]
    in_order = [(0, "length", None), (1, "stop", None)]
    assert endings(pieces) == (in_order[::-1] if by_id else in_order)  # an end token ends at once


@pytest.mark.parametrize("way", ["argument", "configuration", "criterion", "function"])
def test_another_criterion_that_ends_the_call_is_a_stop(tokenizer, way):
    ending = {
        "argument": {"stop_strings": ["."], "tokenizer": tokenizer},
        "configuration": {
            "generation_config": GenerationConfig(stop_strings=["."]),
            "tokenizer": tokenizer,
        },
        "criterion": {"stopping_criteria": [StopStringCriteria(tokenizer, ["."])]},
        "function": {"stopping_criteria": [lambda ids, _: torch.tensor([ids.shape[1] == 3])]},
    }[way]
    pieces, ids = run("streamer.generate", {**dictate(["Hi"], ["a. b c d e"]), **ending})
    assert ("".join(pieces), len(ids[0])) == ("a.", 2)
    assert endings(pieces) == [(0, "stop", None)]


@pytest.mark.parametrize("outputs", [["a!"], ["a b c!", "d e f g"], ["a b c!", f"d{END}"]], ids=str)
def test_an_ordinary_token_that_is_also_the_padding_is_text(stream, tokenizer, outputs):
    arguments = dictate(["Hi"] * len(outputs), outputs)
    [arguments["pad_token_id"]] = tokenizer.encode("!")
    pieces, _ = stream(arguments, tokenizer=with_pad("!"))
    assert by_row(pieces) == outputs
    assert (0, "length", None) in endings(pieces)


def test_each_piece_names_its_section(stream):
    outputs = ["<think>Hm. Two.</think>\n\nYes. No", "<|im_start|>f]a<|im_start|>g]<think>b"]
    pieces, _ = stream(dictate(["Hi", "Hi"], outputs), sections=THINK, stop=".")
    texts = texts_by_part(pieces)
    texts[1, "reasoning", 0] = texts[1, "reasoning", 0].rstrip("!")
    assert texts == {
        (0, "reasoning", 0): "Hm. Two.",
        (0, "content", 0): "Yes",
        (1, "call", 0): "f",
        (1, "content", 0): "a",
        (1, "call", 1): "g",
        (1, "reasoning", 0): "b",
    }
    assert sorted(endings(pieces)) == [(0, "stop", "."), (1, "length", None)]


@pytest.mark.parametrize(("prompt", "start_in"), [("Hi<think>", None), ("Hi", "reasoning")])
def test_an_output_that_starts_in_a_section_can_stop_there(stream, prompt, start_in):
    options = {"sections": THINK, "start_in": start_in, "stop_in": ["reasoning"], "stop": "."}
    pieces, _ = stream(dictate([prompt], ["a. b"]), skip_prompt=False, **options)
    assert [(piece, piece.section) for piece in pieces] == [
        (prompt, "content"),
        ("a", "reasoning"),
        ("", "reasoning"),
    ]


def test_printed_sections_start_a_line_with_their_name(tokenizer, capsys):
    streamer = TextStreamer(tokenizer, True, sections=THINK, stop=".")
    streamer.generate(thin_model(), **dictate(["Hi"], ["<think>Hm, so</think>Yes."]))
    streamer.generate(thin_model(), **dictate(["A", "B"], ["<think>Hm</think>Yes.", "No."]))
    assert capsys.readouterr().out.splitlines() == [
        "[reasoning] Hm, so",
        "[content] Yes",
        "[1] No",
        "[0] [reasoning] Hm",
        "[0] [content] Yes",
    ]


def tide(port: str, days: int):
    """High tide.

    Args:
        port: Where.
        days: From now.
    """


TIDE = "<tool_call>\n<function=tide>\n<parameter=port>\nBrest. Or so\n</parameter>\n"
DAYS = "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"


def texts_by_part(pieces):
    texts = collections.defaultdict(str)
    for piece in filter(None, pieces):
        texts[piece.row, piece.section, piece.number] += piece
    return texts


def test_a_format_gives_each_calls_name_and_arguments(stream):
    outputs = [f"Hm.</think>Ok.{TIDE}{DAYS}{TIDE}{DAYS}{END}", f"So.</think>No.{END}"]
    pieces, _ = stream(dictate(["Hi<think>"] * 2, outputs), format="qwen3_xml", tools=[tide])
    texts = texts_by_part(pieces)
    for number in (0, 1):
        assert texts.pop((0, "tool_name", number)) == "tide"
        arguments = texts.pop((0, "tool_arguments", number))
        assert json.loads(arguments) == {"port": "Brest. Or so", "days": 2}
    assert texts == {
        (0, "reasoning", 0): "Hm.",
        (0, "content", 0): "Ok.",
        (1, "reasoning", 0): "So.",
        (1, "content", 0): "No.",
    }
    assert [piece.section for piece in pieces].count("tool_arguments") > 8
    assert [reason for _, reason, _ in endings(pieces)] == ["stop", "stop"]


@pytest.mark.parametrize("cut_by", ["length", "stop"])
def test_a_call_that_generate_cuts_stays_open(tokenizer, cut_by):
    arguments = dictate(["Hi"], [TIDE.partition(" Or")[0] if cut_by == "length" else TIDE])
    if cut_by == "stop":
        arguments |= {"stop_strings": ".", "tokenizer": tokenizer}
    pieces, _ = run("streamer.generate", arguments, format="qwen3_xml", tools=[tide])
    assert texts_by_part(pieces)[0, "tool_arguments", 0].endswith('"Brest.')
    assert endings(pieces) == [(0, cut_by, None)]


def test_a_formats_end_token_ends_generate(stream):
    arguments = {**dictate(["Hi"], [f"a{END} b c"]), "eos_token_id": None}
    pieces, [ids] = stream(arguments, format="hermes")
    assert ("".join(pieces), len(ids)) == ("a", 2)


def test_a_format_of_ones_own(stream):
    format = detok.Format(reasoning="<r>$text</r>", call="<op $name>$json</op>", end=END)
    output = f'<r>Hm.</r><op tide>{{"days": 2}}</op>{END} b c'
    pieces, _ = stream(dictate(["Hi"], [output]), format=format, tools=[tide])
    assert list(texts_by_part(pieces).values()) == ["Hm.", "tide", '{"days": 2}']


def test_the_format_follows_the_tokenizers_template(tokenizer):
    tokenizer = copy.deepcopy(tokenizer)
    with pytest.raises(ValueError, match="qwen3_xml"):
        TextStreamer(tokenizer, format="auto")
    tokenizer.chat_template = TIDE
    arguments, options = dictate(["Hi"], [TIDE + DAYS]), {"format": "auto", "tools": [tide]}
    pieces, _ = run("streamer.generate", arguments, tokenizer=tokenizer, **options)
    assert pieces[0] == "tide"


def test_an_ordinary_last_token_shows_when_it_ends_the_row(tokenizer):
    arguments = {**dictate(["Hi"], ["It is 42 or so"]), "eos_token_id": tokenizer.encode("2")}
    pieces, _ = run("streamer.generate", arguments, skip_special_tokens=True)
    assert ("".join(pieces), endings(pieces)) == ("It is 42", [(0, "stop", None)])


def test_other_stopping_criteria_still_count(tokenizer):
    streamer = TextStreamer(tokenizer, on_text=lambda _: None)
    arguments = dictate(["Hi"], ["a b c d e"])
    ids = streamer.generate(thin_model(), **arguments, stopping_criteria=[MaxLengthCriteria(3)])
    assert tokenizer.decode(ids[0]) == "Hia b"


def test_prints_and_serves_a_second_call(tokenizer, capsys):
    streamer = TextStreamer(tokenizer, stop=".")
    streamer.generate(thin_model(), **dictate(["Hi"], [" you. More"]))
    streamer.generate(thin_model(), **dictate(["A", "B"], [" one\ntwo three.", " four."]))
    assert capsys.readouterr().out == "Hi you\n[0] A one\n[1] B four\n[0] two three\n"


def test_misuse_is_refused_clearly(tokenizer):
    with pytest.raises(ValueError, match="empty"):
        TextStreamer(tokenizer, stop=[""])
    criteria = TextStreamer(tokenizer).stopping_criteria
    with pytest.raises(ValueError, match="pass streamer="):
        thin_model().generate(**dictate(["Hi"], ["a"]), stopping_criteria=criteria)
