"""Turns the hooks on in the process that decodes: the one that makes an `OutputProcessor`."""

import functools
import importlib
import multiprocessing
import re
import sys
from typing import Any

import vllm

from detok.integrations._common._hooks import Hook, Outcome, Unfit, apply, patch, turn_on
from detok.integrations.vllm._tables import log, tables_for

OLDEST = (0, 34)

outcome: Outcome | None = None


@functools.cache
def install() -> None:
    try:
        _require_oldest()
        from vllm import envs
        from vllm.v1.engine.output_processor import OutputProcessor
    except (Unfit, ImportError, AttributeError) as error:
        return log.left_to_stock("everything", error)
    if getattr(envs, "VLLM_USE_RUST_FRONTEND", False) and multiprocessing.parent_process() is None:
        why = "VLLM_USE_RUST_FRONTEND is set, so the plugin is idle in `vllm serve`"
        log.left_to_stock("serving", why)
    with log.on_failure("parsing"):
        importlib.import_module("detok.integrations.vllm._parser").register()
    apply([patch(OutputProcessor, "__init__", _init_processor)])


def _init_processor(stock: Any, processor: Any, *args: Any, **kwargs: Any) -> None:
    stock(processor, *args, **kwargs)
    if set_up().on:
        tables_for(getattr(processor, "tokenizer", None))  # so that no request waits for them


def set_up() -> Outcome:
    global outcome
    if outcome is None:
        outcome = Outcome()  # the trials make output processors too
        with log.on_failure("decoding and events"):
            outcome = turn_on(hooks())
            log.report(vllm.__version__, outcome)
    return outcome


def hooks() -> list[Hook]:
    from detok.integrations.vllm import _decoding, _lane, _pairing, _routes, _trials

    found = [
        Hook("output text", _decoding.TEXT, _trials.text),
        Hook("logprob strings", _decoding.LOGPROBS, _trials.logprobs),
    ]
    if "vllm.v1.engine.async_llm" not in sys.modules:
        return found  # an offline `LLM` streams no events, and need not import the server
    in_lane = "logprob strings", "the fast lane"
    return [
        *found,
        Hook("parser input", _pairing.PATCHES, _trials.pairing),
        Hook("chat events", _routes.CHAT, _trials.chat),
        Hook("completion events", _routes.COMPLETIONS, _trials.completions),
        Hook("Messages events", _routes.MESSAGES, _trials.messages),
        Hook("Responses events", _routes.RESPONSES, _trials.responses),
        Hook("the fast lane", _lane.patches, _trials.lane, needs=("chat events",)),
        Hook("lane logprobs", _lane.LOGPROBS, _trials.lane_logprobs, needs=in_lane),
    ]


def _require_oldest() -> None:
    release = tuple(map(int, re.findall(r"\d+", vllm.__version__)[:2]))
    # A build from a checkout with no tags calls itself 0.1 or "dev": the trials judge it.
    if (0, 1) < release < OLDEST:
        raise Unfit(f"it needs vLLM {OLDEST[0]}.{OLDEST[1]}, and this is {vllm.__version__}")
