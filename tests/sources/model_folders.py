"""Model folders in each layout that transformers has written, around a small vocabulary."""

import json

import small_tokenizers as small

FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
WORDS = ["a", "b", "Ġc", "<eos>", "<pad>", "<img>"]
ADDED = {6: ("<|endoftext|>", True), 7: ("<reserved>", True), 8: ("<tool>", False)}
PIECES = 300
"""The size of the sentencepiece model, whose ids 3 to 5 are <ctl>, <user> and two spaces."""


def listed(tokens):
    entries = {
        id: {"content": text, "special": flag, **FLAGS} for id, (text, flag) in tokens.items()
    }
    return {"added_tokens_decoder": entries}


def as_object(text):
    return {"__type": "AddedToken", "content": text, **FLAGS}


def tokenizer_json():
    entries = listed(ADDED)["added_tokens_decoder"]
    return {
        "version": "1.0",
        "added_tokens": [{"id": id, **entry} for id, entry in entries.items()],
        "decoder": small.BYTE_LEVEL,
        "model": {
            "type": "BPE",
            "vocab": {word: id for id, word in enumerate(WORDS)},
            "merges": [],
        },
    }


def write(folder, files):
    """`files` maps a name to bytes, or to a JSON document if ".json" is left off the name."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


# Each has the config files, and what they make of ids: the text, and whether it is special.
JSON_LAYOUTS = {
    "new ids": (
        {"tokenizer_config": listed(ADDED | {9: ("<think>", False), 10: ("<audio>", True)})},
        {8: ("<tool>", False), 9: ("<think>", False), 10: ("<audio>", True)},
    ),
    "a gap before a new id": (
        {"tokenizer_config": listed(ADDED | {20: ("<far>", False)})},
        {9: ("<far>", False), 20: ("", False)},
    ),
    "made special in the list": (
        {"tokenizer_config": listed(ADDED | {5: ("<img>", True), 8: ("<tool>", True)})},
        {5: ("<img>", True), 8: ("<tool>", True)},
    ),
    "roles": (
        {
            "tokenizer_config": {
                "eos_token": "<eos>",
                "pad_token": as_object("<new pad>"),
                "bos_token": "<tool>",
                "mask_token": None,
                "add_bos_token": False,
                "image_token": "<img>",
            }
        },
        {3: ("<eos>", True), 5: ("<img>", True), 8: ("<tool>", True), 9: ("<new pad>", True)},
    ),
    "a role beside the list": (
        {"tokenizer_config": listed(ADDED) | {"eos_token": "<tool>", "pad_token": "<pad>"}},
        {3: ("<eos>", False), 4: ("<pad>", True), 8: ("<tool>", True)},
    ),
    "additional tokens": (
        {"tokenizer_config": {"additional_special_tokens": ["<pad>", "<x>", "<y>"]}},
        {4: ("<pad>", True), 9: ("<x>", True), 10: ("<y>", True)},
    ),
    "extra tokens": (
        {"tokenizer_config": {"extra_special_tokens": ["<x>", "<img>"]}},
        {5: ("<img>", True), 9: ("<x>", True)},
    ),
    "extra tokens by role": (
        {"tokenizer_config": {"extra_special_tokens": {"image_token": "<img>"}}},
        {5: ("<img>", True)},
    ),
    "older files": (
        {
            "tokenizer_config": {"pad_token": "<img>"},
            "added_tokens": {"<y>": 10, "<x>": 9, "<overruled>": 7},
            "special_tokens_map": {
                "pad_token": "<pad>",
                "eos_token": {"content": "<y>", **FLAGS},
                "additional_special_tokens": ["<eos>"],
            },
        },
        {3: ("<eos>", True), 4: ("<pad>", True), 5: ("<img>", False), 7: ("<reserved>", True)}
        | {9: ("<x>", False), 10: ("<y>", True)},
    ),
    "additional tokens in two files": (
        {
            "tokenizer_config": {"additional_special_tokens": ["<pad>", "<tool>"]},
            "special_tokens_map": {"additional_special_tokens": ["<img>"]},
        },
        {4: ("<pad>", True), 5: ("<img>", False), 8: ("<tool>", False)},
    ),
    "extra tokens in two files": (
        {
            "tokenizer_config": {"additional_special_tokens": ["<pad>"], "image_token": "<img>"},
            "added_tokens": {"<x>": 9},
            "special_tokens_map": {"extra_special_tokens": ["<x>"], "image_token": "<eos>"},
        },
        {3: ("<eos>", False), 4: ("<pad>", True), 5: ("<img>", True), 9: ("<x>", True)},
    ),
    "extra tokens before additional ones": (
        {
            "tokenizer_config": {
                "extra_special_tokens": ["<img>"],
                "additional_special_tokens": ["<pad>"],
            }
        },
        {4: ("<pad>", False), 5: ("<img>", True)},
    ),
    "older files beside the list": (
        {
            "tokenizer_config": listed(ADDED),
            "added_tokens": {"<x>": 9},
            "special_tokens_map": {"pad_token": "<pad>"},
        },
        {4: ("<pad>", False), 9: ("", False)},
    ),
}
# A model's own class takes its added tokens from the list alone.
CLASS_LAYOUTS = {
    "a reserved id renamed": (
        {"tokenizer_config": listed(ADDED | {7: ("<think>", False), 9: ("<x>", True)})},
        {7: ("<think>", False), 8: ("<tool>", False), 9: ("<x>", True)},
    ),
    "made ordinary": (
        {"tokenizer_config": listed(ADDED | {7: ("<reserved>", False)})},
        {6: ("<|endoftext|>", True), 7: ("<reserved>", False)},
    ),
}
GENERIC_LAYOUTS = {
    "a special token kept": (
        {"tokenizer_config": listed(ADDED | {7: ("<reserved>", False)})},
        {7: ("<reserved>", True)},
    ),
    "a reserved id kept": (
        {"tokenizer_config": listed(ADDED | {7: ("<think>", False)})},
        {7: ("<reserved>", True), 9: ("<think>", False)},
    ),
}
QWEN2_LAYOUTS = {
    "additional tokens beside the list": (
        {"tokenizer_config": listed(ADDED) | {"additional_special_tokens": ["<tool>"]}},
        {8: ("<tool>", True)},
    ),
}
SENTENCEPIECE_LAYOUTS = {
    "added_tokens.json": (
        {
            "added_tokens": {"<call>": PIECES, "▁<end>": PIECES + 1},
            "special_tokens_map": {"eos_token": "▁<end>"},
        },
        {0: ("<unk>", True), PIECES: ("<call>", False), PIECES + 1: ("<end>", True)},
    ),
    "the list": (
        {
            "tokenizer_config": listed(
                {3: ("<ctl>", False), 4: ("<user>", True), PIECES: ("<x>", True)}
            )
        },
        {1: ("<s>", True), 3: ("<ctl>", False), 4: ("<user>", True), PIECES: ("<x>", True)},
    ),
    "a reserved piece renamed": (
        {"tokenizer_config": listed({PIECES - 1: ("<|im_end|>", True), 4: ("<act>", False)})},
        {4: ("<act>", False), PIECES - 1: ("<|im_end|>", True)},
    ),
}
