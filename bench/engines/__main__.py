"""Measures detok inside vLLM and transformers. Both must be installed."""

import argparse
import importlib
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
from report import with_tables

# Each module has `tables`. For --publish it names its PAGE in docs/, and it may `draw` charts.
BENCHMARKS = {
    "vllm-server": "in_vllm_server",
    "vllm": "in_vllm",
    "transformers": "in_transformers",
}
DOCS = Path(__file__).resolve().parents[2] / "docs"
REQUESTS = 256


def main() -> None:
    parser = argparse.ArgumentParser(prog="python bench/engines", description=__doc__)
    parser.add_argument(
        "--tokenizer",
        default=workload.DEFAULT_TOKENIZER,
        help="a hub name, a model folder or a tokenizer.json (default: %(default)s)",
    )
    parser.add_argument("--only", choices=BENCHMARKS, help="run one benchmark")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--quick", action="store_true", help="a smoke test: one round, on prose")
    parser.add_argument("--publish", action="store_true", help="put tables and charts in docs/")
    arguments = parser.parse_args()
    if arguments.quick and arguments.publish:
        parser.error("the figures of --quick are not for publishing")
    if os.environ.get("DETOK_ROWS") and arguments.publish:
        parser.error("--publish rewrites the whole table, so it cannot go with DETOK_ROWS")

    import torch

    torch.set_num_threads(1)
    try:
        path = workload.tokenizer_file(arguments.tokenizer)
        encoder = workload.live_tokenizer(path)
        parts = {kind: workload.requests(encoder, kind, REQUESTS) for kind in corpus.KINDS}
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
    for name in [arguments.only] if arguments.only else BENCHMARKS:
        module = importlib.import_module(BENCHMARKS[name])
        measured = []
        for table in module.tables(path, texts, 1 if arguments.quick else 7):
            print(table.markdown(), flush=True)
            measured.append(table)
        tables += [table.as_json() for table in measured]
        if arguments.publish and hasattr(module, "PAGE"):
            page = DOCS / module.PAGE
            page.write_text(with_tables(page, measured), encoding="utf-8")
            if hasattr(module, "draw"):
                module.draw(measured, page.parent)
    if arguments.json:
        document = json.dumps({"setting": setting, "tables": tables}, indent=1)
        arguments.json.write_text(document + "\n", encoding="utf-8")


main()
