"""Our streamers and transformers' own, given the same arguments, give the same text."""

import asyncio
import copy
import functools
import gc
import threading
import weakref

import pytest
import real_tokenizers as real
import tokenizers
import torch
import transformers
from generation import END, WAYS, by_row, dictate, endings, pretrained, run, thin_model

from detok.integrations import transformers as ours

TIMEOUT = 60  # turns a hang into a failure
TEXT = f"Well , it 's 世界 🦜 .\nNext{END}"
OPTIONS = [
    {},
    {"skip_prompt": True},
    {"skip_prompt": True, "skip_special_tokens": True},
    {"clean_up_tokenization_spaces": False},
    {"spaces_between_special_tokens": False},
    {"decode_kwargs": {"skip_special_tokens": True}},
]


@functools.cache
def processor():
    return transformers.LlavaProcessor(transformers.CLIPImageProcessor(), pretrained()[1])


@functools.cache
def tokenizer_named(name, **options):
    real.hub_file(name, "tokenizer_config.json")
    return transformers.AutoTokenizer.from_pretrained(name, **options)


def printed(library, source, options, capsys):
    thin_model().generate(
        **dictate(["Hi"], [TEXT]), streamer=library.TextStreamer(source, **options)
    )
    return capsys.readouterr().out


def replayed(library, source, ids, **options):
    """The text of a prompt of one id and then the other ids, with no model."""
    streamer = library.TextIteratorStreamer(source, timeout=TIMEOUT, **options)
    for value in (ids[None, :1], *ids[1:, None]):
        streamer.put(value)
    streamer.end()
    return "".join(streamer)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("kind", ["tokenizer", "processor"])
def test_printed_text(kind, options, capsys):
    source = processor() if kind == "processor" else pretrained()[1]
    text = printed(ours, source, options, capsys)
    assert text == printed(transformers, source, options, capsys)
    assert "世界 🦜" in text


@pytest.mark.parametrize("clean_up", [True, False])
def test_a_processor_cleans_up_spaces_as_asked(clean_up):
    tokenizer = tokenizer_named(real.BERT)
    source = transformers.LlavaProcessor(transformers.CLIPImageProcessor(), tokenizer)
    ids = tokenizer.encode("well, yes.", return_tensors="pt")[0]
    text = replayed(ours, source, ids, clean_up_tokenization_spaces=clean_up)
    assert text == source.decode(ids, clean_up_tokenization_spaces=clean_up)


@pytest.mark.parametrize("way", WAYS)
def test_a_processor_has_its_tokenizers_end_token(way):
    pieces, _ = run(way, dictate(["Hi", "Hi"], [f"a{END}", "b c d e f"]), tokenizer=processor())
    assert by_row(pieces) == [f"a{END}", "b c d e f"]
    assert endings(pieces) == [(0, "stop", None), (1, "length", None)]


@pytest.mark.parametrize("spaces", [True, False])
def test_a_python_tokenizer_gets_its_decode_option(spaces):
    tokenizer = transformers.ByT5Tokenizer(extra_ids=0)
    tokenizer.add_tokens(["<new>"])
    ids = tokenizer.encode("ab<new>cd", return_tensors="pt")[0]
    text = replayed(ours, tokenizer, ids, spaces_between_special_tokens=spaces)
    assert text == replayed(transformers, tokenizer, ids, spaces_between_special_tokens=spaces)
    assert "<new>" in text


def test_a_python_tokenizer_with_a_decode_option_keeps_its_format():
    tokenizer = transformers.ByT5Tokenizer(extra_ids=0, chat_template='<tool_call> "arguments"')
    ids = torch.tensor(tokenizer.encode("Q<think>a</think>b", add_special_tokens=False))
    options = {"format": "auto", "skip_prompt": True, "spaces_between_special_tokens": False}
    assert replayed(ours, tokenizer, ids, **options) == "ab"


def test_an_option_of_whispers_decode():
    tokenizer = tokenizer_named(real.WHISPER)
    ids = torch.tensor(tokenizer.encode("<|0.00|> Hi there<|1.00|>", add_special_tokens=False))
    text = replayed(ours, tokenizer, ids, decode_with_timestamps=True)
    assert text == replayed(transformers, tokenizer, ids, decode_with_timestamps=True)
    assert text == "<|0.00|> Hi there<|1.00|>" != replayed(ours, tokenizer, ids)


def test_an_option_that_nothing_takes_does_not_pass_in_silence(caplog):
    ours.TextStreamer(pretrained()[1], stops=".")
    assert "stops has no effect" in caplog.text
    with pytest.raises(TypeError, match="stops"):
        ours.TextStreamer(real.live_tokenizer(real.GPT2), stops=".")


@pytest.mark.parametrize("library", [transformers, ours])
def test_reading_the_queue_itself(library):
    streamer = library.TextIteratorStreamer(pretrained()[1], True, TIMEOUT)
    thin_model().generate(**dictate(["Hi"], [TEXT]), streamer=streamer)
    assert "".join(iter(streamer.text_queue.get_nowait, streamer.stop_signal)) == TEXT
    streamer.text_queue.put(streamer.stop_signal)
    assert list(streamer) == []


@pytest.mark.parametrize("library", [transformers, ours])
@pytest.mark.parametrize("through", ["iterator", "queue"])
def test_reading_in_an_event_loop(library, through):
    async def read():
        streamer = library.AsyncTextIteratorStreamer(pretrained()[1], True, TIMEOUT)
        assert streamer.loop is asyncio.get_running_loop()
        arguments = {**dictate(["Hi"], [TEXT]), "streamer": streamer}
        threading.Thread(target=thin_model().generate, kwargs=arguments).start()
        if through == "iterator":
            return [piece async for piece in streamer]
        pieces = []
        while (piece := await streamer.text_queue.get()) is not streamer.stop_signal:
            pieces.append(piece)
        return pieces

    assert "".join(asyncio.run(asyncio.wait_for(read(), TIMEOUT))) == TEXT


def test_a_reader_of_the_queue_gets_only_text_and_an_end_from_a_failed_call():
    streamer = ours.TextIteratorStreamer(pretrained()[1])
    with pytest.raises(ValueError, match="no_such_option"):
        streamer.generate(thin_model(), **dictate(["Hi"], ["a"]), no_such_option=1)
    assert "".join(iter(streamer.text_queue.get_nowait, streamer.stop_signal)) == ""


@pytest.mark.parametrize("kind", ["tokenizer", "processor", "whisper", "bare"])
def test_a_second_streamer_loads_nothing(kind):
    source = {
        "tokenizer": lambda: pretrained()[1],
        "processor": processor,
        "whisper": lambda: tokenizer_named(real.WHISPER),
        "bare": lambda: real.live_tokenizer(real.GPT2),
    }[kind]()
    assert ours.TextStreamer(source)._vocab is ours.TextStreamer(source)._vocab


@pytest.mark.parametrize("bare", [False, True])
def test_the_next_streamer_sees_a_change_of_the_tokenizer(bare):
    tokenizer = copy.deepcopy(pretrained()[1])
    backend = tokenizer.backend_tokenizer
    source = backend if bare else tokenizer

    def shown(text):
        ids = torch.tensor(tokenizer.encode(text))
        return replayed(ours, source, ids, skip_special_tokens=True)

    assert shown("a the") == "a the"
    tokenizer.add_tokens(["<new>"])
    assert shown("a<new>the") == "a<new>the"
    backend.add_special_tokens(["<new>"])
    assert shown("a<new>the") == "athe"
    tokenizer.add_tokens(["the"], special_tokens=True)
    assert shown("a<new>the") == "a"
    backend.decoder = tokenizers.decoders.Fuse()
    assert shown("a b") == "aĠb"


def test_the_next_streamer_sees_a_change_of_a_tokenizer_that_decodes_for_itself():
    tokenizer = copy.deepcopy(tokenizer_named(real.WHISPER))

    def shown(text):
        return replayed(
            ours, tokenizer, torch.tensor(tokenizer.encode(text)), skip_special_tokens=True
        )

    assert shown("the a") == "the a"
    tokenizer.add_tokens(["<new>"])
    assert shown("a<new>the") == "a<new>the"
    tokenizer.add_tokens(["<new>", "the"], special_tokens=True)
    assert shown(f"a{'<new>the' * 20} b") == "a b"


def test_a_streamer_that_shows_special_tokens_sees_a_token_that_was_added():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    assert replayed(ours, tokenizer, torch.tensor([0, 1])) == "a"
    tokenizer.add_tokens(["b"])
    assert replayed(ours, tokenizer, torch.tensor([0, 1])) == "a b"


def test_a_decoder_that_is_written_in_python():
    class Upper:
        def decode_chain(self, tokens):
            return [token.upper() for token in tokens]

    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    assert replayed(ours, tokenizer, torch.tensor([0, 1])) == "ab"
    tokenizer.decoder = tokenizers.decoders.Decoder.custom(Upper())
    assert replayed(ours, tokenizer, torch.tensor([0, 1])) == "AB"


def test_a_kept_vocabulary_does_not_keep_its_tokenizer_alive():
    tokenizer = transformers.ByT5Tokenizer(extra_ids=0)
    ours.TextStreamer(tokenizer)
    reference = weakref.ref(tokenizer)
    del tokenizer
    gc.collect()
    assert reference() is None
