"""The streamer and the stopping criterion, called as `generate` calls them, and inside it."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from detok.integrations.transformers import TextIteratorStreamer, TextStreamer
from report import Figure, Table, times
from workload import REQUEST_IDS, STOPS, Requests

PAGE = "engines/transformers.md"
REQUESTS = 12
PROMPT_IDS = 32
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GENERATED_IDS = 24

Work = Callable[[], list[Any]]


def tables(path: Path, texts: dict[str, Requests], rounds: int) -> Iterator[Table]:
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(path))
    stock_criterion = transformers.StopStringCriteria(tokenizer, list(STOPS))
    table = Table(
        "transformers",
        "CPU µs for each token, but for making a streamer. Both streamers append their text to a "
        "list. The criteria have 4 stop strings; detok's time includes its streamer's, and stock's "
        f"leaves its set-up out. Only the last row has a model: {MODEL}, with both parts.",
        ("Part", "Text", "Stock, µs", "detok, µs", "Stock over detok"),
    )

    def add(part: str, kind: str, works: list[Work], count: int) -> None:
        stock, ours = _race(part, works, rounds) / count
        figures = [Figure(each, "{:,.1f}") for each in (stock, ours)]
        table.rows.append([part, kind, *figures, times(stock / ours)])

    for kind, requests in texts.items():
        sequences = [
            torch.tensor([requests.ids[index - 1][-PROMPT_IDS:] + requests.ids[index]])
            for index in range(REQUESTS)
        ]
        count = REQUESTS * REQUEST_IDS
        add("`TextStreamer`", kind, _streamers(tokenizer, sequences), count)
        add("`StopStringCriteria`", kind, _criteria(tokenizer, sequences, stock_criterion), count)
    add("Making a streamer", "", _constructors(tokenizer), REQUESTS)
    add("A whole `generate`", "the model's", _whole_calls(), GENERATED_IDS)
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


def _constructors(tokenizer: Any) -> list[Work]:
    def work(kind: type) -> Work:
        return lambda: [kind(tokenizer).skip_prompt for _ in range(REQUESTS)]

    return [work(transformers.TextStreamer), work(TextStreamer)]


def _whole_calls() -> list[Work]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    inputs = tokenizer("Once upon a time", return_tensors="pt")
    arguments = {**inputs, "min_new_tokens": GENERATED_IDS, "max_new_tokens": GENERATED_IDS}
    criteria = [transformers.StopStringCriteria(tokenizer, list(STOPS))]

    def stock() -> list[Any]:
        streamer = transformers.TextIteratorStreamer(tokenizer, True)
        ids = model.generate(**arguments, streamer=streamer, stopping_criteria=criteria)
        return ["".join(streamer), ids.shape]

    def ours() -> list[Any]:
        streamer = TextIteratorStreamer(tokenizer, True, stop=STOPS)
        ids = streamer.generate(model, **arguments)
        return ["".join(streamer), ids.shape]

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
    return spent / 1000
