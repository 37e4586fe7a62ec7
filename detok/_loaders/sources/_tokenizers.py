"""Live objects of Hugging Face `tokenizers`, in the API of 0.22 and 0.23 and in that of 1.0."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any

from detok._loaders._decoder_chain import NotCompilable, byte_of, compile_chain, steps_of
from detok._loaders._decodes import HuggingFaceDecode
from detok._loaders._errors import LoadError, check_id
from detok._loaders._plan import Plan, Step, loaded_class


def recognises(source: Any) -> bool:
    # If one class defines both `decode` and `to_str`, the JSON describes that decode.
    owner = next((cls for cls in type(source).__mro__ if "decode" in vars(cls)), object)
    return _is_native(source) or "to_str" in vars(owner)


def _is_native(source: Any) -> bool:
    names = ("Tokenizer", "CompiledTokenizer")
    return any(isinstance(source, loaded_class("tokenizers", name)) for name in names)


def plan(source: Any) -> Plan:
    import tokenizers

    described = source if _is_native(source) else tokenizers.Tokenizer.from_str(source.to_str())
    found = plan_without_table(compiled(described), type(source).__name__)
    found.needs_copy = described is source
    if hasattr(source, "decode"):
        found.decode = HuggingFaceDecode(source)
    add_table(found, decoder_of(described))
    if "decode" in getattr(source, "__dict__", ()):
        found.drop_table("its decode was replaced")
        found.needs_copy, found.sees_skipped = False, True
    return found


def compiled(editable: Any) -> Any:
    """The object that decodes. Before 1.0, it is the editable one."""
    return editable.compile() if hasattr(editable, "compile") else editable


def plan_without_table(tokenizer: Any, name: str) -> Plan:
    from tokenizers import __version__

    has_property = hasattr(tokenizer, "added_tokens")
    added = dict(tokenizer.added_tokens if has_property else tokenizer.get_added_tokens_decoder())
    return Plan(
        description=f"tokenizers {__version__}, {name}",
        tokens=_tokens(tokenizer, set(added)),
        decode=HuggingFaceDecode(tokenizer),
        added={id: token.content for id, token in added.items()},
        special_ids={id for id, token in added.items() if token.special},
        encode=lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids),
        new_stream=partial(_new_stream, tokenizer),
    )


def _tokens(tokenizer: Any, added: set[int]) -> list[str | None]:
    """Each id's string. The library tells only how many there are, not the highest id."""
    count = tokenizer.get_vocab_size(with_added_tokens=False)
    check_id(count - 1)
    tokens = list(map(tokenizer.id_to_token, range(count)))
    highest = max(added, default=-1)
    if not all(tokens) or min(added, default=count) < count:
        # If the model's ids have a gap, even one that an added token fills, some are above `count`.
        highest = max([highest, *tokenizer.get_vocab(with_added_tokens=False).values()])
    check_id(highest)
    tokens += map(tokenizer.id_to_token, range(count, highest + 1))
    while tokens and tokens[-1] is None:
        tokens.pop()
    if not tokens:
        raise LoadError("the tokenizer has no tokens")
    return tokens


def decoder_of(tokenizer: Any) -> Any:
    """The decoder's settings, as the library writes them."""
    if not hasattr(tokenizer, "decoder"):  # a compiled tokenizer shows it only in its pickle
        rest = tokenizer.__reduce__()[1][0].decode().partition('"decoder":')[2]
        return json.JSONDecoder().raw_decode(rest.lstrip())[0]  # the big model is not parsed
    try:
        return None if tokenizer.decoder is None else json.loads(tokenizer.decoder.__getstate__())
    except Exception:  # tokenizers raises a plain Exception for a Python decoder
        return {"type": "Python"}


def add_table(plan: Plan, decoder: dict[str, Any] | None) -> None:
    """Versions treat added tokens differently, so each is first decoded beside a plain word."""
    decode: Any = plan.decode
    tokens: Sequence[Any] = plan.tokens
    words = (id for id, token in enumerate(tokens) if token and token.isascii() and token.isalnum())
    usable = (id for id in words if id not in plan.added and not plan.is_exception([id], False))
    word = list(islice(usable, 1))
    alone, twice = decode(word, False), decode(word * 2, True)
    # The `special` flag does not always tell which are skipped.
    plan.special_ids = {
        id
        for id in plan.added
        if decode(ids := [*word, id, *word], True) == twice
        and (id in plan.special_ids or decode(ids, False) != twice)
    }
    # Under ByteLevel, 1.0 can take a token as plain text where 0.23 maps it to bytes.
    plain = [id for id in plan.added if decode([*word, id], False) == f"{alone}{tokens[id]}"]
    steps = steps_of(decoder)
    name = " + ".join(step["type"] for step in steps) or "empty"
    try:
        plan.table = compile_chain(steps, tokens, plain)
        plan.reason = f"its {name} decoder compiles"
    except NotCompilable as part:
        plan.reason = f"in its {name} decoder, {part} has no table form"
    if any(step["type"] == "ByteFallback" for step in steps):
        earlier = plan.is_exception
        plan.is_exception = lambda ids, skip: earlier(ids, skip) or _blanks(plan, ids, skip)


def _blanks(plan: Plan, ids: Sequence[int], skip: bool) -> bool:
    """Whether a run of byte tokens mixes bad bytes and characters: the library drops them all."""
    known = (id for id in ids if 0 <= id < len(plan.tokens) and plan.tokens[id] is not None)
    shown = (str(plan.tokens[id]) for id in known if not (skip and id in plan.special_ids))
    joined = (b"".join(run) for _, run in groupby(map(byte_of, shown), bool))
    # With no valid character in the run, both sides give one U+FFFD a byte.
    return any(run.decode(errors="ignore").encode() not in (run, b"") for run in joined)


def _new_stream(tokenizer: Any, skip_special_tokens: bool) -> Step:
    if hasattr(tokenizer, "decode_stream"):
        step: Step = tokenizer.decode_stream(skip_special_tokens=skip_special_tokens).step
        return step
    from tokenizers import decoders

    stream: Any = decoders.DecodeStream(skip_special_tokens=skip_special_tokens)
    return partial(stream.step, tokenizer)
