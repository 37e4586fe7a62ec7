"""The pieces that random output of a format is made of."""

import functools
import re

from formats.model_output import ENDS, SPELLINGS, TOKENS, Message
from formats.outcomes import NOW, TIDE

PIECE = re.compile(r"</?[^<>\n]*>|\[/?[A-Z_]+\]|\w+|.", re.DOTALL)
JSON = [*'{}[]":,\\ \n\t', "null", "None", "1e", "-", "\\u", "d83e", "'", '"arguments"', '"id"']


@functools.cache
def outputs_of(format):
    """Right outputs in each spelling, cut into tags, words and signs."""
    message = Message("Hm", "Ok", [TIDE, ("tide", {"note": "a", "list": [{"b": None}]}), NOW])
    return [
        PIECE.findall(model.write(each))
        for model in SPELLINGS.values()
        if model.format == format
        for each in (message, Message(calls=[TIDE]))
    ]


@functools.cache
def pieces_of(format):
    written = {piece for output in outputs_of(format) for piece in output}
    return sorted({*written, *TOKENS[format], *JSON} - {*ENDS[format]})


def damaged(format, below):
    """A right output with pieces lost, added and moved. `below(n)` is a number under n."""
    outputs, pieces = outputs_of(format), pieces_of(format)
    output = outputs[below(len(outputs))][: -1 if below(2) else None]
    for _ in range(below(6)):
        at, other = below(len(output) + 1), below(len(output) + 1)
        output[at : at + below(4)] = [
            [],
            [pieces[below(len(pieces))] for _ in range(1 + below(3))],
            output[other : other + below(20)],
        ][below(3)]
    return output[: len(output) if below(3) else below(len(output) + 1)]
