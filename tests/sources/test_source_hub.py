"""Hub names, through the real hub client and a small hub on the loopback interface."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import pytest
import small_tokenizers as small


def listing(*paths):
    files = [{"type": "file", "path": path, "size": 1, "oid": "0" * 40} for path in paths]
    return json.dumps(files).encode()


CONFIG = {"added_tokens_decoder": {"1": {"content": "<s>", "special": True}}}
FILES = {
    "/org/both/resolve/main/tokenizer.json": json.dumps(small.document(small.FUSE)).encode(),
    "/org/both/resolve/main/tokenizer.model": small.rank_file([b"not preferred"]),
    "/org/both/resolve/old/tokenizer.model": small.rank_file([b"old"]),
    "/org/ranks/resolve/main/tiktoken.model": small.rank_file([b"rank"]),
    "/org/ranks/resolve/main/tokenizer_config.json": json.dumps(CONFIG).encode(),
    "/org/mirrored/resolve/main/tokenizer.model": small.rank_file([b"mirrored"]),
    "/org/both/resolve/main/text/tokenizer.model": small.rank_file([b"sub"]),
    "/org/both/resolve/main/text/added_tokens.json": b'{"<new>": 1}',
    "/org/versioned/resolve/main/tokenizer.model.v3": small.rank_file([b"v3"]),
    "/org/listed/resolve/main/cl100k.tiktoken": small.rank_file([b"listed"]),
    "/api/models/org/listed/tree/main": listing("README.md", "cl100k.tiktoken", "old/a.tiktoken"),
    "/api/models/org/quantized/tree/main": listing("model.gguf"),
    "/org/ended/resolve/main/tokenizer.json": json.dumps(small.document(small.FUSE)).encode(),
    "/org/ended/resolve/main/tokenizer_config.json": b'{"eos_token": "b"}',
    "/org/ended/resolve/main/generation_config.json": b'{"eos_token_id": [5, 6]}',
    "/org/ended/resolve/main/config.json": b'{"eos_token_id": 7}',
    "/org/damaged/resolve/main/tokenizer.model": small.rank_file([b"a"]),
    "/org/damaged/resolve/main/generation_config.json": b'{"eos_token_id": ',
    "/org/busy/resolve/main/tokenizer.model": small.rank_file([b"busy"]),
}
REFUSALS = {
    "/org/gated/": (401, "GatedRepo"),
    "/org/unknown/": (401, "RepoNotFound"),
    "/org/both/resolve/nope/": (404, "RevisionNotFound"),
    "/org/mirrored/": (403, None),
    "/org/busy/resolve/main/added_tokens.json": (500, None),
    "/org/forbidden/": (403, None),
    "/": (404, "EntryNotFound"),
}
# The hub client reads its settings at import, so each set of them needs a process.
SCRIPT = """
import json, logging, sys, time, detok
results = {"warnings": {}, "eos_ids": {}, "paused": []}
time.sleep = lambda seconds: results["paused"].append(argument)  # the client's, between retries
logging.getLogger("detok").addFilter(
    lambda record: results["warnings"].update({argument: record.getMessage()})
)
for argument in sys.argv[1:]:
    model, _, subfolder = argument.partition(":")
    name, _, revision = model.partition("@")
    try:
        vocab = detok.load(name, revision=revision or None, subfolder=subfolder or None)
        results[argument] = vocab.decode([0, 1], False)
        results["eos_ids"][argument] = sorted(vocab.eos_ids)
    except detok.LoadError as error:
        results[argument] = str(error)
print(json.dumps(results))
"""
LOADS = {
    "org/both": "ab",
    "org/both@old": "old",
    "org/both:text": "sub<new>",
    "org/ranks": "rank<s>",
    "org/versioned": "v3",
    "org/listed": "listed",
    "org/ended": "ab",
}
MISSING_FILES = ["tokenizer.json", "models/Tokenizer.JSON", "./model", "a/b/c", "x/tok.model.v3"]
ERRORS = {
    "org/gated": "is gated",
    "org/unknown": "no such model",
    "org/both@nope": "no revision 'nope'",
    "org/forbidden": "HTTP 403",
    "org/weights-only": "has no tokenizer file",
    "org/quantized": "of GGUF files, give the path",
    "org/both:nowhere": "in the subfolder 'nowhere'",
    "org/damaged": "generation_config.json: the file is cut short",
    **dict.fromkeys(MISSING_FILES, "no such file or folder"),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        content = FILES.get(self.path.partition("?")[0], b"")
        refusal = next(value for start, value in REFUSALS.items() if self.path.startswith(start))
        status, code = (200, None) if content else refusal
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        revision = "/".join(self.path.split("/")[:5])
        self.send_header("X-Repo-Commit", hashlib.sha1(revision.encode()).hexdigest())
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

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
        names = [*LOADS, "org/mirrored", "org/busy", *ERRORS]
        server.results = load_all(names, server.home, server.server_port)
        yield server
        server.shutdown()


def test_names_and_revisions_load(hub):
    assert {name: hub.results[name] for name in LOADS} == LOADS


def test_a_mirror_may_answer_403_for_a_missing_file(hub):
    assert hub.results["org/mirrored"] == "mirrored"


def test_a_config_that_cannot_be_had_gives_a_warning(hub):
    warnings = hub.results["warnings"]
    assert warnings.keys() == {"org/mirrored", "org/busy"}
    assert (
        "its tokenizer_config.json, because the hub answered with HTTP 403"
        in warnings["org/mirrored"]
    )
    assert "its added_tokens.json, because the hub answered with HTTP 500" in warnings["org/busy"]


def test_end_tokens_come_from_every_config(hub):
    assert hub.results["eos_ids"]["org/ended"] == [1, 5, 6, 7]


@pytest.mark.parametrize("name", ERRORS)
def test_errors_name_the_model_and_the_cause(hub, name):
    assert hub.results[name].startswith(re.split("[@:]", name)[0] + ": ")
    assert ERRORS[name] in hub.results[name]


def test_only_tokenizer_files_and_configs_of_hub_names_are_asked_for(hub):
    downloads = [path for path in hub.paths if "/resolve/" in path]
    assert all(path.startswith("/org/") for path in downloads)
    assert not [path for path in downloads if path.endswith((".py", ".gguf", ".md"))]
    asked = {path.rpartition("/")[2] for path in downloads if path.startswith("/org/ended/")}
    assert asked == {
        *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
        *("added_tokens.json", "generation_config.json", "config.json"),
    }


def test_offline_mode_reads_only_the_cache(hub):
    before = len(hub.paths)
    results = load_all([*LOADS, "org/new"], hub.home, hub.server_port, HF_HUB_OFFLINE="1")
    assert "offline mode is on" in results.pop("org/new")
    assert {name: results[name] for name in LOADS} == LOADS
    assert results["eos_ids"]["org/ended"] == [1, 5, 6, 7]
    assert not results["warnings"]
    assert len(hub.paths) == before


def test_no_network(hub):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # ours, and not listening
        results = load_all([*LOADS, "org/new"], hub.home, deaf.getsockname()[1])
    assert "no network" in results.pop("org/new")
    assert {name: results[name] for name in LOADS} == LOADS
    assert not results["warnings"]


@pytest.mark.parametrize("settings", [{"HF_HUB_OFFLINE": "1"}, {}], ids=["offline", "no network"])
def test_a_cache_with_only_the_tokenizer_file_loads_at_once_with_a_warning(hub, tmp_path, settings):
    model = "hub/models--org--ended"
    configs = shutil.ignore_patterns("*config.json", ".no_exist")
    shutil.copytree(hub.home / model, tmp_path / model, ignore=configs)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        results = load_all(["org/ended"], tmp_path, deaf.getsockname()[1], **settings)
    assert results["org/ended"] == "ab"
    assert "without its tokenizer_config.json and config.json" in results["warnings"]["org/ended"]
    # This client retries every request, also the one for a file that is cached.
    always_retries = version("huggingface_hub").startswith("0.36.") and not settings
    assert bool(results["paused"]) == always_retries
