"""What is done for every token of a request: its text and its logprobs, by vLLM's rules."""

from detok import Detokenizer
from detok._wire.writers import LogprobEntries, dumps

cimport cython
from cpython.number cimport PyIndex_Check
from libc.math cimport isfinite

cdef enum:
    LONGEST_GROUP = 32  # keeps a run of invalid bytes linear
    CONTEXT_IDS = 4  # how far back vLLM looks to mend a logprob's string

cdef object ENTRIES = LogprobEntries(lambda string: (string, string.encode(errors="replace")))


@cython.final
cdef class RequestDetokenizer:
    """Takes the place of vLLM's own. It passes over what is no id: raising would end every request.

    vLLM looks for a stop string only where the text so far does not end in U+FFFD. To stop on the
    same id, a request with stop strings hands the core its ids in groups that end at such places.
    """

    cdef object _core, _vocab
    cdef list _ids
    cdef list _group  # the last ids, which the core has not seen yet
    cdef list _chunks  # the text, in pieces that are joined on demand
    cdef Py_ssize_t _min_tokens
    cdef bint _has_stops, _skips_special, _shows_stop, _resumable, _on_fast_path

    def __cinit__(self, tables, request):
        from vllm.utils.gc_utils import untracked_list

        params = request.sampling_params
        self._ids, self._group, self._chunks = untracked_list(), [], untracked_list()
        self._vocab, self._on_fast_path = tables.vocab, tables.on_fast_path
        self._has_stops, self._shows_stop = params.stop, params.include_stop_str_in_output
        self._min_tokens, self._resumable = params.min_tokens, request.resumable
        self._skips_special = params.skip_special_tokens or not tables.on_fast_path
        self._core = Detokenizer(
            tables.vocab,
            request.prompt_token_ids,
            skip_special_tokens=self._skips_special,
            stop=params.stop,
            include_stop_str_in_output=self._shows_stop,
            min_tokens=self._min_tokens,
        )

    @property
    def output_token_ids(self):
        """As in stock: the live list on vLLM's fast path, a snapshot on its slow one."""
        return self._ids if self._on_fast_path else self._ids[:]

    def num_output_tokens(self):
        return len(self._ids)

    def update(self, new_token_ids, bint stop_terminated):
        """Takes an engine update. Returns the stop string that fired, or None."""
        # With include_stop_str_in_output, vLLM takes the stop token for text like any other.
        cdef Py_ssize_t at, shown = len(new_token_ids) - (stop_terminated and not self._shows_stop)
        for at, id in enumerate(new_token_ids):
            self._ids.append(id)
            if at < shown and PyIndex_Check(id):
                self._group.append(id)
                if self._has_stops and self._group_has_ended():
                    self._decode_group(None)
                    if self._core.finished:
                        return self._core.stop_reason
        if not self._has_stops:
            self._decode_group(None)
        return None

    def get_next_output_text(self, bint finished, bint delta):
        # With streaming input, `finished` ends a chunk, and the next may complete a character.
        if finished and not self._resumable:
            self._decode_group("length")
        cdef str text = "".join(self._chunks)
        del self._chunks[:]
        if not delta:  # a request that takes deltas never asks for the whole text
            self._chunks.append(text)
        return text

    cdef bint _group_has_ended(self) except -1:
        text = self._vocab.decode(self._group, self._skips_special)
        return len(self._group) == LONGEST_GROUP or not text.endswith("\ufffd")

    cdef int _decode_group(self, finish_reason) except -1:
        if self._min_tokens and self._core.num_tokens + len(self._group) > self._min_tokens:
            # vLLM counts a group's text as its last id's, so none of it is within min_tokens.
            self._core._lift_min_tokens()
        self._chunks.append(self._core.update(self._group, finish_reason))
        self._group = []
        return 0


@cython.final
cdef class Logprobs:
    """One choice's rows that wait for their event. `top` is how many alternatives it wants."""

    cdef list _rows  # each has its ids' strings and their logprobs, with the sampled id first
    cdef list _context  # the last sampled ids
    cdef Py_ssize_t _top, _text_offset

    def __cinit__(self, Py_ssize_t top):
        self._rows, self._context, self._top = [], [], top

    def add_objects(self, rows):
        """Takes the dicts of `Logprob`s that stock makes."""
        for row in rows:
            strings, logprobs = [], []
            for each in row.values():
                strings.append(each.decoded_token)
                logprobs.append(shown(each.logprob))
            self._rows.append((strings, logprobs))

    def add_arrays(self, processor, lists):
        """Takes the engine's arrays. As in stock, an id that comes twice in a row counts once."""
        cdef list ids, logprobs, strings, table = processor.tokenizer.logprob_strings
        cdef Py_ssize_t at
        for ids, logprobs in zip(lists.logprob_token_ids.tolist(), lists.logprobs.tolist()):
            row = {ids[at]: shown(logprobs[at]) for at in range(min(len(ids), self._top + 1))}
            strings = []
            for id in row:
                strings.append(table[id] if 0 <= id < len(table) else "")
                if (<str>strings[-1]).endswith("\ufffd"):
                    strings[-1] = processor._correct_decoded_token(id, self._context)
            self._rows.append((strings, list(row.values())))
            self._context = self._context[1 - CONTEXT_IDS:] + ids[:1]

    def take_for_chat(self):
        """vLLM's alternatives begin with the sampled token."""
        cdef list strings, logprobs
        for strings, logprobs in self._rows:
            strings[1:], logprobs[1:] = strings[:self._top], logprobs[:self._top]
        rows, self._rows = self._rows, []
        return b'{"content":%b}' % ENTRIES.json(rows)

    def take_for_completion(self):
        cdef list strings, logprobs
        cdef dict best
        fields = {"text_offset": [], "token_logprobs": [], "tokens": [], "top_logprobs": []}
        for strings, logprobs in self._rows:
            best = {}  # ids with the same string share a key
            for string, logprob in zip(strings, logprobs):
                if best.get(string) is None or logprob is not None and logprob > best[string]:
                    best[string] = logprob
            fields["text_offset"].append(self._text_offset)
            fields["token_logprobs"].append(logprobs[0])
            fields["tokens"].append(strings[0])
            fields["top_logprobs"].append(best)
            self._text_offset += len(strings[0])
        self._rows = []
        return dumps(fields)


cdef inline object shown(double logprob):
    return -9999.0 if logprob < -9999.0 else logprob if isfinite(logprob) else None
