"""The vLLM plugin. `DETOK_VLLM=1` turns it on."""

from detok.integrations._common import is_switched_on

__all__ = ["register"]


def register() -> None:
    """The `vllm.general_plugins` entry point. vLLM calls it in each of its processes."""
    if is_switched_on("DETOK_VLLM"):
        from detok.integrations.vllm._install import install

        install()
