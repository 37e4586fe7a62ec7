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

START = rb"GGUF[\0-\x08]"
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
# Stricter than tokenizers' pattern, which also takes a plus sign for the first digit.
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

# The architectures whose `model_type` differs by more than "_" for "-".
MODEL_TYPES = {
    "deepseek32": "deepseek_v32",
    "deepseek4": "deepseek_v4",
    "glm-dsa": "glm_moe_dsa",
    "glm4moe": "glm4_moe",
    "qwen35": "qwen3_5",
    "qwen35moe": "qwen3_5_moe",
}

PREFIX, TEMPLATE = "tokenizer.ggml.", "tokenizer.chat_template"
TEXT_KEYS = ("model", "pre", "general.architecture", f"{TEMPLATE}.tool_use", TEMPLATE)
# The keys that are read, less PREFIX, and the type of each.
TYPES: dict[str, type] = {"tokens": list, "token_type": list, "add_space_prefix": int}
TYPES |= dict.fromkeys(TEXT_KEYS, bytes) | dict.fromkeys(END_KEYS, int)


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    metadata = Reader(file).metadata({*TYPES, *(PREFIX + key for key in TYPES)})
    values = {key.removeprefix(PREFIX): value for key, value in metadata.items()}
    for key, value in values.items():
        _check_type(key, value, TYPES[key])
    if (tokens := values.get("tokens")) is None:
        raise LoadError(
            "this GGUF file has no tokenizer: of a split model, only the first shard has it"
        )
    types = values.get("token_type", [NORMAL] * len(tokens))
    if not 0 < len(tokens) <= len(types):
        raise LoadError(f"this GGUF file has {len(tokens)} tokens and {len(types)} token types")
    _check_type("first item of tokens", tokens[0], bytes)  # an array's items all have one type
    _check_type("first item of token_type", types[0], int)
    model, pre, architecture, tool_template, template = (
        values.get(key, b"").decode(errors="replace") for key in TEXT_KEYS
    )
    pieces = _normal_pieces(tokens, model, pre)
    added = {}
    for id in [id for id, kind in enumerate(types[: len(tokens)]) if kind != NORMAL]:
        pieces[id] = _byte(id, tokens[id]) if types[id] == BYTE else None
        if types[id] in (UNKNOWN, CONTROL, USER_DEFINED):
            pieces[id], added[id] = tokens[id], tokens[id].decode(errors="replace")
    first_forms, empty = {}, []
    if values.get("add_space_prefix", model == "llama"):
        first_forms = {id: p[1:] for id, p in enumerate(pieces) if p and p.startswith(b" ")}
        empty = [id for id, piece in enumerate(pieces) if piece == b""]
    model_type = MODEL_TYPES.get(architecture, architecture.replace("-", "_"))
    return Plan(
        description=f"GGUF, {model} vocabulary",
        table=TableSpec(pieces, first_forms=first_forms, keeps_start=empty),
        added=added,
        special_ids={id for id in added if types[id] != USER_DEFINED},
        eos_ids=_end_ids(values, tokens),
        clues=Clues(tool_template or template or None, [model_type]),
    )


def _end_ids(values: dict[str, Any], tokens: Sequence[bytes]) -> set[int]:
    texts = set(" ".join([END_TEXTS, *END_KEYS.values()]).encode().split())
    id_of = {token.decode(): id for id, token in enumerate(tokens) if token in texts}
    ends = {id_of[text] for text in END_TEXTS.split() if text in id_of}
    for key, names in END_KEYS.items():
        if 0 <= (id := values.get(key, -1)) < len(tokens):
            ends.add(id)
        else:
            ends.update([id_of[text] for text in names.split() if text in id_of][:1])
    # Beside these tokens, "<|end|>" and "</s>" do not end a turn.
    if id_of.keys() & {"<|return|>", "<|flush|>"} and id_of.keys() & {"<|call|>", "<|calls|>"}:
        ends.discard(id_of.get("<|end|>"))
    if "<|tool_response>" in id_of:
        ends.discard(id_of.get("</s>"))
    return ends


def _check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise LoadError(f"this GGUF file is damaged: its {name} is {describe(value)}")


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


def _byte(id: int, token: bytes) -> bytes:
    if match := BYTE_TOKEN.fullmatch(token):
        return bytes([int(match[1], 16)])
    raise LoadError(f"this GGUF file is damaged: its byte token {id} is {describe(token)}")
