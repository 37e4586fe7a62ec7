"""One lasting process per contender, all on the same core, with the peers installed for them.

Each peer is installed in a folder of its own that only its worker imports from. So both
versions of tokenizers run under one interpreter, beside one build of detok.
"""

import multiprocessing
import os
import sys
import sysconfig
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

from contenders import FASTOKENS, NEW, OLD, SPLINTR
from corpus import BUILD, pip

T = TypeVar("T")
PEERS = {
    OLD: "tokenizers==0.23.3",
    NEW: "tokenizers==1.0.0",
    SPLINTR: "splintr-rs==0.22.0",
    FASTOKENS: "fastokens==0.3.5",
}


class WorkerError(Exception):
    """A contender could not be installed, raised an error, or died."""


class Worker:
    def __init__(self, name: str) -> None:
        """detok's own workers get tokenizers 1.0, as a fresh install does."""
        self.name = name
        self._pool: ProcessPoolExecutor | None = None
        self._problem = ""

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._pool is None and not self._problem:
            self._start()
        if self._pool is None:
            raise WorkerError(self._problem)
        try:
            return self._pool.submit(_guarded, function, *arguments).result()
        except BrokenProcessPool:
            raise WorkerError("its process died") from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def _start(self) -> None:
        try:
            folder = _installed(PEERS.get(self.name, PEERS[NEW]))
        except OSError as error:
            self._problem = str(error)
            return
        os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1")
        # A spawned process takes its parent's sys.path before it imports anything.
        sys.path.insert(0, str(folder))
        try:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pool.submit(_keep_to_one_core).result()
        finally:
            sys.path.remove(str(folder))


def _installed(requirement: str) -> Path:
    folder = BUILD / "peers" / f"{requirement.replace('==', '-')}-{_interpreter()}"
    if not folder.exists():
        print(f"Installing {requirement}", file=sys.stderr)
        partial = folder.with_name(f"{folder.name}.part")
        pip("install", "--no-deps", "--upgrade", "--target", str(partial), requirement)
        partial.rename(folder)
    return folder


def _interpreter() -> str:
    return sysconfig.get_config_var("SOABI") or sys.implementation.cache_tag


def _keep_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def _guarded(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a Rust panic is no Exception, and cannot be pickled
        raise WorkerError(f"{type(error).__name__}: {error}"[:200]) from error
