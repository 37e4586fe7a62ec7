"""Replay two short texts, and show what each update sends and holds.

The first has CJK, emoji and a stop string. The second has reasoning and a tool call that streams.
"""

import argparse
import codecs
import contextlib
import itertools
import threading
from collections.abc import Iterator

import detok
from detok._cli._arguments import Parser, add_tokenizer_options, load_options
from detok._cli._console import CommandError, pad, report
from detok._loaders.sources import open_source

DEFAULT = "openai-community/gpt2"
TEXT = "Hello, 世界! 你好 🌍🚀 From the engine to the end. Never sent."
STOP = "the end"  # lower-case words, which any vocabulary can spell
CALL = '<tool_call>{"name": "tide", "arguments": {"port": "Saint-Malo"}}</tool_call>'
ANSWER, FORMAT = f"<think>Look it up.</think>{CALL}", "hermes"
TOOLS = [{"type": "function", "function": {"name": "tide"}}]
_UPDATE_SIZES = (2, 3, 2)
_HUB_PATIENCE_SECONDS = 3


def add_options(parser: Parser) -> None:
    add_tokenizer_options(parser, f"{DEFAULT}, or a built-in byte vocabulary with no network")


def run(arguments: argparse.Namespace) -> int:
    name, options = arguments.tokenizer, load_options(arguments)
    if name is None and any(options.values()):
        raise CommandError("--revision, --subfolder and --special-token need -t")
    try:
        source = open_source(_locate_default() if name is None else name, **options).with_library()
        name, vocab, encode = name or DEFAULT, source.vocab, source.encode
    except (OSError, detok.LoadError) as error:
        if name is not None:
            raise
        report(f"cannot get {DEFAULT} ({error}); using a built-in byte vocabulary")
        vocab = detok.Vocab([bytes([byte]) for byte in range(256)])
        name, encode = "built-in byte vocabulary", lambda text: list(text.encode())
    if encode is None:
        raise CommandError(f"the demo has to encode its text, and {name} cannot")
    print(f"tokenizer  {name} ({len(vocab):,} ids, {vocab.kernel} kernel)")
    _show_stop(vocab, encode(TEXT))
    _show_call(vocab, encode(ANSWER))
    return 0


def _show_stop(vocab: detok.Vocab, ids: list[int]) -> None:
    print(f"text       {TEXT!r}\nstop       {STOP!r}\n\n{'ids':20} {'delta':20} held")
    request, output = detok.Detokenizer(vocab, stop=STOP), ""
    for shown, parts in _replay(request, ids, "length"):
        delta = "".join(part.text for part in parts)
        output += delta
        held = () if request.finished else _held(vocab, ids[: request.num_tokens], output)
        print(f"{shown:20} {pad(repr(delta), 20)} {', '.join(held)}".rstrip())
    cause = "the ids ran out" if request.stop_reason is None else f"{STOP!r} matched"
    finish = f"{request.finish_reason}: {cause} after {request.num_tokens} of {len(ids)} ids"
    print(f"\noutput     {output!r}\nfinish     {finish}")


def _show_call(vocab: detok.Vocab, ids: list[int]) -> None:
    print(f"\ntext       {ANSWER!r}")
    if vocab.decode(ids, skip_special_tokens=False).strip() != ANSWER:
        print("format     none, because this vocabulary cannot spell the markers")
        return
    print(f"format     {FORMAT}\n\n{'ids':20} parts")
    for shown, parts in _replay(detok.Detokenizer(vocab, format=FORMAT, tools=TOOLS), ids, "stop"):
        labelled = ", ".join(f"{part.section} {part.text!r}" for part in parts)
        print(f"{shown:20} {labelled}".rstrip())
    message = detok.parse(vocab, ids, finish_reason="stop", format=FORMAT, tools=TOOLS)
    print(f"\nreasoning  {message.reasoning!r}")
    for call in message.tool_calls:
        print(f"tool call  {call.name} {call.arguments}")


def _replay(
    request: detok.Detokenizer, ids: list[int], reason: str
) -> Iterator[tuple[str, list[detok.Part]]]:
    """Each update's ids as they are shown, and its parts. The last update has `reason`."""
    sizes = itertools.cycle(_UPDATE_SIZES)
    while not request.finished:
        size = next(sizes)
        update, ids = ids[:size], ids[size:]
        yield " ".join(map(str, update)), request.update_parts(update, None if ids else reason)


def _held(vocab: detok.Vocab, ids: list[int], output: str) -> Iterator[str]:
    """What the ids have given that is not in the output yet."""
    whole_text = detok.DecodeStream(vocab, skip_special_tokens=True).step(ids) or ""
    if text := whole_text[len(output) :]:
        yield f"{text!r} (may start the stop)"
    data = b"".join(map(vocab.token_bytes, ids))
    if unfinished := data[codecs.utf_8_decode(data, "replace")[1] :]:
        yield f"{unfinished.hex(' ')} (part of a character)"


def _locate_default() -> str:
    """The cached file, or else the hub name if the hub answers soon."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(DEFAULT, "tokenizer.json"), str):
        return cached
    answers = []

    def ask() -> None:
        with contextlib.suppress(Exception):  # each version of the client raises its own kinds
            answers.append(hub.get_hf_file_metadata(hub.hf_hub_url(DEFAULT, "tokenizer.json")))

    # The client's timeouts cover neither its retries nor a name lookup that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_HUB_PATIENCE_SECONDS)
    if not answers:
        raise ConnectionError("no network, or no answer from the hub")
    return DEFAULT
