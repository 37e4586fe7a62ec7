"""What is written for every token. Each file relies only on those above it."""

from libc.stdint cimport uint8_t, uint32_t

include "../_core/buffers/characters.pyx"
include "json.pyx"  # JsonWriter, which all the others write to
include "logprobs.pyx"  # Logprobs: an engine's arrays as JSON
include "custom_input.pyx"  # CustomInput: a call's arguments as a custom tool's input
include "events.pyx"  # Events: parts as a protocol's events
include "options.pyx"  # checks of the public writers' arguments
include "choices.pyx"  # Writer: drives a request for each Choice, and hands out their events
include "body.pyx"  # Body: what the client asked for
