"""In the scheduler, between two forward passes: whether a request has met a stop.

As in stock, strings and regexes see the output with its special tokens shown.
"""

from dataclasses import dataclass
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any

import detok
from detok.integrations._common._hooks import Patch, Unfit
from detok.integrations.sglang._vocabs import log, vocab_for

_PROMPT_TAIL = 5  # as much of the prompt as the detokenizer process is given
# A search needs about 30 bytes for each byte of its stops, and the scheduler waits for its build.
_MOST_STOP_CHARACTERS = 4096


@dataclass(slots=True)
class Search:
    """The search for stop strings in one request's `output_ids`, of which it has read `seen`."""

    ids: Any
    request: detok.Detokenizer | None  # None leaves the request to stock
    seen: int = 0


def _detokenizer(req: Any, new: int) -> detok.Detokenizer | None:
    if (vocab := vocab_for(req.tokenizer)) is None:
        return None
    params = req.sampling_params
    with log.on_failure("some requests' stop strings"):
        if sum(map(len, params.stop_strs)) > _MOST_STOP_CHARACTERS:
            raise Unfit(f"together they have over {_MOST_STOP_CHARACTERS} characters")
        prompt = req.origin_input_ids_unpadded[-_PROMPT_TAIL:]
        return detok.Detokenizer(
            vocab,
            # After a prompt with no visible text, the output's first word loses its space.
            prompt if vocab.decode(prompt, bool(params.skip_special_tokens)) else None,
            skip_special_tokens=False,
            stop=params.stop_strs,
            # If the request has output already, search only as far back in it as stock does.
            min_tokens=len(req.output_ids) - req._stop_match_tail_len(new),
        )
    return None


def patches() -> list[Patch]:
    from sglang.srt.managers.req import Req
    from sglang.srt.managers.req_types import FINISH_ABORT, FINISH_MATCHED_STR
    from sglang.srt.managers.scheduler_components import output_streamer

    accumulator = output_streamer._GenerationStreamAccumulator
    stock_check = Req._check_str_based_finish
    stock_holds = Req.check_match_stop_str_prefix
    stock_accept = accumulator.accept

    def check(req: Any, new_accepted_len: int = 1) -> Any:
        params = req.sampling_params
        if not (params.stop_strs or params.stop_regex_strs) or req.tokenizer is None:
            return False
        if not params.stop_strs:
            return check_regexes(req, new_accepted_len)
        ids, search = req.output_ids, getattr(req, "_detok_search", None)
        count = len(ids)
        # A retraction may replace the ids or cut them, and the search then starts again.
        if search is None or search.ids is not ids or search.seen + new_accepted_len != count:
            if not all(isinstance(stop, str) for stop in params.stop_strs):
                # SGLang lets a list of lists in, and stock's search would end the scheduler.
                why = "each stop must be a string"
                req.finished_reason = FINISH_ABORT(why, HTTPStatus.BAD_REQUEST, "BadRequestError")
                return True
            search = req._detok_search = Search(ids, _detokenizer(req, new_accepted_len))
        request, seen = search.request, search.seen
        search.seen = count
        if request is None:
            return stock_check(req, new_accepted_len)
        request.update(ids[seen] if count - seen == 1 else ids[seen:])
        if request.finished:
            req._detok_search = None
            req.finished_reason = FINISH_MATCHED_STR(matched=request.stop_reason)
            # Ids of earlier steps may have been sent, so the output cannot end among them.
            req.finished_len = min(max(request.num_tokens, count - new_accepted_len + 1), count)
            return True
        return bool(params.stop_regex_strs) and check_regexes(req, new_accepted_len)

    def check_regexes(req: Any, new_accepted_len: int) -> Any:
        """Stock's own search, with a faster decode and without the strings."""
        params, tokenizer, stops = req.sampling_params, req.tokenizer, req.sampling_params.stop_strs
        if (vocab := vocab_for(tokenizer)) is not None:
            req.tokenizer = SimpleNamespace(decode=lambda ids: vocab.decode(ids, False))
        params.stop_strs = []
        try:
            return stock_check(req, new_accepted_len)
        finally:
            req.tokenizer, params.stop_strs = tokenizer, stops

    def holds(req: Any) -> Any:
        if not req.sampling_params.stop_strs or req.tokenizer is None:
            return False
        ids, search = req.output_ids, getattr(req, "_detok_search", None)
        if search and search.request and search.ids is ids and search.seen == len(ids):
            return search.request.holds_text
        return stock_holds(req)

    def accept(self: Any, *, req: Any) -> None:
        # Stock sends a request that does not stream every 50 ids, even in the middle of a stop.
        search = None if req.stream else getattr(req, "_detok_search", None)
        if not (search and search.request and search.request.holds_text) or req.finished():
            stock_accept(self, req=req)

    return [
        (Req, "_check_str_based_finish", check),
        (Req, "check_match_stop_str_prefix", holds),
        (accumulator, "accept", accept),
    ]
