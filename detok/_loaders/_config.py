"""What a model's other files add to its tokenizer file: tokens, end tokens, the chat template.

The rules are those of transformers' `AutoTokenizer`.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from detok._describe import describe
from detok._limits import MAX_TOKEN_BYTES
from detok._loaders._content import opened
from detok._loaders._errors import LoadError, check_id

TOKENIZER_CONFIG, MODEL_CONFIG = "tokenizer_config.json", "config.json"
GENERATION_CONFIG = "generation_config.json"
SPECIAL_TOKENS_MAP, ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"
TOOL_TEMPLATE, CHAT_TEMPLATE = "additional_chat_templates/tool_use.jinja", "chat_template.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"
TOKEN_FILES = (TOKENIZER_CONFIG, MODEL_CONFIG, GENERATION_CONFIG, SPECIAL_TOKENS_MAP, ADDED_TOKENS)
CONFIG_FILES = (*TOKEN_FILES, TOOL_TEMPLATE, CHAT_TEMPLATE, PROCESSOR_TEMPLATE)

# transformers gives ids to new tokens in this order.
ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
EXTRA, OLD_EXTRA = "extra_special_tokens", "additional_special_tokens"
GENERIC_CLASSES = ("pretrained", "tokenizersbackend", "")
# The tokenizer class of a model type: a default, or in FORCED_CLASS_OF_TYPE whatever is named.
CLASS_OF_TYPE = {"qwen[23].*": "qwen2", "gemma.*": "gemma", "gpt_neo.*": "gpt2"}
FORCED_CLASS_OF_TYPE = {"qwen2": "qwen2", "qwen3_5.*": "qwen3_5"}
# Each common tokenizer class's default tokens, in the order of ROLES.
CLASS_DEFAULTS = {
    "gpt2": ("<|endoftext|>", "<|endoftext|>", "<|endoftext|>"),
    "qwen2": (None, "<|endoftext|>", "<|endoftext|>", None, "<|endoftext|>"),
    "qwen3_5": (None, "<|endoftext|>", "<|endoftext|>", None, "<|endoftext|>"),
    "llama": ("<s>", "</s>", "<unk>"),
    "gemma": ("<bos>", "<eos>", "<unk>", None, "<pad>", None, "<mask>"),
    "t5": (None, "</s>", "<unk>", None, "<pad>"),
    "bert": (None, None, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"),
}
T5_SENTINELS, MOST_SENTINELS = 100, 4096

Settings = dict[str, Any]
Find = Callable[[str], Path | None]
"""Gives the path of one of `CONFIG_FILES`, or None if the model has no such file."""


class Token(NamedTuple):
    """An added token, with those fields of tokenizers' `AddedToken` that decoding depends on."""

    content: str
    special: bool
    normalized: bool = False


class ModelConfig:
    """With no `find`, it is the empty config of a tokenizer file that is loaded alone."""

    special_tokens: Mapping[str, int] | None = None
    """What the caller gave `load` under this name."""

    def __init__(self, find: Find = lambda name: None) -> None:
        with reading(find(MODEL_CONFIG)) as model:
            self.eos_ids = _eos_ids(model)
        with reading(find(TOKENIZER_CONFIG)) as settings:
            self.listed = listed_tokens(settings)  # the added tokens that come with an id
            roles, extra = _roles(settings), _tokens_under(EXTRA, settings)
            extra = extra or _tokens_under(OLD_EXTRA, settings)
            self._class = _tokenizer_class(settings, model)
            sentinels = _sentinels(settings) if self._class == "t5" else []
        # An `added_tokens_decoder` overrules the tokenizer file, and replaces two older files.
        self.is_complete = "added_tokens_decoder" in settings
        if not self.is_complete:
            with reading(find(SPECIAL_TOKENS_MAP)) as older:
                for role, token in _roles(older).items():
                    roles[role] = token if role in ROLES else roles.get(role, token)
                extra += _tokens_under(EXTRA, older)
                special = {token.content for token in (*roles.values(), *extra) if token}
                extra = extra or _tokens_under(OLD_EXTRA, older)
            with reading(find(ADDED_TOKENS)) as ids:
                self.listed = dict(_added_by_text(text, id, special) for text, id in ids.items())
        with reading(find(GENERATION_CONFIG)) as generation:
            self.eos_ids |= _eos_ids(generation)
        self.is_present = any(map(find, TOKEN_FILES))
        self.template = _template(find, settings)
        parts = [part for part in (model, model.get("text_config")) if isinstance(part, dict)]
        self.model_types = [str(part["model_type"]) for part in parts if part.get("model_type")]

        # Special tokens have a role, such as "eos_token", or are extra.
        self._named = {role: it for role, it in (dict.fromkeys(ROLES) | roles).items() if it}
        self._extra = [*sentinels, *extra]
        defaults = zip(ROLES, CLASS_DEFAULTS.get(self._class, ()), strict=False)
        self._defaults = {role: text for role, text in defaults if text and role not in roles}
        self.role_texts = {role: token.content for role, token in self._named.items()}
        self.eos_token = (self._defaults | self.role_texts).get("eos_token")
        # A generic class keeps a tokenizer.json's added tokens. Other classes replace them.
        self.is_generic = self._class in GENERIC_CLASSES
        # A class in the model's own code may give a token any id.
        classes = settings.get("auto_map")
        self.has_own_class = "AutoTokenizer" in classes if isinstance(classes, dict) else classes

    def additions(
        self, own: Mapping[int, Token], has: Callable[[str], bool]
    ) -> list[tuple[int | None, Token]]:
        """The tokens to add to a file, in order, each with its id if it has one.

        `own` has the file's added tokens. A class's default counts only if the file `has` it.
        """
        listed = self.listed if self.is_complete else {**self.listed, **own}
        defaults = (Token(text, special=True) for text in self._defaults.values() if has(text))
        named = [*self._named.values(), *defaults]
        # Only in Qwen2's class does an extra token become special though it is listed as not.
        overruling = (*named, *self._extra) if self._class == "qwen2" else named
        special = {token.content for token in overruling}
        found: list[tuple[int | None, Token]] = [
            (id, token._replace(special=token.special or token.content in special))
            for id, token in sorted(listed.items())
        ]
        kept = own.values() if self.is_generic else ()
        seen = {token.content for token in (*listed.values(), *kept)}
        for token in (*named, *self._extra):
            if token.content not in seen:
                seen.add(token.content)
                found.append((None, token._replace(special=True)))
        return [(id, token) for id, token in found if token.content]


def find_in(folder: Path, name: str) -> Path | None:
    in_any_case = (path for path in folder.glob("*") if path.name.lower() == name)
    return folder / name if os.path.lexists(folder / name) else min(in_any_case, default=None)


@contextmanager
def reading(path: Path | None) -> Iterator[Settings]:
    """A config, or an empty one. Any failure inside names the file."""
    if path is None:
        yield {}
        return
    with opened(path, path.name) as file:
        if not isinstance(file.json, dict):
            raise LoadError(f"expected a JSON object, not {describe(file.json)}")
        yield file.json


def _template(find: Find, settings: Settings) -> str | None:
    for path in filter(None, map(find, (TOOL_TEMPLATE, CHAT_TEMPLATE))):
        with opened(path, path.name) as file:
            if file.text.strip():
                return file.text
    if template := template_for_tools(settings.get("chat_template")):
        return template
    with reading(find(PROCESSOR_TEMPLATE)) as processor:
        return template_for_tools(processor.get("chat_template"))


def template_for_tools(templates: object) -> str | None:
    """A model's one chat template, or of several named ones the one for a chat with tools."""
    if isinstance(templates, list):
        named = [entry for entry in templates if isinstance(entry, dict)]
        templates = {str(entry.get("name")): entry.get("template") for entry in named}
    if isinstance(templates, dict):
        first = next(iter(templates.values()), None)
        templates = templates.get("tool_use") or templates.get("default") or first
    return templates if isinstance(templates, str) and templates.strip() else None


def _tokenizer_class(settings: Settings, model: Settings) -> str:
    """The tokenizer class's name, in lower case and without its ending."""
    name = settings.get("tokenizer_class") or model.get("tokenizer_class")
    kind = str(model.get("model_type") or "")
    for pattern, implied in (FORCED_CLASS_OF_TYPE | ({} if name else CLASS_OF_TYPE)).items():
        if re.fullmatch(pattern, kind):
            return implied
    return re.sub("tokenizer(fast)?$", "", str(name or kind).lower())


def listed_tokens(settings: Settings) -> dict[int, Token]:
    """The added tokens of a parsed tokenizer_config.json."""
    entries = settings.get("added_tokens_decoder") or {}
    if not isinstance(entries, dict):
        raise LoadError('expected an object in which "added_tokens_decoder" maps ids to tokens')
    for key, entry in entries.items():
        if not re.fullmatch("[0-9]{1,40}", key) or not _has_content(entry):
            raise LoadError(f'the added token {key[:60]!r} needs a whole id and a "content"')
        check_id(int(key))
    return {int(key): token_of(entry) for key, entry in entries.items()}


def _added_by_text(text: str, id: object, special: set[str]) -> tuple[int, Token]:
    if type(id) is not int or id < 0:
        raise LoadError(f"the id of {text[:60]!r} is {describe(id)}, not a whole number")
    check_id(id)
    return id, token_of({"content": text, "special": text in special})


def _roles(settings: Settings) -> dict[str, Token | None]:
    """Each role's token, or None if it is set to have none."""
    values = {
        key: value
        for key, value in settings.items()
        if key in ROLES
        or (key.endswith("_token") and (isinstance(value, str) or _has_content(value)))
    }
    for key in (EXTRA, OLD_EXTRA):
        values |= settings[key] if isinstance(settings.get(key), dict) else {}
    return {key: None if it in (None, "") else token_of(it, key) for key, it in values.items()}


def _tokens_under(key: str, settings: Settings) -> list[Token]:
    entries = settings.get(key) or []
    if not isinstance(entries, list | dict):
        raise LoadError(f"{key} is {describe(entries)}, not a list of tokens")
    return [token_of(it, f"an item of {key}") for it in entries if isinstance(entries, list)]


def _has_content(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("content"), str)


def token_of(value: Any, name: str = "an added token") -> Token:
    if isinstance(value, str):
        value = {"content": value, "special": True}
    if not _has_content(value):
        raise LoadError(f'{name} is {describe(value)}, not a string or an object with a "content"')
    if len(value["content"].encode()) > MAX_TOKEN_BYTES:
        raise LoadError(f"{name} is past the limit of {MAX_TOKEN_BYTES} bytes (64 KiB)")
    special = bool(value.get("special"))
    return Token(value["content"], special, bool(value.get("normalized", not special)))


def _sentinels(settings: Settings) -> list[Token]:
    """T5's class adds these after the model's own pieces, the highest number first."""
    count = settings.get("extra_ids", T5_SENTINELS)
    if type(count) is not int or not 0 <= count <= MOST_SENTINELS:
        raise LoadError(f"extra_ids is {describe(count)}, not from 0 to {MOST_SENTINELS}")
    return [Token(f"<extra_id_{number}>", special=True) for number in reversed(range(count))]


def _eos_ids(settings: Settings) -> set[int]:
    value = settings.get("eos_token_id")
    if value is None and isinstance(settings.get("text_config"), dict):
        value = settings["text_config"].get("eos_token_id")
    ids = [id for id in (value if isinstance(value, list) else [value]) if id is not None]
    if not all(type(id) is int for id in ids):
        raise LoadError(f"eos_token_id is {describe(value)}, not an id or a list of ids")
    check_id(max(ids, default=0))
    return {id for id in ids if id >= 0}  # some configs write -1 for no end token
