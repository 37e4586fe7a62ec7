"""Objects around a transformers tokenizer: its processors, and mlx-lm's `TokenizerWrapper`."""

import sys
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from detok._loaders._decodes import HuggingFaceDecode
from detok._loaders._plan import Plan
from detok._loaders.sources import _opaque, _transformers


def recognises(source: Any) -> bool:
    return _inside(source) is not None or _of_processor(source) is not None


def plan(source: Any) -> Plan:
    if (tokenizer := _inside(source)) is not None:
        found = _transformers.plan(tokenizer)
    else:
        found = _with_own_decode(source)
    return replace(
        found,
        description=f"{found.description} in {type(source).__name__}",
        # mlx-lm's wrapper also has the end tokens of the model's config.
        eos_ids=found.eos_ids | _opaque.stated_eos_ids(source, "eos_token_ids"),
    )


def _of_processor(source: Any) -> Any:
    if isinstance(source, _processor_class()):
        tokenizer = getattr(source, "tokenizer", None)
        return tokenizer if _transformers.recognises(tokenizer) else None
    return None


def _processor_class() -> Any:
    return getattr(sys.modules.get("transformers.processing_utils"), "ProcessorMixin", ())


def _inside(source: Any) -> Any:
    """The tokenizer whose `decode` is all there is to the source's, or None."""
    decode = getattr(source, "decode", None)
    owner, function = getattr(decode, "__self__", None), getattr(decode, "__func__", None)
    names: tuple[str, ...] = getattr(getattr(function, "__code__", None), "co_names", ())
    tokenizer = _of_processor(source)
    if tokenizer is not None and function is _processor_class().decode:
        return tokenizer
    if owner is not source:  # a proxy, which hands every attribute on
        is_proxy = hasattr(type(source), "__getattr__") and _transformers.recognises(owner)
        return owner if is_proxy and decode == getattr(owner, "decode", None) else None
    if _transformers.recognises(source):
        if names == ("decode",) and "__reduce__" in vars(type(source)):
            # It calls one of several copies, and pickles as the tokenizer that they are copies of.
            return next(filter(_transformers.recognises, source.__reduce__()[1]), None)
    elif tokenizer is not None or hasattr(source, "convert_ids_to_tokens"):
        inner = getattr(source, names[0], None) if names[1:] == ("decode",) else None
        if _transformers.recognises(inner) and _only_hands_on(function, names[0]):
            return inner
    return None


def _only_hands_on(decode: Any, attribute: str) -> bool:
    """Tries the method with arguments and a result that nothing can be done to."""
    ids, flag, text = object(), object(), object()

    def inner_decode(*arguments: object, **options: object) -> object:
        passed = (*arguments, options.pop("skip_special_tokens", None))
        return text if passed == (ids, flag) and not options else None

    wrapper = SimpleNamespace(**{attribute: SimpleNamespace(decode=inner_decode)})
    try:
        return decode(wrapper, ids, skip_special_tokens=flag) is text
    except TypeError:
        return False


def _with_own_decode(processor: Any) -> Plan:
    found = _transformers.plan(processor.tokenizer)
    assert found.window is not None
    decode = HuggingFaceDecode(processor)
    window = replace(found.window(), decode=decode, special_texts=None)
    found = replace(found, window=lambda: window, decode=decode, new_stream=None)
    return found.without_table(f"{type(processor).__name__} overrides decode")
