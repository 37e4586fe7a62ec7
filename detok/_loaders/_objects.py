"""Sends a live tokenizer to the loader of its library. No library is imported to find out."""

import inspect
from typing import Any

from detok._kernels._spec import WindowSpec
from detok._loaders import _mistral, _sentencepiece, _tiktoken, _tokenizers, _transformers
from detok._loaders._errors import LoadError, SourceTypeError, check_id, is_failure, summary
from detok._loaders._plan import Plan

LOADERS = (_transformers, _tokenizers, _sentencepiece, _tiktoken, _mistral)
SIZE_ATTRIBUTES = ("__len__", "n_vocab", "get_vocab_size", "vocab_size")
EXPECTED = (
    "expected a hub name, a path, a tokenizer, or an object with "
    "decode(ids, skip_special_tokens=...)"
)


def plan(source: Any) -> Plan:
    if isinstance(source, type):
        raise SourceTypeError(f"{EXPECTED}, not the class {source.__name__}")
    for loader in LOADERS:
        if loader.recognises(source):
            try:
                found: Plan = loader.plan(source)
            except LoadError:
                raise
            except BaseException as error:
                # Subclasses and other versions need not have all that the loader asks for.
                if not is_failure(error) or not _takes_ids_and_flag(source):
                    raise
                return _opaque_plan(source, f"its vocabulary cannot be read ({summary(error)})")
            return found
    if isinstance(source, bytes | bytearray) or not _takes_ids_and_flag(source):
        raise SourceTypeError(EXPECTED)
    return _opaque_plan(source, "only its decode is known")


def _opaque_plan(source: Any, reason: str) -> Plan:
    size = _stated_size(source)
    check_id(size - 1)

    def decode(ids: Any, skip_special_tokens: bool) -> str:
        known = [id for id in ids if id >= 0 and (id < size or not size)]
        return source.decode(known, skip_special_tokens=skip_special_tokens) if known else ""

    return Plan(
        description=f"{type(source).__name__} object",
        reason=reason,
        table=None,
        window=lambda: WindowSpec(source.decode, size),
        decode=decode,
    )


def _takes_ids_and_flag(source: Any) -> bool:
    try:
        signature = inspect.signature(source.decode)
        # A compiled method's signature may list `self` though it is bound.
        bind = signature.bind_partial if inspect.isbuiltin(source.decode) else signature.bind
        bind([0], skip_special_tokens=True)
    except (AttributeError, TypeError):
        return False
    except ValueError:
        pass  # a compiled method need not tell its signature
    return True


def _stated_size(source: Any) -> int:
    """The largest size that it states, since some of them leave added tokens out."""
    sizes = [0]
    for name in SIZE_ATTRIBUTES:
        try:
            value = getattr(source, name)
            value = value() if callable(value) else value
        except (AttributeError, NotImplementedError, TypeError):
            continue
        if isinstance(value, int):
            sizes.append(value)
    return max(sizes)
