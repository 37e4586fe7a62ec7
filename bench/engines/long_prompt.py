"""A request as a coding agent sends it: 20 tools, and a history of some 21,000 tokens in all."""

import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

TOKENS, TOOLS = 21_000, 20


def conversation(
    texts: Sequence[str], count_tokens: Callable[[str], int], called: Sequence[dict[str, Any]] = ()
) -> tuple[list[dict[str, str]], list[dict[str, Any]]]:
    """Chat's `messages` and `tools`, made of `texts`. The tools begin with those in `called`."""
    left = itertools.cycle(texts)
    tools = [*called, *(_tool(number, next(left)) for number in range(len(called), TOOLS))]
    messages, count = [], count_tokens(json.dumps(tools, ensure_ascii=False))
    while count < TOKENS or len(messages) % 2 == 0:
        role = "assistant" if len(messages) % 2 else "user"
        messages.append({"role": role, "content": next(left)})
        count += count_tokens(messages[-1]["content"])
    return messages, tools


def _tool(number: int, text: str) -> dict[str, Any]:
    kinds = {"path": "string", "pattern": "string", "limit": "integer", "recursive": "boolean"}
    properties = {key: {"type": kind, "description": text[:60]} for key, kind in kinds.items()}
    parameters = {"type": "object", "properties": properties, "required": ["path"]}
    function = {"name": f"tool_{number}", "description": text[:400], "parameters": parameters}
    return {"type": "function", "function": function}
