"""The streamer and the stopping criterion, called as `generate` calls them, with no model."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from detok.integrations.transformers import TextStreamer
from report import Figure, Table, Target, times
from workload import REQUEST_IDS, STOPS, Requests

REQUESTS = 12
PROMPT_IDS = 32

Work = Callable[[], list[Any]]


def tables(path: Path, texts: dict[str, Requests], rounds: int) -> Iterator[Table]:
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(path))
    stock_criterion = transformers.StopStringCriteria(tokenizer, list(STOPS))
    table = Table(
        "transformers",
        "CPU µs for each token. Both streamers append their text to a list. The criteria have 4 "
        "stop strings; detok's time includes its streamer's, and stock's leaves its set-up out.",
        ("Part", "Text", "Stock", "detok", "Target", "Stock over detok"),
    )
    for kind, requests in texts.items():
        sequences = [
            torch.tensor([requests.ids[index - 1][-PROMPT_IDS:] + requests.ids[index]])
            for index in range(REQUESTS)
        ]
        for part, goal, works in [
            ("`TextStreamer`", 5, _streamers(tokenizer, sequences)),
            ("`StopStringCriteria`", 10, _criteria(tokenizer, sequences, stock_criterion)),
        ]:
            stock, ours = _race(part, works, rounds)
            target = Target(part, times(stock / ours), at_least=goal)
            figures = [Figure(each, "{:.1f}") for each in (stock, ours)]
            table.rows.append([part, kind, *figures, target.goal, target])
    yield table


def _streamers(tokenizer: Any, sequences: list[Any]) -> list[Work]:
    puts = [[ids[:, :PROMPT_IDS], *ids[:, PROMPT_IDS:].unbind(1)] for ids in sequences]

    def work(kind: type) -> Work:
        class Collecting(kind):
            def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
                self.pieces.append(text)

        def run() -> list[str]:
            texts = []
            for values in puts:
                streamer = Collecting(tokenizer, skip_prompt=False)
                streamer.pieces = []
                for value in values:
                    streamer.put(value)
                streamer.end()
                texts.append("".join(streamer.pieces))
            return texts

        return run

    return [work(transformers.TextStreamer), work(TextStreamer)]


def _criteria(tokenizer: Any, sequences: list[Any], stock_criterion: Any) -> list[Work]:
    ends = range(PROMPT_IDS + 1, PROMPT_IDS + REQUEST_IDS + 1)
    steps = [[(ids[:, :end], ids[:, end - 1]) for end in ends] for ids in sequences]

    def stock() -> list[bool]:
        verdicts = [stock_criterion(ids, None) for request in steps for ids, _ in request]
        return torch.cat(verdicts).tolist()

    def ours() -> list[bool]:
        verdicts = []
        for sequence, request in zip(sequences, steps, strict=True):
            streamer = TextStreamer(tokenizer, True, on_text=[].append, stop=STOPS)
            [criterion] = streamer.stopping_criteria
            streamer.put(sequence[:, :PROMPT_IDS])
            for ids, newest in request:
                verdicts.append(criterion(ids, None))
                streamer.put(newest)
            streamer.end()
        return torch.cat(verdicts).tolist()

    return [stock, ours]


def _race(part: str, works: list[Work], rounds: int) -> np.ndarray:
    if works[0]() != works[1]():
        raise SystemExit(f"detok and the stock {part} give different results")
    spent = np.zeros((2, rounds))
    for round in range(rounds):
        for side in (0, 1) if round % 2 else (1, 0):
            start = time.process_time_ns()
            works[side]()
            spent[side, round] = time.process_time_ns() - start
    return spent / (1000 * REQUESTS * REQUEST_IDS)
