"""`detok demo`: replays two short texts, to show what each update sends and what it holds."""

import argparse
import codecs
import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import detok
from detok._cli import _arguments
from detok._cli._console import pad, quiet_panics, report, width, write
from detok._cli._errors import CommandError
from detok._loaders import open_source

DEFAULT_TOKENIZER = "openai-community/gpt2"
TEXT = "Hello, 世界! 你好 🌍🚀 From the engine to the end. Never sent."
STOP = "the end"  # lower-case words, which any vocabulary can spell
CALL = '<tool_call>{"name": "tide", "arguments": {"port": "Saint-Malo"}}</tool_call>'
ANSWER, FORMAT = f"<think>Look it up.</think>{CALL}", "hermes"
TOOLS = [{"type": "function", "function": {"name": "tide"}}]
_UPDATE_SIZES = (2, 3, 2)
_HUB_PATIENCE_SECONDS = 3

Encode = Callable[[str], list[int]]


def add_parser(commands: _arguments.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "demo",
        help="replay a short text and show what each update sends and holds",
        description="Replay a text with CJK, emoji and a stop string as updates of several ids. "
        "For each, show the ids, the delta and what is held back. Then split a model's answer "
        "into its reasoning and a tool call, whose arguments stream.",
    )
    default = f"{DEFAULT_TOKENIZER}, or a built-in byte vocabulary if there is no network"
    _arguments.add_tokenizer_options(parser, default)
    return parser


def run(arguments: argparse.Namespace) -> int:
    name, vocab, encode = _choose_vocabulary(arguments)
    write(f"tokenizer  {name} ({len(vocab):,} ids, {vocab.kernel} kernel)")
    _show_stop(vocab, encode(TEXT))
    _show_call(vocab, encode(ANSWER))
    return 0


def _show_stop(vocab: detok.Vocab, ids: list[int]) -> None:
    detokenizer = detok.Detokenizer(vocab, stop=STOP)
    write(f"text       {TEXT!r}")
    write(f"stop       {STOP!r}\n")

    rows = [("ids", "delta", "held")]
    output = ""
    for update, is_last in _updates(ids):
        delta = detokenizer.update(update, "length" if is_last else None)
        output += delta
        held = "" if detokenizer.finished else _held(vocab, ids[: detokenizer.num_tokens], output)
        rows.append((" ".join(map(str, update)), repr(delta), held))
        if detokenizer.finished:
            break
    _write_table(rows)

    write(f"\noutput     {output!r}")
    cause = "the ids ran out" if detokenizer.stop_reason is None else f"{STOP!r} matched"
    consumed = f"{detokenizer.num_tokens} of {len(ids)} ids"
    write(f"finish     {detokenizer.finish_reason}: {cause} after {consumed}")


def _show_call(vocab: detok.Vocab, ids: list[int]) -> None:
    write(f"\ntext       {ANSWER!r}")
    if vocab.decode(ids, skip_special_tokens=False).strip() != ANSWER:
        write("format     none, because this vocabulary cannot spell the markers")
        return
    write(f"format     {FORMAT}\n")

    detokenizer = detok.Detokenizer(vocab, format=FORMAT, tools=TOOLS)
    rows = [("ids", "parts")]
    for update, is_last in _updates(ids):
        parts = detokenizer.update_parts(update, "stop" if is_last else None)
        shown = ", ".join(f"{part.section} {part.text!r}" for part in parts)
        rows.append((" ".join(map(str, update)), shown))
    _write_table(rows)

    message = detok.parse(vocab, ids, finish_reason="stop", format=FORMAT, tools=TOOLS)
    write(f"\nreasoning  {message.reasoning!r}")
    for call in message.tool_calls:
        write(f"tool call  {call.name} {call.arguments}")


def _choose_vocabulary(arguments: argparse.Namespace) -> tuple[str, detok.Vocab, Encode]:
    options = _arguments.load_options(arguments)
    if arguments.tokenizer is not None:
        return arguments.tokenizer, *_open(arguments.tokenizer, options)
    if any(options.values()):
        raise CommandError("--revision and --special-token need -t")
    try:
        return DEFAULT_TOKENIZER, *_open(_locate_default(), {})
    except (ConnectionError, detok.LoadError) as error:
        report(f"cannot get {DEFAULT_TOKENIZER} ({error}); using a built-in byte vocabulary")
        vocab = detok.Vocab([bytes([byte]) for byte in range(256)])
        return "built-in byte vocabulary", vocab, lambda text: list(text.encode())


def _open(tokenizer: str, options: dict[str, Any]) -> tuple[detok.Vocab, Encode]:
    with quiet_panics():
        source = open_source(tokenizer, **options)
    if source.encode is None:
        hint = f": pip install {source.missing_library}" if source.missing_library else ""
        raise CommandError(f"the demo has to encode its text, and {tokenizer} cannot{hint}")
    return source.vocab, source.encode


def _locate_default() -> str:
    """The cached file, or else the hub name if the hub answers soon."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(DEFAULT_TOKENIZER, "tokenizer.json")
    if isinstance(cached, str):
        return cached
    answered = threading.Event()

    def ask() -> None:
        with contextlib.suppress(Exception):  # each version of the client raises its own kinds
            hub.get_hf_file_metadata(hub.hf_hub_url(DEFAULT_TOKENIZER, "tokenizer.json"))
            answered.set()

    # The client's timeouts cover neither its retries nor a name lookup that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_HUB_PATIENCE_SECONDS)
    if not answered.is_set():
        raise ConnectionError("no network, or no answer from the hub")
    return DEFAULT_TOKENIZER


def _updates(ids: list[int]) -> Iterator[tuple[list[int], bool]]:
    sizes, start = itertools.cycle(_UPDATE_SIZES), 0
    while start < len(ids):
        end = start + next(sizes)
        yield ids[start:end], end >= len(ids)
        start = end


def _held(vocab: detok.Vocab, ids: Sequence[int], output: str) -> str:
    """What the ids have given that is not in the output yet."""
    whole_text = detok.DecodeStream(vocab, skip_special_tokens=True).step(ids) or ""
    utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
    utf8.decode(b"".join(map(vocab.token_bytes, ids)))
    parts = []
    if text := whole_text[len(output) :]:
        parts.append(f"{text!r} (may start the stop)")
    if unfinished := utf8.getstate()[0]:
        parts.append(f"{unfinished.hex(' ')} (part of a character)")
    return ", ".join(parts)


def _write_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        write("   ".join(map(pad, row, widths)).rstrip())
