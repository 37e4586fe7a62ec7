"""The text of each row in the detokenizer process, and logprob strings in the HTTP process.

A request's state lives in SGLang's own table, which evicts and releases it. The scheduler has
already found any stop, and names it in the last row's finish reason.
"""

from typing import Any

from sglang.srt.managers.detokenizer_manager import DetokenizerManager
from sglang.srt.managers.tokenizer_manager import TokenizerManager

import detok
from detok.integrations._common._hooks import Patch, Patches
from detok.integrations.sglang._vocabs import log, vocab_for

LOGPROBS = Patches()


class Decoding:
    """Takes the place of SGLang's state of a request, from its first row on."""

    def __init__(self, vocab: detok.Vocab, stock: Any) -> None:
        self.header = header = stock.header  # SGLang reads it, to route the row and to decode beams
        skip = bool(header.skip_special_tokens)
        self.request = detok.Detokenizer(vocab, header.prompt_tail_ids, skip_special_tokens=skip)
        self.sent: list[str] = []  # a stop regex is not held back, so it may match in this
        self._count, self._report_gap = stock.num_received_ids, stock._check_continuity

    def append_row(
        self, rid: str, output_ids: Any, completion_tokens: int, is_beam: bool, vocab_size: int
    ) -> None:
        new, before, self._count = len(output_ids), self._count, completion_tokens
        if before + new != self._count and not is_beam:
            self._report_gap(
                rid=rid, num_received=before, num_new=new, completion_tokens=self._count
            )

    def last_text(self, trim: Any, ids: list[int], reason: dict[str, Any]) -> str:
        """SGLang's `trim` takes a stop token off ids, and a stop string off text."""
        keeps_stop, sent = self.header.no_stop_trim, "".join(self.sent)
        text = self.request.update(ids and trim(ids, reason, keeps_stop), "length")
        whole: str = trim(sent + text, reason, keeps_stop)
        return whole[len(sent) :]


def patches() -> list[Patch]:
    stock = DetokenizerManager._decode_batch_token_id_output

    def decode(manager: Any, batch: Any, states: list[Any]) -> Any:
        kind = type(manager)
        if (kind._update_detokenize_states, kind._decode_batch_token_id_output) != alone:
            log.left_to_stock("output text", "another plugin or a subclass hooks it too")
            return stock(manager, batch, states)  # that one could not read our states
        if (vocab := vocab_for(manager.tokenizer)) is None:
            return stock(manager, batch, states)
        table, texts = manager.detokenize_state_table, [""] * len(states)
        flat, offsets = batch.output_ids_flat.tolist(), batch.output_ids_offsets
        for row, state in enumerate(states):
            if state is None:  # it was evicted, and SGLang has warned of it
                continue
            if type(state) is not Decoding:
                table.release(batch.rids[row])  # or a full table would evict another
                state = table._states[batch.rids[row]] = Decoding(vocab, state)
            ids = flat[offsets[row] : offsets[row + 1]]
            if reason := batch.finished_reasons[row]:
                table.release(batch.rids[row])
                texts[row] = state.last_text(manager.trim_matched_stop, ids, reason)
            else:
                texts[row] = text = state.request.update(ids)
                state.sent.append(text)
        return texts

    alone = DetokenizerManager._update_detokenize_states, decode
    return [(DetokenizerManager, "_decode_batch_token_id_output", decode)]


@LOGPROBS.replace(TokenizerManager, "detokenize_logprob_tokens")
def _logprob_entries(
    stock: Any, manager: Any, token_logprobs_val: Any, token_logprobs_idx: Any, decode_to_text: bool
) -> Any:
    if not decode_to_text or (vocab := vocab_for(manager.tokenizer)) is None:
        return stock(manager, token_logprobs_val, token_logprobs_idx, decode_to_text)
    pairs = zip(token_logprobs_val, token_logprobs_idx, strict=False)
    return [(logprob, id, vocab.decode((id,), False)) for logprob, id in pairs]
