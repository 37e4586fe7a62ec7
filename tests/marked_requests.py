"""A tiny vocabulary in which markers and stops collide often, and generated requests on it."""

import functools
import random

from both_kernels import BytesDecoder
from hypothesis import settings
from section_reference import Tokens

import detok
from detok._spec import TableSpec, WindowSpec

# A window may know its special tokens, only the names of its added ones, or nothing.
KINDS = ["table", "window", "window with names", "decode only"]
SPECIAL, ADDED = ["[A]", "[B]", "[END]"], ["{C}", "{D}"]
WORDS = ["a", "b", "<", "\n", " ", "é", "雲", "ab", "a<", "<b", "b\n", "\n\n", "\na", "<a<b\n\nab"]
SPELLING = ["[", "A]", "{C", "}"]
BYTES = [b"\xe9", b"\x9b", b"\xb2", b"\xb2<", b"a\xe9\x9b", b"\xff"]
PIECES = [*(text.encode() for text in SPECIAL + ADDED + WORDS + SPELLING), *BYTES, b"", None]
NAMES = ["reasoning", "tool_call", "content"]


def id_of(piece):
    return PIECES.index(piece.encode() if isinstance(piece, str) else piece)


def make_vocab(kind, pieces, special_ids, added_ids=()):
    special = {id: pieces[id].decode() for id in special_ids}
    added = {id: pieces[id].decode() for id in added_ids}
    source = BytesDecoder(pieces, special_ids)
    if kind == "table":
        return detok.Vocab(TableSpec(pieces, special, added_texts=added))
    if kind == "window":
        return detok.Vocab(
            WindowSpec(source.decode, len(pieces), special_texts=special, added_texts=added)
        )
    if kind == "window with names":
        return detok.Vocab(WindowSpec(source.decode, len(pieces), added_texts=special | added))
    return detok.load(source)


@functools.cache
def tiny_vocab(kind="table"):
    return make_vocab(kind, PIECES, [*map(id_of, SPECIAL)], [*map(id_of, ADDED)])


def tiny_tokens(kind):
    added = {} if kind == "decode only" else {text: id_of(text) for text in SPECIAL + ADDED}
    return Tokens(PIECES, {*map(id_of, SPECIAL)}, added)


def standing(request):
    """All that a request tells of itself."""
    return {
        name: getattr(request, name)
        for name in (
            *("finished", "finish_reason", "stop_reason", "num_tokens", "unknown_ids"),
            *("section", "section_tokens", "holds_text"),
        )
    }


def seeded(share):
    """Seeded generators: `share` of them for each example that the hypothesis profile asks for.

    They are far quicker than hypothesis at drawing a whole request.
    """
    return map(random.Random, range(int(share * settings.default.max_examples)))


def some_ids(rng, phrases, most, broken):
    """Whole, cut and spelled-out phrases, among single tokens."""
    ids = []
    for _ in range(rng.randint(0, most)):
        roll = rng.random()
        if roll < 0.5 and phrases:
            units = rng.choice(phrases)
            units = units[: rng.randint(1, len(units))] if roll < 0.15 else units
        else:
            units = [rng.choice(SPECIAL + ADDED + WORDS * 2 + [b"", None] + BYTES * broken)]
        for unit in units:
            split = {"[A]": ["[", "A]"], "{C}": ["{C", "}"], "雲": BYTES[:3]}.get(unit)
            ids += map(id_of, split if split and rng.random() < 0.3 else [unit])
            ids += [rng.choice([id_of("[END]"), -1, 2**70])] if rng.random() < 0.04 else []
    return ids


def some_request(rng, with_sections=True):
    """A prompt, the output's ids, and options under which much happens in it."""

    def phrase(units):
        return rng.choices(units, k=rng.choice([1, 1, 2, 2, 3, 4]))

    def marker():
        phrases.append(phrase([*SPECIAL[:2], *ADDED, *WORDS[:7]]))
        return id_of(phrases[-1][0]) if rng.random() < 0.1 else "".join(phrases[-1])

    phrases, options = [], {}
    if with_sections:
        names = rng.sample(NAMES, rng.randint(1, 3))
        options["sections"] = {
            name: (marker(), marker() if name != "content" and rng.random() < 0.8 else None)
            for name in names
        }
        if rng.random() < 0.2:
            options["start_in"] = rng.choice(["content", *names])
        if rng.random() < 0.5:
            options["stop_in"] = rng.sample(["content", *names], rng.randint(0, len(names) + 1))
    prompt = some_ids(rng, phrases, 3, False) + [id_of(" "), id_of("\n")][: rng.randint(-2, 2)]
    stops = [phrase([*WORDS[:7] * 2, *SPECIAL, "{C}"]) for _ in range(rng.randint(0, 3))]
    ids = some_ids(rng, phrases + stops[:1], 14, rng.random() < 0.3)
    sometimes = {
        "skip_special_tokens": False,
        "keep_special": [id_of(rng.choice(SPECIAL))],
        "include_stop_str_in_output": True,
        "stop_token_ids": rng.sample(ids, min(len(ids), 1)),
        "min_tokens": rng.randint(0, len(ids)),
        "max_tokens": rng.randint(0, len(ids) + 1),
    }
    options |= {name: value for name, value in sometimes.items() if rng.random() < 0.22}
    return prompt, ids, options | {"stop": [*map("".join, stops)]}


def some_updates(rng, ids):
    """`ids` as updates, each with its finish reason. Some are empty, but never the last."""
    cuts = sorted(rng.choices(range(max(len(ids), 1)), k=rng.randint(0, len(ids))))
    cuts = range(1, len(ids)) if rng.random() < 0.5 else cuts
    *earlier, last = (ids[a:b] for a, b in zip([0, *cuts], [*cuts, len(ids)], strict=True))
    return [
        *((update, None) for update in earlier),
        (last, rng.choice(["length", "stop", "abort"])),
    ]
