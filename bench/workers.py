"""One process per contender, all on the same core, with the peers installed for them.

Each peer is installed in a folder of its own that only its worker imports from. So both versions
of tokenizers, and two builds of detok, run under one interpreter.
"""

import hashlib
import multiprocessing
import os
import sys
import sysconfig
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

from corpus import BUILD, pip

T = TypeVar("T")
CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


class WorkerError(Exception):
    """A contender could not be installed, raised an error, or died."""


class Worker:
    def __init__(self, requirement: str, build: Path | None = None) -> None:
        """`build` is a wheel of detok or a built checkout, to use in place of the installed one."""
        self._requirement, self._build = requirement, build
        self._pool: ProcessPoolExecutor | None = None
        self._problem = ""
        self.holds: set[int] = set()  # what the caller has left in the process

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._pool is None and not self._problem:
            self._start()
        if self._pool is None:
            raise WorkerError(self._problem)
        try:
            return self._pool.submit(_guarded, function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            raise WorkerError("its process died") from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
            self.holds.clear()

    def _start(self) -> None:
        try:
            folders = [_installed(self._requirement, self._requirement.replace("==", "-"))]
        except OSError as error:
            self._problem = str(error)
            return
        if self._build:
            folders.append(_folder_of(self._build))
        os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1")
        # A spawned process takes its parent's sys.path before it imports anything.
        sys.path[:0] = map(str, folders)
        try:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pool.submit(use_cores, sorted(CORES)[-1:]).result()
        except BrokenProcessPool:
            self.close()
            self._problem = "its process could not start"
        finally:
            del sys.path[: len(folders)]


def use_cores(cores: Any) -> None:
    """For the calling thread, where the system lets a program choose."""
    if CORES:
        os.sched_setaffinity(0, cores)


def _folder_of(build: Path) -> Path:
    if (build / "detok" / "__init__.py").exists():
        return build
    if build.suffix != ".whl":
        raise ValueError(f"{build} is neither a wheel nor a checkout of detok")
    return _installed(str(build), f"detok-{hashlib.sha256(build.read_bytes()).hexdigest()[:16]}")


def _installed(requirement: str, name: str) -> Path:
    interpreter = sysconfig.get_config_var("SOABI") or sys.implementation.cache_tag
    folder = BUILD / "peers" / f"{name}-{interpreter}"
    if not folder.exists():
        print(f"Installing {requirement}", file=sys.stderr)
        partial = folder.with_name(f"{folder.name}.part")
        pip("install", "--no-deps", "--upgrade", "--target", str(partial), requirement)
        partial.rename(folder)
    return folder


def _guarded(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a Rust panic is no Exception, and cannot be pickled
        raise WorkerError(f"{type(error).__name__}: {error}"[:200]) from error
