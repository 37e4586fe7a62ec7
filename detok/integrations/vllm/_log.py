"""The plugin's log."""

from detok.integrations._common._log import Log

# vLLM puts a handler on its own logger only, so this one has to be a child of it.
log = Log("vLLM", "vllm.detok")
