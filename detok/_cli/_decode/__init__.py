"""Print the text of token ids as they arrive.

Each line is one engine update. Ids may be bare (with spaces, commas or semicolons), JSON arrays,
JSON Lines of {"token_ids": [...], "finish_reason": ...}, a saved reply or stream, a printed tensor
or array, or a log line with token_ids=[...] or prompt_token_ids: [...].
"""

import argparse
import io
import select
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

import detok
from detok._cli._arguments import load_options
from detok._cli._console import CommandError, count_of, report
from detok._cli._decode._lines import split_lines
from detok._cli._decode._options import add_options as add_options
from detok._cli._decode._options import request_options
from detok._cli._decode._updates import Update, parse_updates, text_updates
from detok._cli._decode._views import JsonLines, LabelledParts, TokenTable, View
from detok._loaders._errors import naming

_READ_BYTES = 2**16
NewRequest = Callable[[Sequence[int]], detok.Detokenizer]  # takes the prompt that the input names


def run(arguments: argparse.Namespace) -> int:
    if arguments.tokenizer is None and not arguments.text:
        arguments.refuse("-t/--tokenizer is required, unless the input is --text")
    options = request_options(arguments)
    with naming(arguments.file):
        file = io.FileIO(0, closefd=False) if arguments.file == "-" else io.FileIO(arguments.file)
    with file:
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
        _replay(updates, new_request, [*arguments.stop, *arguments.stop_token_id], view)
    return 0


def _replay(
    updates: Iterable[Update], new_request: NewRequest, stops: Container[object], view: View
) -> None:
    """After one of `stops` no more input is read, unless that update has its own finish reason."""
    request, prompt, reason = new_request(()), list[int](), "abort"
    unknown_ids = unknown_from = 0
    try:
        for update in updates:
            has_new_prompt = bool(update.prompt_ids) and list(update.prompt_ids) != prompt
            follows_end = request.finished and update.may_begin_reply and bool(update.token_ids)
            if has_new_prompt or follows_end:
                if request.num_tokens:
                    _end_reply(request, "length", view, is_last=False)
                prompt = list(update.prompt_ids) or prompt
                request = new_request(prompt)
            if request.finished:
                continue
            consumed, unknown_before = request.num_tokens, request.unknown_ids
            chunk = request._update_marked(update.token_ids, update.finish_reason)
            view.write(request, update.token_ids[: request.num_tokens - consumed], chunk)
            unknown_ids += request.unknown_ids - unknown_before
            if unknown_ids and not unknown_from:
                unknown_from = update.line
            if request.stop_reason in stops and update.finish_reason is None:
                break
        reason = "length"
    finally:
        _end_reply(request, reason, view, is_last=True)
        sys.stdout.flush()
        if unknown_ids:
            skipped = f"{count_of(unknown_ids, 'unknown id')}, starting on line {unknown_from}"
            report(f"warning: skipped {skipped}; is this the right tokenizer?")


def _end_reply(request: detok.Detokenizer, reason: str, view: View, is_last: bool) -> None:
    if not request.finished:
        view.write(request, (), request._update_marked((), reason))
    view.end_reply(is_last)


def _chunks(file: io.FileIO) -> Iterator[bytes]:
    """Whatever has arrived: an unbuffered read does not wait for more."""
    while True:
        sys.stdout.flush()  # the text so far must be out before a read waits
        with naming("the input"):
            while (chunk := file.read(_READ_BYTES)) is None:  # a pipe that is set not to block
                select.select([file], [], [])
        if not chunk:
            return
        yield chunk
