"""The JSON writer, against Python's own json and repr."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from counted_memory import traced
from hypothesis import given
from hypothesis import strategies as st

from detok._wire.writers import JsonWriter, LogprobEntries, dumps


def entry(entries, id, logprob=-0.5):
    (found,) = json.loads(entries.json([([id], [logprob])]))
    assert found.pop("top_logprobs") == []
    return found


@pytest.mark.parametrize(
    "text",
    [
        "",
        '"}]}',
        "\\",
        "\0",
        "\n\ndata: [DONE]\n\n",
        "\r",
        "a\u2028b\u2029c\x85",
        "\ud83e",
        "é龘🦜",
    ],
    ids=ascii,
)
def test_text_stays_one_string_on_one_line(text):
    for repeats in (1, 5000):
        line = dumps(text * repeats).decode()
        assert json.loads(line.encode()) == text * repeats
        assert line.splitlines() == [line]


def test_every_character_is_written_as_json_would_but_for_line_ends_and_surrogates():
    escaped = {0x85, 0x2028, 0x2029, *range(0xD800, 0xE000)}
    plain = "".join(chr(code) for code in range(0x110000) if code not in escaped)
    assert dumps(plain).decode() == json.dumps(plain, ensure_ascii=False)
    for code in escaped:
        assert dumps(chr(code)).decode() == json.dumps(chr(code))


@given(st.integers(-(2**63), 2**63 - 1) | st.sampled_from([-(2**63), 0, 9, 10, 99, 100, -1]))
def test_integers(value):
    assert dumps(value).decode() == str(value)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float(value):
    assert dumps(value).decode() == repr(value)
    assert repr(entry(LogprobEntries(describe), 1, value)["logprob"]) == repr(value)


def test_a_float_with_its_own_repr_as_numpy_has():
    class Score(float):
        def __repr__(self):
            return "Score()"

    assert dumps([Score(-0.5)]) == b"[-0.5]"


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_what_is_not_finite(value):
    with pytest.raises(ValueError, match="no number"):
        dumps(value)
    assert entry(LogprobEntries(describe), 1, value)["logprob"] == -9999.0


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(",[]{}a"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(",a"), inner),
        max_leaves=8,
    )
)
def test_values(value):
    assert dumps(value).decode() == json.dumps(value, separators=(",", ":"))
    assert dumps((0.5, dumps(value))) == b"[0.5,%b]" % dumps(value)


def test_taking_starts_afresh():
    writer = JsonWriter()
    assert writer.take() == b""
    for size in (0, 1, 100_000, 3):
        writer.raw(b"x" * size)
        assert writer.take() == b"x" * size


def describe(id):
    text = f'"{id}\n' * (id % 9)
    return text, text.encode() + b"\xff" * (id % 2)


def expected_entry(id, logprob=-0.5):
    text, data = describe(id)
    return {"token": text, "logprob": logprob, "bytes": list(data)}


def test_the_cache_of_entries_stays_within_4_mib():
    entries = LogprobEntries(describe)
    with traced() as in_use:
        for id in range(30_000):
            assert entry(entries, id, -id / 8) == expected_entry(id, -id / 8)
            assert id % 500 or in_use() < 4 * 2**20


def test_an_id_is_described_once():
    asked = []
    entries = LogprobEntries(lambda id: asked.append(id) or describe(id))
    for id in (0, 1, 0, 1):
        entry(entries, id)
    assert asked == [0, 1]


def test_threads_share_entries():
    entries = LogprobEntries(describe)
    ids = range(20_000)  # more than the cache holds
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: [entry(entries, id) for id in ids], range(4)))
    assert results == [[expected_entry(id) for id in ids]] * 4


def test_none_is_refused():
    writer = JsonWriter()
    for call in (
        lambda: writer.raw(None),
        lambda: writer.value({None: 1}),
        lambda: entry(LogprobEntries(lambda id: ("a", None)), 0),
    ):
        with pytest.raises(TypeError):
            call()
