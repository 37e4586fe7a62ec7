"""What the sections of one run share: the vocabulary, the workload, the workers, the machine."""

import functools
import json
import os
import platform
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import contenders
import corpus
import workload
from report import Table
from workers import PEERS, Worker


@dataclass
class Setting:
    name: str
    path: Path
    request_count: int
    rounds: int
    quick: bool
    peers: list[str]
    output: Path
    _workers: dict[str, Worker] = field(default_factory=dict)

    @property
    def tokenizer(self) -> Any:
        return contenders.live_tokenizer(self.path)

    @functools.cached_property
    def requests(self) -> dict[str, workload.Requests]:
        count = self.request_count
        return {kind: workload.requests(self.tokenizer, kind, count) for kind in corpus.KINDS}

    @functools.cached_property
    def mixed(self) -> workload.Requests:
        return workload.mixed(list(self.requests.values()))

    @functools.cached_property
    def prose(self) -> list[int]:
        return [id for ids in self.requests["prose"].ids for id in ids]

    @functools.cached_property
    def byte_fallback(self) -> bool:
        decoder = json.loads(self.path.read_bytes()).get("decoder")
        return "bytefallback" in json.dumps(decoder).lower().replace("_", "")

    def size(self, full: int) -> int:
        return full // 10 if self.quick else full

    def worker(self, name: str) -> Worker:
        name = name if name in PEERS else contenders.TABLE
        return self._workers.setdefault(name, Worker(name))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def describe(self) -> Table:
        vocab = contenders.vocab(contenders.TABLE, self.path)
        workload_size = f"{self.request_count:,} requests of {workload.REQUEST_IDS} ids"
        rows = {
            "Vocabulary": f"{self.name}, {len(vocab):,} ids, {vocab.kernel} kernel",
            "Workload": f"{workload_size} each of prose, code and CJK",
            "Times": f"CPU time on one core: median (lowest to highest) of {self.rounds} "
            "interleaved rounds" + (", at smoke-test sizes" if self.quick else ""),
            "Machine": f"{_processor()}, {os.cpu_count()} cores, {platform.platform()}",
            "Python": f"{platform.python_version()}, {platform.python_compiler()}",
            "detok": f"{_detok_version()}; its window kernel calls {contenders.NEW}",
            "Peers": ", ".join(PEERS[peer].replace("==", " ") for peer in self.peers) or "none",
        }
        return Table("Setting", "", ("What", "Value"), list(rows.items()))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _detok_version() -> str:
    try:
        return metadata.version("detok")
    except metadata.PackageNotFoundError:
        return "a checkout, not installed"
