"""Turns the hooks on in the process that decodes: the one that makes an `OutputProcessor`."""

import functools
import multiprocessing
import re
import sys
from typing import Any

import vllm

from detok.integrations._common._hooks import Hook, Outcome, Patch, Unfit, turn_on
from detok.integrations.vllm import _decoding, _serving, _socket, _trials
from detok.integrations.vllm._log import log
from detok.integrations.vllm._tables import tables_for

OLDEST = (0, 32)
OLDEST_FOR_EVENTS = (0, 35)

outcome: Outcome | None = None


@functools.cache
def install() -> None:
    try:
        _require(OLDEST)
        from vllm import envs
        from vllm.v1.engine.output_processor import OutputProcessor
    except (Unfit, ImportError, AttributeError) as error:
        return log.left_to_stock("everything", error)
    if getattr(envs, "VLLM_USE_RUST_FRONTEND", False) and multiprocessing.parent_process() is None:
        why = "VLLM_USE_RUST_FRONTEND is set, so the plugin is idle in `vllm serve`"
        log.left_to_stock("serving", why)
    stock_init = OutputProcessor.__init__

    @functools.wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **kwargs)
        if set_up().on:
            tables_for(getattr(self, "tokenizer", None))  # so that no request waits for them

    OutputProcessor.__init__ = init


def set_up() -> Outcome:
    global outcome
    if outcome is None:
        outcome = Outcome()  # the trials make output processors too
        outcome = turn_on(hooks())
        log.report(vllm.__version__, outcome)
    return outcome


def hooks() -> list[Hook]:
    text = Hook("output text", _decoding.text_patches, _trials.text)
    found = [text, Hook("logprob strings", _decoding.logprob_patches, _trials.logprobs)]
    if "vllm.v1.engine.async_llm" not in sys.modules:
        return found  # an offline `LLM` streams no events, and need not import the server
    relay = Hook("relayed outputs", _relay_patches, _trials.text, needs=(text.name,))
    needs = (relay.name,)
    chat = Hook("chat events", _serving.chat_patches, _trials.chat, needs)
    completions = Hook("completion events", _serving.completion_patches, _trials.completions, needs)
    sockets = Hook("socket writes", _socket.patches, _trials.socket_writes, (chat.name,))
    return [*found, relay, chat, completions, sockets]


def _relay_patches() -> list[Patch]:
    _require(OLDEST_FOR_EVENTS)
    return _serving.relay_patches()


def release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", vllm.__version__)[:2]))


def _require(oldest: tuple[int, int]) -> None:
    # A build from a checkout with no tags calls itself 0.1 or "dev": the trials judge it.
    if (0, 1) < release() < oldest:
        raise Unfit(f"it needs vLLM {oldest[0]}.{oldest[1]}, and this is {vllm.__version__}")
