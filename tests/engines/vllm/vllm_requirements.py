"""Prints what the installed vLLM requires, less the packages that only a real model needs."""

import re
from importlib.metadata import requires

FOR_A_MODEL = re.compile(
    r"cuda|cu\d\d|nvidia|nvtx|nvvideo|flash|kernels|triton|tilelang|tvm|numba|tokenspeed"
    r"|torch(audio|vision|codec)|fastsafetensors|instanttensor|extra ==",
    re.IGNORECASE,
)

print("\n".join(each for each in requires("vllm") if not FOR_A_MODEL.search(each)))
