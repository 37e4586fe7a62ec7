"""`TextStreamer` and its stopping criterion under the real `generate`."""

import copy
import itertools

import pytest
import real_tokenizers as real
import torch
import transformers.generation.utils
from generation import by_row, dictate, pretrained, thin_model
from hypothesis import given
from hypothesis import strategies as st
from transformers import MaxLengthCriteria

import detok
from detok.integrations.transformers import TextStreamer

END = "<|im_end|>"  # SmolLM2's end token, and its padding too


@pytest.fixture
def tokenizer():
    return pretrained()[1]


@pytest.fixture(params=["model.generate", "streamer.generate"])
def stream(request):
    """Runs `generate` in one of the two ways. Returns the pieces and the new ids."""

    def run(arguments, model=None, tokenizer=None, skip_prompt=True, **options):
        pieces, model = [], model or thin_model()
        tokenizer = tokenizer or pretrained()[1]
        streamer = TextStreamer(tokenizer, skip_prompt, on_text=pieces.append, **options)
        if request.param == "streamer.generate":
            ids = streamer.generate(model, **arguments)
        else:
            criteria = streamer.stopping_criteria
            ids = model.generate(**arguments, streamer=streamer, stopping_criteria=criteria)
        prompt_width = 1 if model.config.is_encoder_decoder else arguments["input_ids"].shape[1]
        return pieces, ids[:, prompt_width:].tolist()

    return run


def endings(pieces):
    return [
        (each.row, each.finish_reason, each.stop_reason) for each in pieces if each.finish_reason
    ]


def test_free_generation_of_a_batch_equals_decode(stream, tokenizer):
    questions = ["Say hi.", "Please count from one to ten, slowly."]
    chats = [[{"role": "user", "content": question}] for question in questions]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    pieces, ids = stream(
        {**inputs, "max_new_tokens": 12}, pretrained()[0], skip_special_tokens=True
    )
    assert by_row(pieces) == tokenizer.decode(ids, skip_special_tokens=True)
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
    assert tokenizer.decode(ids) == ["one two\nQ:", f"a\nQ:{END}", f"x{END * 4}"]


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


def test_padding_that_is_not_the_end_token(stream, tokenizer):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.pad_token = "<|endoftext|>"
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


def test_several_sequences_for_one_prompt(stream, tokenizer):
    torch.manual_seed(0)
    inputs = tokenizer(["Hi", "Hi you"], return_tensors="pt", padding=True)
    arguments = {**inputs, "max_new_tokens": 5, "do_sample": True, "num_return_sequences": 2}
    pieces, ids = stream(arguments, skip_prompt=False, skip_special_tokens=True)
    texts = tokenizer.decode(ids, skip_special_tokens=True)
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
    assert by_row(pieces) == tokenizer.decode(ids, **options)
    assert "Haus" in by_row(pieces)[1]


@pytest.mark.parametrize("stop", [None, " five"])
@pytest.mark.parametrize("helper", ["lookup", "assistant"])
def test_assisted_decoding(stream, tokenizer, helper, stop):
    model = pretrained()[0]
    inputs = tokenizer("one two three four five six. " * 2 + "one two", return_tensors="pt")
    assistance = (
        {"prompt_lookup_num_tokens": 4} if helper == "lookup" else {"assistant_model": model}
    )
    pieces, [ids] = stream({**inputs, **assistance, "max_new_tokens": 10}, model, stop=stop)
    if stop:
        assert "".join(pieces) == " three four"
        assert len(ids) < 10
    else:
        assert "".join(pieces) == tokenizer.decode(ids)
        assert helper == "assistant" or len(pieces) < len(ids)


def test_candidate_ids_that_are_rejected_leave_no_trace(tokenizer):
    """The order of calls in the transformers releases that try the criteria on candidates."""
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append, stop=" no")
    ids = tokenizer.encode("Hi", return_tensors="pt")
    streamer.put(ids)
    for candidate, accepted in [(" no", " yes"), (" no", " and so"), (" a no", " on")]:
        streamer.stopping_criteria(
            torch.cat([ids, tokenizer.encode(candidate, return_tensors="pt")], 1), None
        )
        step = tokenizer.encode(accepted, return_tensors="pt")
        ids = torch.cat([ids, step], 1)
        streamer.put(step)
        assert not streamer.stopping_criteria(ids, None).item()
    streamer.end()
    assert "".join(pieces) == " yes and so on"


def test_streamer_that_generate_feeds_a_step_late(stream, monkeypatch):
    """`generate` does so on Apple GPUs. Its class for that runs here once events do nothing."""

    class NoEvent:
        def __init__(self, **_): ...
        def record(self): ...
        def synchronize(self): ...

    deferred = transformers.generation.utils.DeferredStopCheck
    monkeypatch.setattr(deferred, "is_supported", lambda *_, **__: True)
    monkeypatch.setattr(torch, "Event", NoEvent)
    pieces, _ = stream(dictate(["Hi", "Hi"], ["a b c. d e f", f"x{END}"]), stop=".")
    assert by_row(pieces) == ["a b c", f"x{END}"]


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


def test_padding_after_another_criterion_is_not_shown(tokenizer):
    pieces, arguments = [], dictate(["Hi", "Hi"], ["a b c d e", "x Tokyo y z w"])
    TextStreamer(tokenizer, True, on_text=pieces.append).generate(
        thin_model(), **arguments, stop_strings="Tokyo", tokenizer=tokenizer, pad_token_id=0
    )
    assert by_row(pieces) == ["a b c d e", "x Tokyo"]
    assert endings(pieces) == [(0, "length", None), (1, "stop", None)]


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


def test_table_is_shared_until_the_tokenizer_changes(tokenizer):
    tokenizer = copy.deepcopy(tokenizer)
    assert TextStreamer(tokenizer)._vocab is TextStreamer(tokenizer)._vocab
    tokenizer.add_tokens(["<new>"])
    assert TextStreamer(tokenizer)._vocab.decode(tokenizer.encode("<new>")) == "<new>"


def test_misuse_is_refused_clearly(tokenizer):
    with pytest.raises(ValueError, match="empty"):
        TextStreamer(tokenizer, stop=[""])
    criteria = TextStreamer(tokenizer).stopping_criteria
    with pytest.raises(ValueError, match="pass streamer="):
        thin_model().generate(**dictate(["Hi"], ["a"]), stopping_criteria=criteria)
