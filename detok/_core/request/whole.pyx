# `parse`'s work: a whole output in one update, gathered into the fields of a message.


cdef Py_ssize_t first_end(Request request, IdBatch batch) except -2:
    """The index of the first of the vocabulary's end tokens that counts, or -1."""
    cdef Watch ends = Watch(0, 0, 0)
    for id in request._vocab.eos_ids:
        watch_id(&ends, id)
    for index in range(request._min_tokens, batch.count if ends.bits else 0):
        if watches(&ends, batch.values[index]) and batch.values[index] in request._vocab.eos_ids:
            return index
    return -1


cdef list id_ranges(list starts, Py_ssize_t count):
    ranges = []
    starts.append((None, count))
    for index in range(len(starts) - 1):
        (section, start), end = starts[index], starts[index + 1][1]
        if start < end:
            if ranges and ranges[-1][0] is section:
                start = ranges.pop()[1]
            ranges.append((section, start, end))
    return ranges


def read_whole(Request request not None, ids, finish_reason):
    """The reasoning, the content, each call as (name, arguments, id, problem), and id ranges."""
    cdef IdBatch batch = batch_of(ids_for(request._vocab, ids))
    while batch.count and batch.values[batch.count - 1] < 0:  # padding
        batch.count -= 1
    checked_finish(finish_reason)
    if (last := first_end(request, batch)) >= 0:
        batch.count, finish_reason = last + 1, "stop"
    starts = [(request.section, request._at.num_tokens)]
    if request._markers is not None:
        request._markers.section_starts = starts
    calls = []
    texts = {CONTENT_NAME: [], REASONING: [], ARGUMENTS_NAME: [], TOOL_NAME: [], TOOL_ID: []}
    chunk = request.take(batch, finish_reason)
    for part in parts_in(request, chunk) if type(chunk) is str else <list>chunk:
        if type(part) is PART:
            (<list>texts[(<tuple>part)[0]]).append((<tuple>part)[2])
        else:
            name, id = texts[TOOL_NAME].pop(), texts[TOOL_ID].pop() if texts[TOOL_ID] else None
            calls.append((name, "".join(texts[ARGUMENTS_NAME]), id, part.problem))
            texts[ARGUMENTS_NAME] = []
    reasoning, content = "".join(texts[REASONING]), "".join(texts[CONTENT_NAME])
    return reasoning, content, calls, id_ranges(starts, request._at.num_tokens)
