"""Hub names, through the real hub client and a small hub on the loopback interface."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import small_tokenizers as small

CONFIG = {"added_tokens_decoder": {"1": {"content": "<s>", "special": True}}}
FILES = {
    "/org/both/resolve/main/tokenizer.json": json.dumps(small.document(small.FUSE)).encode(),
    "/org/both/resolve/main/tokenizer.model": small.rank_file([b"not preferred"]),
    "/org/both/resolve/old/tokenizer.model": small.rank_file([b"old"]),
    "/org/ranks/resolve/main/tiktoken.model": small.rank_file([b"rank"]),
    "/org/ranks/resolve/main/tokenizer_config.json": json.dumps(CONFIG).encode(),
    "/org/mirrored/resolve/main/tokenizer.model": small.rank_file([b"mirrored"]),
}
REFUSALS = {
    "/org/gated/": (401, "GatedRepo"),
    "/org/unknown/": (401, "RepoNotFound"),
    "/org/both/resolve/nope/": (404, "RevisionNotFound"),
    "/org/mirrored/": (403, None),
    "/org/forbidden/": (403, None),
    "/": (404, "EntryNotFound"),
}
# The hub client reads its settings at import, so each set of them needs a process.
SCRIPT = """
import json, sys, time, detok
time.sleep = lambda seconds: None  # the client's pauses between retries
results = {}
for argument in sys.argv[1:]:
    name, _, revision = argument.partition("@")
    try:
        results[argument] = detok.load(name, revision=revision or None).decode([0, 1], False)
    except detok.LoadError as error:
        results[argument] = str(error)
print(json.dumps(results))
"""
LOADS = {"org/both": "ab", "org/both@old": "old", "org/ranks": "rank<s>"}
MISSING_FILES = ["tokenizer.json", "models/Tokenizer.JSON", "./model", "a/b/c", "x/tok.model.v3"]
ERRORS = {
    "org/gated": "is gated",
    "org/unknown": "no such model",
    "org/both@nope": "no revision 'nope'",
    "org/forbidden": "HTTP 403",
    "org/weights-only": "has no tokenizer file",
    **dict.fromkeys(MISSING_FILES, "no such file or folder"),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        content = FILES.get(self.path, b"")
        refusal = next(value for start, value in REFUSALS.items() if self.path.startswith(start))
        status, code = (200, None) if content else refusal
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        revision = self.path.rpartition("/")[0]
        self.send_header("X-Repo-Commit", hashlib.sha1(revision.encode()).hexdigest())
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(FILES.get(self.path, b""))

    def log_message(self, *args):
        pass


def load_all(names, home, port, **settings):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("HF_", "HUGGING")) and not name.upper().endswith("_PROXY")
    }
    environment |= {"HF_HOME": str(home), "HF_ENDPOINT": f"http://127.0.0.1:{port}", **settings}
    environment["HF_HUB_DISABLE_TELEMETRY"] = "1"
    command = [sys.executable, "-c", SCRIPT, *names]
    result = subprocess.run(command, env=environment, cwd=home, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.home = tmp_path_factory.mktemp("hub")
        names = [*LOADS, "org/mirrored", *ERRORS]
        server.results = load_all(names, server.home, server.server_port)
        yield server
        server.shutdown()


def test_names_and_revisions_load(hub):
    assert {name: hub.results[name] for name in LOADS} == LOADS


def test_a_mirror_may_answer_403_for_a_missing_file(hub):
    assert hub.results["org/mirrored"] == "mirrored"


@pytest.mark.parametrize("name", ERRORS)
def test_errors_name_the_model_and_the_cause(hub, name):
    assert hub.results[name].startswith(name.partition("@")[0] + ": ")
    assert ERRORS[name] in hub.results[name]


def test_only_tokenizer_files_of_hub_names_are_asked_for(hub):
    downloads = [path for path in hub.paths if "/resolve/" in path]
    assert all(path.startswith("/org/") for path in downloads)
    assert not [path for path in downloads if path.endswith((".py", "/config.json"))]
    asked = {path for path in downloads if path.startswith("/org/both/resolve/main/")}
    assert asked == {"/org/both/resolve/main/tokenizer.json"}


def test_offline_mode_reads_only_the_cache(hub):
    before = len(hub.paths)
    results = load_all([*LOADS, "org/new"], hub.home, hub.server_port, HF_HUB_OFFLINE="1")
    assert "offline mode is on" in results.pop("org/new")
    assert results == LOADS
    assert len(hub.paths) == before


def test_no_network(hub):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # ours, and not listening
        results = load_all([*LOADS, "org/new"], hub.home, deaf.getsockname()[1])
    assert "no network" in results.pop("org/new")
    assert results == LOADS
