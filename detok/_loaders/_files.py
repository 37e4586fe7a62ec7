"""Finds the tokenizer file that a path or a hub name stands for, and tells its format."""

import os
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from detok._loaders import _content, _mistral, _rank_file, _sentencepiece, _tokenizer_json
from detok._loaders._errors import LoadError, naming
from detok._loaders._hub import Repository
from detok._loaders._plan import Plan

# In order of preference. The hub is asked for these by name; a folder is also searched.
NAMES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "tiktoken.model",
    "spiece.model",
    "qwen.tiktoken",
)
PATTERNS = (*NAMES, "tekken*.json", "*tokenizer*.model.v*", "*.tiktoken")
# Only the tokenizer class knows how these decode, or by how much it shifts their ids.
NEED_A_CLASS = ("vocab.json", "vocab.txt", "sentencepiece.bpe.model")
CONFIG = "tokenizer_config.json"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
FILE_ENDING = re.compile(r"\.(json|model(\.v\w+)?|tiktoken|txt|gguf|spm|bpe|vocab|gz)$", re.I)
JSON_START = re.compile(rb"\s*[{\[](?!\w+\])")
ONLY_FOR_RANK_FILES = "special_tokens is only for a tiktoken rank file; other sources list theirs"
ONLY_FOR_THE_HUB = "revision is only for a hub name"


def locate(
    source: str | os.PathLike[str], revision: str | None
) -> tuple[Path, Callable[[], Path | None]]:
    """The tokenizer file, and a way to get the tokenizer_config.json that belongs to it."""
    name = os.fsdecode(source)
    if not name:
        raise LoadError("the name is empty")
    path = Path(name if os.path.lexists(name) else os.path.expanduser(name))
    if os.path.lexists(path):
        if revision is not None:
            raise LoadError(f"{ONLY_FOR_THE_HUB}, and this is a local path")
        file = _in_folder(path) if path.is_dir() else path
        return file, lambda: next(iter(_matching(file.parent, CONFIG)), None)
    if not isinstance(source, str) or not HUB_NAME.fullmatch(name) or FILE_ENDING.search(name):
        raise LoadError("no such file or folder")
    repository = Repository(name, revision)
    return repository.first_of(NAMES), lambda: repository.optional(CONFIG)


def _matching(folder: Path, pattern: str) -> list[Path]:
    if os.path.lexists(folder / pattern):
        return [folder / pattern]
    return sorted(path for path in folder.iterdir() if fnmatchcase(path.name.lower(), pattern))


def _in_folder(folder: Path) -> Path:
    for pattern in PATTERNS:
        files = [path for path in _matching(folder, pattern) if not path.is_dir()]
        if len(files) > 1:
            names = ", ".join(path.name for path in files)
            raise LoadError(f"the folder has several tokenizers ({names}): give one of them")
        if files:
            return files[0]
    message = f"the folder has no tokenizer file (such as {', '.join(NAMES[:3])})"
    for name in NEED_A_CLASS:
        if _matching(folder, name):
            raise LoadError(
                f"{message}, and its {name} does not say how to decode: "
                "give the tokenizer that transformers' AutoTokenizer loads from it"
            )
    if _matching(folder, "*.gguf"):
        raise LoadError(f"{message}, and GGUF files are not supported")
    raise LoadError(message)


def plan(
    path: Path, find_config: Callable[[], Path | None], special_tokens: Mapping[str, int] | None
) -> Plan:
    content = _content.read(path)
    if _rank_file.FIRST_LINE.match(content):
        return _rank_file.plan(content, _added_tokens(find_config, special_tokens))
    is_json = JSON_START.match(content)
    # The first bytes of a sentencepiece model can be white space and a brace, but not text.
    is_model = _sentencepiece.MODEL_START.match(content) and re.search(rb"[\0-\x08]", content[:512])
    if not is_json and not is_model:
        start = content[:30].decode(errors="replace")
        raise LoadError(f"{_content.UNKNOWN_FORMAT}: it starts with {start!r}")
    if special_tokens:
        raise LoadError(ONLY_FOR_RANK_FILES)
    if is_model:
        return _sentencepiece.file_plan(content)
    text = _content.as_text(content)
    if '"default_vocab_size"' in text and _mistral.is_tekken(document := _content.parse_json(text)):
        return _mistral.file_plan(document, content)
    return _tokenizer_json.plan(text)


def _added_tokens(
    find_config: Callable[[], Path | None], special_tokens: Mapping[str, int] | None
) -> _rank_file.AddedTokens:
    if special_tokens is not None:
        return _rank_file.added_from_argument(special_tokens)
    config = find_config()
    if config is None:
        return []
    with naming(config.name):
        text = _content.as_text(_content.read(config))
        return _rank_file.added_from_config(_content.parse_json(text))
