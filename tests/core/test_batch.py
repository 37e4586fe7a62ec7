"""`update_batch` and `decode_batch` give what a loop would, from every form of ids."""

import array
import gc
import itertools

import numpy as np
import pytest
from both_kernels import END, KERNELS, LONG, SMALL_PIECES, THINK, WORD, BytesDecoder, small_vocab
from marked_requests import seeded, some_request, standing, tiny_vocab

import detok
from detok._spec import WindowSpec

A, B, C = b"abc"


def padded(rows, dtype=np.int64):
    width = max(map(len, rows), default=0)
    return np.array([row + [-1] * (width - len(row)) for row in rows], dtype).reshape(-1, width)


def flat(rows, form=list):
    offsets = itertools.accumulate(map(len, rows), initial=1)
    return form([A, *itertools.chain(*rows), A]), form(list(offsets))


def read_only(values):
    values = np.array(values)
    values.flags.writeable = False
    return values


ROW_FORMS = {
    "lists": lambda rows: rows,
    "padded lists": lambda rows: [[*row, -1, -100, -(2**70)] for row in rows],
    "tuples": lambda rows: tuple(map(tuple, rows)),
    "arrays in a list": lambda rows: [np.array([*row, -1], np.int32) for row in rows],
    "int64": lambda rows: padded([[*row, -1] for row in rows]),
    "big-endian int16": lambda rows: padded([[*row, -1] for row in rows], ">i2"),
    "by columns": lambda rows: np.asfortranarray(padded([[*row, -1] for row in rows])),
    "strided": lambda rows: padded([[*row, -1] for row in rows[::-1]]).repeat(2, 1)[::-1, ::2],
    "read-only": lambda rows: read_only(padded([[*row, -1] for row in rows])),
    "objects": lambda rows: padded([[*row, -1] for row in rows], object),
}
FORMS = [
    *(lambda rows, form=form: (form(rows),) for form in ROW_FORMS.values()),
    flat,
    lambda rows: flat([[*row, -1] for row in rows], read_only),
    lambda rows: flat(rows, lambda values: array.array("i", values)),
]


def new_requests(count, kernel="table", **options):
    return [detok.Detokenizer(small_vocab(kernel), [WORD], **options) for _ in range(count)]


def test_a_batch_equals_a_loop():
    """Over both kernels at once, with some requests twice in a batch, and some finished."""
    for rng in seeded(0.4):
        plans = [some_request(rng, rng.random() < 0.5) for _ in range(rng.choice([1, 3, 25]))]
        vocabs = [tiny_vocab("table" if rng.random() < 0.8 else "window") for _ in plans]
        batched, looped = (
            [detok.Detokenizer(v, p, **o) for v, (p, _, o) in zip(vocabs, plans, strict=True)]
            for _ in "ab"
        )
        outputs = [(id for id in ids if 0 <= id < 999) for _, ids, _ in plans]
        for _ in range(8):
            chosen = rng.choices(range(len(plans)), k=len(plans) + 1)
            rows = [list(itertools.islice(outputs[at], rng.choice([0, 1, 1, 3]))) for at in chosen]
            texts, ended = [], []
            for number, (at, row) in enumerate(zip(chosen, rows, strict=True)):
                was_finished = looped[at].finished
                texts.append(looped[at].update(row))
                ended += [number] * (looped[at].finished and not was_finished)
            requests = [batched[at] for at in chosen]
            assert detok.update_batch(requests, *rng.choice(FORMS)(rows)) == (texts, ended)
            assert [*map(standing, batched)] == [*map(standing, looped)]
        for ours, theirs in zip(batched, looped, strict=True):
            assert ours.update_parts([], "length") == theirs.update_parts([], "length")


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        read_only,
        lambda ids: np.repeat(ids, 3)[::3],
        lambda ids: [*np.array(ids)],
    ],
)
def test_one_id_for_each_request(form):
    requests, ids = new_requests(40, stop="c"), [A, -1, C, WORD] * 10
    texts, ended = detok.update_batch(iter(requests), form(ids))
    assert (texts, ended) == (["a", "", "", " word"] * 10, list(range(2, 40, 4)))
    assert [request.num_tokens for request in requests] == [1, 0, 1, 1] * 10


def test_only_negative_ids_at_the_end_are_padding():
    requests = new_requests(3, min_tokens=2, stop="b")
    rows = [[A, -1, -1], [-1, A, -1], [A, 2**70, -1]]
    assert detok.update_batch(requests, rows) == (["a"] * 3, [])
    assert [(r.num_tokens, r.unknown_ids) for r in requests] == [(1, 0), (2, 1), (2, 1)]
    assert detok.update_batch(requests, [B] * 3) == (["b", "", ""], [1, 2])
    assert detok.update_batch(requests[:1], np.array([[A, 2**64 - 1]], np.uint64)) == (["a"], [])
    assert requests[0].unknown_ids == 1


def test_an_empty_batch_and_empty_rows():
    assert detok.update_batch([], []) == detok.update_batch([], [], [0]) == ([], [])
    assert detok.update_batch([], np.zeros((0, 4), int)) == ([], [])
    assert detok.update_batch(new_requests(20), np.zeros((20, 0), int)) == ([""] * 20, [])
    assert small_vocab().decode_batch([]) == []
    assert small_vocab().decode_batch([[], [-1]]) == ["", ""]


@pytest.mark.parametrize(
    ("ids", "offsets", "error", "words"),
    [
        ([A], None, ValueError, "2 requests but 1 rows"),
        (np.ones((3, 2), int), None, ValueError, "2 requests but 3 rows"),
        ([A, B], [0, 2], ValueError, "2 requests but 1 rows"),
        ([A, B], [], ValueError, "offsets"),
        ([A, B], [-1, 1, 2], ValueError, r"offsets\[0\] is -1"),
        ([A, B], [0, 2, 1], ValueError, r"offsets\[2\] is 1"),
        ([A, B], [0, 1, 3], ValueError, r"offsets\[2\] is 3"),
        ([A, B], [0, 1, 2**32 + 2], ValueError, r"offsets\[2\] is 4294967298"),
        ([A, B], np.array([0, 1, -(2**63)]), ValueError, r"offsets\[2\] is -9"),
        ([A, B], [0, 1.0, 2], TypeError, "offsets"),
        ([A, B], np.zeros((3, 1), int), TypeError, "offsets"),
        (np.ones((2, 1), int), [0, 1, 2], TypeError, "1-D"),
        (np.ones((2, 1, 1), int), None, TypeError, "ids"),
        (np.ones(2), None, TypeError, "ids"),
        (np.ones(2, bool), None, TypeError, "ids"),
        (np.array(A), None, TypeError, "ids"),
        ([[A], [B, None]], None, TypeError, "None"),
        ([[A], [[B]]], None, TypeError, "integer"),
        ([A, 1.5], None, TypeError, "1.5"),
        *(
            (ids, None, TypeError, "ids")
            for ids in (None, A, "ab", {A, B}, {A: 1, B: 1}, iter("ab"))
        ),
    ],
)
def test_a_wrong_type_or_shape_changes_no_request(ids, offsets, error, words):
    requests = new_requests(2)
    with pytest.raises(error, match=words):
        detok.update_batch(requests, ids, offsets)
    assert [(request.num_tokens, request.update(A)) for request in requests] == [(0, "a")] * 2


@pytest.mark.parametrize(
    ("other", "error", "words"),
    [
        (None, TypeError, r"requests\[1\]"),
        (detok.DecodeStream(small_vocab()), TypeError, r"requests\[1\]"),
        (detok.Detokenizer.__new__(detok.Detokenizer), RuntimeError, "__init__"),
    ],
)
def test_a_wrong_request_changes_no_other(other, error, words):
    (request,) = new_requests(1)
    with pytest.raises(error, match=words):
        detok.update_batch([request, other, request], [A, B, C])
    assert (request.num_tokens, request.update(A)) == (0, "a")


def test_requests_in_a_set_are_refused():
    with pytest.raises(TypeError, match="no order"):
        detok.update_batch(set(new_requests(2)), [A, B])


class Hooked(BytesDecoder):
    def __init__(self):
        super().__init__(SMALL_PIECES, [END, THINK])
        self.hook = lambda: None

    def decode(self, ids, skip_special_tokens=True):
        self.hook()
        return super().decode(ids, skip_special_tokens)


@pytest.mark.parametrize("twice", [False, True])
def test_a_row_that_raises_loses_no_text(twice):
    source = Hooked()
    options = {"stop": "ab!", "sections": {"r": ("c", None)}}
    requests = [*new_requests(4, **options), detok.Detokenizer(detok.load(source))]
    detok.update_batch(requests, [A] * 5)
    rows = [[WORD], [B, ord("!")], [C, LONG], [B, 0xC3], [A]]
    if twice:
        requests, rows = requests[:1] + requests, [[B], *rows]
    before = [request.state() for request in requests]
    for source.hook, error in [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: requests[0].update(A), RuntimeError),
        (lambda: detok.update_batch(requests[1:2], [A]), RuntimeError),
        (lambda: requests[0].__init__(small_vocab()), RuntimeError),
    ]:
        with pytest.raises(error):
            detok.update_batch(requests, rows)
        source.hook = lambda: None
        assert [request.state() for request in requests] == before
    texts = ["", "ab word"] if twice else ["a word"]
    assert detok.update_batch(requests, rows) == ([*texts, "", "a", "", "a"], [1 + twice])


def test_the_lists_may_change_during_the_call():
    source = Hooked()
    requests = [detok.Detokenizer(detok.load(source)), *new_requests(30)]
    rows = [[WORD] for _ in requests]
    source.hook = lambda: [each.clear() for each in (*rows, rows, requests)]
    assert detok.update_batch(requests, rows) == ([" word"] * 31, [])

    class Clearing:
        def __index__(self):
            rows.clear()
            requests.clear()
            return A

    requests, rows = new_requests(3), [[Clearing()], [B] * 99, C]
    assert detok.update_batch(requests, rows) == (["a", "b" * 99, "c"], [])


@pytest.mark.parametrize("form", ROW_FORMS.values(), ids=ROW_FORMS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_decode_batch_equals_a_loop(kernel, form):
    source = BytesDecoder(SMALL_PIECES, [END, THINK])
    for rng in seeded(0.05):
        rows = [rng.choices(range(90, 270), k=rng.randint(0, 12)) for _ in range(6)]
        for skip in (True, False):
            expected = [source.decode(row, skip) for row in rows]
            assert small_vocab(kernel).decode_batch(form(rows), skip) == expected


def test_a_large_decode_batch_keeps_its_rows_apart():
    """Large enough to let the GIL go, several times. Rows end and begin inside characters."""
    rows = np.random.default_rng(0).integers(-3, len(SMALL_PIECES) + 3, (2200, 1000))
    rows[::7, 500:], rows[::50] = -1, -1
    vocab = small_vocab()
    assert vocab.decode_batch(rows, False) == [vocab.decode(row, False) for row in rows]


@pytest.mark.parametrize("rows", [None, A, "ab", [[1.5]], np.ones((1, 1)), np.ones((1, 1, 1), int)])
def test_decode_batch_refuses_a_wrong_type(rows):
    with pytest.raises(TypeError):
        small_vocab().decode_batch(rows)


@pytest.mark.parametrize("dtype", ["i8", "i4", ">i8", ">i4", "u8", "u4", "i2"])
@pytest.mark.parametrize("length", [1, 4, 32, 33])
def test_a_numpy_row_gives_what_its_list_does(dtype, length):
    """Twice and more, since a short row is read another way once its type has been seen."""
    values = np.array([A, WORD, B, 2**32 + A, 0xC3, 0xA9, -1, *[C] * 60]).astype(dtype)
    shifted = np.frombuffer(b"\0" + values.tobytes(), dtype, offset=1)
    rows = [values[start:][:length] for start in range(8)]
    rows += [values[::2][:length], values[::-1][:length], shifted[:length], values[:0]]
    ours, theirs = new_requests(2, stop="c" * 40)
    for row in rows * 2:
        assert ours.update(row) == theirs.update(row.tolist())
        assert standing(ours) == standing(theirs)
    for wrong in (values[:2].reshape(2, 1), values[:2].astype(float), values[:2].astype("M8[s]")):
        with pytest.raises(TypeError):
            new_requests(1)[0].update(wrong)


def test_the_collector_may_look_at_the_deltas_before_they_are_all_there():
    seen = []

    def decode(ids, skip_special_tokens):
        seen[:] = [len([*each]) for each in gc.get_objects() if type(each) is list]
        return "a" * len(ids)

    vocab = detok.Vocab(WindowSpec(decode, 2, special_texts={}))
    requests = [detok.Detokenizer(vocab), detok.Detokenizer(vocab)]
    assert detok.update_batch(requests, [0, 1]) == (["a", "a"], []) and seen
