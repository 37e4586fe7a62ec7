# A prompt that has begun the reply, and so ends inside its reasoning or its content.
#
# A turn's header has an added token that is no marker of the format. The ids after the last such
# token are the reply so far, and `_formats/_prefill.py` reads them.
#
# Relies on matching/prompt_end.pyx and reply.pyx.

cdef enum:
    LONGEST_PREFILL = 1 << 17  # in ids


cdef Py_ssize_t turn_length(Grammar grammar, Vocab vocab, IdBatch batch, prompt) except -1:
    """How many ids the prompt's last turn has. 0 if it has no marker, or is past the limit."""
    cdef Py_ssize_t length
    cdef bint has_marker = False
    cdef int32_t id
    for length in range(LONGEST_PREFILL):
        if not reach_back(batch, prompt, length + 1):
            return length * has_marker
        id = batch.values[batch.count - 1 - length]
        if vocab.is_added(id):
            if id not in grammar.tokens_in_turn:
                return length * has_marker
            has_marker = True
    return 0


cdef int follow_prefill(Reply reply, Vocab vocab, object prompt) except -1:
    """Starts the reply in the part whose text the prompt has begun, if there is one."""
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    cdef Py_ssize_t length = turn_length(reply.grammar, vocab, batch, prompt)
    cdef const int32_t* turn = batch.values + batch.count - length
    cdef Text text
    if not length:
        return 0
    text_init(&text)
    try:
        write_keys(vocab.impl, &text, turn, length, reply.state.symbols)
        part = reply.grammar.prefill.match(text.data[:text.end]).lastgroup
    finally:
        text_clear(&text)
    if part is not None:
        start_in_state(reply, reply.table.states[reply.grammar.state_of_part[part]])
        reply.now.has_text, reply.drops_newlines = True, False
    return 0
