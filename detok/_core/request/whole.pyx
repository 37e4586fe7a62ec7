# `parse`'s work: a whole output in one update, gathered into the fields of a message.
#
# Relies on transaction.pyx.

from detok._parts import REASONING, TOOL_ID, TOOL_NAME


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
    cdef Stops stops = request._stops
    strings = None if stops.strings is None else stops.strings.patterns
    ends = (stops.tokens or []) + list(request._vocab.eos_ids)
    request._stops = stops_for(strings, ends, stops.shows_stop, stops.after)
    starts = [(request.section, request._at.num_tokens)]
    if request._markers is not None:
        request._markers.section_starts = starts
    calls = []
    texts = {CONTENT_NAME: [], REASONING: [], ARGUMENTS_NAME: [], TOOL_NAME: [], TOOL_ID: []}
    for part in <list>request._update_marked(batch, finish_reason):
        if type(part) is PART:
            (<list>texts[(<tuple>part)[0]]).append((<tuple>part)[2])
        else:
            name, id = texts[TOOL_NAME].pop(), texts[TOOL_ID].pop() if texts[TOOL_ID] else None
            calls.append((name, "".join(texts[ARGUMENTS_NAME]), id, part.problem))
            texts[ARGUMENTS_NAME] = []
    reasoning, content = "".join(texts[REASONING]), "".join(texts[CONTENT_NAME])
    return reasoning, content, calls, id_ranges(starts, request._at.num_tokens)
