"""Lets SGLang run beside a CPU build of torch. Import it first; run it to start a server."""

import os
import runpy
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

# By default SGLang finds its own address by opening a socket to an outside one.
os.environ.update(SGLANG_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", TORCHDYNAMO_DISABLE="1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


class _Empty(ModuleType):
    __version__ = "0.28.0"

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _Empty(name)

    def __call__(self, *args, **kwargs):
        return self

    __or__ = __ror__ = __call__  # in annotations


class _EmptyTorchvision(Loader):
    """SGLang imports torchvision for its image models, and it does not load beside this torch."""

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] == "torchvision":
            return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return _Empty(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.append(_EmptyTorchvision())

if __name__ in ("__main__", "__mp_main__"):  # the server, and each process that it spawns
    from sglang.srt.layers.rotary_embedding import base

    base._is_cpu = True  # or it imports a GPU kernel
    runpy.run_path(os.path.join(os.path.dirname(__file__), "sglang_replay.py"))["install"]()

if __name__ == "__main__":
    if not os.environ.get("WITH_HTTPTOOLS"):  # SGLang's own requirements leave uvicorn with h11
        sys.modules["httptools"] = None
    runpy.run_module("sglang.launch_server", run_name="__main__")
