"""Finds the tokenizer file that a path or a hub name stands for, and reads its configs."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from detok._loaders._config import CHAT_TEMPLATE, CONFIG_FILES, ModelConfig, find_in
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
# These names are tried one by one on a mirror of the hub that cannot list files.
VERSIONED_NAMES = [f"tokenizer.model.v{version}" for version in ("7m1", 7, 3, 2, 1)]
# Files that only transformers' tokenizer class knows how to decode and to number.
NEED_A_CLASS = ("vocab.json", "vocab.txt", "sentencepiece.bpe.model")
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
FILE_ENDING = re.compile(r"\.(json|model(\.v\w+)?|tiktoken|txt|gguf|spm|bpe|vocab|gz)$", re.I)

Located = tuple[Path, ModelConfig]


def locate(source: str | os.PathLike[str], revision: str | None, subfolder: str) -> Located:
    name = os.fsdecode(source)
    if not name:
        raise LoadError("the name is empty")
    path = Path(name if os.path.lexists(name) else os.path.expanduser(name))
    if not os.path.lexists(path):
        if not isinstance(source, str) or not HUB_NAME.fullmatch(name) or FILE_ENDING.search(name):
            raise LoadError("no such file or folder")
        return _on_the_hub(name, revision, subfolder)
    refuse_options(revision, subfolder and not path.is_dir())
    if not path.is_dir():
        return path, ModelConfig()
    folder = path / subfolder.strip("/")
    if not folder.is_dir():
        raise LoadError(f"the folder has no subfolder {subfolder!r}")
    names = [entry.name for entry in folder.iterdir() if not entry.is_dir()]
    if not (chosen := _preferred(names, LOCAL_PATTERNS)):
        raise LoadError(_why_none("the folder", names))
    return folder / chosen[0], ModelConfig(partial(find_in, folder))


def refuse_options(revision: str | None, subfolder: object) -> None:
    if revision is not None:
        raise LoadError("revision is only for a hub name, not for a local path or an object")
    if subfolder:
        raise LoadError("subfolder is only for a hub name or a folder")


def _on_the_hub(model: str, revision: str | None, subfolder: str) -> Located:
    from detok._loaders._hub import Repository  # the hub client is slow to import

    repository = Repository(model, revision, subfolder)
    with repository.fetching(CONFIG_FILES) as find:
        if (path := repository.first_of(NAMES)) is None:
            names = repository.list_files()
            path = repository.first_of(_preferred(names, PATTERNS) if names else VERSIONED_NAMES)
        if path is None:
            raise repository.failure(_why_none("the hub model", names))
        config = ModelConfig(find)
    if CHAT_TEMPLATE in repository.unknown:
        # The model type must not name a format when a template that we lack may say otherwise.
        config.model_types = []
    return path, config


def _matching(names: Collection[str], pattern: str) -> list[str]:
    if pattern in names:
        return [pattern]
    return sorted(name for name in names if fnmatchcase(name.lower(), pattern))


def _preferred(names: Collection[str], patterns: Collection[str]) -> list[str]:
    """The one name that fits the earliest pattern, or none."""
    names = [name for name in names if not WITHOUT_TOKENIZER.fullmatch(name)]
    files = next(filter(None, (_matching(names, pattern) for pattern in patterns)), [])
    if len(files) > 1:
        raise LoadError(f"it has several tokenizers ({', '.join(files)}): give one of them")
    return files


def _why_none(model: str, names: Collection[str]) -> str:
    message = f"{model} has no tokenizer file (such as {', '.join(NAMES[:3])})"
    if _matching(names, "*.gguf"):
        return f"{message}: of GGUF files, give the path of the model's own or of its first shard"
    for name in NEED_A_CLASS:
        if _matching(names, name):
            return (
                f"{message}, and its {name} does not say how to decode: "
                "give the tokenizer that transformers' AutoTokenizer loads from it"
            )
    return message
