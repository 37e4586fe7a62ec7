"""In the detokenizer process: the text of each row that the scheduler sends.

A request's state lives in SGLang's own table, which evicts and releases it. The scheduler has
already found any stop, and names it in the last row's finish reason.
"""

from types import SimpleNamespace
from typing import Any

import detok
from detok.integrations._common._hooks import Patch
from detok.integrations.sglang._vocabs import log, vocab_for

# Stands in `update_batch` for a row that must be skipped. A finished request ignores its ids.
_PASSED_OVER = detok.Detokenizer(detok.Vocab([b""]))
_PASSED_OVER.finish()


class State:
    __slots__ = ("header", "missed", "request", "sent")

    def __init__(self, vocab: detok.Vocab, header: Any) -> None:
        self.header = header  # SGLang reads it, to route the row and to decode beams
        skip = bool(header.skip_special_tokens)
        self.request = detok.Detokenizer(vocab, header.prompt_tail_ids, skip_special_tokens=skip)
        self.missed = 0  # ids that the scheduler counts and never sent
        self.sent: list[
            str
        ] = []  # a stop regex is not held back, so it may match text already sent


def patches() -> list[Patch]:
    from sglang.srt.managers.detokenizer_manager import DetokenizerManager

    stock_states = DetokenizerManager._update_detokenize_states
    stock_texts = DetokenizerManager._decode_batch_token_id_output

    def vocab_of(manager: Any) -> detok.Vocab | None:
        if not hasattr(manager, "_detok_vocab"):
            manager._detok_vocab = None
            kind = type(manager)
            if (kind._update_detokenize_states, kind._decode_batch_token_id_output) == pair:
                manager._detok_vocab = vocab_for(manager.tokenizer)
            else:  # stock's method could not read our states, nor ours stock's
                log.left_to_stock("output text", "another plugin or a subclass hooks it too")
        vocab: detok.Vocab | None = manager._detok_vocab
        return vocab

    def states(manager: Any, batch: Any) -> Any:
        if (vocab := vocab_of(manager)) is None:
            return stock_states(manager, batch)
        table = manager.detokenize_state_table._states
        if batch.detokenize_headers is None:
            found = list(map(table.get, batch.rids))
        else:
            found = []
            for rid, header in zip(batch.rids, batch.detokenize_headers, strict=True):
                if header is not None:
                    table.pop(rid, None)  # a rid can be used again
                    table[rid] = State(vocab, header)
                found.append(table.get(rid))
        if not all(found):  # stock warns of each row whose state is gone
            lost = [rid for rid in batch.rids if rid not in table]
            rows = SimpleNamespace(rids=lost, detokenize_headers=None, beam_search_output=None)
            stock_states(manager, rows)
        return found

    def texts(manager: Any, batch: Any, states: list[Any]) -> Any:
        if vocab_of(manager) is None:
            return stock_texts(manager, batch, states)
        return _texts(manager, batch, states)

    pair = (states, texts)
    return [
        (DetokenizerManager, "_update_detokenize_states", states),
        (DetokenizerManager, "_decode_batch_token_id_output", texts),
    ]


def _texts(manager: Any, batch: Any, states: list[Any]) -> list[str]:
    reasons, totals = batch.finished_reasons, batch.completion_tokens
    ids, offsets = batch.output_ids_flat, batch.output_ids_offsets
    requests = [state.request if state else _PASSED_OVER for state in states]
    last_rows = [row for row, reason in enumerate(reasons) if reason] if any(reasons) else []
    for row in last_rows:  # their last id may have to be left out
        requests[row] = _PASSED_OVER
    texts, _ = detok.update_batch(requests, ids, offsets)
    for state, text in zip(states, texts, strict=True):
        if state:
            state.sent.append(text)
    counts = [request.num_tokens for request in requests]
    if counts != totals:
        for row, state in enumerate(states):
            if state and counts[row] != totals[row]:
                _check_count(batch, row, state)
    for row in last_rows:
        if states[row]:
            manager.detokenize_state_table.release(batch.rids[row])
            row_ids = ids[offsets[row] : offsets[row + 1]].tolist()
            texts[row] = _last_text(manager, states[row], row_ids, reasons[row])
    return texts


def _last_text(manager: Any, state: State, ids: list[int], reason: dict[str, Any]) -> str:
    """SGLang's `trim_matched_stop` takes a stop token off ids, and a stop string off text."""
    keep_stop = state.header.no_stop_trim
    if ids:
        ids = manager.trim_matched_stop(ids, reason, keep_stop)
    sent = "".join(state.sent)
    whole: str = manager.trim_matched_stop(
        sent + state.request.update(ids, "length"), reason, keep_stop
    )
    return whole[len(sent) :]


def _check_count(batch: Any, row: int, state: State) -> None:
    """Lets stock report it if the scheduler has counted ids that never came."""
    from sglang.srt.managers.incremental_detokenize import DetokenizeState

    if batch.beam_search_output is not None and batch.beam_search_output[row] is not None:
        return  # it counts the ids of all its sequences
    new = batch.output_ids_offsets[row + 1] - batch.output_ids_offsets[row]
    before = state.missed + state.request.num_tokens - (0 if batch.finished_reasons[row] else new)
    total = batch.completion_tokens[row]
    DetokenizeState._check_continuity(
        rid=batch.rids[row], num_received=before, num_new=new, completion_tokens=total
    )
    state.missed += total - before - new
