"""`Detokenizer`: finishing, stops, and what it refuses."""

import itertools

import pytest
from both_kernels import END, KERNELS, THINK, WORD, small_vocab
from hypothesis import given
from hypothesis import strategies as st
from reference import first_match, held_length

import detok
from detok._spec import TableSpec


@pytest.fixture(params=KERNELS)
def make(request):
    return lambda *prompt, **options: detok.Detokenizer(
        small_vocab(request.param), *prompt, **options
    )


def ids(text):
    return list(text.encode())


def status(request):
    return request.finished, request.finish_reason, request.stop_reason, request.num_tokens


def test_only_what_may_become_a_stop_is_held(make):
    request = make(stop=["abc", "bd"])
    assert [request.update(id) for id in ids("xabaab")] == ["x", "", "", "ab", "a", ""]
    assert status(request) == (False, None, None, 6)
    assert request.finish("abort") == "ab"
    assert status(request) == (True, "abort", None, 6)


def test_nothing_is_held_when_the_stop_is_included(make):
    request = make(stop="abc", include_stop_str_in_output=True)
    assert [request.update(ids("ab")), request.update(ids("cd"))] == ["ab", "c"]


def test_a_stop_wins_over_length_in_the_same_update(make):
    request = make(stop="b")
    assert request.update(ids("abc"), "length") == "a"
    assert status(request) == (True, "stop", "b", 2)


@pytest.mark.parametrize("stops", [["ab", "b"], ["b", "ab"]])
def test_stops_that_end_together_go_by_list_order(make, stops):
    request = make(stop=stops)
    assert request.update(ids("xab")) + stops[0] == "xab"
    assert request.stop_reason == stops[0]


@pytest.mark.parametrize(("include", "text"), [(False, "a"), (True, "a word")])
def test_the_engines_stop_token_is_the_last_id(make, include, text):
    options = {"stop": "or", "stop_token_ids": [WORD], "min_tokens": 5}
    request = make(include_stop_str_in_output=include, **options)
    assert request.update([*ids("a"), WORD], finish_reason="stop") == text
    assert status(request) == (True, "stop", WORD, 2)


def test_a_last_id_that_is_no_end_token_keeps_its_text(make):
    request = make()
    assert request.update([*ids("a"), WORD], finish_reason="stop") == "a word"
    assert status(request) == (True, "stop", None, 2)


def test_a_stop_string_fires_in_such_a_last_id(make):
    request = make(stop="or")
    assert request.update([*ids("a"), WORD], finish_reason="stop") == "a w"
    assert status(request) == (True, "stop", "or", 2)


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize("last", [1, 2], ids=["special", "in eos_ids"])
def test_a_last_id_that_is_special_or_ends_a_turn_is_hidden(skip, last):
    vocab = detok.Vocab(TableSpec([b"a", b"<s>", b"<eos>"], {1: "<s>"}, eos_ids=[2]))
    request = detok.Detokenizer(vocab, skip_special_tokens=skip)
    assert request.update([0, last], "stop") == "a"
    assert status(request) == (True, "stop", last, 2)


def test_a_stop_from_the_engine_may_come_with_no_id(make):
    request = make(stop="ab")
    assert [request.update(ids("a")), request.finish("stop")] == ["", "a"]
    assert status(request) == (True, "stop", None, 1)


def test_the_mark_for_a_cut_character_is_searched_too(make):
    request = make(stop="a\ufffd")
    assert request.update([*ids("xa"), 0xE4], "length") == "x"
    assert status(request) == (True, "stop", "a\ufffd", 3)


def test_a_finished_request_changes_no_more(make):
    request = make(stop_token_ids={END})
    request.update([END, -1])
    assert [request.update([WORD, -1]), request.update(WORD), request.finish()] == ["", "", ""]
    assert (*status(request), request.unknown_ids) == (True, "stop", END, 1, 0)


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize("marker", ["</think>", THINK])
def test_stops_wait_for_the_marker(make, marker, skip):
    request = make([THINK], stop="\nQ:", stop_after=marker, skip_special_tokens=skip)
    assert request.update(ids("hm\nQ: so\nQ")) == "hm\nQ: so\nQ"
    assert request.update([THINK, *ids(": yes\n")]) == ("" if skip else "</think>") + ": yes"
    assert request.update(ids("Q: no")) == ""
    assert request.stop_reason == "\nQ:"


def test_a_stop_that_overlaps_the_marker_does_not_count(make):
    request = make(stop=["k>", ">!", "or"], stop_after="</think> w")
    assert request.update([*ids("</think>"), WORD]) == "</think> w"
    assert request.stop_reason == "or"


def test_the_marker_may_be_the_stop_itself(make):
    assert make(stop="--", stop_after="--").update(ids("a---b--c")) == "a---b"
    for marker in ("<end>", END):
        assert make(stop="<end>", stop_after=marker).update([END, WORD, END, WORD]) == " word"


def test_stop_tokens_do_not_wait_for_the_marker(make):
    request = make(stop="x", stop_token_ids=[END], stop_after="</think>")
    assert request.update([*ids("x"), END, WORD]) == "x"
    assert request.stop_reason == END


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stop": ""}, ValueError, "empty"),
        ({"stop": ["a", ""]}, ValueError, "empty"),
        ({"stop": ["a\ud800"]}, ValueError, r"ud800.*surrogate"),
        ({"stop": "é" * (2**19 + 1)}, ValueError, "1 MiB"),
        ({"stop": ["a" * 2**19] * 3}, ValueError, "1 MiB"),
        ({"stop": itertools.repeat("a")}, ValueError, "1 MiB"),
        ({"stop": b"a"}, TypeError, "b'a'"),
        ({"stop": 5}, TypeError, "5"),
        ({"stop": ["a", None]}, TypeError, "None"),
        ({"stop_token_ids": ["a"]}, TypeError, "'a'"),
        ({"stop_token_ids": 5}, TypeError, "5"),
        ({"min_tokens": -3}, ValueError, "-3"),
        ({"min_tokens": 1.5}, TypeError, "1.5"),
        ({"stop_after": ""}, ValueError, "empty"),
        ({"stop_after": ["a"]}, TypeError, "'a'"),
        ({"skip_special_tokens": "no"}, TypeError, "'no'"),
        ({"include_stop_str_in_output": None}, TypeError, "None"),
        ({"prompt_ids": "text"}, TypeError, "'text'"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        detok.Detokenizer(small_vocab(), **options)


def test_options_at_their_limits_are_taken(make):
    request = make(stop=["ab" * 2**18, "b" * 2**19], min_tokens=10**30, stop_token_ids=None)
    assert request.update(ids("xaba")) == "x"


@pytest.mark.parametrize(("reason", "error"), [("eos", ValueError), (1, TypeError)])
def test_a_bad_finish_reason_refuses_the_update(make, reason, error):
    request = make()
    with pytest.raises(error, match=repr(reason)):
        request.update([WORD], reason)
    assert status(request) == (False, None, None, 0)


# Few letters make stops overlap; the long stop of many letters leaves few nodes a full row.
LETTERS = st.text("abé雲", min_size=1, max_size=12)
MANY_LETTERS = "".join(map(chr, range(0x21, 0x7F))) + "".join(map(chr, range(0x400, 0x440)))


@given(st.lists(LETTERS, min_size=1, max_size=30), st.lists(LETTERS), st.integers(0, 60))
def test_the_matcher_agrees_with_a_plain_search(stops, pieces, floor):
    stops.append(MANY_LETTERS)
    request = detok.Detokenizer(small_vocab(), stop=stops, min_tokens=floor)
    text = sent = ""
    for letter in "".join(pieces + [stop[:-1] for stop in stops]):
        text += letter
        sent += request.update(ids(letter))
        match = len(ids(text)) > floor and first_match(text, stops, len(text) - 1, 0)
        if match:
            assert (sent + match[0], request.stop_reason) == (text, match[0])
            break
        assert sent == text[: len(text) - held_length(text, stops)]
    else:
        assert not request.finished


def test_finish_needs_a_reason():
    request = detok.Detokenizer(small_vocab())
    with pytest.raises(TypeError, match="None"):
        request.finish(None)
    assert not request.finished
