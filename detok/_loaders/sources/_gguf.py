"""GGUF, the format of llama.cpp: each token's bytes and the end tokens, by llama.cpp's rules."""

import re
from collections.abc import Sequence
from typing import Any

from detok._describe import describe
from detok._loaders._byte_level import byte_level_pieces
from detok._loaders._config import ModelConfig
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError
from detok._loaders._plan import Plan
from detok._loaders.sources._gguf_reader import Reader
from detok._spec import Clues, TableSpec

START = re.compile(rb"GGUF[\0-\x08]")
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
BYTE_TOKEN = re.compile(rb"<0x([0-9a-fA-F]{2})>")
SPACE = "▁".encode()
SPACE_MARK_MODELS = ("llama", "t5", "bert", "gemma4")
# With these values of `pre`, the model "gpt2" does not use GPT-2's alphabet.
SPACE_MARK_PRES = ("gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe", "domyn-small")
PLAIN_TEXT_PRES = ("soprano",)

# llama.cpp ends on every token with one of these texts (`special_eog_ids` in llama-vocab.cpp).
END_TEXTS = (
    "<|eot_id|> <|eom_id|> <|im_end|> <|end|> <|return|> <|call|> <|calls|> <|flush|> </s> <eos> "
    "<end_of_turn> <end_of_utterance> <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] [EOS] "
    "<turn|> <|tool_response> <｜end▁of▁sentence｜> [e~["
)
# llama.cpp also ends on the id under each key, or if the key is absent on a token with such a text.
END_KEYS = {
    "eos_token_id": "",
    "eot_token_id": "",
    "eom_token_id": "",
    "fim_pad_token_id": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep_token_id": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep_token_id": "<|file_sep|>",
}
# In each group, the first token is no end token if the vocabulary has all of the group.
NOT_AN_END_BESIDE = [
    ("<|end|>", "<|return|>", "<|call|>"),
    ("<|end|>", "<|return|>", "<|calls|>"),
    ("<|end|>", "<|flush|>", "<|call|>"),
    ("<|end|>", "<|flush|>", "<|calls|>"),
    ("</s>", "<|tool_response>"),
]

# The architectures whose `model_type` differs by more than "_" for "-".
MODEL_TYPES = {
    "deepseek32": "deepseek_v32",
    "deepseek4": "deepseek_v4",
    "glm-dsa": "glm_moe_dsa",
    "glm4moe": "glm4_moe",
    "qwen35": "qwen3_5",
    "qwen35moe": "qwen3_5_moe",
}

PREFIX, ARCHITECTURE = "tokenizer.ggml.", "general.architecture"
TOOL_TEMPLATE, TEMPLATE = "tokenizer.chat_template.tool_use", "tokenizer.chat_template"
TOKENIZER_KEYS = ("model", "pre", "tokens", "token_type", "add_space_prefix", *END_KEYS)
KEYS = {ARCHITECTURE, TOOL_TEMPLATE, TEMPLATE, *(PREFIX + key for key in TOKENIZER_KEYS)}


def reads(file: TokenizerFile) -> bool:
    return bool(START.match(file.head))


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    metadata = Reader(file).metadata(KEYS)
    values = {key.removeprefix(PREFIX): value for key, value in metadata.items()}
    if "tokens" not in values:
        raise LoadError(
            "this GGUF file has no tokenizer: of a split model, only the first shard has it"
        )
    tokens = _list_of(bytes, values, "tokens", [])
    types = _list_of(int, values, "token_type", [NORMAL] * len(tokens))
    if not 0 < len(tokens) <= len(types):
        raise LoadError(f"this GGUF file has {len(tokens)} tokens and {len(types)} token types")
    model, pre, architecture = (_text(values, key) for key in ("model", "pre", ARCHITECTURE))
    pieces = _normal_pieces(tokens, model, pre)
    added, specials = {}, {}
    for id in [id for id, kind in enumerate(types[: len(tokens)]) if kind != NORMAL]:
        pieces[id] = _other_piece(id, tokens[id], types[id])
        if types[id] in (UNKNOWN, CONTROL, USER_DEFINED):
            added[id] = tokens[id].decode(errors="replace")
        if types[id] in (UNKNOWN, CONTROL):
            specials[id] = added[id]
    first_forms, empty = {}, []
    if _value(int, values, "add_space_prefix", model == "llama"):
        first_forms = {id: p[1:] for id, p in enumerate(pieces) if p and p.startswith(b" ")}
        empty = [id for id, piece in enumerate(pieces) if piece == b""]
    id_of = {text: id for id, text in added.items()}
    eos_ids = _end_ids(values, tokens) | config.eos_of(id_of.get)
    template = _text(values, TOOL_TEMPLATE) or _text(values, TEMPLATE) or None
    return Plan(
        description=f"GGUF, {model} vocabulary",
        reason="each of its tokens has fixed bytes",
        table=TableSpec(pieces, specials, first_forms, keeps_start=empty),
        special_ids=frozenset(specials),
        added=added,
        eos_ids=frozenset(eos_ids),
        clues=Clues(template, (MODEL_TYPES.get(architecture, architecture.replace("-", "_")),)),
    )


def _end_ids(values: dict[str, Any], tokens: Sequence[bytes]) -> set[int]:
    texts = set(" ".join([END_TEXTS, *END_KEYS.values()]).encode().split())
    id_of = {token.decode(): id for id, token in enumerate(tokens) if token in texts}
    ends = {id_of[text] for text in END_TEXTS.split() if text in id_of}
    for key, names in END_KEYS.items():
        if 0 <= (id := _value(int, values, key, -1)) < len(tokens):
            ends.add(id)
        else:
            ends.update([id_of[text] for text in names.split() if text in id_of][:1])
    return ends - {id_of[group[0]] for group in NOT_AN_END_BESIDE if id_of.keys() >= set(group)}


def _text(values: dict[str, Any], key: str) -> str:
    return str(_value(bytes, values, key, b"").decode(errors="replace"))


def _value(kind: type, values: dict[str, Any], key: str, default: object) -> Any:
    value = values.get(key, default)
    if not isinstance(value, kind):
        raise LoadError(f"this GGUF file is damaged: its {key} is {describe(value)}")
    return value


def _list_of(kind: type, values: dict[str, Any], key: str, default: list[Any]) -> list[Any]:
    items: list[Any] = _value(list, values, key, default)
    if items:  # a GGUF array's items all have one type
        _value(kind, {}, f"first item of {key}", items[0])
    return items


def _normal_pieces(tokens: Sequence[bytes], model: str, pre: str) -> list[bytes | None]:
    if model in SPACE_MARK_MODELS or (model == "gpt2" and pre in SPACE_MARK_PRES):
        return [token.replace(SPACE, b" ") for token in tokens]
    if model != "gpt2":
        known = ", ".join(("gpt2", *SPACE_MARK_MODELS))
        raise LoadError(
            f"the tokenizer model {model[:60]!r} of this GGUF file is not supported, only {known}: "
            "give the original model's tokenizer"
        )
    if pre in PLAIN_TEXT_PRES:
        return list(tokens)
    return byte_level_pieces([token.decode("utf-8", "surrogateescape") for token in tokens])


def _other_piece(id: int, token: bytes, kind: int) -> bytes | None:
    if kind != BYTE:
        return token if kind in (UNKNOWN, CONTROL, USER_DEFINED) else None
    if match := BYTE_TOKEN.fullmatch(token):
        return bytes([int(match[1], 16)])
    raise LoadError(f"this GGUF file is damaged: its byte token {id} is {describe(token)}")
