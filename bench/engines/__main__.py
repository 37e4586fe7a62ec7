"""Measures detok inside vLLM and transformers. Both must be installed."""

import argparse
import json
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

# By default vLLM reports usage and probes an outside address.
os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
sys.path.append(str(Path(__file__).resolve().parent.parent))

import corpus
import workload


def main() -> None:
    parser = argparse.ArgumentParser(prog="python bench/engines", description=__doc__)
    parser.add_argument(
        "--tokenizer",
        default=workload.DEFAULT_TOKENIZER,
        help="a hub name, a model folder or a tokenizer.json (default: %(default)s)",
    )
    parser.add_argument("--only", choices=["vllm", "transformers"], help="measure one engine")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--quick", action="store_true", help="a smoke test: one round, on prose")
    arguments = parser.parse_args()

    import in_transformers
    import in_vllm
    import torch

    torch.set_num_threads(1)
    try:
        path = workload.tokenizer_file(arguments.tokenizer)
        encoder = workload.live_tokenizer(path)
        parts = {kind: workload.requests(encoder, kind, in_vllm.REQUESTS) for kind in corpus.KINDS}
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    texts = {"prose": parts["prose"]}
    if not arguments.quick:
        texts["prose, code and CJK"] = workload.mixed([*parts.values()])
    setting = {
        "tokenizer": Path(arguments.tokenizer).name,
        "python": platform.python_version(),
        **{name: version(name) for name in ("vllm", "transformers", "tokenizers", "torch")},
    }
    print(", ".join(f"{name} {value}" for name, value in setting.items()), end="\n\n")
    tables = []
    for name, engine in [("vllm", in_vllm), ("transformers", in_transformers)]:
        if arguments.only in (None, name):
            for table in engine.tables(path, texts, 1 if arguments.quick else 7):
                print(table.markdown(), flush=True)
                tables.append(table.as_json())
    if arguments.json:
        document = json.dumps({"setting": setting, "tables": tables}, indent=1)
        arguments.json.write_text(document + "\n", encoding="utf-8")


main()
