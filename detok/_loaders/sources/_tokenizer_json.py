"""`tokenizer.json`: given its config's tokens, checked, and then read by `tokenizers` itself."""

import json
import re
from contextlib import suppress
from typing import Any

from detok._loaders._config import ModelConfig, Token, token_of
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError, attempt, check_id, naming, summary
from detok._loaders._growth import check_decoder, check_normalizer
from detok._loaders._plan import Plan
from detok._loaders.sources import _tokenizers
from detok._loaders.sources._abridged import Document, abridge

START = rb"\s*[{\[](?!\w+\])"
SMALL_FILE = 2**20
ONE_WORD = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
MERGES_START = re.compile(r'"merges"\s*+:\s*+\[')
# A bracket inside a token is never followed by a key, or by the end of the document.
MERGES_END = re.compile(r'\]\s*+(?:\}\s*+)?(?:,\s*+"\w++"\s*+:|\}\s*+\Z)')
# The library numbers added tokens itself, in their order, whatever their "id" says.
NEW_ENTRY = {"id": 0, "single_word": False, "lstrip": False, "rstrip": False}


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    document, merges = _apart_from_merges(file)
    if not isinstance(document, dict) or not isinstance(document.get("model"), dict):
        raise LoadError(
            'this JSON is not a tokenizer, as it has no "model": give a tokenizer.json, '
            "a model's folder, or the tokenizer that transformers' AutoTokenizer loads"
        )
    with naming("this tokenizer.json is damaged"):
        vocab = document["model"].get("vocab") or {}
        if isinstance(vocab, list):  # Unigram's, of tokens with their scores
            vocab = {token: id for id, (token, _) in enumerate(vocab)}
        added = document["added_tokens"] = document.get("added_tokens") or []
        _add_config(added, vocab, config)
        ids = [id for id in vocab.values() if type(id) is int]  # the library refuses any other
    check_id(max(ids, default=0), len(vocab) + len(added))
    # The library reads many spellings of a step, so they are taken as it writes them back.
    parts = {key: document[key] for key in ("version", "normalizer", "decoder") if key in document}
    steps, _ = _parse(json.dumps(parts | {"model": ONE_WORD}), file)
    decoder = _tokenizers.decoder_of(steps)

    def read(document: Document, merges: str = "") -> Plan:
        text = json.dumps(document).replace('"merges": []', f'"merges": [{merges}]', 1)
        return _tokenizers.plan_without_table(_parse(text, file)[1], "tokenizer.json")

    def with_table(plan: Plan) -> Plan:
        check_decoder(decoder, plan.tokens)
        _tokenizers.add_table(plan, decoder)
        return plan

    if len(file.text) < SMALL_FILE:
        check_normalizer(json.loads(steps.to_str())["normalizer"], added, len(file.text))
    elif isinstance(plan := attempt(abridge, document, vocab, read), Plan):
        plan.library = lambda: with_table(read(document, merges))
        return with_table(plan)
    return with_table(read(document, merges))


def _apart_from_merges(file: TokenizerFile) -> tuple[Any, str]:
    """The document with no merges, and their text. They are most of a file, and slow to parse."""
    text = file.text
    if (start := MERGES_START.search(text)) and (end := MERGES_END.search(text, start.end())):
        with suppress(ValueError, RecursionError):
            document = json.loads(text[: start.end()] + text[end.start() :])
            return document, text[start.end() : end.start()]
    return file.json, ""


def _add_config(entries: list[Document], vocab: dict[str, int], config: ModelConfig) -> None:
    """Edits the file's added tokens. As in transformers, a new text gets the next free id."""
    if not all(isinstance(entry, dict) and type(entry.get("id")) is int for entry in entries):
        raise ValueError('each of its "added_tokens" needs a whole "id" and a "content"')
    own = {entry["id"]: token_of(entry) for entry in entries}
    texts = {entry["content"] for entry in entries}
    additions = config.additions(own, lambda text: text in vocab or text in texts)
    if not config.is_generic:
        # Such a class replaces the normalizer, which must not change a special token's text.
        additions = [(id, Token(it.content, True) if it.special else it) for id, it in additions]
        replacements = dict(additions)  # it also replaces the file's added tokens
        for entry in entries:
            if token := replacements.get(entry["id"]):
                is_new = token.content not in vocab and token.content not in texts
                is_renamed = is_new and entry["content"] not in vocab
                if is_renamed or (token.content == entry["content"] and entry["special"]):
                    entry.update(token._asdict())
    by_text = {entry["content"]: entry for entry in entries}
    for _, token in additions:
        if token.content not in by_text:
            entries.append(by_text.setdefault(token.content, NEW_ENTRY | token._asdict()))
        elif token.special and not by_text[token.content]["special"]:
            by_text[token.content].update(token._asdict())


def _parse(text: str, file: TokenizerFile) -> tuple[Any, Any]:
    """The editable tokenizer and the compiled one, from a text that was made from the file."""
    from tokenizers import Tokenizer, __version__

    def parse(text: str) -> tuple[Any, Any]:
        editable = Tokenizer.from_str(text)
        return editable, _tokenizers.compiled(editable)

    if isinstance(result := attempt(parse, text), tuple):
        return result
    if file.json.get("version") == "2.0" and __version__.startswith("0."):
        raise LoadError(
            f"this tokenizer.json has version 2.0, which tokenizers {__version__} cannot read: "
            "upgrade with pip install -U tokenizers"
        )
    with_right_line = attempt(parse, file.text)
    error = result if isinstance(with_right_line, tuple) else with_right_line
    raise LoadError(f"tokenizers {__version__} cannot read it: {summary(error)}") from error
