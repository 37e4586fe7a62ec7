"""A whole `vllm serve` on loopback with no model: each request brings the ids of its own reply.

The frontend, the engine core and the scheduler are the official wheel's. vLLM's processes import
this module to find the platform, so it imports nothing of vLLM.
"""

from collections.abc import Iterable


def platform() -> str:
    return "vllm_replay.device.ReplayPlatform"


def script(ids: Iterable[int], group: int = 1, step_seconds: float = 0.0, **more: int) -> dict:
    """The fields that make a request's reply these ids, `group` of them in each step.

    With `crash_at`, the engine raises in that step of the request.
    """
    ids = list(ids)
    arguments = {"ids": " ".join(map(str, ids)), "group": group, "pace": step_seconds, **more}
    return {"model": "replay", "max_tokens": len(ids), "vllm_xargs": arguments}
