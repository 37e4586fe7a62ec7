"""The second tier, the fast lane: from the manager's loop over a batch straight to the socket.

It takes the rows in mid-reply, and keeps their state and metrics as SGLang would. First and last
rows, and those of a client that is behind, go the usual way to the first tier.
"""

import copy
import sys
from typing import Any

from sglang.srt.constants import HEALTH_CHECK_RID_PREFIX
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.managers.io_struct import BatchStrOutput
from sglang.srt.managers.tokenizer_manager import TokenizerManager

from detok.integrations._common import _socket
from detok.integrations._common._hooks import Patch, Patches
from detok.integrations.sglang._vocabs import log

_HARMLESS = ("sglang.srt.", "starlette.middleware.cors")
_TAKEN = f"{HEALTH_CHECK_RID_PREFIX}_detok"  # stock passes over such a row in silence
_PATCHES = Patches()


def patches() -> list[Patch]:
    if server := sys.modules.get("sglang.srt.entrypoints.http_server"):
        # A tokenizer worker has built its middleware by now, with nothing to watch it.
        server.app.middleware_stack = None
    return [*_PATCHES(), *_socket.patches(log, _HARMLESS)]


@_PATCHES.replace(OpenAIServingChat, "_handle_streaming_request")
async def _respond(stock: Any, chat: Any, *args: Any, **kwargs: Any) -> Any:
    """Stock's response has a generator of its own around the reply's, which gets the same lane."""
    twin, made = copy.copy(chat), []

    def stream(*args: Any, **kwargs: Any) -> Any:
        made.append(chat._generate_chat_stream(*args, **kwargs))
        return made[-1]

    twin._generate_chat_stream = stream
    response = await stock(twin, *args, **kwargs)
    if hasattr(response, "body_iterator") and (lane := _socket.lanes.get(made[-1])):
        _socket.lanes[response.body_iterator] = lane
    return response


@_PATCHES.replace(TokenizerManager, "_handle_batch_output")
async def _handle_batch(stock: Any, manager: Any, batch: Any) -> None:
    is_plain = type(batch) is BatchStrOutput and batch.customized_info is None
    if is_plain and manager.canary_info_hook is None:
        _take_rows(manager, batch)
    await stock(manager, batch)


def _take_rows(manager: Any, batch: Any) -> None:
    states, rids, reasons = manager.rid_to_state, batch.rids, batch.finished_reasons
    flat, offsets = batch.output_ids_flat.tolist(), batch.output_ids_offsets
    texts, stats, has_metrics = batch.output_strs, batch.request_stats, manager.enable_metrics
    for row, rid in enumerate(rids):
        state: Any = states.get(rid)
        lane = getattr(state, "detok_lane", None)
        if lane is None or reasons[row] or (stats and stats[row]):
            continue
        reply, track = lane
        # With fewer ids, an earlier step is still on its way to the reply.
        if track.count != len(state.output_ids) or not reply.schedule():
            continue
        ids, text = flat[offsets[row] : offsets[row + 1]], texts[row]
        try:
            track.write(ids, text, batch.completion_tokens[row], batch.reasoning_tokens[row], None)
        except Exception as error:  # raising would end the server
            reply.fail(error)
            continue
        rids[row] = _TAKEN
        state.append_text(text)
        state.output_ids += ids
        state.last_output_offset = len(state.output_ids)
        if has_metrics and state.obj.log_metrics:
            manager.collect_metrics(state, batch, row, state.request_stats)
