"""What the adapters share. Nothing here knows of any one engine."""

import os


def is_switched_on(variable: str) -> bool:
    """Reads a switch such as DETOK_VLLM. An engine loads every plugin, so this imports little."""
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")
