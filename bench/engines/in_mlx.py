"""Measures mlx-lm's streaming detokenizer and detok's: wrong texts, and time for each token."""

import argparse
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

import numpy as np
from mlx_lm.utils import load_tokenizer

import corpus
import workload
from detok.integrations.mlx import use
from report import Figure, Table, with_tables

PAGE = Path(__file__).resolve().parents[2] / "docs/engines/mlx.md"


def stream(tokenizer: Any, ids: list[int]) -> str:
    """What `stream_generate` does with a request's ids."""
    detokenizer, segments = tokenizer.detokenizer, []
    for id in ids:
        detokenizer.add_token(id)
        segments.append(detokenizer.last_segment)
    detokenizer.finalize()
    return "".join(segments) + detokenizer.last_segment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=workload.DEFAULT_TOKENIZER, help="a hub name or folder")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a smoke test: one small round")
    mode.add_argument("--publish", action="store_true", help="put the table in docs/")
    arguments = parser.parse_args()
    kinds, count, rounds = (["code"], 8, 1) if arguments.quick else (corpus.KINDS, 300, 7)
    encoder = workload.live_tokenizer(workload.tokenizer_file(arguments.model))
    requests = workload.mixed([workload.requests(encoder, kind, count) for kind in kinds])
    sides = {
        "Stock": load_tokenizer(arguments.model),
        "detok": use(load_tokenizer(arguments.model)),
    }

    texts, spent = {}, {name: np.zeros(rounds) for name in sides}
    for round in range(rounds):
        for name, tokenizer in sides.items():
            start = time.process_time_ns()
            texts[name] = [stream(tokenizer, ids) for ids in requests.ids]
            spent[name][round] = (time.process_time_ns() - start) / (1000 * requests.tokens)
    table = Table(
        "Inside mlx-lm",
        f"mlx-lm {version('mlx-lm')}, {Path(arguments.model).name}, {count} requests.",
        (
            "Detokenizer",
            "Texts unlike decode's",
            "By more than a first space",
            "CPU µs for each token",
        ),
    )
    for name in sides:
        wrong = [pair for pair in zip(texts[name], requests.texts, strict=True) if len({*pair}) > 1]
        worse = sum(f" {text}" != right for text, right in wrong)
        table.rows.append([name, str(len(wrong)), str(worse), Figure(spent[name], "{:.2f}")])
    print(table.markdown())
    if arguments.publish:
        PAGE.write_text(with_tables(PAGE, [table]), encoding="utf-8")


if __name__ == "__main__":
    main()
