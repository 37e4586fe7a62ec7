"""A vLLM executor that replays each request's `script`. A prompt must fit in one step."""

import time
from concurrent.futures import Future

import numpy as np
from vllm.v1.executor.abstract import Executor
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes

ANSWERS = {
    "get_kv_cache_spec": {},
    "get_kv_cache_layer_configs": {},
    "get_supported_kv_cache_layouts": ["LBNHC"],
    "get_supported_tasks": ("generate",),
    "compile_or_warm_up_model": CompilationTimes(0.0, 0.0),
}


class Replay:
    def __init__(self, params):
        script = params.extra_args
        self.ids = list(map(int, script["ids"].split()))
        self.group, self.pace = int(script["group"]), float(script["pace"])
        self.crash_at = script.get("crash_at")
        self.logprobs = params.logprobs
        self.steps = 0

    def next_ids(self):
        if self.steps == self.crash_at:
            raise RuntimeError("the script says to crash")
        self.steps += 1
        return self.ids[(self.steps - 1) * self.group : self.steps * self.group]


class ReplayExecutor(Executor):
    def _init_executor(self):
        self.replays, self.last_step = {}, 0.0

    def check_health(self):
        pass

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        return [ANSWERS.get(method)]

    def execute_model(self, scheduled, non_block=False):
        for name in scheduled.finished_req_ids:
            self.replays.pop(name, None)
        for new in scheduled.scheduled_new_reqs:
            self.replays[new.req_id] = Replay(new.sampling_params)
        names = list(scheduled.num_scheduled_tokens)
        replays = [self.replays[name] for name in names]
        sampled = [each.next_ids() for each in replays]
        tops = [each.logprobs for each in replays if each.logprobs is not None]
        logprobs = self._logprobs(sampled, max(tops)) if tops else None
        if replays:
            pace = max(each.pace for each in replays)
            time.sleep(max(0, self.last_step + pace - time.monotonic()))
            self.last_step = time.monotonic()
        indexes = {name: index for index, name in enumerate(names)}
        fields = {"req_ids": names, "sampled_token_ids": sampled, "logprobs": logprobs}
        if "req_id_to_index" in ModelRunnerOutput.__dataclass_fields__:
            fields["req_id_to_index"] = indexes
        output = ModelRunnerOutput(**fields)
        if not non_block:
            return output
        future = Future()
        future.set_result(output)
        return future

    def _logprobs(self, sampled, top):
        """Made-up rows: the sampled id, then the top ids, of which it is the first."""
        ids = np.array([id for step in sampled for id in step], np.int32)[:, None]
        ranks = np.r_[0, 0:top]
        rows = ((ids + 7 * ranks) % self.model_config.get_vocab_size()).astype(np.int32)
        values = (-0.37 * (ranks + 1) - ids % 97 / 101).astype(np.float32)
        starts = np.cumsum([0, *map(len, sampled)]).tolist()
        return LogprobsLists(rows, values, np.ones(len(ids), np.int32), starts)
