"""Live objects of Hugging Face `tokenizers`, in the API of 0.22 and 0.23 and in that of 1.0."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from detok._loaders._decoder_chain import Chain, NotCompilable, Settings, compile_chain
from detok._loaders._decodes import HuggingFaceDecode
from detok._loaders._errors import LoadError, check_id, check_spread
from detok._loaders._growth import growth
from detok._loaders._plan import Decode, Plan, Step, holes_in, known_only, loaded_class, snapshot
from detok._spec import TableSpec, WindowSpec

Tokens = Sequence[str | None]
FREE_GROWTH, LONGEST_GROWN = 16, 4096
JSON_KEY = re.compile(r'\s*[{,]\s*"(\w+)"\s*:\s*')


def recognises(source: Any) -> bool:
    return _is_native(source) or _is_stand_in(source)


def _is_native(source: Any) -> bool:
    names = ("Tokenizer", "CompiledTokenizer")
    return any(isinstance(source, loaded_class("tokenizers", name)) for name in names)


def _is_stand_in(source: Any) -> bool:
    """Whether one class defines both `decode` and `to_str`, so that the JSON describes it."""
    owner = next((cls for cls in type(source).__mro__ if "decode" in vars(cls)), object)
    return "to_str" in vars(owner)


def plan(source: Any, *, private: bool = False, from_file: bool = False) -> Plan:
    """`private` says that nobody else holds the source, so that it needs no copy."""
    import tokenizers

    native = _is_native(source)
    described = source if native else tokenizers.Tokenizer.from_str(source.to_str())
    readable = compiled(described)
    tokenizer = source if hasattr(source, "decode") else readable
    added = added_tokens(readable)
    tokens = _tokens(readable, added, from_file)
    is_patched = "decode" in getattr(source, "__dict__", ())
    found = plan_of_tokens(tokens, added, HuggingFaceDecode(tokenizer), described, from_file)

    def window() -> WindowSpec:
        needs_copy = native and not (private or is_patched)
        kept = _faithful_copy(tokenizer, tokens) if needs_copy else tokenizer
        specials = None if is_patched else {id: found.added[id] for id in found.special_ids}
        return WindowSpec(HuggingFaceDecode(kept), len(tokens), holes_in(tokens), specials)

    found = replace(
        found,
        description=f"tokenizers {tokenizers.__version__}, {type(source).__name__}",
        window=window,
        encode=lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids),
        new_stream=partial(_new_stream, tokenizer) if native else None,
    )
    return found.without_table("its decode was replaced") if is_patched else found


def plan_of_tokens(
    tokens: Tokens, added: Mapping[int, Any], decode: Decode, tokenizer: Any, from_file: bool
) -> Plan:
    """The table of these tokens under the tokenizer's decoder, or the reason that there is none."""
    settings = _decoder_settings(tokenizer)
    if from_file:
        _check_growth(settings, tokens)
    anchor = _anchor(tokens, added)
    specials = _specials(decode, added, anchor)
    found = Plan(
        description="",
        reason="",
        table=None,
        decode=known_only(decode, tokens),
        special_ids=frozenset(specials),
        added={id: token.content for id, token in added.items()},
    )
    try:
        chain = compile_chain(settings)
        table = _with_added_tokens(chain, tokens, added, decode, anchor)
    except NotCompilable as why:
        return found.without_table(str(why))
    if chain.byte_fallback:
        found = replace(found, is_exception=partial(_has_blanked_run, chain, tokens, specials))
    table = replace(table, special_texts=specials)
    return replace(found, table=table, reason=f"its {chain.name} decoder compiles")


def compiled(editable: Any) -> Any:
    """The object that decodes. Before 1.0, it is the one that takes new tokens."""
    return editable.compile() if hasattr(editable, "compile") else editable


def added_tokens(tokenizer: Any) -> Mapping[int, Any]:
    if hasattr(tokenizer, "added_tokens"):
        return dict(tokenizer.added_tokens)
    return dict(tokenizer.get_added_tokens_decoder())


def _tokens(tokenizer: Any, added: Mapping[int, Any], from_file: bool) -> Tokens:
    """Each id's string. The library tells only how many there are, not the highest id."""
    count = tokenizer.get_vocab_size(with_added_tokens=False)
    check_id(count - 1)
    tokens: list[str | None] = list(map(tokenizer.id_to_token, range(count)))
    others = set(added)
    if not all(tokens) or min(added, default=count) < count:
        # If the model's ids have a gap, even one that an added token fills, some are above `count`.
        vocab = tokenizer.get_vocab(with_added_tokens=False)
        others.update(id for id in vocab.values() if id >= count)
    highest = max(others, default=-1)
    check_id(highest)
    if from_file:
        check_spread(highest, count + len(added))
    tokens += [None] * (highest + 1 - count)
    for id in others:
        tokens[id] = tokenizer.id_to_token(id)
    while tokens and tokens[-1] is None:
        tokens.pop()
    if not tokens:
        raise LoadError("the tokenizer has no tokens")
    return tokens


def _check_growth(decoder: Settings | None, tokens: Tokens) -> None:
    """Steps that lengthen a text multiply, so a few of them can fill any memory."""
    factor = growth(decoder)
    if factor > FREE_GROWTH and factor * max(len(token or " ") for token in tokens) > LONGEST_GROWN:
        raise LoadError(
            f"its decoder can lengthen a token past the limit of {LONGEST_GROWN} characters"
        )


def _decoder_settings(tokenizer: Any) -> Any:
    if not hasattr(tokenizer, "decoder"):  # a compiled tokenizer shows it only in its pickle
        return _member(tokenizer.__reduce__()[1][0].decode(), "decoder")
    try:
        return None if tokenizer.decoder is None else json.loads(tokenizer.decoder.__getstate__())
    except Exception:  # tokenizers raises a plain Exception for a Python decoder
        return {"type": "Python"}


def _member(document: str, name: str) -> Any:
    """One member of a JSON object. Those after it, the big model among them, are not parsed."""
    position = 0
    while key := JSON_KEY.match(document, position):
        value, position = json.JSONDecoder().raw_decode(document, key.end())
        if key[1] == name:
            return value
    raise KeyError(name)


def _anchor(tokens: Tokens, added: Mapping[int, Any]) -> list[int]:
    """A plain token, if there is one. An added token is decoded beside it to learn its text."""
    for id, token in enumerate(tokens):
        if token and token.isascii() and token.isalnum() and id not in added:
            return [id]
    return []


def _specials(decode: Decode, added: Mapping[int, Any], anchor: list[int]) -> dict[int, str]:
    """The added tokens that `decode` skips. In some versions their `special` flag does not tell."""
    without = decode(anchor * 2, True)
    return {
        id: token.content
        for id, token in added.items()
        if decode(ids := [*anchor, id, *anchor], True) == without
        and (token.special or decode(ids, False) != without)
    }


def _with_added_tokens(
    chain: Chain, tokens: Tokens, added: Mapping[int, Any], decode: Decode, anchor: list[int]
) -> TableSpec:
    """The chain's table, with each added token as the tokenizer itself decodes it."""
    table = chain.table(tokens)
    pieces, first_forms = list(table.pieces), dict(table.first_forms)
    lead = first_forms.get(anchor[0], pieces[anchor[0]]) if anchor else b""
    for id in added:
        token, piece = tokens[id], pieces[id]
        if token is None or piece is None or lead is None:
            continue
        # Under ByteLevel, 1.0 can take an added token as plain text where 0.23 maps it to bytes.
        forms = [(piece, first_forms.get(id, piece))]
        if chain.byte_level:
            forms.append((token.encode(), token.encode().removeprefix(chain.strip)))
        texts = [decode([*anchor, id], False), decode([id], False)]
        for piece, first in forms:
            joined = lead + piece if anchor else first
            if [form.decode(errors="replace") for form in (joined, first)] == texts:
                break
        else:
            raise NotCompilable(f"its added token {token!r} decodes by an unknown rule")
        pieces[id] = piece
        first_forms.pop(id, None)
        if first != piece:
            first_forms[id] = first
    return replace(table, pieces=pieces, first_forms=first_forms)


def _has_blanked_run(
    chain: Chain, tokens: Tokens, specials: Mapping[int, str], ids: Sequence[int], skip: bool
) -> bool:
    """Whether a run of byte tokens mixes bad bytes and characters: the library drops them all."""
    shown = (tokens[id] for id in ids if 0 <= id < len(tokens) and not (skip and id in specials))
    values = (chain.fallback_byte(token) for token in shown if token is not None)
    for _, group in groupby(values, lambda value: value is None):
        run = bytes(value for value in group if value is not None)
        # With no valid character in the run, both sides give one U+FFFD a byte.
        if run.decode(errors="ignore").encode() not in (run, b""):
            return True
    return False


def _faithful_copy(tokenizer: Any, tokens: Tokens) -> Any:
    # Copying goes through JSON, which can renumber added tokens. Then the original is used.
    copy = snapshot(tokenizer)
    same = all(token is None or copy.id_to_token(id) == token for id, token in enumerate(tokens))
    return copy if same else tokenizer


def _new_stream(tokenizer: Any, skip_special_tokens: bool) -> Step:
    if hasattr(tokenizer, "decode_stream"):
        step: Step = tokenizer.decode_stream(skip_special_tokens=skip_special_tokens).step
        return step
    from tokenizers import decoders

    stream: Any = decoders.DecodeStream(skip_special_tokens=skip_special_tokens)
    return partial(stream.step, tokenizer)
