# One stream of the window kernel as the fields of a record, and back.

from detok._kernels._kernel cimport Note, State, own_note
from detok._parts._ring cimport RING_CAPACITY, ring_append, ring_list


cdef inline list write_window(State* state):
    cdef Note note = own_note(state)
    silent = [0 if id is None else id + 1 for id in note.silent]
    sent = [False] if note.sent is None else [True, note.sent]
    ring = [ring_list(&state.ring), state.ring.read_offset]
    return [*ring, note.seen, *sent, note.begun, note.prompt_marks, silent]


cdef inline list read_window(State* state, object record, Py_ssize_t size):
    """Returns its ids. The texts need no check: the kernel is safe whatever a `decode` says."""
    cdef Note note = own_note(state)
    for id in record.numbers(RING_CAPACITY, size - 1):
        ring_append(&state.ring, id)
    state.ring.read_offset = record.number(state.ring.size)
    note.seen = record.text()
    note.sent = record.text() if record.number(1) else None
    note.begun, note.prompt_marks = record.number(1), record.number()
    note.silent = tuple([id - 1 if id else None for id in record.numbers(RING_CAPACITY, size)])
    return [*ring_list(&state.ring), *note.silent]
