"""What is written for every token. Each file relies only on those above it."""

include "numbers.pyx"  # integers and floats as digits
include "json.pyx"  # JsonWriter: the buffer that all the others write to
include "logprobs.pyx"  # Logprobs: an engine's arrays as JSON
include "events.pyx"  # Events: parts as a protocol's events
include "options.pyx"  # checks of the public writers' arguments
include "streams.pyx"  # Stream: drives requests, and hands out their events
