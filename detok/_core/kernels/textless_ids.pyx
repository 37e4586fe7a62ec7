# The window kernel's memory of the ids that it left out of the ring because they added no text.
#
# One may matter after all. It may break a character that later bytes would have finished, or be
# part of a character that `decode` shows nothing of until it is whole. The memory is a tuple of
# the latest such ids, with None in the place of each id that has entered the ring since.
#
# Relies on buffers/ring.pxd.

cdef enum:
    RUN_ENDS = 3  # ids kept from each end of a long run: the most in an unfinished character
    MOST_FOLLOWERS = 2  # after more ids with text, a textless id can be in no unfinished character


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
