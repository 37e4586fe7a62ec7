"""Finds the tokenizer file that a path stands for, and reads its configs."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from detok._loaders._config import ModelConfig, find_in
from detok._loaders._errors import LoadError

# Tokenizer files, in order of preference. The hub is asked for these before it lists its files.
NAMES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "tiktoken.model",
    "spiece.model",
    "qwen.tiktoken",
)
PATTERNS = (*NAMES, "tekken*.json", "*tokenizer*.model.v*", "*.tiktoken")
# A GGUF file holds the weights too, so it counts in a folder and is never downloaded.
LOCAL_PATTERNS = (*PATTERNS, "*.gguf")
# Files with no tokenizer in them: image projectors, later shards, and macOS's "._" companions.
WITHOUT_TOKENIZER = re.compile(r"(.*mmproj.*|.*-(?!00001)\d{5}-of-\d{5})\.gguf|\._.*", re.I)
# What to say to a model that has no tokenizer file, but has one of these.
HINTS = {"*.gguf": ": of GGUF files, give the path of the model's own or of its first shard"} | {
    name: f", and its {name} does not say how to decode: "
    "give the tokenizer that transformers' AutoTokenizer loads from it"
    for name in ("vocab.json", "vocab.txt", "sentencepiece.bpe.model")
}
ONLY_FOR_MODELS = "subfolder is only for a hub name or a folder"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
FILE_ENDING = re.compile(r"\.(json|model(\.v\w+)?|tiktoken|txt|gguf|spm|bpe|vocab|gz)$", re.I)


def is_hub_name(source: object) -> bool:
    if not isinstance(source, str) or os.path.lexists(source):
        return False
    return bool(HUB_NAME.fullmatch(source)) and not FILE_ENDING.search(source)


def locate(name: str, subfolder: str) -> tuple[Path, ModelConfig]:
    path = Path(name if os.path.lexists(name) else os.path.expanduser(name))
    if not name or not os.path.lexists(path):
        raise LoadError("no such file or folder")
    if not path.is_dir():
        if subfolder:
            raise LoadError(ONLY_FOR_MODELS)
        return path, ModelConfig()
    folder = path / subfolder.strip("/")
    if not folder.is_dir():
        raise LoadError(f"the folder has no subfolder {subfolder!r}")
    names = [entry.name for entry in folder.iterdir() if not entry.is_dir()]
    if not (chosen := preferred(names, LOCAL_PATTERNS)):
        raise LoadError(why_none("the folder", names))
    return folder / chosen[0], ModelConfig(partial(find_in, folder))


def _matching(names: Collection[str], pattern: str) -> list[str]:
    if pattern in names:
        return [pattern]
    return sorted(name for name in names if fnmatchcase(name.lower(), pattern))


def preferred(names: Collection[str], patterns: Collection[str]) -> list[str]:
    """The one name that fits the earliest pattern, or none."""
    names = [name for name in names if not WITHOUT_TOKENIZER.fullmatch(name)]
    files = next(filter(None, (_matching(names, pattern) for pattern in patterns)), [])
    if len(files) > 1:
        raise LoadError(f"it has several tokenizers ({', '.join(files)}): give one of them")
    return files


def why_none(model: str, names: Collection[str]) -> str:
    hint = next((hint for pattern, hint in HINTS.items() if _matching(names, pattern)), "")
    return f"{model} has no tokenizer file (such as {', '.join(NAMES[:3])}){hint}"
