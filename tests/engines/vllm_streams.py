"""What the tests of streamed events share: a tokenizer with markers, and ways to read events."""

import functools
import json

import real_tokenizers as real
from transformers import AutoTokenizer
from vllm.v1.engine.detokenizer import IncrementalDetokenizer
from vllm_driver import OUTCOME, as_served
from vllm_replay.server import MARKERS

from detok.integrations._common._hooks import applied

PARSERS = {"reasoning_parser": "qwen3", "tool_parser": "hermes", "enable_auto_tools": True}


@functools.cache
def marked_tokenizer():
    tokenizer = AutoTokenizer.from_pretrained(real.SMOLLM)
    tokenizer.add_tokens(MARKERS)
    return as_served(tokenizer)


def stock_events():
    """All is stock but the text, which detok may put in an earlier event."""
    return applied([patch for patch in OUTCOME.stock if patch[0] is not IncrementalDetokenizer])


def parsed(events):
    """The events' JSON, without what differs from run to run."""
    *events, done = [event.strip("\n").removeprefix("data: ") for event in events]
    assert done == "[DONE]"
    chunks = [json.loads(event) for event in events]
    for chunk in chunks:
        chunk.pop("created", None)
        for choice in chunk.get("choices", ()):
            for call in choice.get("delta", {}).get("tool_calls", ()):
                if call.get("id"):
                    call["id"] = "random"
    return chunks
