"""A request that is copied, or stored and resumed, goes on exactly as the first would have."""

import copy
import multiprocessing
import pickle
import zlib
from concurrent.futures import ProcessPoolExecutor

import pytest
from both_kernels import KERNELS, NAMES, groupings, id_lists, vocab_of
from hypothesis import given, settings
from hypothesis import strategies as st
from marked_requests import (
    KINDS,
    PIECES,
    id_of,
    make_vocab,
    seeded,
    some_request,
    some_updates,
    standing,
    tiny_vocab,
)
from test_cleanup import TOKENS
from test_cleanup import VOCAB as CLEANING

import detok
from detok._spec import WindowSpec

OPTIONS = {
    "sections": {"reasoning": ("[A]", "[B]<[A]"), "tool_call": ("<b", None)},
    "stop": ["a<a", "é"],
    "stop_in": ["content", "reasoning"],
}
BUSY = [*map(id_of, ["b", "[A]", "b", "a", "[B]", "<"])]  # with a stop and a marker both begun


def busy_request(kind="table", **options):
    request = detok.Detokenizer(tiny_vocab(kind), **(OPTIONS | options))
    request.update(BUSY)
    return request


def mended(data):
    return data[:-4] + zlib.crc32(data[:-4]).to_bytes(4, "big")


def last_delta(request, ids, reason):
    update = detok.EngineUpdate(ids, reason)
    return next(detok.text_deltas(request, [update], offsets=True))


def check_moves(vocab, prompt, updates, options):
    """Before each update one twin is resumed and one is copied. What they leave is disturbed."""
    unmoved, resumed, copied = (detok.Detokenizer(vocab, prompt, **options) for _ in "abc")
    for number, (ids, reason) in enumerate([*updates, ([0], None)]):
        left = resumed, copied
        data = resumed.state()
        resumed, copied = detok.Detokenizer(vocab, resume=data, **options), copy.copy(copied)
        assert len(data) <= 512 or vocab.kernel == "window"
        for request in left:
            request.update([*ids, *ids], "abort")
        assert standing(resumed) == standing(copied) == standing(unmoved)
        step = last_delta if number % 3 == 2 else detok.Detokenizer.update_parts
        assert step(resumed, ids, reason) == step(copied, ids, reason) == step(unmoved, ids, reason)


@pytest.mark.parametrize("kind", KINDS)
def test_generated_requests_move_after_every_update(kind):
    for rng in seeded(2 if kind == "table" else 0.6):
        prompt, ids, options = some_request(rng, with_sections=rng.random() < 0.6)
        if "sections" not in options and rng.random() < 0.5:
            options["stop_after"] = rng.choice(["a", "[A]", "ab", id_of("b")])
        prompt += [id_of(b"\xe9"), id_of(b"\x9b")][: max(rng.randint(-6, 2), 0)]
        check_moves(tiny_vocab(kind), prompt, some_updates(rng, ids), options)


class Cleaning:
    decode = staticmethod(CLEANING.decode)


@pytest.mark.parametrize("kernel", KERNELS)
def test_text_held_by_the_clean_up_moves(kernel):
    vocab = CLEANING if kernel == "table" else detok.load(Cleaning())
    choices = [*range(len(TOKENS)), *[0, 1, 14] * 4]
    for rng in seeded(0.6):
        prompt, ids = (rng.choices(choices, k=rng.randint(0, most)) for most in (4, 20))
        options = rng.choice([{}, {"stop": " 'x"}, {"sections": {"quote": ("'", ".")}}])
        check_moves(vocab, prompt, some_updates(rng, ids), options)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=settings.default.max_examples // 8)
@given(data=st.data(), skip=st.booleans())
def test_requests_on_real_vocabularies_move(name, kernel, data, skip):
    prompt, ids = data.draw(id_lists(name, 2)), data.draw(id_lists(name))
    updates = [(update, None) for update in data.draw(groupings(ids))] + [([], "length")]
    options = {"skip_special_tokens": skip, "stop": ["tide!", "雲雲"]}
    check_moves(vocab_of(name, kernel), prompt, updates, options)


def move_and_update(vocab, data, id):
    request = detok.Detokenizer(vocab, resume=data, **OPTIONS)
    return request.update_parts(id), standing(request), request.state()


def test_a_request_moves_between_two_processes_after_every_update():
    output = [
        *BUSY,
        *map(id_of, ["[A]", "\n", b"\xe9", b"\x9b", b"\xb2<", "b", "é", "<", "b", "a"]),
    ]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        for vocab in map(tiny_vocab, KERNELS):
            unmoved = detok.Detokenizer(vocab, **OPTIONS)
            data = unmoved.state()
            for number, id in enumerate(output):
                worker = [first, second][number % 2]
                *seen, data = worker.submit(move_and_update, vocab, data, id).result()
                assert seen == [unmoved.update_parts(id), standing(unmoved)]
            assert unmoved.section_tokens == {"content": 7, "reasoning": 5, "tool_call": 4}


def test_stops_in_a_set_resume_whatever_its_order():
    """A set's order depends on the process. Here it is changed by the set's history."""
    stops = [f"a{letter}" for letter in "bcdefghijklmnop"]
    grown = {*stops, *map(str, range(1000))}
    grown.difference_update(map(str, range(1000)))
    request = detok.Detokenizer(tiny_vocab(), stop=set(stops))
    assert request.update(id_of("a")) == ""
    for stop in (grown, frozenset(stops), stops):
        resumed = detok.Detokenizer(tiny_vocab(), resume=request.state(), stop=stop)
        assert (resumed.update(id_of("b")), resumed.stop_reason) == ("", "ab")


def test_a_state_is_at_most_512_bytes_and_the_held_text():
    sections = {f"s{number}": ("<" + "a" * number + "b", "é") for number in range(64)}
    options = {"sections": sections, "stop": "雲" * 5000 + "!", "stop_token_ids": range(99, 9999)}
    request = detok.Detokenizer(tiny_vocab(), **options)
    for number in range(64):
        request.update([*map(id_of, ["<", *"a" * number, "b", *"a" * 150, "é"])] * 2)
    assert len(request.state()) <= 512
    request.update([id_of("雲")] * 5000)
    assert len(request.state()) <= 512 + len(request.finish().encode()) == 512 + 15_000


@pytest.mark.parametrize("reason", [-5, 2**70, "[END]", "é"])
def test_a_finished_request_keeps_its_stop_reason(reason):
    options = {"stop": ["[END]", "é"], "stop_token_ids": [-5, 2**70]}
    request = detok.Detokenizer(tiny_vocab(), **options)
    request.update(id_of(reason) if isinstance(reason, str) else reason)
    resumed = detok.Detokenizer(tiny_vocab(), resume=request.state(), **options)
    assert (resumed.stop_reason, resumed.update(BUSY), resumed.num_tokens) == (reason, "", 1)


@pytest.mark.parametrize("form", [bytearray, memoryview])
def test_the_data_and_the_options_may_be_spelled_another_way(form):
    request = busy_request(stop_token_ids=[30, 20], keep_special=["[END]"])
    options = {
        "sections": {name: list(pair) for name, pair in OPTIONS["sections"].items()},
        "stop": tuple(OPTIONS["stop"]),
        "stop_in": ("reasoning", "content"),
        "stop_token_ids": [20, 30, 20],
        "keep_special": [id_of("[END]")],
    }
    vocab = pickle.loads(pickle.dumps(tiny_vocab()))
    resumed = detok.Detokenizer(vocab, resume=form(request.state()), **options)
    assert standing(resumed) == standing(copy.deepcopy(request)) == standing(request)


@pytest.mark.parametrize(
    "change",
    [
        {"skip_special_tokens": False},
        {"keep_special": ["[A]"]},
        {"stop": ["é", "a<a"]},
        {"stop_token_ids": [2]},
        {"include_stop_str_in_output": True},
        {"min_tokens": 1},
        {"sections": OPTIONS["sections"] | {"tool_call": ("<a", None)}},
        {"sections": OPTIONS["sections"] | {"tool_call": ("<b", "<b")}},
        {"sections": dict(reversed(OPTIONS["sections"].items()))},
        {"start_in": "content"},
        {"stop_in": "content"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_option_is_named(change):
    with pytest.raises(ValueError, match=f"other options: {next(iter(change))}$"):
        detok.Detokenizer(tiny_vocab(), resume=busy_request().state(), **(OPTIONS | change))


@pytest.mark.parametrize(("most", "consumed"), [(None, 9), (8, 8), (2, 6)])
def test_a_resumed_request_may_have_another_max_tokens(most, consumed):
    data = busy_request(max_tokens=7).state()
    request = detok.Detokenizer(tiny_vocab(), resume=data, max_tokens=most, **OPTIONS)
    request.update([id_of("b")] * 3)
    assert (request.num_tokens, request.finish_reason) == (consumed, most and "length")


def test_another_stop_after_is_named():
    data = detok.Detokenizer(tiny_vocab(), stop="a", stop_after=1).state()
    with pytest.raises(ValueError, match=r"other options: stop_after$"):
        detok.Detokenizer(tiny_vocab(), resume=data, stop="a", stop_after="1")


@pytest.mark.parametrize("kernel", KERNELS)
def test_another_vocabulary_is_refused(kernel):
    data = detok.Detokenizer(tiny_vocab(kernel)).state()
    for other in [
        make_vocab(kernel, [*PIECES[:-2], b"x", None], [0, 1, 2]),
        make_vocab(kernel, [*PIECES, b"x"], [0, 1, 2]),
        make_vocab(kernel, PIECES, [0, 1]),
        tiny_vocab("window" if kernel == "table" else "table"),
    ]:
        with pytest.raises(ValueError, match="another vocabulary"):
            detok.Detokenizer(other, resume=data)


@pytest.mark.parametrize("kernel", KERNELS)
def test_any_damage_is_noticed(kernel):
    data = busy_request(kernel).state()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
            with pytest.raises(ValueError, match="damaged"):
                detok.Detokenizer(tiny_vocab(kernel), resume=damaged, **OPTIONS)
    with pytest.raises(ValueError, match="damaged"):
        detok.Detokenizer(tiny_vocab(kernel), resume=mended(data + b"\0"), **OPTIONS)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_forged_state_is_refused_or_harmless(kernel):
    hole = id_of(None)

    def decode(ids, skip_special_tokens):
        assert all(0 <= id < hole for id in ids)
        return tiny_vocab().decode(ids, skip_special_tokens)

    window = WindowSpec(decode, len(PIECES), frozenset([hole]), {0: "[A]", 1: "[B]"})
    vocab = tiny_vocab() if kernel == "table" else detok.Vocab(window)
    request = detok.Detokenizer(vocab, **OPTIONS)
    request.update([*BUSY, id_of(b"\xe9"), id_of(b"")])
    data, accepted = request.state(), 0
    for at in range(50, len(data) - 4):
        for byte in (0, 1, 2, 3, 9, hole, hole + 1, 0x7F, 0xFF):
            forged = mended(data[:at] + bytes([byte]) + data[at + 1 :])
            try:
                request = detok.Detokenizer(vocab, resume=forged, **OPTIONS)
            except ValueError:
                continue
            accepted += 1
            parts = request.update_parts(id_of(b"\x9b")) + request.update_parts(BUSY, "length")
            assert all(part.text.encode() for part in parts)
            assert sum(request.section_tokens.values()) == request.num_tokens
    assert accepted > 20


def test_other_mistakes_are_named():
    data = detok.Detokenizer(tiny_vocab()).state()
    with pytest.raises(ValueError, match="upgrade"):
        detok.Detokenizer(tiny_vocab(), resume=mended(data[:5] + b"\x63" + data[6:]))
    with pytest.raises(ValueError, match="prompt"):
        detok.Detokenizer(tiny_vocab(), [1], resume=data)
    with pytest.raises(TypeError, match="resume"):
        detok.Detokenizer(tiny_vocab(), resume=data.hex())


def test_a_request_that_finished_in_a_marker_moves_again():
    options = {"sections": {"r": ("[A]x", None), "s": ("ab", None)}, "stop": "a"}
    request = detok.Detokenizer(tiny_vocab(), **options)
    request.update([id_of("a"), id_of("[A]")])
    for _ in range(2):
        request = detok.Detokenizer(tiny_vocab(), resume=request.state(), **options)
        assert (request.stop_reason, request.num_tokens) == ("a", 2)


def test_a_request_that_starts_in_a_call_moves_and_has_stops():
    vocab = detok.Vocab([bytes([byte]) for byte in range(256)])
    options = {"format": "hermes", "tools": [{"name": "f"}], "stop": "END"}
    request = detok.Detokenizer(vocab, b"<tool_call>", **options)
    for each in (detok.Detokenizer(vocab, resume=request.state(), **options), request):
        assert (each.update(b"Hi END more"), each.stop_reason) == ("Hi ", "END")
