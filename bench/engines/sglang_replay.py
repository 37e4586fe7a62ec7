"""A model that says what it is told. A request gives its ids as `custom_params`.

All of the scheduler runs but the forward pass and the sampling, so no grammar applies.
"""

import json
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
    "max_position_embeddings": 4096,
    "tie_word_embeddings": True,
}


def script(ids, step_seconds=0):
    """The fields of a chat request that make the model give these ids."""
    return {"custom_params": {"script": ids, "pause": step_seconds}, "max_tokens": len(ids)}


def write_config(folder, **fields):
    Path(folder, "config.json").write_text(json.dumps(CONFIG | fields))


def install():
    """A batch with no scripts still goes to the real model."""
    import torch
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput
    from sglang.srt.managers import tp_worker

    real = tp_worker.TpModelWorker.forward_batch_generation

    def forward(worker, batch, *args, **kwargs):
        given = [req.sampling_params.custom_params for req in batch.reqs]
        if not all(given):
            return real(worker, batch, *args, **kwargs)
        time.sleep(given[0]["pause"])
        ids = [each["script"][len(r.output_ids)] for each, r in zip(given, batch.reqs, strict=True)]
        no_logits = LogitsProcessorOutput(next_token_logits=None)
        return tp_worker.GenerationBatchResult(no_logits, next_token_ids=torch.tensor(ids))

    tp_worker.TpModelWorker.forward_batch_generation = forward
