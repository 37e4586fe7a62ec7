"""Fuzzes the readers of calls, with damaged output and with damaged states."""

import sys
import zlib
from pathlib import Path

import atheris

sys.path.append(str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["detok"]):
    import detok

from formats.any_output import damaged
from formats.model_output import SPELLINGS, tool
from formats.outcomes import TOOLS, read_ids
from formats.stand_ins import stand_in

HEADER_BYTES = 62  # damage in these is refused before any field is read
TYPED = [tool("tide", {"port": {"type": ["string", "null"]}, "list": {"type": "array"}})]


@atheris.instrument_func
def fuzz(data):
    take = atheris.FuzzedDataProvider(data)
    pick = take.PickValueInList

    def below(limit):
        return take.ConsumeIntInRange(0, limit - 1)

    model = pick(list(SPELLINGS.values()))
    format = model.format
    vocab, encode = stand_in(format, pick(["special", "added", "absent"]))
    prompt, finish = encode(pick([model.prompt, ""])), pick(["stop", "length"])
    options = {"format": format, "tools": pick([TOOLS, TYPED]), "stop": pick([(), ["\nk", "est"]])}
    options["stop_in"] = pick(["content", ["reasoning", "tool_call"]])
    ids = encode("".join(damaged(format, below)))
    if not below(4):  # the prompt ends inside the turn
        at = below(len(ids) + 1)
        prompt, ids = prompt + ids[:at], ids[at:]
    at = below(len(ids) + 1)
    if below(2):
        ids[at:at] = take.ConsumeBytes(40)
        read_ids(vocab, ids, prompt, finish, moves=False, **options)
        return

    request = detok.Detokenizer(vocab, prompt, **options)
    request.update(ids[:at])
    state = request.state()[:-4]
    for _ in range(1 + below(3)):
        where = HEADER_BYTES + below(len(state) - HEADER_BYTES + 1)
        if below(4):  # most fields are one small number, and other damage shifts all that follow
            state = state[:where] + bytes([below(pick([2, 5, 20, 256]))]) + state[where + 1 :]
        else:
            state = state[:where] + take.ConsumeBytes(below(10)) + state[where + below(10) :]
    state += zlib.crc32(state).to_bytes(4, "big")
    try:
        request = detok.Detokenizer(vocab, resume=state, **options)
    except ValueError as error:
        assert "damaged: " in str(error)
        return
    parts = request.update_parts(ids[at:])
    assert request.state()
    for part in parts + request.update_parts([], finish):
        # A str that was built from broken UTF-8 does not come back equal.
        assert part.text.encode(errors="surrogatepass").decode(errors="surrogatepass") == part.text


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
