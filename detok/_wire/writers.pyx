"""What is written for every token. Each file relies only on those above it."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memset, strlen

include "numbers.pxi"  # integers and floats as digits
include "json.pxi"  # JsonWriter: the buffer that all the others write to
include "logprobs.pxi"  # Logprobs: an engine's arrays as JSON
include "events.pxi"  # Events: parts as a protocol's events
