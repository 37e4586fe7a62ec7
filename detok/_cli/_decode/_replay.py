"""Feeds the input's updates to a request for each reply, and ends it however the input ends."""

import sys
from collections.abc import Callable, Container, Iterable, Sequence

import detok
from detok._cli._console import count_of, report
from detok._cli._decode._updates import Update
from detok._cli._decode._views import View

NewRequest = Callable[[Sequence[int]], detok.Detokenizer]  # takes the prompt that the input names


def replay(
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
                    _end(request, "length", view)
                    view.end_reply(is_last=False)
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
        _end(request, reason, view)
        view.end_reply(is_last=True)
        sys.stdout.flush()
        if unknown_ids:
            skipped = f"{count_of(unknown_ids, 'unknown id')}, starting on line {unknown_from}"
            report(f"warning: skipped {skipped}; is this the right tokenizer?")


def _end(request: detok.Detokenizer, reason: str, view: View) -> None:
    if not request.finished:
        view.write(request, (), request._update_marked((), reason))
