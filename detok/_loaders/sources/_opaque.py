"""Any object with `decode(ids, skip_special_tokens=...)`. It gets the window kernel."""

import inspect
import operator
from collections.abc import Collection
from typing import Any

from detok._limits import MAX_TOKEN_ID
from detok._loaders._config import template_for_tools
from detok._loaders._errors import check_id
from detok._loaders._plan import Plan
from detok._spec import WindowSpec

SIZE_ATTRIBUTES = ("__len__", "n_vocab", "get_vocab_size", "vocab_size")


def plan(source: Any) -> Plan:
    size = _stated_size(source)
    check_id(size - 1)

    def decode(ids: Any, skip_special_tokens: bool) -> str:
        known = [id for id in ids if id >= 0 and (id < size or not size)]
        return source.decode(known, skip_special_tokens=skip_special_tokens) if known else ""

    return Plan(
        description=f"{type(source).__name__} object",
        reason="only its decode is known",
        table=None,
        window=lambda: WindowSpec(source.decode, size),
        eos_ids=stated_eos_ids(source),
        chat_template=stated_template(source),
        template_tokens=stated_tokens(source),
        decode=decode,
    )


def has_decode(source: Any) -> bool:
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


def stated_eos_ids(source: Any, name: str = "eos_token_id") -> frozenset[int]:
    """The id or ids under that name, by default the one that transformers uses."""
    try:
        value = getattr(source, name)
        ids = list(map(operator.index, value if isinstance(value, Collection) else [value]))
    except Exception:  # a property may fail in any way
        return frozenset()
    return frozenset(id for id in ids if 0 <= id <= MAX_TOKEN_ID)


def stated_template(source: Any) -> str | None:
    try:
        return template_for_tools(source.chat_template)
    except Exception:
        return None


def stated_tokens(source: Any) -> dict[str, str]:
    try:
        tokens = source.special_tokens_map.items()
        return {str(role): text for role, text in tokens if isinstance(text, str)}
    except Exception:
        return {}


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
