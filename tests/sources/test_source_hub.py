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
    "/org/ranks/resolve/main/config.json": b'{"model_type": "gpt_oss"}',
    "/org/ended/resolve/main/chat_template.jinja": b"<tool_call>{{ name }}<arg_key>",
    "/org/both/resolve/main/text/additional_chat_templates/tool_use.jinja": b"<seed:tool_call>",
    "/org/both/resolve/old/chat_template.json": b'{"chat_template": "<minimax:tool_call>"}',
    "/org/complete/resolve/main/tokenizer.model": small.rank_file([b"complete"]),
    "/org/complete/resolve/main/tokenizer_config.json": json.dumps(CONFIG).encode(),
}
DROPPED, CUT = "dropped", "cut"
# Each of these models has a tokenizer file, and the hub fails for one of its configs.
FAILURES = {
    f"org/{failure}-{filename.partition('.')[0]}": (filename, failure)
    for filename, failures in {
        "tokenizer_config.json": [429, 500, DROPPED, CUT],
        "generation_config.json": [429, 503, DROPPED],
        "config.json": [502],
        "added_tokens.json": [500, DROPPED],
        "special_tokens_map.json": [DROPPED],
        "chat_template.jinja": [429],
    }.items()
    for failure in failures
}
FILES |= {f"/{name}/resolve/main/tokenizer.model": small.rank_file([b"a"]) for name in FAILURES}
REFUSALS = {
    "/org/gated/": (401, "GatedRepo"),
    "/org/unknown/": (401, "RepoNotFound"),
    "/org/both/resolve/nope/": (404, "RevisionNotFound"),
    "/org/mirrored/": (403, None),
    "/org/complete/resolve/main/added_tokens.json": (500, None),  # which is not needed
    **{f"/{name}/resolve/main/{file}": (how, None) for name, (file, how) in FAILURES.items()},
    "/org/forbidden/": (403, None),
    "/": (404, "EntryNotFound"),
}
# The hub client reads its settings at import, so each set of them needs a process.
SCRIPT = """
import json, logging, sys, time, detok
results = {"warnings": {}, "eos_ids": {}, "formats": {}, "paused": []}
time.sleep = lambda seconds: results["paused"].append(argument)  # the client's, between retries
logging.getLogger("detok").addFilter(
    lambda record: results["warnings"].setdefault(argument, []).append(record.getMessage())
)
for argument in sys.argv[1:]:
    model, _, subfolder = argument.partition(":")
    name, _, revision = model.partition("@")
    try:
        vocab = detok.load(name, revision=revision or None, subfolder=subfolder or None)
        results[argument] = vocab.decode([0, 1], False)
        results["eos_ids"][argument] = sorted(vocab.eos_ids)
        results["formats"] |= {argument: vocab.format} if vocab.format else {}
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
    "org/complete": "complete<s>",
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
        if status == DROPPED or (status == CUT and self.command == "GET"):
            return b""
        if status == CUT:
            status, content = 200, b"{}"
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
        names = [*LOADS, "org/mirrored", *FAILURES, *ERRORS]
        server.results = load_all(names, server.home, server.server_port)
        yield server
        server.shutdown()


def test_names_and_revisions_load(hub):
    assert {name: hub.results[name] for name in LOADS} == LOADS


def test_a_mirror_may_answer_403_for_a_missing_file(hub):
    assert hub.results["org/mirrored"] == "mirrored"


def test_a_tokenizer_config_that_is_refused_gives_a_warning(hub):
    assert hub.results["warnings"].keys() == {"org/mirrored"}
    [warning] = hub.results["warnings"]["org/mirrored"]
    assert "its tokenizer_config.json, because the hub answered with HTTP 403" in warning


@pytest.mark.parametrize("name", FAILURES)
def test_a_config_that_the_hub_fails_to_give_is_an_error(hub, name):
    filename, failure = FAILURES[name]
    assert hub.results[name].startswith(f"{name}: its {filename} is not cached, and ")
    assert (f"HTTP {failure}" if isinstance(failure, int) else "failed") in hub.results[name]


@pytest.mark.parametrize("failure", [429, 503, DROPPED])
def test_a_failing_hub_is_no_error_only_if_the_cache_has_all(hub, tmp_path, monkeypatch, failure):
    shutil.copytree(hub.home / "hub", tmp_path / "hub")
    next(tmp_path.glob("hub/models--org--ended/snapshots/*/generation_config.json")).unlink()
    monkeypatch.setattr(sys.modules[__name__], "FILES", {})
    monkeypatch.setattr(sys.modules[__name__], "REFUSALS", {"/": (failure, None)})
    results = load_all(["org/both", "org/ended"], tmp_path, hub.server_port)
    assert (results["org/both"], results["warnings"]) == ("ab", {})
    assert "its generation_config.json is not cached" in results["org/ended"]


def test_a_cached_config_that_the_model_no_longer_has_is_no_error(hub, tmp_path, monkeypatch):
    shutil.copytree(hub.home / "hub", tmp_path / "hub")
    monkeypatch.delitem(FILES, "/org/ended/resolve/main/generation_config.json")
    results = load_all(["org/ended"], tmp_path, hub.server_port)
    assert (results["org/ended"], results["warnings"]) == ("ab", {})


def test_the_format_comes_from_a_template_or_the_model_type(hub):
    assert hub.results["formats"] == {
        "org/ended": "glm",
        "org/both:text": "seed_oss",
        "org/both@old": "minimax_m2",
        "org/ranks": "harmony",
    }


def test_the_model_type_does_not_count_while_a_template_may_exist(hub, tmp_path):
    shutil.copytree(hub.home / "hub", tmp_path / "hub", ignore=shutil.ignore_patterns("*.jinja"))
    results = load_all(["org/ranks"], tmp_path, hub.server_port, HF_HUB_OFFLINE="1")
    assert (results["org/ranks"], results["formats"]) == ("rank<s>", {})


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
        *("chat_template.jinja", "chat_template.json", "tool_use.jinja"),
    }


def test_offline_mode_reads_only_the_cache(hub):
    before = len(hub.paths)
    results = load_all([*LOADS, "org/new"], hub.home, hub.server_port, HF_HUB_OFFLINE="1")
    assert "offline mode is on" in results.pop("org/new")
    assert {name: results[name] for name in LOADS} == LOADS
    assert results["eos_ids"]["org/ended"] == [1, 5, 6, 7]
    assert results["formats"] == hub.results["formats"]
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
@pytest.mark.parametrize(
    ("missing", "said"),
    [
        ("*config.json", "tokenizer_config.json and config.json and generation_config.json"),
        ("generation_config.json", "generation_config.json"),  # as AutoTokenizer leaves it
    ],
)
def test_a_cache_that_lacks_configs_loads_with_one_warning(hub, tmp_path, settings, missing, said):
    model = "hub/models--org--ended"
    configs = shutil.ignore_patterns(missing, ".no_exist")
    shutil.copytree(hub.home / model, tmp_path / model, ignore=configs)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        results = load_all(["org/ended"], tmp_path, deaf.getsockname()[1], **settings)
    assert results["org/ended"] == "ab"
    [warning] = results["warnings"]["org/ended"]
    assert f"without its {said}, " in warning and "end tokens listed there are unknown" in warning
    # This client retries every request, also the one for a file that is cached.
    always_retries = version("huggingface_hub").startswith("0.36.") and not settings
    assert bool(results["paused"]) == always_retries
