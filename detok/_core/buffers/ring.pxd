cdef enum:
    RING_CAPACITY = 64  # a power of two
    PROMPT_IDS = 5  # how many of the prompt's last ids with text a new ring holds
    PROMPT_IDS_AT_MOST = 8  # the most that it holds, when it goes back to a character's start

cdef struct Ring:
    uint8_t head
    uint8_t size
    uint8_t read_offset
    int32_t ids[RING_CAPACITY]
