"""What a model's other files add to its tokenizer file: tokens, end tokens, the chat template.

The rules are those of transformers' `AutoTokenizer`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from detok._describe import describe
from detok._limits import MAX_TOKEN_BYTES
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError, check_id, naming
from detok._spec import Clues

TOKENIZER_CONFIG, MODEL_CONFIG = "tokenizer_config.json", "config.json"
GENERATION_CONFIG = "generation_config.json"
SPECIAL_TOKENS_MAP, ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"
TOOL_TEMPLATE, CHAT_TEMPLATE = "additional_chat_templates/tool_use.jinja", "chat_template.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"
CONFIG_FILES = (
    *(TOKENIZER_CONFIG, MODEL_CONFIG, GENERATION_CONFIG, SPECIAL_TOKENS_MAP, ADDED_TOKENS),
    *(TOOL_TEMPLATE, CHAT_TEMPLATE, PROCESSOR_TEMPLATE),
)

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

T = TypeVar("T")
Find = Callable[[str], Path | None]
"""Gives the path of one of `CONFIG_FILES`, or None if the model has no such file."""


class Token(NamedTuple):
    """An added token, with the fields of tokenizers' `AddedToken`."""

    content: str
    special: bool
    normalized: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False


@dataclass(frozen=True)
class ModelConfig:
    """Empty for a tokenizer file that is loaded alone."""

    listed: Mapping[int, Token] = field(default_factory=dict)
    """The added tokens that come with an id."""

    is_complete: bool = False
    """Whether `listed` is an `added_tokens_decoder`, which overrules the tokenizer file."""

    named: Mapping[str, Token] = field(default_factory=dict)
    """The token of each role, such as "eos_token"."""

    defaults: Mapping[str, str] = field(default_factory=dict)
    """The class's default for each other role. It counts only if the vocabulary has it."""

    extra: tuple[Token, ...] = ()
    """Special tokens with no role."""

    extra_overrules: bool = False
    """Whether they are special even if `listed` says otherwise, as in Qwen2's class."""

    is_generic: bool = False
    """Whether the class keeps a tokenizer.json's added tokens. Other classes replace them."""

    has_own_class: bool = False
    """Whether the class is in the model's own code, which may give a token any id."""

    eos_ids: frozenset[int] = frozenset()

    clues: Clues = field(default_factory=Clues)

    is_present: bool = False
    """Whether the model has any config."""

    special_tokens: Mapping[str, int] | None = None
    """What the caller gave `load` under this name."""

    def additions(
        self, own: Mapping[int, Token], id_of: Callable[[str], int | None]
    ) -> list[tuple[int | None, Token]]:
        """The tokens to add to a file that has `own`, in order, each with its id if it has one."""
        listed = dict(self.listed) if self.is_complete else {**self.listed, **own}
        defaults = (text for text in self.defaults.values() if id_of(text) is not None)
        named = [*self.named.values(), *(Token(text, special=True) for text in defaults)]
        overruling = (*named, *self.extra) if self.extra_overrules else named
        special = {token.content for token in overruling}
        found: list[tuple[int | None, Token]] = [
            (id, token._replace(special=token.special or token.content in special))
            for id, token in sorted(listed.items())
        ]
        kept = own.values() if self.is_generic else ()
        seen = {token.content for token in (*listed.values(), *kept)}
        for token in (*named, *self.extra):
            if token.content not in seen:
                seen.add(token.content)
                found.append((None, token._replace(special=True)))
        return [(id, token) for id, token in found if token.content]

    def eos_of(self, id_of: Callable[[str], int | None]) -> frozenset[int]:
        """The id of the "eos_token", if there is one."""
        token = self.named.get("eos_token")
        text = token.content if token else self.defaults.get("eos_token")
        id = None if text is None else id_of(text)
        return frozenset(() if id is None else (id,))


def read_config(find: Find) -> ModelConfig:
    present = []

    def read(name: str, interpret: Callable[[dict[str, Any]], T]) -> T:
        if (path := find(name)) is None:
            return interpret({})
        present.append(path)
        return read_object(path, interpret)

    model, eos_ids = read(MODEL_CONFIG, lambda document: (document, _eos_ids(document)))
    settings, listed, (roles, extra, additional) = read(
        TOKENIZER_CONFIG, lambda found: (found, listed_tokens(found), _special_tokens(found))
    )
    extra = extra or additional
    is_complete = "added_tokens_decoder" in settings
    if not is_complete:
        old_roles, old_extra, old_additional = read(SPECIAL_TOKENS_MAP, _special_tokens)
        roles |= {role: old_roles[role] for role in old_roles if role in ROLES or role not in roles}
        extra += old_extra
        special = {token.content for token in (*roles.values(), *extra) if token}
        listed = read(ADDED_TOKENS, lambda document: _added_by_text(document, special))
        extra = extra or old_additional
    tokenizer_class = _tokenizer_class(settings, model)
    with naming(TOKENIZER_CONFIG):
        sentinels = _sentinels(settings) if tokenizer_class == "t5" else []
    defaults = zip(ROLES, CLASS_DEFAULTS.get(tokenizer_class, ()), strict=False)
    named = {role: token for role, token in (dict.fromkeys(ROLES) | roles).items() if token}
    eos_ids |= read(GENERATION_CONFIG, _eos_ids)
    is_present, auto_map = bool(present), settings.get("auto_map")
    template = (
        _template_in_file(find(TOOL_TEMPLATE))
        or _template_in_file(find(CHAT_TEMPLATE))
        or template_for_tools(settings.get("chat_template"))
        or template_for_tools(read(PROCESSOR_TEMPLATE, dict).get("chat_template"))
    )
    parts = [part for part in (model, model.get("text_config")) if isinstance(part, dict)]
    types = tuple(str(part["model_type"]) for part in parts if part.get("model_type"))
    return ModelConfig(
        listed=listed,
        is_complete=is_complete,
        named=named,
        defaults={role: text for role, text in defaults if text and role not in roles},
        extra=(*sentinels, *extra),
        extra_overrules=tokenizer_class == "qwen2",
        is_generic=tokenizer_class in GENERIC_CLASSES,
        has_own_class="AutoTokenizer" in auto_map if isinstance(auto_map, dict) else bool(auto_map),
        eos_ids=eos_ids,
        is_present=is_present,
        clues=Clues(template, types, {role: token.content for role, token in named.items()}),
    )


def template_for_tools(templates: object) -> str | None:
    """A model's one chat template, or of several named ones the one for a chat with tools."""
    if isinstance(templates, list):
        named = [entry for entry in templates if isinstance(entry, dict)]
        templates = {str(entry.get("name")): entry.get("template") for entry in named}
    if isinstance(templates, dict):
        first = next(iter(templates.values()), None)
        templates = templates.get("tool_use") or templates.get("default") or first
    return templates if isinstance(templates, str) and templates.strip() else None


def _template_in_file(path: Path | None) -> str | None:
    if path is None:
        return None
    with naming(path.name), TokenizerFile.open(path) as file:
        return template_for_tools(file.text)


def read_object(path: Path, interpret: Callable[[dict[str, Any]], T]) -> T:
    """What `interpret` makes of a config file. Any failure names that file."""
    with naming(path.name), TokenizerFile.open(path) as file:
        if not isinstance(file.json, dict):
            raise LoadError(f"expected a JSON object, not {describe(file.json)}")
        return interpret(file.json)


def _tokenizer_class(settings: dict[str, Any], model: dict[str, Any]) -> str:
    """The tokenizer class's name, in lower case and without its ending."""
    name = settings.get("tokenizer_class") or model.get("tokenizer_class")
    kind = str(model.get("model_type") or "")
    for pattern, implied in (FORCED_CLASS_OF_TYPE | ({} if name else CLASS_OF_TYPE)).items():
        if re.fullmatch(pattern, kind):
            return implied
    return re.sub("tokenizer(fast)?$", "", str(name or kind).lower())


def listed_tokens(settings: dict[str, Any]) -> dict[int, Token]:
    """The added tokens of a parsed tokenizer_config.json."""
    entries = settings.get("added_tokens_decoder") or {}
    if not isinstance(entries, dict):
        raise LoadError('expected an object in which "added_tokens_decoder" maps ids to tokens')
    added = {}
    for key, entry in entries.items():
        if not re.fullmatch("[0-9]{1,40}", key) or not _has_content(entry):
            raise LoadError(f'the added token {key[:60]!r} needs a whole id and a "content"')
        check_id(int(key))
        added[int(key)] = _token(entry, "an added token")
    return added


def _added_by_text(document: dict[str, Any], special: set[str]) -> dict[int, Token]:
    added = {}
    for text, id in document.items():
        if type(id) is not int or id < 0:
            raise LoadError(f"the id of {text[:60]!r} is {describe(id)}, not a whole number")
        check_id(id)
        added[id] = _token({"content": text, "special": text in special}, "an added token")
    return added


def _special_tokens(
    settings: dict[str, Any],
) -> tuple[dict[str, Token | None], list[Token], list[Token]]:
    """Each role's token (None if it is set to null), then the lists EXTRA and OLD_EXTRA."""
    values = {
        key: value
        for key, value in settings.items()
        if key in ROLES
        or (key.endswith("_token") and (isinstance(value, str) or _has_content(value)))
    }
    lists: dict[str, list[Token]] = {EXTRA: [], OLD_EXTRA: []}
    for key in lists:
        entries = settings.get(key) or []
        if isinstance(entries, dict):
            values |= entries
        elif isinstance(entries, list):
            lists[key] = [_token(value, f"an item of {key}") for value in entries]
        else:
            raise LoadError(f"{key} is {describe(entries)}, not a list of tokens")
    roles = {
        key: None if value in (None, "") else _token(value, key) for key, value in values.items()
    }
    return roles, lists[EXTRA], lists[OLD_EXTRA]


def _has_content(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("content"), str)


def _token(value: Any, name: str) -> Token:
    if isinstance(value, str):
        value = {"content": value, "special": True}
    if not _has_content(value):
        raise LoadError(f'{name} is {describe(value)}, not a string or an object with a "content"')
    if re.search("[\ud800-\udfff]", value["content"]):
        raise LoadError(f"{name} has a lone surrogate, which is not text")
    if len(value["content"].encode()) > MAX_TOKEN_BYTES:
        raise LoadError(f"{name} is past the limit of {MAX_TOKEN_BYTES} bytes (64 KiB)")
    flags = {"normalized": not value.get("special")} | value
    return Token(value["content"], *(bool(flags.get(flag)) for flag in Token._fields[1:]))


def _sentinels(settings: dict[str, Any]) -> list[Token]:
    """T5's class adds these after the model's own pieces, the highest number first."""
    count = settings.get("extra_ids", T5_SENTINELS)
    if type(count) is not int or not 0 <= count <= MOST_SENTINELS:
        raise LoadError(f"extra_ids is {describe(count)}, not from 0 to {MOST_SENTINELS}")
    return [Token(f"<extra_id_{number}>", special=True) for number in reversed(range(count))]


def _eos_ids(settings: dict[str, Any]) -> frozenset[int]:
    value = settings.get("eos_token_id")
    if value is None and isinstance(settings.get("text_config"), dict):
        value = settings["text_config"].get("eos_token_id")
    ids = [id for id in (value if isinstance(value, list) else [value]) if id is not None]
    if not all(type(id) is int for id in ids):
        raise LoadError(f"eos_token_id is {describe(value)}, not an id or a list of ids")
    check_id(max(ids, default=0))
    return frozenset(id for id in ids if id >= 0)  # some configs write -1 for no end token
