"""Drives vLLM's real output processor, with the plugin and without."""

import copy
import functools
import os
import shutil
from dataclasses import dataclass, field

# By default vLLM reports usage and probes an outside address.
os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1")

import numpy as np
import pytest
import real_tokenizers as real
import torch
import vllm
from transformers import AutoTokenizer, ByT5Tokenizer, TokenizersBackend
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.tokenizers.hf import get_cached_tokenizer, maybe_make_thread_pool
from vllm.tokenizers.mistral import MistralTokenizer
from vllm.v1.engine import EngineCoreOutput, FinishReason, async_llm  # noqa: F401 (as a server)
from vllm.v1.outputs import LogprobsLists, LogprobsTensors

from detok.integrations._common._hooks import applied
from detok.integrations.vllm import _install, register
from detok.integrations.vllm._trial_server import add_request, new_processor, step_of

DELTA, CUMULATIVE = RequestOutputKind.DELTA, RequestOutputKind.CUMULATIVE
FINAL_ONLY = RequestOutputKind.FINAL_ONLY
TEKKEN, MISTRAL_SENTENCEPIECE, PYTHON_BACKEND = "tekken", "mistral-sentencepiece", "byt5"
_MISTRAL_FILES = {
    TEKKEN: ("tekken_240911.json", "tekken.json"),
    MISTRAL_SENTENCEPIECE: ("mistral_instruct_tokenizer_240323.model.v3", "tokenizer.model.v3"),
}

with pytest.MonkeyPatch.context() as environment:
    environment.setenv("DETOK_VLLM", "1")
    register()
OUTCOME = _install.set_up()
BEFORE_0_35 = vllm.__version__.startswith("0.34.")


def stock_vllm():
    return applied(OUTCOME.stock)


def as_served(tokenizer):
    """A transformers tokenizer in the wrappers that a vLLM server puts around it."""
    return maybe_make_thread_pool(get_cached_tokenizer(tokenizer))


@functools.cache
def served_tokenizer(name):
    if name in _MISTRAL_FILES:
        shipped, expected = _MISTRAL_FILES[name]
        folder = real.scratch_folder() / name
        folder.mkdir()
        shutil.copy(real.mistral_file(shipped), folder / expected)
        return MistralTokenizer.from_pretrained(folder)
    if name == PYTHON_BACKEND:
        return as_served(ByT5Tokenizer())
    path = real.tokenizer_file(name)
    if name in (real.LLAMA_STYLE, real.GEMMA_STYLE):
        return as_served(TokenizersBackend(tokenizer_file=str(path), eos_token="</s>"))
    return as_served(AutoTokenizer.from_pretrained(name))


def encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


@dataclass
class Update:
    ids: list
    finish: FinishReason | None = None
    rivals: list = field(default_factory=list)  # for each id, the others that logprobs report


def one_by_one(ids, finish=FinishReason.LENGTH):
    return [*(Update([id]) for id in ids[:-1]), Update(ids[-1:], finish)]


def _scores(rows):
    ids = np.array(rows, dtype=np.int64)
    return ids, (ids % 97 / -8).astype(np.float32), np.arange(1, len(rows) + 1)


def engine_output(update, request_id="request", scored_prompt=None):
    output = EngineCoreOutput(request_id, list(update.ids), finish_reason=update.finish)
    lists = None
    if update.rivals:
        rows = [[id, *rivals] for id, rivals in zip(update.ids, update.rivals, strict=True)]
        lists = LogprobsLists(*_scores(rows))
    if scored_prompt:
        rows = [[id, scored_prompt[0]] for id in scored_prompt]
        output.new_prompt_logprobs_tensors = LogprobsTensors(*map(torch.from_numpy, _scores(rows)))
    return output, lists


@dataclass
class Result:
    outputs: list  # each CompletionOutput, as it was when it came out
    prompt_logprobs: list
    aborted: list
    adapter: str

    @property
    def texts(self):
        return [output.text for output in self.outputs]

    @property
    def text(self):
        return "".join(self.texts)


def run(tokenizer, prompt, *samples, stream_interval=1, resumable=False, **options):
    """One request's outputs. Each sample is a list of updates; several make `n` above 1."""
    params = options.pop("params", None) or SamplingParams(
        **{"output_kind": DELTA, "max_tokens": 10**6, "n": len(samples), **options}
    )
    processor = new_processor(tokenizer, stats=False, stream_interval=stream_interval)
    embeds = torch.zeros(3, 4) if prompt is None else None
    request = processor, "request", prompt, params
    add_request(*request, resumable=resumable, prompt_embeds=embeds)
    states = dict(processor.request_states)
    result = Result([], [], [], type(next(iter(states.values())).detokenizer).__name__)
    for step in range(max(map(len, samples))):
        scored = prompt[1:] if step == 0 and params.prompt_logprobs is not None else None
        batch = [
            engine_output(updates[step], request_id, scored)
            for request_id, updates in zip(states, samples, strict=True)
            if step < len(updates)
        ]
        processed = processor.process_outputs(**step_of(batch))
        result.aborted += processed.reqs_to_abort
        for output in processed.request_outputs:
            result.outputs += copy.deepcopy(output.outputs)
            result.prompt_logprobs.append(copy.deepcopy(output.prompt_logprobs))
        if resumable and samples[0][step].finish is not None:
            add_request(*request, resumable=True, prompt_embeds=embeds)
    return result


def both(*args, **options):
    """The results of stock vLLM and of the plugin."""
    with stock_vllm():
        stock = run(*args, **options)
    assert stock.adapter != "RequestDetokenizer"
    return stock, run(*args, **options)
