"""Any object with `decode(ids, skip_special_tokens=...)`. It gets the window kernel."""

import inspect
import operator
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from detok._limits import MAX_TOKEN_ID
from detok._loaders._config import template_for_tools
from detok._loaders._errors import check_id
from detok._loaders._plan import Plan
from detok._spec import Clues

SIZE_ATTRIBUTES = ("__len__", "n_vocab", "get_vocab_size", "vocab_size")


def plan(source: Any, reason: str = "only its decode is known") -> Plan:
    """Its size is the largest that it states, since some of them leave added tokens out."""
    sizes = [_stated(source, name) for name in SIZE_ATTRIBUTES]
    size = max([0, *(size for size in sizes if isinstance(size, int))])
    check_id(size - 1)
    return Plan(
        description=f"{type(source).__name__} object",
        tokens=range(size),
        decode=source.decode,
        reason=reason,
        eos_ids=stated_eos_ids(source),
        clues=stated_clues(source),
        sees_skipped=True,
    )


def recognises(source: Any) -> bool:
    try:
        signature = inspect.signature(source.decode)
        # A compiled method's signature may list `self` though it is bound.
        bind = signature.bind_partial if inspect.isbuiltin(source.decode) else signature.bind
        bind([0], skip_special_tokens=True)
    except (AttributeError, TypeError):
        return False
    except ValueError:
        pass  # a compiled method need not tell its signature
    return not isinstance(source, bytes | bytearray)


def stated_eos_ids(source: Any, name: str = "eos_token_id") -> frozenset[int]:
    """The id or ids under that name, by default the one that transformers uses."""
    value = _stated(source, name)
    with suppress(TypeError):
        ids = map(operator.index, value if isinstance(value, Collection) else [value])
        return frozenset(id for id in ids if 0 <= id <= MAX_TOKEN_ID)
    return frozenset()


def stated_clues(source: Any) -> Clues:
    roles = _stated(source, "special_tokens_map")
    named = roles.items() if isinstance(roles, Mapping) else ()
    tokens = {str(role): text for role, text in named if isinstance(text, str)}
    return Clues(template_for_tools(_stated(source, "chat_template")), (), tokens)


def _stated(source: Any, name: str) -> Any:
    with suppress(Exception):  # a property or a method may fail in any way
        value = getattr(source, name)
        return value() if callable(value) else value
