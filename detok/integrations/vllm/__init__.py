"""The vLLM plugin. `DETOK_VLLM=1` turns it on."""

import os

__all__ = ["register"]


def register() -> None:
    """The `vllm.general_plugins` entry point. vLLM calls it in each of its processes."""
    if os.environ.get("DETOK_VLLM", "").strip().lower() in ("1", "true", "yes", "on"):
        from detok.integrations.vllm._install import install

        install()
