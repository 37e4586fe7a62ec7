"""Stands in for the scheduler and detokenizer processes behind a real `TokenizerManager`.

It has their real requests, stop checks, output streamer and decoding. The test samples the ids.
"""

import pickle
from array import array

from sglang_driver import new_streamer

# isort: split
from sglang.srt.managers.io_struct import AbortReq
from sglang.srt.managers.req import Req
from sglang.srt.managers.req_types import FINISH_ABORT, FINISH_LENGTH

from detok.integrations.sglang._trials import detokenizer_manager


class Scheduler:
    def __init__(self, manager):
        self.running, self.aborted, self.asked = [], [], None
        self._manager, self._sent = manager, []
        self._streamer = new_streamer(self._sent.append)
        self._detokenizer = detokenizer_manager(manager.tokenizer, capacity=1024)
        manager.send_to_scheduler, manager._dispatch_to_scheduler = None, self._receive
        manager.event_loop = "there is no socket to read"
        manager.max_req_len = manager.max_req_input_len = manager.model_config.context_len

    def _receive(self, message):
        if isinstance(message, AbortReq):
            self.aborted.append(message.rid)
            for req in self.running:
                if req.rid == message.rid:
                    req.to_finish = FINISH_ABORT()
            return
        self.asked, params = message, message.sampling_params
        if params.max_new_tokens is None:
            params.max_new_tokens = self._manager.model_config.context_len
        req = Req(message.rid, "", array("q", message.input_ids), params, stream=message.stream)
        req.tokenizer = self._manager.tokenizer
        req.eos_token_ids = self._manager.model_config.hf_eos_token_id
        self.running.append(req)

    async def step(self, sample, cut=None):
        """Each request gets `sample(its ids so far)`. With none, it ends by `cut` or its length."""
        for req in self.running:
            if ids := req.sampling_params.max_new_tokens and sample(req.output_ids):
                req.output_ids.extend(ids)
                req.update_finish_state(len(ids))
            else:
                req.finished_reason = req.to_finish or cut or FINISH_LENGTH(len(req.output_ids))
        self._streamer.stream_output(self.running, False)
        self.running = [req for req in self.running if not req.finished()]
        while self._sent:
            batch = pickle.loads(pickle.dumps(self._sent.pop(0)))
            output = self._detokenizer.handle_batch_token_id_out(batch)
            await self._manager._handle_batch_output(output)
