"""A big `tokenizer.json`, cut down to what `tokenizers` must see to say how it decodes.

The library takes a second to compile the merges and tries, which decoding never uses. So it gets a
copy with no merges and a few thousand tokens: the first, the last, and each that is also an added
token. These are numbered anew, in their order. The other tokens are plain, and go straight from
the JSON to the table.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

from detok._loaders._byte_level import ALPHABET
from detok._loaders._plan import Plan

KEPT_AT_EACH_END = 2048  # byte tokens, spaces and reserved tokens lie there
OUTSIDE_ALPHABET = re.compile(f"[^{re.escape(ALPHABET)}]")

Document = dict[str, Any]


def abridge(
    document: Document, vocab: dict[str, int], read: Callable[[Document], Plan]
) -> Plan | None:
    """What `read` makes of the copy, by the real ids. None if those have gaps or repeat a token."""
    model, size = dict(document["model"]), len(document["model"]["vocab"])
    if model.get("merges") or sorted(vocab.values()) != list(range(size)):
        return None
    tokens: list[Any] = sorted(vocab, key=vocab.__getitem__)
    texts = [entry["content"] for entry in document["added_tokens"]]
    texts.append(model.get("unk_token"))
    if '"ByteLevel"' in json.dumps(document | {"model": None}):
        # Releases of tokenizers decode such tokens differently, so the library must see them.
        texts += filter(OUTSIDE_ALPHABET.search, tokens)
    ends = [*range(size)[:KEPT_AT_EACH_END], *range(size)[-KEPT_AT_EACH_END:]]
    kept = sorted({*ends, model.get("unk_id") or 0, *(vocab.get(text, 0) for text in texts)})
    if isinstance(model["vocab"], dict):
        model["vocab"] = {tokens[id]: copy_id for copy_id, id in enumerate(kept)}
    else:  # Unigram's, of tokens with their scores
        model["vocab"] = [model["vocab"][id] for id in kept]
        model["unk_id"] = model.get("unk_id") and kept.index(model["unk_id"])
    # These two parts hold ids, and only encoding uses them.
    plan = read(document | {"model": model, "post_processor": None, "padding": None})

    real_ids = list(islice(chain(kept, count(size)), len(plan.tokens)))
    copy_ids = dict(zip(real_ids, count()))
    tokens += [None] * (real_ids[-1] + 1 - size)
    for id, token in zip(real_ids, plan.tokens, strict=True):
        tokens[id] = token
    decode: Any = plan.decode
    return replace(
        plan,
        tokens=tokens,
        decode=lambda ids, skip: decode([copy_ids[id] for id in ids], skip),
        is_exception=lambda ids, skip: not copy_ids.keys() >= set(ids),
        added={real_ids[id]: text for id, text in plan.added.items()},
        special_ids={real_ids[id] for id in plan.special_ids},
    )
