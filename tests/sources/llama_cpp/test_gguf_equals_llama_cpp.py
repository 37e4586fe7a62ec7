"""Every id of real vocabularies in GGUF files, against llama.cpp's pieces and end tokens.

LLAMA_CPP_PREFIX is where llama.cpp is installed, with its include/ and lib/.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
import real_tokenizers as real
from gguf_files import BYTE, CONTROL, END_CASES, NORMAL, UNKNOWN, UNUSED, USER_DEFINED, write_gguf

import detok

# llama.cpp wants these of any model, though it reads only the vocabulary.
MODEL_SHAPE = {
    "llama.context_length": 8,
    "llama.embedding_length": 8,
    "llama.block_count": 1,
    "llama.feed_forward_length": 8,
    "llama.attention.head_count": 1,
    "llama.attention.layer_norm_rms_epsilon": 0.1,
}
MORE = {"<Ġ▁ added>": USER_DEFINED, "<Ġ▁ control>": CONTROL, "[PAD]Ġ▁": UNUSED}


@pytest.fixture(scope="module")
def print_pieces(tmp_path_factory):
    prefix = os.environ.get("LLAMA_CPP_PREFIX") or pytest.skip("needs LLAMA_CPP_PREFIX")
    program = tmp_path_factory.mktemp("llama") / "print_pieces"
    source = Path(__file__).with_name("print_pieces.c")
    library = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lllama"]
    subprocess.run(["cc", source, "-o", program, f"-I{prefix}/include", *library], check=True)
    return program


def from_json(name):
    document = json.loads(real.tokenizer_file(name).read_bytes())
    ids = document["model"]["vocab"] | {t["content"]: t["id"] for t in document["added_tokens"]}
    added = {
        t["content"]: CONTROL if t["special"] else USER_DEFINED for t in document["added_tokens"]
    }
    return {token: added.get(token, NORMAL) for token in sorted(ids, key=ids.get)}


def from_word_pieces(name):
    """As llama.cpp's converter writes them: a word's start has the mark, and the rest has none."""
    return {
        token if kind != NORMAL else token[2:] if token[:2] == "##" else "▁" + token: kind
        for token, kind in from_json(name).items()
    }


def from_sentencepiece(path):
    import sentencepiece

    model = sentencepiece.SentencePieceProcessor(str(path))
    kinds = {UNKNOWN: model.is_unknown, CONTROL: model.is_control, BYTE: model.is_byte}
    return {
        model.id_to_piece(id): next((kind for kind, test in kinds.items() if test(id)), NORMAL)
        for id in range(len(model))
    }


def mistral():
    return from_sentencepiece(real.mistral_file("mistral_instruct_tokenizer_241114.model.v7"))


MERGES = {"merges": ["a b"]}
VOCABULARIES = {
    "gpt2": (lambda: from_json(real.GPT2), "gpt2", MERGES | {"pre": "gpt-2"}),
    "smollm": (lambda: from_json(real.SMOLLM), "gpt2", MERGES | {"pre": "smollm"}),
    "mistral": (mistral, "llama", {}),
    "gemma4": (mistral, "gemma4", MERGES),
    "gpt2 as gemma4": (mistral, "gpt2", MERGES | {"pre": "gemma4"}),
    "gpt2 as sarvam": (mistral, "gpt2", MERGES | {"pre": "sarvam-moe"}),
    "t5": (lambda: from_sentencepiece(real.hub_file(real.T5, "spiece.model")), "t5", {}),
    "bert": (lambda: from_word_pieces(real.BERT), "bert", {}),
}


def read_by_both(print_pieces, path, model, tokens, settings):
    """The `Vocab`, and llama.cpp's end tokens and two pieces for each id."""
    write_gguf(path, model, list(tokens), list(tokens.values()), other=MODEL_SHAPE, **settings)
    done = subprocess.run([print_pieces, path], capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    rows = [list(map(bytes.fromhex, line.split(","))) for line in done.stdout.decode().splitlines()]
    assert len(rows) == len(tokens)
    ends = {id for id, row in enumerate(rows) if any(row[0])}
    return detok.load(path), ends, [row[1:] for row in rows]


@pytest.mark.parametrize("case", END_CASES)
@pytest.mark.parametrize("kind", [NORMAL, CONTROL])
def test_end_tokens(print_pieces, tmp_path, case, kind):
    texts, settings, _ = END_CASES[case]
    tokens = dict.fromkeys(texts.split(), kind) | dict.fromkeys("abĊ", NORMAL)
    settings = MERGES | {"pre": "gpt-2", "bos_token_id": 0} | settings
    vocab, ends, _ = read_by_both(print_pieces, tmp_path / "a.gguf", "gpt2", tokens, settings)
    assert vocab.eos_ids == ends


@pytest.mark.parametrize("name", VOCABULARIES)
def test_every_id(print_pieces, tmp_path, name):
    read, model, settings = VOCABULARIES[name]
    tokens, settings = read() | MORE, settings | {"eos_token_id": 0}
    vocab, ends, rows = read_by_both(print_pieces, tmp_path / "a.gguf", model, tokens, settings)
    assert vocab.eos_ids == ends
    assert list(map(vocab.token_bytes, range(len(vocab)))) == [shown for shown, _ in rows]
    for column, skip in enumerate((False, True)):
        joined = b"".join(row[column] for row in rows).decode(errors="replace")
        expected = joined.removeprefix(" ") if model == "llama" else joined
        assert vocab.decode(range(len(rows)), skip).split(" ") == expected.split(" ")
