"""SGLang's way from a sampled id to text, with no model: its real requests, output streamer and
detokenizer manager, either stock or with the plugin."""

import atexit
import contextlib
import copy
import functools
import json
import pickle
import shutil
import tempfile
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import sglang_on_cpu  # noqa: F401

# isort: split
from sglang.srt.managers.detokenizer_manager import DetokenizerManager
from sglang.srt.managers.io_struct import BatchStrOutput, row_output_ids
from sglang.srt.managers.req import Req
from sglang.srt.managers.scheduler_components.output_streamer import SchedulerOutputStreamer
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.server_args import ServerArgs
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from detok.integrations._common._hooks import applied, apply
from detok.integrations.sglang._hooks import install

OUTCOME = install()
_PLUGIN = apply(OUTCOME.stock)  # so it is off until `side` turns it on
SCRATCH = tempfile.mkdtemp(prefix="detok-")
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)


def side(plugin):
    """A context in which SGLang is stock, or has the plugin."""
    return applied(_PLUGIN) if plugin else contextlib.nullcontext()


@functools.cache
def folder_with(tokenizer_file):
    """A model folder for a tokenizer.json. Its first special token is the end token."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    shutil.copy(tokenizer_file, folder / "tokenizer.json")
    added = json.loads(tokenizer_file.read_bytes())["added_tokens"]
    end = next((token["content"] for token in added if token["special"]), None)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": end}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def new_manager(folder):
    """A detokenizer manager for a model folder's tokenizer, and the addresses of its sockets."""
    arguments = ServerArgs(model_path="dummy", tokenizer_path=str(folder), device="cpu")
    publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
    sockets = tempfile.mkdtemp(dir=SCRATCH)
    ports = SimpleNamespace(
        detokenizer_ipc_name=f"ipc://{sockets}/in", tokenizer_ipc_name=f"ipc://{sockets}/out"
    )
    manager = DetokenizerManager(arguments, ports)
    for socket in (manager.recv_from_scheduler, manager.send_to_tokenizer):
        atexit.register(socket.close, linger=0)  # left to the collector, zmq may wait for ever
    return manager, ports


def copy_of(manager):
    """A manager with no requests yet. It shares the sockets and the tokenizer."""
    fresh = copy.copy(manager)
    fresh.init_running_status(None)
    fresh.init_request_dispatcher()
    return fresh


def new_streamer(send):
    """The scheduler's output stage, which hands each message to `send`."""
    return SchedulerOutputStreamer(
        send_to_detokenizer=SimpleNamespace(send_output=send),
        tree_cache=None,
        server_args=ServerArgs(model_path="dummy"),
        is_generation=True,
        spec_algorithm=SpeculativeAlgorithm.NONE,
        skip_tokenizer_init=False,
        enable_hicache_storage=lambda: False,
    )


def new_req(tokenizer, rid, prompt, *, stream=True, **options):
    params = SamplingParams(**options)
    params.normalize(tokenizer)
    req = Req(rid, "", array("q", prompt), params, stream=stream)
    req.tokenizer = tokenizer
    return req


def http_manager(tokenizer):
    """As much of a `TokenizerManager` as logprob strings need."""
    manager = object.__new__(TokenizerManager)
    manager.tokenizer = tokenizer
    return manager


@dataclass
class Answer:
    """All that the HTTP process is told of one request."""

    text: str = ""
    ids: list[int] = field(default_factory=list)
    completion_tokens: int = 0
    reason: dict | None = None
    deltas: list[str] = field(default_factory=list, compare=False)

    @property
    def matched(self):
        return self.reason.get("matched")


@functools.cache
def _shared_manager(folder):
    return new_manager(folder)[0]


def tokenizer_of(folder):
    """The tokenizer as SGLang loads and repairs it."""
    return _shared_manager(folder).tokenizer


class Engine:
    """Make and use it within one `side`."""

    def __init__(self, folder):
        self.manager = copy_of(_shared_manager(folder))
        self.tokenizer = self.manager.tokenizer
        self.streamer = new_streamer(self.deliver)
        self.answers = {}

    def add(self, prompt=(), rid=None, **options):
        rid = rid or str(len(self.answers))
        self.answers[rid] = Answer()
        return new_req(self.tokenizer, rid, prompt, **options)

    def step(self, rows):
        """One scheduler step, in which each request of the mapping gets its ids."""
        for req, ids in rows.items():
            req.output_ids.extend(ids)
            req.update_finish_state(len(ids))
        self.streamer.stream_output(list(rows), False)

    def deliver(self, message):
        output = self.manager._request_dispatcher(pickle.loads(pickle.dumps(message)))
        if isinstance(output, BatchStrOutput):
            for row, rid in enumerate(output.rids):
                answer = self.answers[rid]
                answer.deltas.append(output.output_strs[row])
                answer.text += output.output_strs[row]
                answer.ids += row_output_ids(output, row)
                answer.completion_tokens = output.completion_tokens[row]
                answer.reason = output.finished_reasons[row]

    def run(self, jobs):
        """Serves (steps, options) pairs in one batch. Each ends with its steps, if not before."""
        live = {
            self.add(**{"max_new_tokens": sum(map(len, steps))} | options): iter(steps)
            for steps, options in jobs
        }
        answers = [self.answers[req.rid] for req in live]
        while live:
            self.step({req: next(steps) for req, steps in live.items()})
            live = {req: steps for req, steps in live.items() if not req.finished()}
        return answers


def both(folder, steps, **options):
    """Stock's answer to one request, and the plugin's."""
    answers = []
    for plugin in (False, True):
        with side(plugin):
            answers += Engine(folder).run([(steps, options)])
    return answers
