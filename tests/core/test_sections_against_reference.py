"""Sections against the naive reference, after every update, and against the stored cases."""

import itertools
import json
from pathlib import Path

import pytest
from marked_requests import (
    KINDS,
    make_vocab,
    seeded,
    some_request,
    some_updates,
    tiny_tokens,
    tiny_vocab,
)
from reference import MARK
from section_reference import Request, joined

import detok

# Written by a language model, from the rules.
CASES = json.loads((Path(__file__).parents[1] / "data" / "section-cases.json").read_text("utf-8"))
COMPARED = ["finish_reason", "stop_reason", "num_tokens", "section", "section_tokens", "holds_text"]


def content_of(parts):
    return "".join(text for section, _, text in parts if section == "content")


def every_grouping(ids):
    for is_cut in itertools.product([False, True], repeat=len(ids) - 1):
        cuts = [at for at, cut in enumerate(is_cut, 1) if cut]
        yield [ids[start:end] for start, end in itertools.pairwise([0, *cuts, len(ids)])]


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_a_stored_case_holds_in_every_grouping(case, kind, skip):
    texts = sorted({*case["special"], *case["prompt"], *case["output"]})
    prompt, ids, special = (
        [*map(texts.index, case[key])] for key in ("prompt", "output", "special")
    )
    vocab = make_vocab(kind, [text.encode() for text in texts], special)
    expected = [tuple(part) for part in case["parts"]]
    if not skip and case["output"][-1] == "</s>":
        expected = joined([*expected, (*expected[-1][:2], "</s>")])
    if kind == "decode only" and "spelled out" in case["why"]:
        expected = [("tool_call", 0, '{"s": "'), ("content", 0, '"}' + "</tool_call>" * (not skip))]
    for updates in itertools.islice(every_grouping(ids), None, None, 1 if kind == "table" else 7):
        request = detok.Detokenizer(vocab, prompt, skip_special_tokens=skip, **case["options"])
        parts = [part for update in updates for part in request.update_parts(update)]
        assert joined(parts + request.update_parts([], "length")) == expected
        assert request.stop_reason == case["stop_reason"]


def check(kind, prompt, updates, options):
    expected = Request(tiny_tokens(kind), prompt, **options)
    request, plain, evented = (
        detok.Detokenizer(tiny_vocab(kind), prompt, **options) for _ in "abc"
    )
    deltas = detok.text_deltas(evented, itertools.starmap(detok.EngineUpdate, updates))
    data = b"".join(tiny_tokens(kind).bytes_of(id) for ids, _ in updates for id in ids)
    # A window cannot tell when a U+FFFD is final, so what comes after one may come an id later.
    on_time = kind == "table" or MARK not in data.decode(errors="replace")
    sent = []
    assert request.section == expected.section
    for ids, reason in updates:
        delta = None if request.finished else next(deltas)
        parts = request.update_parts(ids, reason)
        assert parts == joined(parts)
        assert plain.update(ids, reason) == content_of(parts)
        assert delta is None or (delta.parts, delta.text) == (parts, content_of(parts))
        assert sum(request.section_tokens.values()) == request.num_tokens
        sent += parts
        expected.update(ids, reason)
        if on_time:
            assert joined(sent) == expected.parts
            for name in COMPARED:
                assert getattr(request, name) == getattr(expected, name), name
    if not options["stop"]:
        assert joined(sent) == expected.parts
    return expected


@pytest.mark.parametrize("kind", KINDS)
def test_generated_requests_match_the_reference(kind):
    outcomes = []
    for rng in seeded(20 if kind == "table" else 6):
        prompt, ids, options = some_request(rng)
        updates = some_updates(rng, ids)
        try:
            outcomes.append(check(kind, prompt, updates, options))
        except AssertionError as error:
            error.add_note(f"check({kind!r}, {prompt}, {updates}, {options})")
            raise
    assert sum(len(each.ended) > 1 for each in outcomes) > len(outcomes) / 10
    assert sum(each.fired for each in outcomes) > len(outcomes) / 20
