"""OpenAI's chat completion chunks, as server-sent events. It needs no other library."""

from detok.integrations.openai._chat import ChatStream

__all__ = ["ChatStream"]
