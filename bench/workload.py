"""The workload: requests of 256 ids, cut from real text, no two of them alike."""

import functools
import hashlib
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import corpus

T = TypeVar("T")
DEFAULT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUEST_IDS = 256
# Two of them begin with a newline, so ordinary text is often held back for a moment.
STOPS = ("\nUser:", "\n\nHuman:", "</answer>", "Observation:")
# These begin with a space or a common letter, so most tokens may start one.
COMMON_STOPS = (" Zzq", "the end!", "\nUser:", "eqq")
STOP_SETS = {"rare": STOPS, "common": COMMON_STOPS}


@dataclass(frozen=True, eq=False)
class Requests:
    ids: list[list[int]]
    texts: list[str]  # what the tokenizer's own decode gives for each

    @property
    def tokens(self) -> int:
        return sum(map(len, self.ids))


@dataclass(frozen=True, eq=False)
class Sample(Requests):
    """Requests with the file of their vocabulary: what a timed loop works on."""

    path: Path

    def part(self, share: int) -> "Sample":
        """One in `share` of the requests, for work that is slow."""
        count = max(1, len(self.ids) // share)
        return Sample(self.ids[:count], self.texts[:count], self.path)

    def joined(self, count: int) -> "Sample":
        """The same ids as `count` long requests."""
        groups = split(self.ids, max(1, len(self.ids) // count))
        streams = [[id for ids in group for id in ids] for group in groups]
        decode = shared_tokenizer(self.path).decode
        return Sample(streams, [decode(ids) for ids in streams], self.path)


def split(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def tokenizer_file(name: str) -> Path:
    """The tokenizer.json that a file, a model folder or a hub name stands for."""
    path = Path(name) / "tokenizer.json" if Path(name).is_dir() else Path(name)
    if path.is_file():
        return path.resolve()
    if path.suffix == ".json":
        raise FileNotFoundError(f"there is no file {path}")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, "tokenizer.json"))


def live_tokenizer(path: Path) -> Any:
    """The object that has `encode` and `decode`, under either API of tokenizers."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


shared_tokenizer = functools.cache(live_tokenizer)


def requests(tokenizer: Any, kind: str, count: int, length: int = REQUEST_IDS) -> Requests:
    """`count` stretches of one kind of text that do not overlap.

    Each starts and ends on a whole character, because most peers have no flush, and none
    holds a stop string, so every contender has the same text to give.
    """
    found: dict[str, list[int]] = {}
    ids: list[int] = []
    for passage in corpus.passages(kind):
        ids += tokenizer.encode(passage, add_special_tokens=False).ids
        start = 0
        while start + length <= len(ids):
            request = ids[start : start + length]
            text = tokenizer.decode(request, skip_special_tokens=False)
            if "\ufffd" in text or any(stop in text for stop in STOPS + COMMON_STOPS):
                start += 1
                continue
            found.setdefault(text, request)
            if len(found) == count:
                return Requests(list(found.values()), list(found))
            start += length
        del ids[:start]
    raise ValueError(f"the {kind} text makes only {len(found)} requests of the {count} asked for")


@functools.cache
def sample(path: Path, kind: str, count: int, length: int) -> Sample:
    """`requests`, kept on disk so that a short run starts at once."""
    recipe = path.read_bytes() + Path(__file__).read_bytes() + sys.version.encode()
    digest = hashlib.sha256(recipe).hexdigest()[:16]
    stored = corpus.BUILD / "requests" / f"{kind}-{count}x{length}-{digest}.pickle"
    if not stored.exists():
        corpus.store(stored, pickle.dumps(requests(shared_tokenizer(path), kind, count, length)))
    found = pickle.loads(stored.read_bytes())
    return Sample(found.ids, found.texts, path)


def mixed(parts: list[Requests]) -> Requests:
    """As many requests as one part has, taken from each part in turn."""
    turns = [(parts[index % len(parts)], index) for index in range(len(parts[0].ids))]
    return Requests([part.ids[i] for part, i in turns], [part.texts[i] for part, i in turns])
