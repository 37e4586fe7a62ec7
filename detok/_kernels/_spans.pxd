# Which characters of a text each id gave bytes to.
#
# After each id, the text so far is what has come out and a "tail" that waits, in which a cut
# character stands as a mark. An id's span is what it adds to that. The complications come from ids
# that change an earlier tail: one may go on with a character, or make the clean-up delete a space.

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF
from libc.string cimport memset

from detok._kernels._cleanup cimport cleanup_held
from detok._kernels._kernel cimport (
    Cleanup,
    Kernel,
    State,
    flushed_text,
    state_init,
    state_may_hold,
    state_release,
)
from detok._parts._ids cimport IDS_BETWEEN_SIGNALS, IdBatch
from detok._parts._text cimport Text, text_clear, text_init, text_slice
from detok._parts._utf8 cimport count_characters, ends_with_mark

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(object container)

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t end


cdef inline void move_back(Span* spans, Py_ssize_t count, Py_ssize_t deleted) noexcept:
    """The character at `deleted` is gone."""
    cdef Span* span
    while count and spans[count - 1].end > deleted:
        count -= 1
        span = &spans[count]
        span[0] = Span(span.start - (span.start > deleted), span.end - 1)


cdef inline void share_character(Span* spans, Py_ssize_t count, Py_ssize_t at) noexcept:
    """All that the earlier ids seemed to give from `at` on is the one character there."""
    cdef Span* span
    while count and spans[count - 1].end > at:
        count -= 1
        span = &spans[count]
        span[0] = Span(at, at) if span.start == span.end else Span(min(span.start, at), at + 1)


cdef inline Py_ssize_t place_after_tail(
    Span* spans, Py_ssize_t count, Py_ssize_t base, str tail, str now, str alone
) except -1:
    """Where an id starts that has turned `tail`, which began at `base`, into `now`."""
    cdef Py_ssize_t same = 0
    cdef Py_UCS4 character
    for character in tail:
        if same < len(now) and now[same] == character:
            same += 1
        elif character == " ":
            move_back(spans, count, base + same)
        else:
            break
    # On its own, each byte that goes on with a character would give a mark.
    if ends_with_mark(tail) and len(now) - len(tail) < len(alone) and alone.startswith("\ufffd"):
        same = max(min(same, len(tail) - 1, len(now) - 1), 0)
        share_character(spans, count, base + same)
    return base + same


cdef inline str tail_of(Kernel kernel, const State* state):
    cdef State uncleaned = state[0]  # a flush would delete spaces that later text may keep
    memset(&uncleaned.cleanup, 0, sizeof(Cleanup))
    return cleanup_held(&state.cleanup) + flushed_text(kernel, &uncleaned)


cdef inline int find_spans(Kernel kernel, State* state, IdBatch ids, Span* spans) except -1:
    cdef Text* text = state.text
    cdef Py_ssize_t index, before, start, characters = 0
    cdef bint skipped
    cdef str tail = "", next_tail = ""
    for index in range(ids.count):
        before, start = text.end, characters
        skipped = kernel.push(state, ids.values[index])
        characters += count_characters(text.data + before, text.end - before)
        if len(tail) or state_may_hold(state):
            next_tail = tail_of(kernel, state)
            if len(tail):
                now = text_slice(text, before, text.end) + next_tail
                alone = "" if skipped else kernel.token_text(ids.values[index])
                start = place_after_tail(spans, index, start, tail, now, alone)
            tail = next_tail
        spans[index] = Span(start, characters + len(tail))
        if (index + 1) & (IDS_BETWEEN_SIGNALS - 1) == 0:
            PyErr_CheckSignals()
    before = text.end
    kernel.flush(state)
    place_after_tail(spans, ids.count, characters, tail, text_slice(text, before, text.end), "")
    return 0


cdef inline list span_list(const Span* spans, Py_ssize_t count, Py_ssize_t most):
    cdef Py_ssize_t index, last_end = 0
    cdef object end = 0
    found = PyList_New(count)
    for index in range(count):
        start = end if spans[index].start == last_end else <object>min(spans[index].start, most)
        last_end = spans[index].end
        end = min(last_end, most)  # a `decode` may take back what a flush would have given
        span = (start, end)
        PyObject_GC_UnTrack(span)  # spares the collector a walk over each
        Py_INCREF(span)
        PyList_SET_ITEM(found, index, span)
    return found


cdef inline tuple decode_with_spans(Kernel kernel, IdBatch ids, bint skip):
    cdef State state
    cdef Text text
    cdef Span* spans = <Span*>PyMem_Malloc(ids.count * sizeof(Span))
    if spans == NULL:
        raise MemoryError()
    text_init(&text)
    state_init(&state, &text, skip)
    try:
        find_spans(kernel, &state, ids, spans)
        whole = text_slice(&text, 0, text.end)
        return whole, span_list(spans, ids.count, len(whole))
    finally:
        state_release(&state)
        text_clear(&text)
        PyMem_Free(spans)
