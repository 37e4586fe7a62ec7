"""Learns what a response's events look like from one that stock wrote for it."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from detok.integrations.vllm._relay import Slot

_MARK = secrets.token_hex(16)  # a client picks the request's id, and must not be able to forge it
_CONSTANT = {"id", "object", "created", "model", "prompt_tokens"}
_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True)
class Template:
    literals: list[bytes]
    """The text before each slot, and after the last."""

    slots: list[int]
    prompt_tokens: int


def learn(event: str, has_parser: bool) -> Template | None:
    """None if the event has a value that is not known to be constant, and has no slot."""
    chunk = json.loads(event.removeprefix("data: "))
    slots = {
        "index": Slot.INDEX,
        "token_ids": Slot.TOKEN_IDS,
        "completion_tokens": Slot.COMPLETION_TOKENS,
        "total_tokens": Slot.TOTAL_TOKENS,
        "reasoning_tokens": Slot.REASONING_TOKENS,
    }
    [choice] = chunk["choices"]
    if "delta" not in choice:
        slots |= {"text": Slot.TEXT, "logprobs": Slot.COMPLETION_LOGPROBS}
    elif has_parser:
        slots |= {"delta": Slot.DELTA, "logprobs": Slot.CHAT_LOGPROBS}
    else:
        slots |= {"content": Slot.TEXT, "logprobs": Slot.CHAT_LOGPROBS}
    if not _mark_slots(chunk, slots):
        return None
    first, *rest = f"data: {_encode(chunk)}\n\n".split(f'"{_MARK}')
    found = [piece.split('"', 1) for piece in rest]
    return Template(
        literals=[first.encode(), *(literal.encode() for _, literal in found)],
        slots=[int(slot) for slot, _ in found],
        prompt_tokens=(chunk.get("usage") or {}).get("prompt_tokens", 0),
    )


def _mark_slots(fields: dict[str, Any], slots: dict[str, Slot]) -> bool:
    for name, value in fields.items():
        if value is None or name in _CONSTANT:
            continue
        if name in slots:
            fields[name] = f"{_MARK}{slots[name]:d}"
            continue
        inner = value[0] if name == "choices" else value
        if not isinstance(inner, dict) or not _mark_slots(inner, slots):
            return False
    return True
