# `parse`'s work: a whole output in one update, gathered into the fields of a message.
#
# Relies on transaction.pyx.

from detok._parts import REASONING, TOOL_ID, TOOL_NAME


cdef Py_ssize_t before_padding(Request request, IdBatch batch, bint* has_end) except -1:
    """How many ids are output: none after an end token, and no negative ones at the end."""
    cdef Py_ssize_t index, count = batch.count
    cdef Watch ends = Watch(0, 0, 0)
    while count and as_int(batch.values[count - 1], batch.oversize) < 0:
        count -= 1
    for id in request._vocab.eos_ids:
        watch_id(&ends, id)
    for index in range(request._min_tokens, count if ends.bits else 0):
        if watches(&ends, batch.values[index]) and batch.values[index] in request._vocab.eos_ids:
            has_end[0] = True
            return index + 1
    return count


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
    cdef bint has_end = False, done = False
    cdef Call call
    batch.count = before_padding(request, batch, &has_end)
    checked_finish(finish_reason)
    finish_reason = "stop" if has_end else finish_reason
    cdef Update update = update_of_batch(batch, finish_reason)
    starts = [(request.section, request._at.num_tokens)]
    if request._markers is not None:
        request._markers.section_starts = starts
    begin(request, &call)
    try:
        chunk = feed_loop(request, &call, &update)
        done = True
    finally:
        end(request, &call, done)
    calls = []
    texts = {CONTENT_NAME: [], REASONING: [], ARGUMENTS_NAME: [], TOOL_NAME: [], TOOL_ID: []}
    for part in parts_in(request, chunk) if type(chunk) is str else <list>chunk:
        if type(part) is PART:
            (<list>texts[(<tuple>part)[0]]).append((<tuple>part)[2])
        else:
            name, id = texts[TOOL_NAME].pop(), texts[TOOL_ID].pop() if texts[TOOL_ID] else None
            calls.append((name, "".join(texts[ARGUMENTS_NAME]), id, part.problem))
            texts[ARGUMENTS_NAME] = []
    reasoning, content = "".join(texts[REASONING]), "".join(texts[CONTENT_NAME])
    return reasoning, content, calls, id_ranges(starts, request._at.num_tokens)
