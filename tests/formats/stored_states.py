"""Records a request's state after every id, and resumes such records.

`python -m formats.stored_states FILE`, in tests/, writes the fixture of a new state format.
A record has its own vocabulary, so it does not depend on the tests' helpers.
"""

import json
import lzma
import sys
from pathlib import Path

from formats.model_output import ENDS, SPELLINGS, Message, tool
from formats.stand_ins import stand_in

import detok

TYPES = {"port": "string", "days": "integer", "berths": "array", "note": ["string", "null"]}
TOOLS = [tool("tide", {key: {"type": kind} for key, kind in TYPES.items()}), tool("now", {})]
CALL = ("tide", {"port": '潮 "a"\n', "days": -12, "berths": [1.5, {"x": "b"}, True], "note": "nul"})


def vocab_of(record):
    pieces = [bytes([byte]) for byte in range(256)] + list(map(bytes.fromhex, record["pieces"]))
    return detok.Vocab(pieces, special_ids=record["special"])


def record_of(format, prompt, output, tools=TOOLS, tokens="special"):
    vocab, encode = stand_in(format, tokens)
    record = {"format": format, "tools": tools, "ids": encode(output), "states": [], "parts": []}
    record["pieces"] = [vocab.token_bytes(id).hex() for id in range(256, len(vocab))]
    record["special"] = [id for id in range(256, len(vocab)) if not vocab.decode([id])]
    request = detok.Detokenizer(vocab_of(record), encode(prompt), format=format, tools=tools)
    for id in record["ids"]:
        record["states"].append(request.state().hex())
        record["parts"].append(request.update_parts(id))
    record["parts"].append(request.update_parts([], "stop"))
    return record


def resumed(record):
    """For each state, the parts that were sent before it and those that follow it now."""
    vocab, options = vocab_of(record), {"format": record["format"], "tools": record["tools"]}
    for at, state in enumerate(record["states"]):
        request = detok.Detokenizer(vocab, resume=bytes.fromhex(state), **options)
        sent = [part for parts in record["parts"][:at] for part in parts]
        yield sent + request.update_parts(record["ids"][at:], "stop")


def load(path):
    return json.loads(lzma.decompress(path.read_bytes()))


def records():
    for name in ENDS:
        model = SPELLINGS[name]
        calls = [CALL] if model.one_call else [CALL, ("now", {})]
        message = Message("Hm.\n\nSo.", "" if model.one_call else "Ok.", calls)
        for tokens in ["special", "absent"][: 1 + (name in ("hermes", "harmony"))]:
            record = record_of(model.format, model.prompt, model.write(message), tokens=tokens)
            yield {"name": f"{name}-{tokens}"} | record
    for case in json.loads((Path(__file__).parents[1] / "data/format-cases.json").read_bytes()):
        tools = [tool(name, schema["properties"]) for name, schema in case["tools"].items()]
        record = record_of(case["format"], case["prompt"], case["output"], tools)
        yield {"name": case["kind"]} | record


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(lzma.compress(json.dumps(list(records())).encode()))
