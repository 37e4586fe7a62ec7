"""Sections, `keep_special`, `max_tokens` and `holds_text`: the fine points, one by one."""

import pickle
from types import MappingProxyType

import numpy as np
import pytest
from marked_requests import KINDS, id_of, make_vocab, tiny_vocab

import detok
from detok import Part

THINKING = {"reasoning": ("[A]", "[B]")}


@pytest.fixture(params=KINDS)
def new(request):
    def make(*prompt, sections=THINKING, **options):
        vocab = tiny_vocab(request.param)
        return detok.Detokenizer(vocab, ids(*prompt), sections=sections, **options)

    return make


def ids(*pieces):
    return [*map(id_of, pieces)]


def test_a_part_is_a_named_tuple_that_pickles(new):
    (part,) = new().update_parts(ids("[A]", "a"))
    assert (type(part), part._asdict()) == (
        Part,
        {"section": "reasoning", "number": 0, "text": "a"},
    )
    assert pickle.loads(pickle.dumps(part)) == part


@pytest.mark.parametrize("sections", [None, {}])
def test_with_no_sections_all_is_content(new, sections):
    request = new(sections=sections)
    assert request.update_parts(ids("a", "[A]", "b")) == [Part("content", 0, "ab")]
    assert request.update_parts(ids("[A]")) == []
    assert (request.section, request.section_tokens) == ("content", {"content": 4})
    assert [delta.parts for delta in detok.text_deltas(request, [ids("a")])] == [None, None]


def test_a_part_hashes_as_the_tuple_that_it_equals(new):
    assert new().update_parts(ids("a"))[0] in {("content", 0, "a")}


def test_only_newlines_are_dropped_and_markers_see_them_first(new):
    assert new().update_parts(ids("[A]", "\n\n", " ", "\n")) == [("reasoning", 0, " \n")]
    request = new(sections={"reasoning": ("[A]", "\n[B]")})
    assert request.update_parts(ids("[A]", "\n\n", "[B]", "\na")) == [("content", 0, "a")]


def test_a_skipped_token_breaks_a_marker_only_if_a_marker_names_it(new):
    sections = {"reasoning": ("ab", None), "tool_call": ("[A]<", None)}
    assert new(sections=sections).update_parts(ids("a", "[B]", "b", "é")) == [("reasoning", 0, "é")]
    assert new(sections=sections).update(ids("a", "[A]", "b")) == "ab"


def test_a_cut_character_stays_before_a_marker_token(new):
    parts = new().update_parts(ids(b"\xe9", b"\x9b", "[A]", b"\xb2", "a"))
    assert parts == [("content", 0, "\ufffd"), ("reasoning", 0, "\ufffda")]


@pytest.mark.parametrize("shown", [True, False])
def test_a_stop_token_that_is_a_marker_closes_its_section_unseen(new, shown):
    options = {"skip_special_tokens": not shown, "include_stop_str_in_output": shown}
    request = new("[A]", stop_token_ids=ids("[B]"), **options)
    assert request.update_parts(ids("a", "[B]", "b")) == [("reasoning", 0, "a")]
    assert (request.stop_reason, request.section) == (id_of("[B]"), "content")
    assert request.section_tokens == {"content": 0, "reasoning": 2}


@pytest.mark.parametrize(
    ("prompt", "section", "text"),
    [
        (["a", "[A]"], "reasoning", "a"),
        (["a", "[A]", "\n"], "reasoning", "\na"),
        (["[A]", *[" ", "\n\n"] * 3000], "reasoning", "\na"),
        (["[A]", "[END]"], "content", "\na"),
        (["[A]", "a"], "content", "\na"),
        (["[A]", "\n", "[B]"], "content", "\na"),
        ([], "content", "\na"),
    ],
    ids=lambda value: "".join(value)[:12],
)
def test_the_prompts_end_tells_where_the_output_starts(new, prompt, section, text):
    assert new(*prompt).update_parts(ids("\na")) == [(section, 0, text)]
    assert new(*prompt, start_in="content").section == "content"


def test_a_long_opener_is_found_in_a_prompt_of_single_bytes(new):
    prompt, sections = [b"\xe9", b"\x9b", b"\xb2"] * 341, {"reasoning": ("雲" * 341, None)}
    assert new("a", *prompt, " ", sections=sections).section == "reasoning"
    assert new("a", *prompt[3:], " ", sections=sections).section == "content"


@pytest.mark.parametrize("opener", ["<t>", "<t>\n", "<t> ", "雲", "\n\n", "<t>\u3000"])
@pytest.mark.parametrize("in_one_token", [True, False])
@pytest.mark.parametrize("form", [list, np.array])
def test_any_white_space_may_follow_the_opener_in_a_prompt(opener, in_one_token, form):
    for ending in [*filter(str.isspace, map(chr, range(0x3100))), "", "x", "\u200b", "é"]:
        pieces = [f"a{opener}{ending}"] if in_one_token else [f"a{opener}", ending]
        vocab = detok.Vocab(piece.encode() for piece in pieces)
        request = detok.Detokenizer(vocab, form(range(len(pieces))), sections={"r": (opener, None)})
        assert request.section == ("content" if ending.strip() else "r"), ascii(ending)


@pytest.mark.parametrize("length", [1, 256, 257, 2000])
def test_a_stop_that_runs_into_a_possible_marker(new, length):
    begun, options = "a" * length, {"sections": {"r": ("<b", None)}, "stop": "a" * length + "<é"}
    for rest, text, stop in [
        ("é", "", options["stop"]),
        ("b", begun, None),
        (" ", begun + "< ", None),
    ]:
        request = new(**options)
        texts = [
            request.update(ids(*begun, "<")),
            request.update(ids("[END]")),
            request.update(ids(rest)),
        ]
        assert (texts, request.stop_reason) == (["", "", text], stop)


def test_a_marker_does_not_begin_in_the_prompt(new):
    assert new("a", sections={"reasoning": ("ab", None)}).update(ids("b")) == "b"


def test_offsets_count_the_whole_output(new):
    deltas = detok.text_deltas(new(), [ids("é", "[A]", "ab"), ids("[B]", "a")], offsets=True)
    assert [delta.text_offsets for delta in deltas] == [[0, 1, 1], [3, 3], []]


def test_the_options_may_come_in_other_types_and_are_copied(new):
    pair = [np.int64(id_of("[A]")), "[B]"]
    request = new(sections=MappingProxyType({"r": pair}), stop="b", stop_in=iter({"r"}))
    pair[1] = "a"
    assert request.update_parts(ids("b", "[A]", "ab")) == [("content", 0, "b"), ("r", 0, "a")]


def test_requests_with_the_same_sections_on_two_vocabularies_stay_apart():
    for marker in (0, 1):
        pieces = [b"x", b"x"]
        pieces[marker] = b"[A]"
        request = detok.Detokenizer(make_vocab("table", pieces, [marker]), sections=THINKING)
        assert request.update_parts([marker, 1 - marker]) == [("reasoning", 0, "x")]


def test_the_limits_themselves_are_allowed(new):
    sections = {f"s{number}": ("a" * number + "<", "b" * 1024) for number in range(63, -1, -1)}
    parts = new(sections=sections).update_parts(ids(*"a" * 40, "<", "é", *"b" * 1024, "雲"))
    assert parts == [("s40", 0, "é"), ("content", 0, "雲")]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"sections": {str(number): ("a", "b") for number in range(65)}}, ValueError, "64"),
        ({"sections": {"r": ("é" * 513, None)}}, ValueError, "1 KiB"),
        ({"sections": {"r": ("a", "b" * 1025)}}, ValueError, "1 KiB"),
        ({"sections": {"r": ("", "b")}}, ValueError, "empty"),
        ({"sections": {"r": ("a", "")}}, ValueError, "empty"),
        ({"sections": {"r": ("a\udc80", None)}}, ValueError, "surrogate"),
        ({"sections": {"r": (-1, None)}}, ValueError, "-1"),
        ({"sections": {"r": (2**70, None)}}, ValueError, "no id"),
        ({"sections": {"content": ("a", "b")}}, ValueError, "content"),
        ({"start_in": "thought"}, ValueError, "start_in.*thought"),
        ({"stop_in": "thought"}, ValueError, "stop_in.*thought"),
        ({"stop_in": ["content", "thought"]}, ValueError, "stop_in.*thought"),
        ({"sections": None, "start_in": "reasoning"}, ValueError, "start_in"),
        ({"sections": None, "stop_in": "reasoning"}, ValueError, "stop_in"),
        ({"stop_after": "a"}, ValueError, "stop_after"),
        ({"max_tokens": -1}, ValueError, "max_tokens"),
        ({"keep_special": [-1]}, ValueError, "keep_special"),
        ({"sections": [("a", "b")]}, TypeError, "sections"),
        ({"sections": {"r": "ab"}}, TypeError, "opener, closer"),
        ({"sections": {"r": ("a",)}}, TypeError, "opener, closer"),
        ({"sections": {"r": (None, "b")}}, TypeError, "marker"),
        ({"sections": {"r": (b"a", "b")}}, TypeError, "marker"),
        ({"sections": {"r": (True, "b")}}, TypeError, "marker"),
        ({"sections": {1: ("a", "b")}}, TypeError, "name"),
        ({"stop_in": 1}, TypeError, "stop_in"),
        ({"max_tokens": 1.5}, TypeError, "max_tokens"),
        ({"keep_special": b"[A]"}, TypeError, r"\[A\]"),
        ({"keep_special": [1.5]}, TypeError, "1.5"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_option_is_named(new, options, error, words):
    new(sections={"r": (1, "b")})  # so that True could be taken for a layout that was seen before
    with pytest.raises(error, match=words):
        new(**options)


@pytest.mark.parametrize("kept", [["[A]"], [id_of("[A]")], "[A]"], ids=str)
def test_a_kept_token_shows_and_the_others_do_not(new, kept):
    request = new(sections=None, keep_special=kept, stop="]b")
    assert request.update(ids("[A]", "[B]", "a", "[A]", "[END]", "b")) == "[A]a[A"


def test_keep_special_refuses_a_text_that_is_no_token():
    with pytest.raises(ValueError, match=r"keep_special.*\[Z\]"):
        detok.Detokenizer(tiny_vocab(), keep_special=["[Z]"])


@pytest.mark.parametrize("sections", [None, THINKING])
@pytest.mark.parametrize(
    ("options", "reason", "expected"),
    [
        ({"max_tokens": 0}, None, ("", 0, "length", None)),
        ({"max_tokens": 2}, None, ("ab", 2, "length", None)),
        ({"max_tokens": 3}, None, ("ab<", 3, "length", None)),
        ({"max_tokens": 10**30}, None, ("ab<", 3, None, None)),
        ({"max_tokens": 2, "stop": "b<"}, None, ("ab", 2, "length", None)),
        ({"max_tokens": 2, "stop": "b"}, None, ("a", 2, "stop", "b")),
        ({"max_tokens": 2, "stop_token_ids": ids("b")}, None, ("a", 2, "stop", id_of("b"))),
        ({"max_tokens": 2, "stop": "b", "min_tokens": 5}, None, ("ab", 2, "length", None)),
        ({"max_tokens": 2}, "stop", ("ab", 2, "length", None)),
        ({"max_tokens": 3}, "stop", ("ab<", 3, "stop", None)),
        ({"max_tokens": 3, "stop_token_ids": ids("<")}, "stop", ("ab", 3, "stop", id_of("<"))),
    ],
    ids=str,
)
def test_max_tokens_ends_a_request_in_mid_update(new, sections, options, reason, expected):
    request = new(sections=sections, **options)
    assert not request.finished
    text = request.update(ids("a", "b", "<"), reason)
    assert (text, request.num_tokens, request.finish_reason, request.stop_reason) == expected


def test_max_tokens_holds_for_one_id_at_a_time(new):
    request = new(sections=None, max_tokens=4)
    assert [request.update(id_of("a")) for _ in range(6)] == [*"aaaa", "", ""]
    assert (request.num_tokens, request.finish_reason) == (4, "length")


def test_holds_text_tells_what_finishing_would_release(new):
    request = new(b"\xe9", sections={"reasoning": ("[A]<a", None)}, stop="b\n")
    seen = [request.holds_text]
    for piece in ["a", "b", "a", "[A]", "<", "é", b"\xe9"]:
        request.update(id_of(piece))
        seen.append(request.holds_text)
    assert seen == [False, False, True, False, False, True, False, True]
    assert (request.finish(), request.holds_text) == ("\ufffd", False)


@pytest.mark.parametrize("grouping", [6, 1])
@pytest.mark.parametrize(
    ("stop", "content", "reason"),
    [("\nQ:", "", "\nQ:"), ("\n", "Q:It is 4", None), ("4\nQ", "Q:It is 4", None)],
)
def test_a_stop_may_begin_in_dropped_newlines_but_not_end_there(stop, content, reason, grouping):
    vocab = detok.Vocab([b"It is 4", b"2", b"</r>", b"\n", b"Q:", b"<r>"])
    request = detok.Detokenizer(vocab, sections={"r": ("<r>", "</r>")}, stop=stop)
    output = [5, 0, 2, 3, 4, 0]
    text = "".join(request.update(output[at : at + grouping]) for at in range(0, 6, grouping))
    assert (text + request.finish(), request.stop_reason) == (content, reason)
