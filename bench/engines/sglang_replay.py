"""A model that says what it is told. A request names its ids by `top_k`, which every route has.

All of the scheduler runs but the forward pass and the sampling, so no grammar applies.
"""

import functools
import json
import tempfile
import time
from pathlib import Path

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "num_hidden_layers": 1,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": True,
}
_FIRST_SCRIPT = 1000


def script(ids, step_seconds=0):
    """The `top_k` that makes the model give these ids. The servers must share our TMPDIR."""
    number = _FIRST_SCRIPT + len([*_file(0).parent.glob("script-*.json")])
    _file(number).write_text(json.dumps([ids, step_seconds]))
    return number


def _file(number):
    return Path(tempfile.gettempdir(), f"script-{number}.json")


@functools.cache
def _script(number):
    return json.loads(_file(number).read_bytes()) if _file(number).exists() else None


def write_config(folder, **fields):
    Path(folder, "config.json").write_text(json.dumps(CONFIG | fields))


def install():
    """A batch with no scripts still goes to the real model."""
    import torch
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput
    from sglang.srt.managers import tp_worker

    real = tp_worker.TpModelWorker.forward_batch_generation

    def forward(worker, batch, *args, **kwargs):
        given = [_script(req.sampling_params.top_k) for req in batch.reqs]
        if not all(given):
            return real(worker, batch, *args, **kwargs)
        time.sleep(given[0][1])
        step = [ids[len(req.output_ids)] for (ids, _), req in zip(given, batch.reqs, strict=True)]
        no_logits = LogitsProcessorOutput(next_token_logits=None)
        return tp_worker.GenerationBatchResult(no_logits, next_token_ids=torch.tensor(step))

    tp_worker.TpModelWorker.forward_batch_generation = forward
