"""Starts a whole server, sends it the requests on stdin, and prints its answers.

    sglang_session.py MODEL_FOLDER SCRATCH_FOLDER

SGLang binds every interface while it looks for free ports, so this runs only in a network
namespace of its own, with nothing but loopback.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

OPTIONS = """
    --device cpu --host 127.0.0.1 --port 30000 --nccl-port 30001 --dtype float32
    --attention-backend torch_native --sampling-backend pytorch --grammar-backend none
    --max-total-tokens 2048 --context-length 1024
    --disable-overlap-schedule --skip-server-warmup --sleep-on-idle
"""
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
START_SECONDS = 600
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def raise_loopback():
    if any(line.split()[0] != "Iface" for line in Path("/proc/net/route").read_text().splitlines()):
        sys.exit("this network namespace has a route out")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def ask(path, body):
    """The answer, or the list of its events if it is streamed."""
    headers = {"Content-Type": "application/json"}
    data = json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:30000{path}", data, headers)
    with _opener.open(request, timeout=300) as response:
        if not body.get("stream"):
            return json.load(response)
        return [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]


def wait_until_ready(server, log):
    deadline = time.monotonic() + START_SECONDS
    while b"ready to roll" not in log.read_bytes():
        if server.poll() is not None or time.monotonic() > deadline:
            sys.exit("the server did not start")
        time.sleep(0.5)


def main(model, scratch):
    raise_loopback()
    launcher, log = Path(__file__).with_name("sglang_on_cpu.py"), Path(scratch, "log")
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = Path(scratch, "rendezvous").as_uri()
    command = [sys.executable, launcher, "--model-path", model, *OPTIONS.split()]
    with log.open("wb") as file:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    wait_until_ready(server, log)
    json.dump({name: ask(*request) for name, request in json.load(sys.stdin).items()}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
