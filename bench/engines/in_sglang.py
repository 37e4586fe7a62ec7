"""Measures SGLang's scheduler output, detokenizer and logprob strings, stock and with detok."""

import argparse
import contextlib
import gc
import pickle
import platform
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "engines_sglang"))

import numpy as np
import sglang_driver as driver

# isort: split
from sglang.srt.utils.common import TypeBasedDispatcher

import corpus
import workload
from detok.integrations.sglang._vocabs import vocab_for
from report import Figure, Table, times, with_tables
from workload import REQUEST_IDS, STOPS

PAGE = Path(__file__).resolve().parents[2] / "docs/engines/sglang.md"
BATCH = 64
TOP = 5
# Stands in for the scheduler and the HTTP process, so that their CPU time is not counted. It
# waits for each answer, as a forward pass would. None ends the manager's loop.
PEER = """
import pickle, sys, zmq
context = zmq.Context()
push, pull = context.socket(zmq.PUSH), context.socket(zmq.PULL)
push.connect(sys.argv[1])
pull.bind(sys.argv[2])
for message in pickle.load(sys.stdin.buffer):
    push.send(message)
    pull.recv()
push.send_pyobj(None)
push.close()
context.destroy()
"""

Rows = list[list[int]]
Run = Callable[[], object]
"""The work that is timed. What it returns must be the same on both sides."""


class Bench:
    """Each method prepares one run, on the side that is turned on."""

    def __init__(self, folder: Path) -> None:
        self.manager, self.ports = driver.new_manager(folder)
        self.tokenizer = self.manager.tokenizer

    def scheduler(
        self, rows: Rows, size: int, sent: list[bytes] | None = None, **options: Any
    ) -> Run:
        messages = [] if sent is None else sent
        streamer = driver.new_streamer(lambda message: messages.append(pickle.dumps(message)))
        options["max_new_tokens"] = REQUEST_IDS
        reqs = [
            driver.new_req(self.tokenizer, str(index), rows[index - 1], **options)
            for index in range(len(rows))
        ]
        steps = [[row[at : at + size] for row in rows] for at in range(0, REQUEST_IDS, size)]

        def run() -> object:
            for step in steps:
                for req, ids in zip(reqs, step, strict=True):
                    req.output_ids.extend(ids)
                    req.update_finish_state(size)
                streamer.stream_output(reqs, False)
            return [(req.finished_len, req.finished_reason.to_json()) for req in reqs]

        return run

    def handler(self, rows: Rows, size: int) -> Run:
        batches = list(map(pickle.loads, self._messages(rows, size)))
        handle = self._fresh_manager().handle_batch_token_id_out

        def run() -> object:
            texts = [handle(batch).output_strs for batch in batches]
            return list(map("".join, zip(*texts, strict=True)))

        return run

    def process(self, rows: Rows, size: int) -> Run:
        manager = self._fresh_manager()
        addresses = (self.ports.detokenizer_ipc_name, self.ports.tokenizer_ipc_name)
        peer = subprocess.Popen([sys.executable, "-c", PEER, *addresses], stdin=subprocess.PIPE)
        with peer.stdin:
            pickle.dump(self._messages(rows, size), peer.stdin)

        def run() -> object:
            with contextlib.suppress(_Done):
                manager.event_loop()
            return peer.wait()

        return run

    def logprobs(self, rows: Rows, size: int) -> Run:
        """The rivals of each id are ids from the same text."""
        seeded, pool = random.Random(0), [id for row in rows for id in row]
        tops = [[id, *seeded.choices(pool, k=TOP - 1)] for id in pool]
        entries = driver.http_manager(self.tokenizer).detokenize_logprob_tokens
        values = [-0.25] * TOP
        return lambda: [entries(values, top, True) for top in tops]

    def _messages(self, rows: Rows, size: int) -> list[bytes]:
        sent: list[bytes] = []
        self.scheduler(rows, size, sent)()
        return sent

    def _fresh_manager(self) -> Any:
        manager = driver.copy_of(self.manager)
        manager._request_dispatcher += TypeBasedDispatcher([(type(None), _end_loop)])
        return manager


class _Done(Exception):
    pass


def _end_loop(message: None) -> None:
    raise _Done


def cases(bench: Bench) -> Iterator[tuple[str, Callable[..., Run], int, int]]:
    """Each case's name, its method, the batch, and the ids of a request in a step."""
    stops, regex = partial(bench.scheduler, stop=list(STOPS)), r"Q\d+:"
    yield "Scheduler, 4 stop strings", stops, BATCH, 1
    yield "Scheduler, 4 stop strings", stops, BATCH, 4
    yield "Scheduler, 4 stop strings, not streamed", partial(stops, stream=False), BATCH, 1
    yield "Scheduler, a stop regex", partial(bench.scheduler, stop_regex=regex), BATCH, 1
    yield "Scheduler, no stops", bench.scheduler, BATCH, 1
    yield "Scheduler, no stops, not streamed", partial(bench.scheduler, stream=False), BATCH, 1
    yield "Detokenizer, `handle_batch_token_id_out`", bench.handler, BATCH, 1
    yield "Detokenizer, `handle_batch_token_id_out`", bench.handler, BATCH, 4
    yield "Detokenizer, the whole process", bench.process, BATCH, 1
    yield "Detokenizer, the whole process", bench.process, 1, 1
    yield f"Strings of top-{TOP} logprobs", bench.logprobs, BATCH, 1


def check(name: str, prepare: Callable[[int], Run], size: int) -> None:
    """Stock gets one id in a step, because with more it can repeat Chinese characters."""
    expected = prepare(1)()
    with driver.side(plugin=True):
        if prepare(size)() != expected:
            raise SystemExit(f"detok and stock SGLang give different results in: {name}")


def race(prepare: Callable[[], Run], rounds: int) -> np.ndarray:
    """CPU ns of stock and of detok in each round. They take turns to go first."""
    spent = np.zeros((2, rounds))
    for round in range(rounds):
        for side in (0, 1) if round % 2 else (1, 0):
            with driver.side(side):
                run = prepare()
                gc.collect()
                start = time.process_time_ns()
                run()
                spent[side, round] = time.process_time_ns() - start
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tokenizer",
        default=workload.DEFAULT_TOKENIZER,
        help="a hub name, a model folder or a tokenizer.json (default: %(default)s)",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a smoke test: one small round")
    mode.add_argument("--publish", action="store_true", help="put the table in docs/")
    arguments = parser.parse_args()
    kinds, most, rounds = (["code"], 8, 1) if arguments.quick else (corpus.KINDS, BATCH, 7)
    try:
        path = workload.tokenizer_file(arguments.tokenizer)
        encoder = workload.live_tokenizer(path)
        rows = workload.mixed([workload.requests(encoder, kind, most) for kind in kinds]).ids
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    bench = Bench(driver.folder_with(path))
    if driver.OUTCOME.off or vocab_for(bench.tokenizer) is None:
        raise SystemExit("detok leaves some of this to stock, for the reason above")
    gc.collect()
    gc.freeze()  # as SGLang does after start-up; the collector stays on

    libraries = [f"{name} {version(name)}" for name in ("sglang", "transformers", "tokenizers")]
    table = Table(
        "Inside SGLang",
        f"CPU µs for each request and step, with {Path(arguments.tokenizer).name}. "
        f"Python {platform.python_version()}, {', '.join(libraries)}.",
        ("Case", "Batch", "Ids in a step", "Stock, µs", "detok, µs", "Stock over detok"),
    )
    for name, method, batch, size in cases(bench):
        some = rows[:batch]
        check(name, partial(method, some), size)
        spent = race(partial(method, some, size), rounds)
        stock, ours = spent / (1000 * len(some) * REQUEST_IDS / size)
        figures = [Figure(stock, "{:.2f}"), Figure(ours, "{:.2f}"), times(stock / ours)]
        table.rows.append([name, str(len(some)), str(size), *figures])
    gc.unfreeze()
    print(table.markdown())
    if arguments.publish:
        PAGE.write_text(with_tables(PAGE, [table]), encoding="utf-8")


if __name__ == "__main__":
    main()
