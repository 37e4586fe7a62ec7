"""In the scheduler, between two forward passes: whether a request has met a stop.

As in stock, strings and regexes see the output with its special tokens shown.
"""

from http import HTTPStatus
from types import SimpleNamespace
from typing import Any

import detok
from detok.integrations._common._hooks import Patch
from detok.integrations.sglang._vocabs import log, vocab_for

_PROMPT_TAIL = 5  # as much of the prompt as the detokenizer process is given
# A search needs about 30 bytes for each byte of its stops, and the scheduler waits for its build.
_MOST_STOP_CHARACTERS = 4096


class Search:
    """The search for stop strings in one request's `output_ids`, of which it has read `seen`."""

    __slots__ = ("ids", "request", "seen")

    def __init__(self, req: Any, new: int) -> None:
        self.ids = req.output_ids
        self.seen = 0
        self.request = _detokenizer(req, new)  # None leaves the request to stock


def _detokenizer(req: Any, new: int) -> detok.Detokenizer | None:
    if (vocab := vocab_for(req.tokenizer)) is None:
        return None
    params = req.sampling_params
    if sum(map(len, params.stop_strs)) > _MOST_STOP_CHARACTERS:
        why = f"together they have over {_MOST_STOP_CHARACTERS} characters"
        log.left_to_stock("some requests' stop strings", why)
        return None
    try:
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
    except (TypeError, ValueError, MemoryError) as error:
        log.left_to_stock("some requests' stop strings", error)
        return None


def string_patches() -> list[Patch]:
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
            return stock_check(req, new_accepted_len)
        ids, search = req.output_ids, getattr(req, "_detok_search", None)
        count = len(ids)
        if search is None or search.ids is not ids or search.seen + new_accepted_len != count:
            if not all(isinstance(stop, str) for stop in params.stop_strs):
                # SGLang lets a list of lists in, and stock's search would end the scheduler.
                why = "each stop must be a string"
                req.finished_reason = FINISH_ABORT(why, HTTPStatus.BAD_REQUEST, "BadRequestError")
                return True
            search = req._detok_search = Search(req, new_accepted_len)  # or SGLang changed the ids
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
        params = req.sampling_params
        stops, params.stop_strs = params.stop_strs, []  # or stock would search for them again
        try:
            return stock_check(req, new_accepted_len)
        finally:
            params.stop_strs = stops

    def holds(req: Any) -> Any:
        if not req.sampling_params.stop_strs or req.tokenizer is None:
            return False
        ids, search = req.output_ids, getattr(req, "_detok_search", None)
        if search and search.request and search.ids is ids and search.seen == len(ids):
            return search.request.holds_text
        return stock_holds(req)

    def accept(self: Any, *, req: Any) -> None:
        # Stock sends a request that does not stream every 50 ids, even in the middle of a stop.
        if req.stream or not req.sampling_params.stop_strs or not is_held(req):
            stock_accept(self, req=req)

    def is_held(req: Any) -> bool:
        search = getattr(req, "_detok_search", None)
        return bool(search and search.request and search.request.holds_text and not req.finished())

    return [
        (Req, "_check_str_based_finish", check),
        (Req, "check_match_stop_str_prefix", holds),
        (accumulator, "accept", accept),
    ]


def regex_patches() -> list[Patch]:
    """SGLang's own code goes on searching, in the same last ids. Only their decoding changes."""
    from sglang.srt.managers.req import Req

    stock_tail = Req.tail_str
    stock_locate = Req._locate_str_stop_finished_len

    def tail(req: Any, new_accepted_len: int = 1) -> Any:
        params = req.sampling_params
        vocab = vocab_for(req.tokenizer)
        if vocab is None or not (params.stop_strs or params.stop_regex_strs):
            return stock_tail(req, new_accepted_len)
        return vocab.decode(req.output_ids[-req._stop_match_tail_len(new_accepted_len) :], False)

    def locate(req: Any, *args: Any, **kwargs: Any) -> Any:
        if (vocab := vocab_for(req.tokenizer)) is not None:
            req = SimpleNamespace(
                tokenizer=SimpleNamespace(decode=lambda ids: vocab.decode(ids, False)),
                output_ids=req.output_ids,
                _stop_match_tail_len=req._stop_match_tail_len,
            )
        return stock_locate(req, *args, **kwargs)

    return [(Req, "tail_str", tail), (Req, "_locate_str_stop_finished_len", locate)]


def token_patches() -> list[Patch]:
    """Stock has the tokenizer look its end token up for each id. Once for a request will do."""
    from sglang.srt.managers.req import Req

    stock = Req._check_token_based_finish

    def check(req: Any, new_accepted_tokens: Any) -> Any:
        if (ends := getattr(req, "_detok_ends", None)) is None:
            if (tokenizer := req.tokenizer) is None:
                return stock(req, new_accepted_tokens)
            ends = (tokenizer.eos_token_id, *(tokenizer.additional_stop_token_ids or ()))
            req._detok_ends = ends
        stops, model_ends = req.sampling_params.stop_token_ids or (), req.eos_token_ids or ()
        for id in new_accepted_tokens:
            if id in ends or id in stops or id in model_ends:
                return stock(req, new_accepted_tokens)
        return False

    return [(Req, "_check_token_based_finish", check)]
