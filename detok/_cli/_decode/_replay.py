"""Feeds the input's updates to a request, and ends the request however the input ends."""

from collections.abc import Callable, Iterable, Sequence

import detok
from detok._cli._console import count_of, report
from detok._cli._decode._output import Output
from detok._cli._decode._updates import Update

NewRequest = Callable[[Sequence[int]], detok.Detokenizer]
"""Makes a request, given the prompt that the input names."""


def replay(updates: Iterable[Update], new_request: NewRequest, output: Output) -> None:
    request, reason, first_unknown_line = new_request(()), "abort", 0
    try:
        for update in updates:
            if update.prompt_ids and not request.num_tokens:
                request = new_request(update.prompt_ids)
            consumed = request.num_tokens
            parts = request.update_parts(update.token_ids, update.finish_reason)
            output.write(request, update.token_ids[: request.num_tokens - consumed], parts)
            if request.unknown_ids and not first_unknown_line:
                first_unknown_line = update.line
            # After the input's own finish, read on: a second sequence must be refused.
            if request.finished and update.finish_reason is None:
                break
        reason = "length"
    finally:
        if not request.finished:
            output.write(request, (), request.update_parts((), reason))
        output.close()
        if request.unknown_ids:
            report(
                f"warning: skipped {count_of(request.unknown_ids, 'unknown id')}, starting on line "
                f"{first_unknown_line}; is this the right tokenizer?"
            )
