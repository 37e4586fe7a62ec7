"""The workload: requests of 256 ids, cut from real text, no two of them alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import corpus

DEFAULT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUEST_IDS = 256
# Two of them begin with a newline, so ordinary text is often held back for a moment.
STOPS = ("\nUser:", "\n\nHuman:", "</answer>", "Observation:")


@dataclass(frozen=True)
class Requests:
    ids: list[list[int]]
    texts: list[str]  # what the tokenizer's own decode gives for each

    @property
    def tokens(self) -> int:
        return sum(map(len, self.ids))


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


def requests(tokenizer: Any, kind: str, count: int = 1000) -> Requests:
    """`count` stretches of one kind of text that do not overlap.

    Each starts and ends on a whole character, because most peers have no flush, and none
    holds one of STOPS, so every contender has the same text to give.
    """
    found: dict[str, list[int]] = {}
    ids: list[int] = []
    for passage in corpus.passages(kind):
        ids += tokenizer.encode(passage, add_special_tokens=False).ids
        start = 0
        while start + REQUEST_IDS <= len(ids):
            request = ids[start : start + REQUEST_IDS]
            text = tokenizer.decode(request, skip_special_tokens=False)
            if "\ufffd" in text or any(stop in text for stop in STOPS):
                start += 1
                continue
            found.setdefault(text, request)
            if len(found) == count:
                return Requests(list(found.values()), list(found))
            start += REQUEST_IDS
        del ids[:start]
    raise ValueError(f"the {kind} text makes only {len(found)} requests of the {count} asked for")


def mixed(parts: list[Requests]) -> Requests:
    """As many requests as one part has, taken from each part in turn."""
    turns = [(parts[index % len(parts)], index) for index in range(len(parts[0].ids))]
    return Requests([part.ids[i] for part, i in turns], [part.texts[i] for part, i in turns])
