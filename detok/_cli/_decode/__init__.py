"""Print the text of token ids as they arrive.

Each line is one engine update. Ids may be bare (with spaces, commas or semicolons), JSON arrays,
JSON Lines of {"token_ids": [...], "finish_reason": ...}, a saved reply or stream, a printed tensor
or array, or a log line with token_ids=[...] or prompt_token_ids: [...].
"""

import argparse
import io
import select
import sys
from collections.abc import Iterator, Sequence

import detok
from detok._cli._arguments import load_options
from detok._cli._console import CommandError, quiet_panics
from detok._cli._decode._lines import split_lines
from detok._cli._decode._options import add_options as add_options
from detok._cli._decode._options import request_options
from detok._cli._decode._replay import replay
from detok._cli._decode._updates import parse_updates, text_updates
from detok._cli._decode._views import JsonLines, LabelledParts, TokenTable, View

_READ_BYTES = 2**16


def run(arguments: argparse.Namespace) -> int:
    if arguments.tokenizer is None and not arguments.text:
        arguments.refuse("-t/--tokenizer is required, unless the input is --text")
    options = request_options(arguments)
    with _open(arguments.file) as file:
        with quiet_panics():
            source = detok.TEXT if arguments.tokenizer is None else arguments.tokenizer
            vocab = detok.load(source, **load_options(arguments))
        if arguments.text:  # the tokenizer only tells the format that "auto" stands for
            if options["format"] == "auto":
                options["format"] = vocab.format or "auto"
            vocab = detok.TEXT

        def new_request(prompt_ids: Sequence[int]) -> detok.Detokenizer:
            prompt_ids = prompt_ids if arguments.prompt_ids is None else arguments.prompt_ids
            try:
                return detok.Detokenizer(vocab, prompt_ids, **options)
            except (ValueError, TypeError, OverflowError) as error:
                raise CommandError(error) from None

        new_request(())  # refuses bad options before anything is printed
        view = LabelledParts() if options["format"] else View()
        if arguments.tokens:
            view = TokenTable(vocab)
        elif arguments.jsonl:
            view = JsonLines(with_parts=bool(options["sections"] or options["format"]))
        updates = (text_updates if arguments.text else parse_updates)(split_lines(_chunks(file)))
        replay(updates, new_request, [*arguments.stop, *arguments.stop_token_id], view)
    return 0


def _open(path: str) -> io.FileIO:
    try:
        return io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise CommandError(f"cannot read {path!r}: {error.strerror}") from None


def _chunks(file: io.FileIO) -> Iterator[bytes]:
    """Whatever has arrived: an unbuffered read does not wait for more."""
    while True:
        sys.stdout.flush()  # the text so far must be out before a read waits
        try:
            while (chunk := file.read(_READ_BYTES)) is None:  # a pipe that is set not to block
                select.select([file], [], [])
        except OSError as error:
            raise CommandError(f"cannot read the input: {error.strerror}") from None
        if not chunk:
            return
        yield chunk
