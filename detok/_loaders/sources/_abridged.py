"""A big `tokenizer.json`, cut down to what `tokenizers` must see to say how it decodes.

The library takes a second to compile the merges and tries, which decoding never uses. So it gets a
copy with no merges and a few thousand tokens: the first, the last, and each that an added token or
a config names. These are numbered anew, in their order. The other tokens are plain, and go straight
from the JSON to the table.
"""

import json
import re
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from detok._loaders._byte_level import ALPHABET
from detok._loaders._config import ModelConfig

KEPT_AT_EACH_END = 2048  # byte tokens, spaces and reserved tokens lie there
OUTSIDE_ALPHABET = re.compile(f"[^{re.escape(ALPHABET)}]")
MERGES_START = re.compile(r'"merges"\s*+:\s*+\[')
# A bracket inside a token is never followed by a key, or by the end of the document.
MERGES_END = re.compile(r'\]\s*+(?:\}\s*+)?(?:,\s*+"\w++"\s*+:|\}\s*+\Z)')


@dataclass(frozen=True)
class Abridged:
    text: str
    config: ModelConfig
    tokens: list[str]
    """All of the model's, by their real ids."""

    kept: list[int]
    """The real id of each of the copy's model tokens."""

    def real_id(self, id: int) -> int:
        return self.kept[id] if id < len(self.kept) else id - len(self.kept) + len(self.tokens)


def abridge(text: str, config: ModelConfig) -> Abridged | None:
    """None if the ids have gaps or a token comes twice. A damaged file may raise anything."""
    if (start := MERGES_START.search(text)) and (end := MERGES_END.search(text, start.end())):
        text = text[: start.end()] + text[end.start() :]
    document: dict[str, Any] = json.loads(text)
    model, added = document["model"], document.get("added_tokens", [])
    entries, size = model["vocab"], len(model["vocab"])
    is_unigram = isinstance(entries, list)  # of pairs of a token and its score
    vocab = {token: id for id, (token, _) in enumerate(entries)} if is_unigram else entries
    if model.get("merges") or sorted(vocab.values()) != list(range(size)):
        return None
    tokens = sorted(vocab, key=vocab.__getitem__)

    named = [*config.listed.values(), *config.named.values(), *config.extra]
    texts = [token.content for token in named] + [entry["content"] for entry in added]
    texts += [*config.defaults.values(), model.get("unk_token")]
    if '"ByteLevel"' in json.dumps(document | {"model": None}):
        # Releases of tokenizers decode such tokens differently, so the library must see them.
        texts += filter(OUTSIDE_ALPHABET.search, tokens)
    ids = [model.get("unk_id") or 0, *config.listed, *(entry["id"] for entry in added)]
    ids += [*range(KEPT_AT_EACH_END), *range(size - KEPT_AT_EACH_END, size)]
    ids += [vocab[text] for text in texts if text in vocab]
    kept = sorted({id for id in ids if 0 <= id < size})
    new_ids = dict(zip(kept, count()))

    def new_id(id: int) -> int:
        return new_ids[id] if id < size else id - size + len(kept)

    if is_unigram:
        model["vocab"] = [entries[id] for id in kept]
        model["unk_id"] = new_ids.get(model.get("unk_id"))
    else:
        model["vocab"] = {tokens[id]: new_ids[id] for id in kept}
    for entry in added:
        entry["id"] = new_id(entry["id"])
    document.update(post_processor=None, padding=None)  # they hold ids, and only encoding uses them
    listed = {new_id(id): token for id, token in config.listed.items()}
    return Abridged(json.dumps(document), replace(config, listed=listed), tokens, kept)
