"""Counts memory, less what the interpreter keeps for itself."""

import contextlib
import gc
import sys
import tracemalloc

# The attribute cache keeps up to 4096 temporary names alive, and which differs from run to run.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


@contextlib.contextmanager
def traced():
    """Yields a function that gives the bytes allocated, and not freed, since the start."""

    def in_use():
        clear_caches()
        gc.collect()
        # Without the GIL, the collector allocates for itself.
        own = tracemalloc.Filter(False, __file__, in_use.__code__.co_firstlineno + 2)
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([own]).traces)

    gc.collect()
    tracemalloc.start()
    try:
        yield in_use
    finally:
        tracemalloc.stop()
