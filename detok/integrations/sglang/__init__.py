"""The SGLang plugin. `DETOK_SGLANG=1` turns it on."""

from detok.integrations._common import is_switched_on

__all__ = ["register"]


def register() -> None:
    """The `sglang.srt.plugins` entry point. SGLang calls it in each of its processes."""
    if is_switched_on("DETOK_SGLANG"):
        from detok.integrations.sglang._hooks import install

        install()
