# What the window kernel knows of one stream beside its ring.
#
# That includes the ids that it left out of the ring because they added no text. One may matter
# after all. It may break a character that later bytes would have finished, or be part of a
# character that `decode` shows nothing of until it is whole.

cdef enum:
    RUN_ENDS = 3  # ids kept from each end of a long run: the most in an unfinished character
    MOST_FOLLOWERS = 2  # after more ids with text, a textless id can be in no unfinished character


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Note:
    """Copies of a state share one, until `own_note`."""

    cdef str seen  # the text that `decode` gives for the ring
    cdef str sent  # the start of `seen` that has been sent; None after a flush cut a character
    cdef bint begun  # whether part of the first unread id's text has been sent
    cdef Py_ssize_t prompt_marks  # how many of the unsent U+FFFD come from the prompt
    cdef tuple textless  # the latest such ids, with None for each that has entered the ring since

    cdef inline void all_sent(self, str text) noexcept:
        self.seen = self.sent = text
        self.textless, self.begun, self.prompt_marks = (), False, 0


cdef Note own_note(State* state):
    """Gives the state a note that no copy shares, for the kernel to change."""
    cdef Note note = Note.__new__(Note), shared
    if state.note == NULL:
        note.all_sent("")
    else:
        shared = <Note>state.note
        note.seen, note.sent, note.textless = shared.seen, shared.sent, shared.textless
        note.begun, note.prompt_marks = shared.begun, shared.prompt_marks
    state_release(state)
    Py_INCREF(note)
    state.note = <PyObject*>note
    return note


cdef inline tuple after_textless_id(tuple textless, object id):
    if len(textless) >= 2 * RUN_ENDS and None not in textless[-2 * RUN_ENDS:]:
        return textless[:-RUN_ENDS] + textless[1 - RUN_ENDS:] + (id,)
    return textless + (id,)


cdef inline tuple after_ring_id(tuple textless):
    textless += (None,)
    while textless and (textless[0] is None or textless.count(None) > MOST_FOLLOWERS):
        textless = textless[1:]
    return textless


cdef inline list put_back(tuple textless, list window):
    """The ring and a new id, with the textless ids in their places. `window` itself if none fit."""
    if not textless:
        return window
    cdef Py_ssize_t before = len(window) - 1 - textless.count(None)
    if before < 0 or before + len(textless) >= RING_CAPACITY:
        return window
    later = iter(window[before:])
    full = window[:before]
    for id in textless + (None,):
        full.append(next(later) if id is None else id)
    return full
