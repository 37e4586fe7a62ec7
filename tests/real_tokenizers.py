"""Real vocabularies for the tests, from the hub and from the mistral-common package."""

import atexit
import functools
import importlib.util
import json
import shutil
import tempfile
from pathlib import Path

import pytest
import tokenizers

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
T5 = "google-t5/t5-small"
BERT = "google-bert/bert-base-uncased"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
WHISPER = "openai/whisper-tiny"
LLAMA_STYLE = "llama-style"
GEMMA_STYLE = "gemma-style"


@functools.cache
def scratch_folder():
    folder = tempfile.mkdtemp(prefix="detok-tests-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@functools.cache
def _download(name, filename):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, filename)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, filename))
    except Exception as error:
        return error


def hub_file(name, filename="tokenizer.json"):
    """The path of a file from the hub. Skips the test if it cannot be had."""
    result = _download(name, filename)
    if isinstance(result, Exception):
        pytest.skip(f"needs {filename} of {name} from the hub: {type(result).__name__}")
    return result


def mistral_file(filename):
    """The path of a tokenizer file that mistral-common ships."""
    spec = importlib.util.find_spec("mistral_common")
    if spec is None:
        pytest.skip("needs mistral_common")
    return Path(spec.submodule_search_locations[0], "data", filename)


@functools.cache
def _byte_fallback_file(name):
    """Mistral's first vocabulary as a tokenizer.json. It has no merges: only decoding is real."""
    sentencepiece = pytest.importorskip("sentencepiece")
    model = sentencepiece.SentencePieceProcessor(str(mistral_file("tokenizer.model.v1")))
    pieces = [model.id_to_piece(id) for id in range(len(model))]
    steps = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if name == LLAMA_STYLE:
        steps.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    document = {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": pieces[id], "special": True, **flags} for id in range(3)
        ],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "decoder": {"type": "Sequence", "decoders": steps},
        "model": {
            "type": "Unigram",
            "unk_id": 0,
            "byte_fallback": True,
            "vocab": [[piece, -1.0] for piece in pieces],
        },
    }
    path = scratch_folder() / f"{name}.json"
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def tokenizer_file(name):
    """The tokenizer.json of one of the names above."""
    return _byte_fallback_file(name) if name in (LLAMA_STYLE, GEMMA_STYLE) else hub_file(name)


def ready(tokenizer):
    """The object that has `encode` and `decode`: tokenizers 1.0 wants a compile first."""
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@functools.cache
def live_tokenizer(name):
    """A shared `tokenizers` object for one of the names above. Do not change it."""
    return ready(tokenizers.Tokenizer.from_file(str(tokenizer_file(name))))


class DecodeOnly:
    """Hides all of a tokenizer but `decode`, which puts it on the window kernel."""

    def __init__(self, tokenizer):
        self._tokenizer = tokenizer
        self.calls = 0
        self.longest = 0

    def decode(self, ids, skip_special_tokens=True):
        assert ids, "decode([]) makes some decoders panic"
        self.calls += 1
        self.longest = max(self.longest, len(ids))
        return self._tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)
