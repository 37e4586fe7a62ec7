"""Log lines that show in vLLM's output, each said once."""

import logging

# vLLM puts a handler on its own logger only, so this one has to be a child of it.
_logger = logging.getLogger("vllm.detok")
_said: set[object] = set()
_LONGEST_REASON = 200


def say_on() -> None:
    # `vllm serve` loads plugins before it sets logging up: a line that was lost is tried again.
    if "on" not in _said and _logger.isEnabledFor(logging.INFO):
        _said.add("on")
        _logger.info("detok is on: it decodes output text and logprob strings")


def say_left_to_stock(what: str, why: str | Exception) -> None:
    """Errors of one type count as one reason, since their text can hold a request's input."""
    key = (what, why if isinstance(why, str) else type(why))
    if key not in _said:
        _said.add(key)
        reason = why if isinstance(why, str) else ascii(why)[:_LONGEST_REASON]
        _logger.warning("detok leaves %s to stock vLLM: %s", what, reason)
