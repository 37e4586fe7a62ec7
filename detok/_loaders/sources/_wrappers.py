"""Objects around a transformers tokenizer: processors, proxies, adapters and pools."""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from detok._loaders._decodes import HuggingFaceDecode
from detok._loaders._errors import attempt
from detok._loaders._plan import Plan, loaded_class
from detok._loaders.sources import _opaque, _transformers

IDS_TRIED_ON_A_POOL = 4096


def recognises(source: Any) -> bool:
    return _inside(source) is not None or _is_processor(source)


def plan(source: Any) -> Plan:
    tokenizer = _inside(source)
    found = _transformers.plan(source.tokenizer if tokenizer is None else tokenizer)
    if tokenizer is None:
        found.drop_table(f"{type(source).__name__} overrides decode")
        found.decode, found.sees_skipped, found.needs_copy = HuggingFaceDecode(source), True, False
    found.description += f" in {type(source).__name__}"
    # mlx-lm's wrapper also has the end tokens of the model's config.
    found.eos_ids = {*found.eos_ids, *_opaque.stated_eos_ids(source, "eos_token_ids")}
    if not found.clues.template:
        found.clues = replace(found.clues, template=_opaque.stated_clues(source).template)
    return found


def _is_processor(source: Any) -> bool:
    base = loaded_class("transformers.processing_utils", "ProcessorMixin")
    return isinstance(source, base) and _transformers.recognises(getattr(source, "tokenizer", None))


def _inside(source: Any) -> Any:
    """The tokenizer that does all of the source's decoding, or None."""
    decode = getattr(source, "decode", None)
    owner = getattr(decode, "__self__", None)
    if owner is not source:  # a proxy such as mlx-lm's, whose methods are the tokenizer's
        is_proxy = hasattr(type(source), "__getattr__") and _transformers.recognises(owner)
        return owner if is_proxy and decode == getattr(owner, "decode", None) else None
    if _transformers.recognises(source):
        return _in_pool(source)
    if _is_processor(source) or hasattr(source, "convert_ids_to_tokens"):
        for name, value in getattr(source, "__dict__", {}).items():
            if _transformers.recognises(value) and _only_forwards(type(source), name):
                return value
    return None


def _in_pool(source: Any) -> Any:
    """A pool, such as vLLM's, decodes with copies of a tokenizer and pickles as the original."""
    if {"decode", "__reduce__"} <= vars(type(source)).keys():
        with suppress(Exception):
            original = next(filter(_transformers.recognises, source.__reduce__()[1]))
            ids = list(range(min(len(original), IDS_TRIED_ON_A_POOL)))
            # A pool's `decode` never uses `self`. One that does fails here, and is no pool.
            if type(source).decode(None, ids) == original.decode(ids):
                return original
    return None


def _only_forwards(cls: Any, attribute: str) -> bool:
    """Whether the class's `decode` gives its arguments to that attribute's, and returns the result.

    It is tried on bare objects, so that any other use of the ids or the text raises.
    """
    ids, text = object(), object()

    def forwards(skip: bool) -> bool:
        def inner_decode(*arguments: object, **options: object) -> object:
            return text if (arguments, options) == ((ids,), {"skip_special_tokens": skip}) else None

        wrapper = SimpleNamespace(**{attribute: SimpleNamespace(decode=inner_decode)})
        return cls.decode(wrapper, ids, skip_special_tokens=skip) is text

    return all(attempt(forwards, skip) is True for skip in (False, True))
