"""Small real tokenizers with awkward tokens, for rules that no public vocabulary reaches."""

import base64
import io
import json
import random

import tokenizers

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
BYTE_FALLBACK = {"type": "ByteFallback"}
FUSE = {"type": "Fuse"}
REPLACE = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
WORDS = [
    *("a", "b", "", " ", "▁", "▁▁", "▁a", "▁b▁c", "##", "##x", "####y", "do not", "n't", "' "),
    *(".", "'", "s", "Ġ", "Ġz", "Ã", "©", "ä¸", "Ń", "中Ġ", "\0", "\ufffd", "x</w>", "<0xZZ>"),
]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def sequence(*steps):
    return {"type": "Sequence", "decoders": list(steps)}


def strip(start=1, stop=0, content=" "):
    return {"type": "Strip", "content": content, "start": start, "stop": stop}


def metaspace(scheme="always"):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}


def wordpiece(cleanup=True):
    return {"type": "WordPiece", "prefix": "##", "cleanup": cleanup}


def document(decoder, vocab=None):
    """A tokenizer.json with added tokens of each kind."""
    vocab = vocab or {token: id for id, token in enumerate(WORDS + BYTE_TOKENS)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [("<s>", True), ("café", False), ("▁né", False), ("<é>", True)]
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": text, "special": special, **flags}
            for id, (text, special) in enumerate(added, len(vocab))
        ],
        "decoder": decoder,
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "a"},
    }


def tokenizer(decoder, vocab=None):
    return tokenizers.Tokenizer.from_str(json.dumps(document(decoder, vocab)))


def rank_file(pieces):
    return b"".join(b"%s %d\n" % (base64.b64encode(piece), id) for id, piece in enumerate(pieces))


def train_sentencepiece(**options):
    """The content of a sentencepiece model, trained with the given options."""
    import sentencepiece

    generator = random.Random(0)
    words = ["the", "café", "stream", "中文", "token", "a", "it's", ".", " ", "text"]
    lines = [" ".join(generator.choices(words, k=8)) for _ in range(200)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        **{
            "vocab_size": 320,
            "model_type": "bpe",
            "hard_vocab_limit": False,
            "byte_fallback": True,
            "normalization_rule_name": "identity",
            "control_symbols": ["<ctl>"],
            "user_defined_symbols": ["<user>", "▁▁"],
            "num_threads": 1,
            "minloglevel": 2,
            **options,
        },
    )
    return model.getvalue()
