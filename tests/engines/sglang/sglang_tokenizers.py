"""Model folders for the tests, and the ids that a model might give for a text."""

import functools

from real_tokenizers import tokenizer_file
from sglang_driver import folder_with, tokenizer_of


@functools.cache
def folder(name):
    return folder_with(tokenizer_file(name))


def encode(name, text):
    return tokenizer_of(folder(name)).encode(text, add_special_tokens=False)


def spell(name, text):
    """One id for each byte, where the vocabulary has them."""
    return [_byte_ids(name)[byte] for byte in (text if isinstance(text, bytes) else text.encode())]


@functools.cache
def _byte_ids(name):
    vocab = tokenizer_of(folder(name)).get_vocab()
    if "<0x00>" in vocab:
        return [vocab[f"<0x{byte:02X}>"] for byte in range(256)]
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    names = {byte: chr(byte) for byte in printable}
    names |= {byte: chr(256 + index) for index, byte in enumerate(others)}
    return [vocab.get(names[byte]) for byte in range(256)]


def in_steps(ids, size=1):
    return [ids[start : start + size] for start in range(0, len(ids), size)]
