# A prompt that has begun the reply: it opens reasoning, and goes on with some of its text.
#
# A turn's header has an added token, so only the prompt's last one can be such an opener. A
# vocabulary that spells the opener out cannot tell it from a user's words.
#
# Relies on matching/prompt_end.pyx and reply.pyx.

cdef enum:
    LONGEST_PREFILL = 1 << 17  # in ids
    OPENER_IDS = 16  # an opener reaches no further than this on either side of its token


cdef Py_ssize_t depth_of_last_added(Vocab vocab, IdBatch batch, object prompt) except -1:
    """How far from the prompt's end its last added token is, from 1; or 0."""
    cdef Py_ssize_t depth = 1
    while depth <= LONGEST_PREFILL and reach_back(batch, prompt, depth):
        if vocab.is_added(batch.values[batch.count - depth]):
            return depth
        depth += 1
    return 0


cdef bint begins_line(Vocab vocab, IdBatch batch, Py_ssize_t at) except -1:
    """An opener in the middle of a line is only quoted."""
    if at == 0 or vocab.is_added(batch.values[at - 1]):
        return True
    return vocab.impl.token_text(batch.values[at - 1]).endswith("\n")


cdef bint is_prefilled(Reply reply, Vocab vocab, object prompt) except -1:
    """Whether the prompt leaves reasoning open, with some text after its opener."""
    cdef MarkerState reader = reply.table.in_prompt
    if prompt is None or not reader.symbols:
        return False
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    cdef Py_ssize_t at, end, depth = depth_of_last_added(vocab, batch, prompt)
    if not depth or reader.symbols.get(batch.values[batch.count - depth]) is None:
        return False
    reach_back(batch, prompt, depth + OPENER_IDS)
    at = batch.count - depth
    if reply.grammar.read_header is None and not begins_line(vocab, batch, at):
        return False
    ids = []
    for end in range(max(at - OPENER_IDS, 0), min(at + OPENER_IDS, batch.count - 1)):
        ids.append(batch.values[end])
        if end >= at:
            match = find_prompt_end(vocab.impl, ids, reader.markers, reader.symbols).match
            if match >= 0:
                return reader.targets[match] == reply.grammar.reasoning_state
    return False
