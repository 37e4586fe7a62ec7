"""What is written for every token. Each file relies only on those above it."""

include "numbers.pxi"  # integers and floats as digits
include "json.pxi"  # JsonWriter: the buffer that all the others write to
include "logprobs.pxi"  # Logprobs: an engine's arrays as JSON
include "events.pxi"  # Events: parts as a protocol's events
