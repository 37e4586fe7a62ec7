"""Starts and ends replaying servers."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from tokenizers import AddedToken, Tokenizer

END = "<|im_end|>"
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
PARSERS = [
    "--reasoning-parser=qwen3",
    "--tool-call-parser=qwen3_coder",
    "--enable-auto-tool-choice",
]
DETOK_PARSER = ["--reasoning-parser=detok", "--tool-call-parser=detok", "--enable-auto-tool-choice"]
CALL = (
    "<tool_call>\n<function=weather>\n<parameter=city>\n%s\n</parameter>\n</function>\n</tool_call>"
)
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
        },
    }
]
FRONTENDS = {"stock": {}, "detok": {"DETOK_VLLM": "1"}, "rust": {"VLLM_USE_RUST_FRONTEND": "1"}}
# By default vLLM reports usage and probes an outside address.
PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
# In the manner of Qwen3.5's, which also opens the reasoning.
TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}\nCall them as <tool_call>\n"
    "<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call><|im_end|>\n"
    "{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)
_OPTIONS = [
    "--served-model-name=replay",
    "--host=127.0.0.1",
    "--distributed-executor-backend=vllm_replay.executor.ReplayExecutor",
    "--no-async-scheduling",
    "--enforce-eager",
    "--max-num-seqs=1024",
    "--max-num-batched-tokens=2097152",  # the replay needs each prompt in one step
    "--no-enable-prefix-caching",
    "--disable-uvicorn-access-log",
]
_START_SECONDS = 600


def write_model(folder: Path, tokenizer_file: Path, template: str | None = None) -> Tokenizer:
    """A model folder with no weights. Its tokenizer gets Qwen's markers if it lacks them."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.add_special_tokens(["<|im_start|>", END])
    tokenizer.add_tokens([AddedToken(marker, normalized=False) for marker in MARKERS])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": tokenizer.get_vocab_size(),
        "eos_token_id": tokenizer.token_to_id(END),
        "max_position_embeddings": 65536,
        "dtype": "float32",
        **{"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1},
    }
    settings = {"tokenizer_class": "TokenizersBackend", "eos_token": END}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({**settings, "chat_template": template or TEMPLATE})
    )
    return tokenizer


class Server:
    def __init__(self, model: Path, frontend: str, options: Sequence[str], scratch: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = scratch / f"{self.port}.log"
        switches = {name for variables in FRONTENDS.values() for name in variables}
        env = {name: value for name, value in os.environ.items() if name not in switches}
        env |= {**PRIVATE, **FRONTENDS[frontend], "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
        paths = [scratch, Path(__file__).parent.parent, env.get("PYTHONPATH")]
        env["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
        command = [sys.executable, "-Pm", "vllm.entrypoints.cli.main", "serve", str(model)]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, f"--port={self.port}", *_OPTIONS, *options],
                env=env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def frontend(self) -> psutil.Process:
        """The process that speaks HTTP, when there is only one."""
        main = psutil.Process(self.process.pid)
        return next((each for each in main.children() if each.name() == "vllm-rs"), main)

    def get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path, timeout=30) as response:
            return response.read().decode()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                self.get("/health")
                return
            time.sleep(0.3)
        raise RuntimeError(f"vLLM did not start:\n{self.log[-12000:]}")

    def end(self) -> None:
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # its session holds only what it started
        self.process.wait()


@contextlib.contextmanager
def serving(model: Path, *frontends: tuple[str, Sequence[str]]) -> Iterator[list[Server]]:
    """One server for each frontend, with its options, all started at once."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="detok-vllm-")))
        _register_platform(scratch)
        servers = []
        for frontend, options in frontends:
            servers.append(Server(model, frontend, options, scratch))
            stack.callback(servers[-1].end)
        for server in servers:
            server.wait_until_ready()
        yield servers


def _register_platform(folder: Path) -> None:
    """vLLM finds a platform only as the entry point of an installed package."""
    package = folder / "vllm_replay-0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm-replay\nVersion: 0\n")
    entry_point = "[vllm.platform_plugins]\nreplay = vllm_replay:platform\n"
    (package / "entry_points.txt").write_text(entry_point)
