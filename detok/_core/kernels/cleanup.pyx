# transformers' `clean_up_tokenization_spaces`, as a filter on a stream.
#
# The original is ten `str.replace` calls in a row, and each only deletes the spaces of its
# pattern. Here each is a stage that holds a partial match and feeds the next stage.

cdef enum:
    SPACE = 0x20
    MOST_HELD = 32


cdef inline const char* cleanup_pattern(int stage) noexcept nogil:
    cdef const char** patterns = [
        b" .", b" ?", b" !", b" ,", b" ' ", b" n't", b" 'm", b" 's", b" 've", b" 're"
    ]
    return patterns[stage]


cdef inline uint8_t* cleanup_feed(
    Cleanup* cleanup, int stage, uint8_t byte, bint from_prompt, uint8_t* out
) noexcept nogil:
    while stage < CLEANUP_STAGES:
        if byte == cleanup_pattern(stage)[cleanup.matched[stage]]:
            cleanup.held += 1
            cleanup.matched[stage] += 1
            cleanup.from_prompt[stage] += from_prompt
            if cleanup_pattern(stage)[cleanup.matched[stage]] == 0:
                return cleanup_release(cleanup, stage, True, out)
            return out
        if cleanup.matched[stage]:
            out = cleanup_release(cleanup, stage, False, out)
        else:
            stage += 1
    out[0] = byte
    return out if from_prompt else out + 1


cdef inline uint8_t* cleanup_release(
    Cleanup* cleanup, int stage, bint drop_spaces, uint8_t* out
) noexcept nogil:
    cdef int index, matched = cleanup.matched[stage], from_prompt = cleanup.from_prompt[stage]
    cdef uint8_t byte
    cleanup.held -= matched
    cleanup.matched[stage] = cleanup.from_prompt[stage] = 0
    for index in range(matched):
        byte = cleanup_pattern(stage)[index]
        if byte != SPACE or not drop_spaces:
            out = cleanup_feed(cleanup, stage + 1, byte, index < from_prompt, out)
    return out


cdef inline int cleanup_filter(Cleanup* cleanup, Text* text, Py_ssize_t length) except -1 nogil:
    """Filters the last `length` bytes of `text`, in place."""
    cdef uint8_t* filtered = text_reserve(text, length + MOST_HELD)
    cdef uint8_t* raw = filtered - length
    cdef uint8_t* out = filtered
    cdef Py_ssize_t index
    cdef uint8_t byte
    for index in range(length):
        byte = raw[index]
        if cleanup.held == 0 and byte != SPACE:
            out[0] = byte
            out += 1
        elif cleanup.held == 1 == cleanup.matched[0] and byte not in b" .?!,'n":
            # A space and then a byte that continues no pattern: both go straight out.
            out[0] = SPACE
            out += not cleanup.from_prompt[0]
            out[0] = byte
            out += 1
            cleanup.held = cleanup.matched[0] = cleanup.from_prompt[0] = 0
        else:
            out = cleanup_feed(cleanup, 0, byte, False, out)
    memmove(raw, filtered, out - filtered)
    text.end += out - filtered - length
    return 0


cdef inline int cleanup_flush(Cleanup* cleanup, Text* text) except -1 nogil:
    cdef uint8_t* out = text_reserve(text, MOST_HELD)
    cdef int stage
    for stage in range(CLEANUP_STAGES):
        out = cleanup_release(cleanup, stage, False, out)
    text.end = out - text.data
    return 0
