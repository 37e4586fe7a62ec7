# The window kernel's memory of "silent" ids, which it left out of the ring for adding no text.
#
# One may matter after all. It may break a character that later bytes would have finished, or be
# part of a character that `decode` shows nothing of until it is whole. The memory is a tuple of
# the latest such ids, with None in the place of each id that has entered the ring since.

from detok._parts._ring cimport RING_CAPACITY

cdef enum:
    RUN_ENDS = 3  # the ids kept from each end of a long run: all of a character but one
    MOST_FOLLOWERS = 2  # with more between them, no character spans a silent id and the next id


cdef inline tuple after_silent_id(tuple silent, object id):
    if len(silent) >= 2 * RUN_ENDS and None not in silent[-2 * RUN_ENDS:]:
        return (*silent[:-RUN_ENDS], *silent[1 - RUN_ENDS:], id)
    return (*silent, id)


cdef inline tuple after_ring_id(tuple silent):
    silent += (None,)
    while silent and (silent[0] is None or silent.count(None) > MOST_FOLLOWERS):
        silent = silent[1:]
    return silent


cdef inline list put_back(tuple silent, list window):
    """The ring and a new id, with the silent ids in their places. `window` itself if none fit."""
    if not silent:
        return window
    cdef Py_ssize_t before = len(window) - 1 - silent.count(None)
    if before < 0 or before + len(silent) >= RING_CAPACITY:
        return window
    later = iter(window[before:])
    return window[:before] + [next(later) if id is None else id for id in (*silent, None)]
