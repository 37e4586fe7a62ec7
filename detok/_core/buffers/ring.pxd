from libc.stdint cimport int32_t, uint8_t

cdef enum:
    RING_CAPACITY = 64  # a power of two
    PROMPT_IDS = 5  # the ring starts from this many of the prompt's ids that have text,
    PROMPT_IDS_AT_MOST = 8  # and up to three more to reach the start of a character

cdef struct Ring:
    uint8_t head
    uint8_t size
    uint8_t prefix_offset
    uint8_t read_offset
    int32_t ids[RING_CAPACITY]
