"""No use from Python crashes, and a call that raises changes nothing."""

import array
import copy
import gc
import weakref

import numpy as np
import pytest
from both_kernels import END, HOSTILE_BYTES, SMALL_PIECES, THINK, UNKNOWN_IDS, WORD, BytesDecoder
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import detok

IDS = st.sampled_from([*HOSTILE_BYTES, *range(WORD, len(SMALL_PIECES)), *UNKNOWN_IDS])
ID_LISTS = st.lists(IDS, max_size=40)
SMALL_ID_LISTS = st.lists(st.integers(-2, len(SMALL_PIECES)), max_size=40)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "stop": st.lists(st.sampled_from(["a ", "d w", "<end>", "long long!", "雲"]), max_size=3),
        "stop_token_ids": st.lists(IDS, max_size=1),
        "stop_after": st.sampled_from([THINK, "</think>", "a", 2**70]),
        "min_tokens": st.integers(0, 60),
        "skip_special_tokens": st.booleans(),
        "include_stop_str_in_output": st.booleans(),
        "max_tokens": st.integers(0, 200),
        "keep_special": st.just([END]),
        "sections": st.sampled_from(
            [{"r": ("<end>", "</think>")}, {"r": ("a", None), "t": ("d<end> ", THINK)}]
        ),
    },
).filter(lambda options: not {"sections", "stop_after"} <= set(options))
BAD_OPTIONS = st.sampled_from(
    [
        {"stop": "a\udc80"},
        {"min_tokens": -1},
        {"prompt_ids": 1.5},
        {"start_in": "x"},
        {"resume": b""},
    ]
)
WRONG = st.sampled_from(
    [None, 1.5, "a", [65, None], np.ones(2), np.ones((1, 1), int), array.array("f", [1]), {1}]
)
REASONS = st.sampled_from([None] * 12 + ["stop", "length", "abort"])


class Failure(BaseException):
    """Not an Exception, like a Rust panic."""


class Moody(BytesDecoder):
    """A decode that does `mischief` at a chosen call."""

    def __init__(self):
        super().__init__(SMALL_PIECES, [END, THINK])
        self.calls_left, self.mischief = -1, None

    def decode(self, ids, skip_special_tokens=True):
        self.calls_left -= 1
        if self.calls_left == 0:
            return self.mischief()
        text = super().decode(ids, skip_special_tokens)
        ids.clear()
        return text


class Meddler:
    def __init__(self, meddle):
        self.meddle = meddle

    def __index__(self):
        self.meddle()
        return WORD


def fail():
    raise Failure


def state_of(target):
    if isinstance(target, detok.DecodeStream):
        return target.tokens(), target.prefix_offset, target.read_offset, target.unknown_ids
    return (
        (target.finished, target.finish_reason, target.stop_reason),
        (target.num_tokens, target.unknown_ids),
        (target.section, target.section_tokens),
    )


class Misuse(RuleBasedStateMachine):
    """Abuses a stream and a request. Their twins get only the calls that succeed, as lists."""

    @initialize(table=st.booleans(), prompt=ID_LISTS, options=OPTIONS)
    def set_up(self, table, prompt, options):
        self.source = Moody()
        self.vocab = detok.Vocab(SMALL_PIECES, [END, THINK]) if table else detok.load(self.source)
        self.stream, self.stream_twin = (detok.DecodeStream(self.vocab, prompt) for _ in "ab")
        self.request = detok.Detokenizer.__new__(detok.Detokenizer)
        assert state_of(self.request) == ((False, None, None), (0, 0), ("content", {"content": 0}))
        for call in self.calls_on_the_request()[1:]:
            with pytest.raises(RuntimeError, match="__init__"):
                call()
        self.init_again(prompt, options)

    def calls_on_the_request(self):
        request = self.request
        return [
            lambda: request.__init__(self.vocab),
            lambda: request.update([WORD]),
            lambda: request.update_parts(WORD),
            lambda: request.holds_text,
            lambda: detok.update_batch([request], [WORD]),
            lambda: next(detok.text_deltas(request, [WORD])),
            *(request.finish, request.state, request.__copy__),
        ]

    @invariant()
    def twins_agree(self):
        assert state_of(self.stream) == state_of(self.stream_twin)
        assert state_of(self.request) == state_of(self.request_twin)
        assert self.request.holds_text == self.request_twin.holds_text
        assert self.stream.read_offset <= len(self.stream.tokens()) <= 64

    @rule(prompt=ID_LISTS, options=OPTIONS)
    def init_again(self, prompt, options):
        self.options = options
        self.request.__init__(self.vocab, prompt, **options)
        self.request_twin = detok.Detokenizer(self.vocab, prompt, **options)
        self.stream.__init__(self.vocab, prompt)
        self.vocab.__init__([b"other"])

    @rule(bad=BAD_OPTIONS)
    def init_badly(self, bad):
        with pytest.raises((TypeError, ValueError)):
            self.request.__init__(self.vocab, **bad)

    @rule(cls=st.sampled_from([detok.Vocab, detok.DecodeStream, detok.Detokenizer]))
    def subclass_or_skip_the_constructor(self, cls):
        with pytest.raises(TypeError):
            type("Child", (cls,), {})
        with pytest.raises((TypeError, RuntimeError)):
            cls.__new__(cls).finish()

    @rule(ids=IDS | ID_LISTS, reason=REASONS)
    def advance(self, ids, reason):
        assert self.stream.step(ids) == self.stream_twin.step(ids)
        assert self.request.update(ids, reason) == self.request_twin.update(ids, reason)

    @rule(ids=IDS | ID_LISTS, reason=REASONS)
    def advance_by_parts(self, ids, reason):
        assert self.request.update_parts(ids, reason) == self.request_twin.update_parts(ids, reason)

    @rule(rows=st.lists(ID_LISTS.map(lambda ids: [*ids, WORD]), max_size=3))
    def advance_in_a_batch(self, rows):
        texts, _ = detok.update_batch([self.request] * len(rows), rows)
        assert texts == [self.request_twin.update(row) for row in rows]

    @rule(in_place=st.booleans())
    def move(self, in_place):
        if in_place:
            self.request.__init__(self.vocab, resume=self.request.state(), **self.options)
        else:
            original, self.request = self.request, copy.copy(self.request)
            original.update([THINK, END, 0xF0, WORD])

    @rule(ids=SMALL_ID_LISTS, dtype=st.sampled_from([">i2", "<i4", ">i8"]), step=st.integers(-2, 2))
    def advance_by_buffer(self, ids, dtype, step):
        view = np.array(ids, dtype)[:: step or 1]
        assert self.stream.step(view) == self.stream_twin.step(view.tolist())
        assert self.request.update(view) == self.request_twin.update(view.tolist())
        assert self.vocab.decode(view) == self.source.decode([id for id in view if id >= 0])

    @rule(id=IDS)
    def push(self, id):
        assert self.stream.push_token(id) == self.stream_twin.push_token(id)
        assert self.vocab.token_texts(id) == [self.vocab.token_bytes(id).decode(errors="replace")]

    @rule(name=st.sampled_from(["next_chunk", "flush"]))
    def take(self, name):
        assert getattr(self.stream, name)() == getattr(self.stream_twin, name)()

    @rule()
    def swap_for_a_copy(self):
        original, self.stream = self.stream, copy.copy(self.stream)
        original.step([0xF0, WORD])

    @rule(wrong=WRONG)
    def pass_a_wrong_type(self, wrong):
        calls = [self.stream.step, self.stream.push_token, self.vocab.decode]
        calls += [self.vocab.decode_with_spans, lambda row: self.vocab.decode_batch([row])]
        calls += [lambda row: detok.update_batch([self.request] * 2, [WORD, row])]
        updates = [self.request.update, self.request.update_parts]
        for call in calls if self.request.finished else calls + updates:
            with pytest.raises(TypeError):
                call(wrong)

    @rule(ids=ID_LISTS, grow=st.booleans())
    def change_the_list_during_the_call(self, ids, grow):
        for call, twin in [
            (self.stream.step, self.stream_twin.step),
            (self.request.update, self.request_twin.update),
        ]:
            live = []
            live += [Meddler(lambda live=live: live.extend([0] * 999) if grow else live.clear())]
            live += ids
            assert call(live) == twin([WORD, *ids])

    @rule()
    def call_back_from_an_index(self):
        if not self.request.finished:
            with pytest.raises(RuntimeError, match="another call"):
                self.request.update([65, Meddler(lambda: self.request.update(WORD))])
        inner = []
        outer = self.stream.step([65, Meddler(lambda: inner.append(self.stream.step(66)))])
        assert [*inner, outer] == [self.stream_twin.step(66), self.stream_twin.step([65, WORD])]

    @rule(ids=ID_LISTS, reason=REASONS, at=st.integers(1, 30), kind=st.integers(0, 10))
    def let_decode_misbehave(self, ids, reason, at, kind):
        stream, request = self.stream, self.request
        for call, twin, callbacks in [
            (
                lambda: stream.step(ids),
                lambda: self.stream_twin.step(ids),
                [lambda: stream.step(WORD), stream.flush, stream.next_chunk, stream.__copy__],
            ),
            (
                lambda: request.update(ids, reason),
                lambda: self.request_twin.update(ids, reason),
                self.calls_on_the_request(),
            ),
            (
                lambda: request.update_parts(ids),
                lambda: self.request_twin.update_parts(ids),
                self.calls_on_the_request(),
            ),
            (
                lambda: detok.update_batch([request] * 2, [WORD, [*ids, WORD]])[0],
                lambda: [self.request_twin.update(row) for row in (WORD, [*ids, WORD])],
                self.calls_on_the_request(),
            ),
        ]:
            choices = [(fail, Failure), (lambda: b"bytes", TypeError)]
            choices += [(callback, RuntimeError) for callback in callbacks]
            self.source.mischief, expected = choices[kind % len(choices)]
            self.source.calls_left = at
            try:
                result = call()
            except expected:
                assert self.source.calls_left == 0
            else:
                assert self.source.calls_left > 0
                self.source.calls_left = -1
                assert result == twin()
            self.source.calls_left = -1


TestMisuse = Misuse.TestCase


@pytest.mark.parametrize("make", [lambda vocab: vocab, detok.DecodeStream, detok.Detokenizer])
def test_a_cycle_through_decode_is_collected(make):
    source = Moody()
    source.user = make(detok.load(source))
    alive = weakref.ref(source)
    del source
    gc.collect()
    assert alive() is None
