"""Turns on each hook that agrees with stock, and registers the parsers.

SGLang's `HookRegistry` is not used: it applies each patch alone and only logs a failure, which
could leave half of a pair in place.
"""

import contextlib
import functools
import importlib
import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

import sglang

from detok.integrations._common import is_switched_on
from detok.integrations._common._hooks import Hook, Outcome, apply, turn_on
from detok.integrations.sglang import _logprobs, _stops, _text, _trials
from detok.integrations.sglang._vocabs import log, vocab_for

HOOKS = (
    Hook("output text", _text.patches, _trials.output_text),
    Hook("stop strings", _stops.string_patches, _trials.stop_strings),
    Hook("stop regexes", _stops.regex_patches, _trials.stop_regexes),
    Hook("stop tokens", _stops.token_patches, _trials.stop_tokens),
    Hook("logprob strings", _logprobs.patches, _trials.logprob_strings),
)


def stream_hooks() -> list[Hook]:
    """Those of the HTTP process. Their modules import SGLang's handlers, which may fail."""

    def late(module: str, function: str, *args: Any) -> Callable[..., Any]:
        name = f"{__package__}.{module}"
        return lambda *more: getattr(importlib.import_module(name), function)(*args, *more)

    def events(name: str, route: str) -> Hook:
        trial = late("_trial_streams", "events", route)
        return Hook(f"{name} events", late("_routes", f"{route}_patches"), trial)

    lane = late("_lane", "patches"), late("_trial_streams", "lane")
    return [
        events("chat", "chat"),
        events("Messages", "messages"),
        events("Responses", "responses"),
        Hook("the fast lane", *lane, needs=("chat events",)),
    ]


@functools.cache
def install() -> Outcome:
    outcome = turn_on(HOOKS)
    try:
        from detok.integrations.sglang import _parsers

        outcome.stock += apply(_parsers.register())
    except Exception as error:  # the hooks do not depend on the parsers
        log.left_to_stock("reasoning and tool calls", error)

    def load(owner: Any) -> None:
        vocab_for(getattr(owner, "tokenizer", None))

    def start_serving(manager: Any) -> None:
        if "detok" in map(manager.config_value, ("reasoning_parser", "tool_call_parser")):
            from detok.integrations.sglang import _serving

            outcome.stock[:0] = _serving.start(manager)
        streams = Outcome()
        if "sglang.srt.entrypoints.http_server" in sys.modules:  # an offline engine has no routes
            streams = turn_on(stream_hooks())
            outcome.stock[:0] = streams.stock
        if outcome.on:
            load(manager)
        # Only by now has SGLang set up a log that shows INFO.
        log.report(sglang.__version__, Outcome(outcome.on + streams.on, streams.off))

    if outcome.on:
        _after("scheduler", "Scheduler", "init_tokenizer", load, outcome)
        _after("detokenizer_manager", "DetokenizerManager", "init_tokenizer", load, outcome)
    method = "init_tokenizer_and_processor"
    _after("tokenizer_manager", "TokenizerManager", method, start_serving, outcome)
    if multiprocessing.parent_process() is None:  # the other processes would say the same
        if outcome.off:
            log.report(sglang.__version__, outcome)
        if is_switched_on("SGLANG_RUST_SERVER"):
            log.left_to_stock("output text and logprob strings", "its Rust server decodes them")
    return outcome


def _after(
    module: str, owner: str, method: str, action: Callable[[Any], None], outcome: Outcome
) -> None:
    """Runs `action` after a method, if this process has imported its class."""
    with contextlib.suppress(KeyError, AttributeError):
        kind = getattr(sys.modules[f"sglang.srt.managers.{module}"], owner)
        stock = getattr(kind, method)

        @functools.wraps(stock)
        def extended(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = stock(self, *args, **kwargs)
            action(self)
            return result

        outcome.stock += apply([(kind, method, extended)])
