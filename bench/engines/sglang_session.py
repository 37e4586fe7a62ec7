"""Runs whole SGLang servers, in a network namespace that has nothing but loopback.

SGLang binds every interface while it looks for free ports, so a server starts nowhere else.
`isolated(function, ...)` runs the code that starts and uses one.
"""

import fcntl
import os
import pickle
import runpy
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

# With process ids of its own too, so that every process of a server ends with the session.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
OPTIONS = """
    --device cpu --host 127.0.0.1 --dtype float32 --served-model-name m
    --attention-backend torch_native --sampling-backend pytorch
    --disable-overlap-schedule --skip-server-warmup --sleep-on-idle
"""
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
START_SECONDS = 1800  # on a busy machine, two servers have needed nine minutes
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def isolated(function, *arguments):
    """Calls a function of a file's top level in the namespace, and returns its result."""
    with tempfile.TemporaryDirectory() as scratch:
        call = (sys.path, sys.modules[function.__module__].__file__, function.__name__, arguments)
        Path(scratch, "call").write_bytes(pickle.dumps(call))
        subprocess.run([*UNSHARE, sys.executable, __file__, scratch], check=True)
        return pickle.loads(Path(scratch, "result").read_bytes())


class Server:
    def __init__(self, model, port, options, **settings):
        _require_isolation()
        self.url = f"http://127.0.0.1:{port}"
        scratch = Path(tempfile.mkdtemp())
        self._log = scratch / "log"
        launcher = Path(__file__).with_name("sglang_on_cpu.py")
        ports = ["--port", str(port), "--nccl-port", str(port + 1)]
        command = [sys.executable, launcher, "--model-path", model, *ports, *OPTIONS.split()]
        settings["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = (scratch / "rendezvous").as_uri()
        with self._log.open("wb") as file:
            self.process = subprocess.Popen(
                [*command, *options],
                env=os.environ | {"HF_HUB_OFFLINE": "1", **settings},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while not all(line in self.log for line in ("ready to roll", "Uvicorn running")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"the server did not start:\n{self.log[-5000:]}")
            time.sleep(0.5)
        # SGLang asks itself for this after its warm-up. With none, it may not be listening yet.
        OPENER.open(f"{self.url}/freeze_gc", timeout=START_SECONDS).close()


def _require_isolation():
    if any(line.split()[0] != "Iface" for line in Path("/proc/net/route").read_text().splitlines()):
        sys.exit("this network namespace has a route out")


def main(scratch):
    _require_isolation()
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    sys.path[:], file, name, arguments = pickle.loads(Path(scratch, "call").read_bytes())
    Path(scratch, "result").write_bytes(pickle.dumps(runpy.run_path(file)[name](*arguments)))


if __name__ == "__main__":
    main(sys.argv[1])
