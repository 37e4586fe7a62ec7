"""Turns on each hook that agrees with stock, and registers the parsers.

SGLang's `HookRegistry` is not used: it applies each patch alone and only logs a failure, which
could leave half of a hook in place.
"""

import contextlib
import functools
import multiprocessing
import sys
from typing import Any

import sglang

from detok.integrations._common import is_switched_on
from detok.integrations._common._hooks import Hook, Outcome, apply, patch, turn_on
from detok.integrations.sglang._vocabs import log, vocab_for


def decoding_hooks() -> list[Hook]:
    from detok.integrations.sglang import _stops, _text, _trials

    return [
        Hook("output text", _text.patches, _trials.requests),
        Hook("stop strings", _stops.patches, _trials.requests),
        Hook("logprob strings", _text.LOGPROBS, _trials.logprob_strings),
    ]


def stream_hooks(has_parsers: bool) -> list[Hook]:
    """Those of the HTTP process. Their modules import SGLang's handlers, which may fail."""
    from detok.integrations.sglang import _lane, _routes, _trial_streams

    replies = functools.partial(_trial_streams.replies, has_parsers)
    return [
        Hook("chat events", _routes.CHAT, functools.partial(replies, "chat")),
        Hook("Messages events", _routes.MESSAGES, functools.partial(replies, "messages")),
        Hook("Responses events", _routes.RESPONSES, functools.partial(replies, "responses")),
        Hook("the fast lane", _lane.patches, functools.partial(replies, "lane"), ("chat events",)),
    ]


@functools.cache
def install() -> Outcome:
    outcome = Outcome()
    with log.on_failure("decoding"):
        outcome = turn_on(decoding_hooks())
    with log.on_failure("reasoning and tool calls"):
        from detok.integrations.sglang import _parsers

        _parsers.register()

    def start_serving(stock: Any, manager: Any, *args: Any, **kwargs: Any) -> None:
        _load_tokenizer(stock, manager, *args, **kwargs)
        reasoning, tools = map(manager.config_value, ("reasoning_parser", "tool_call_parser"))
        if has_parsers := "detok" in (reasoning, tools):
            from detok.integrations.sglang import _serving

            outcome.stock[:0] = apply(_serving.patches(manager.tokenizer, tools))
        streams = Outcome()
        if "sglang.srt.entrypoints.http_server" in sys.modules:  # an offline engine has no routes
            with log.on_failure("events"):
                streams = turn_on(stream_hooks(has_parsers))
        outcome.stock[:0] = streams.stock
        # Only by now has SGLang set up a log that shows INFO.
        log.report(sglang.__version__, Outcome(outcome.on + streams.on, streams.off))

    for module, owner, method, function in (
        ("scheduler", "Scheduler", "init_tokenizer", _load_tokenizer),
        ("detokenizer_manager", "DetokenizerManager", "init_tokenizer", _load_tokenizer),
        ("tokenizer_manager", "TokenizerManager", "init_tokenizer_and_processor", start_serving),
    ):
        with contextlib.suppress(KeyError, AttributeError):  # this process lacks the class
            kind = getattr(sys.modules[f"sglang.srt.managers.{module}"], owner)
            outcome.stock += apply([patch(kind, method, function)])
    if multiprocessing.parent_process() is None:  # the other processes would say the same
        if outcome.off:
            log.report(sglang.__version__, outcome)
        if is_switched_on("SGLANG_RUST_SERVER"):
            log.left_to_stock("output text and logprob strings", "its Rust server decodes them")
    return outcome


def _load_tokenizer(stock: Any, owner: Any, *args: Any, **kwargs: Any) -> None:
    """Loads the vocabulary too, before a request waits for it."""
    stock(owner, *args, **kwargs)
    tokenizer: Any = getattr(owner, "tokenizer", None)
    if vocab_for(tokenizer) is not None:
        # The scheduler asks for this at each token, and transformers would look it up each time.
        vars(tokenizer)["eos_token_id"] = tokenizer.eos_token_id
