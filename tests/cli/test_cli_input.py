"""The input parser of `detok decode`: every form gives the same ids, or an error with its line."""

import itertools
import json
import tracemalloc

import pytest
from counted_memory import clear_caches
from hypothesis import given
from hypothesis import strategies as st

from detok._cli._decode._lines import InputError, split_lines
from detok._cli._decode._updates import parse_updates
from detok._limits import MAX_LINE_BYTES

NOT_IDS = "7x4 7.5 7. 1e3 1_000 +7 7-8 - 0x1F ٣ ７ 7² true null nan '7' 7[ #"
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def updates_of(chunks):
    return parse_updates(split_lines(chunks))


def parse(data):
    data = data.encode() if isinstance(data, str) else data
    whole = [list(update.token_ids) for update in updates_of([data])]
    one_by_one = updates_of(data[i : i + 1] for i in range(len(data)))
    assert [list(update.token_ids) for update in one_by_one] == whole
    return whole


def flat(data):
    return [id for ids in parse(data) for id in ids]


@pytest.mark.parametrize(
    "text",
    [
        "15496 995 0",
        "  15496\t995\xa00  \n",
        "15496,995,0",
        '"15496","995"\n"0";',
        "15496 , 995;\t0,\n",
        "15496;995;0;;;\n;;;;\n",
        "\n\n15496\r\n\r\n995\r0\r",
        "\ufeff15496\n\ufeff995 0\n",
        "[15496, 995, 0]",
        "[15496, 995, 0,],",
        "[\n  15496,\n  995,\n\n  0\n]\n",
        "[ 15496\n, 995\n, 0\n]",
        "[15496]\n[]\n[995, 0]\n",
        "[[15496, 995, 0]]",
        "(15496, 995, 0)",
        "[15496   995\n     0]",
        "[[15496   995     0]]",
        "tensor([[15496,   995,     0]], device='cuda:0')",
        "tensor([[15496,   995,\n      0]],\n       device='cuda:0', dtype=torch.int32)",
        "tensor([], size=(1, 0))\ntensor(15496)\ntorch.tensor([995, 0])",
        "[tensor(15496, device='cuda:0'), tensor(995), tensor(0)]",
        "array([15496,   995,     0], shape=(3,), dtype=int32)",
        "np.array([15496, 995, 0], dtype='>i4')",
        "[np.int64(15496), np.int64(995), numpy.uint16(0)]",
        "tf.Tensor([15496   995     0], shape=(3,), dtype=int32)",
        '{"token_ids": [15496], "finish_reason": null}\n{"token_ids": [995, 0]}\n',
        '{\n "text": "\\"]}{",\n "token_ids": [\n  15496,\n  995,\n  0\n ]\n}',
        '{"token_ids": [[15496, 995, 0]], "logprobs": [-0.5, -1e3, null]},',
        "```json\n[15496, 995, 0]\n```",
        "prompt_token_ids: [15496, 995, 0]",
        "step(token_ids=tensor(15496), n=1)\n995 0",
        "token_ids=[15496]\noutput_ids = (995,)\n  input_ids: 0",
        '"token_ids": [\n15496, 995,\n0],',
        "generated_ids = tensor([[15496,   995,\n     0]], device='cuda:0')",
        "CompletionOutput(index=0, text='token_ids=[7]', token_ids=[15496, 995, 0], logprobs=None)",
        "RequestOutput(prompt_token_ids=[7], outputs=[Output(token_ids=[15496, 995, 0])])",
        "[12:00:01] It's request 7: stop_token_ids=[2], prompt_token_ids: [15496, 995, 0], n: 1.",
        "{'input_ids': [15496, 995], 'attention_mask': [1, 1]}\n0",
        "{'input_ids': tensor([[15496,\n 995]]), 'attention_mask': tensor([[1,\n 1,\n 1]])}\n0",
        '{"output_ids": [15496]}\n{"input_ids": [[995]]}\n{"prompt_token_ids": [0]}',
        '{"prompt_token_ids": [7], "output_token_ids": [15496, 995, 0], "finish_reason": "LENGTH"}',
        '{"prompt_token_ids": [7], "outputs": [{"index": 0, "token_ids": [15496, 995, 0]}]}',
        '{"token_ids": [15496, 995, 0], "choices": [{"text": "a"}, {"text": "b"}]}',
        ': ping - 12:00\n\nevent: message\ndata:{"token_ids": [15496, 995, 0]}\n\ndata: [DONE]\n',
        '{"id": 1, "token_ids": [15496]}\n{"id": 2, "token_ids": [995, 0]}',
        # SGLang's chunks, with all the ids so far and with only the new ones.
        'data: {"output_ids": [15496], "meta_info": {"completion_tokens": 1}}\n'
        'data: {"output_ids": [15496, 995, 0], "meta_info": {"completion_tokens": 3}}',
        'data: {"output_ids": [15496], "meta_info": {"completion_tokens": 1}}\n'
        'data: {"output_ids": [995, 0], "meta_info": {"completion_tokens": 3}}',
        "RequestOutput(prompt_token_ids=None, outputs=[Output(token_ids=[15496, 995, 0])])",
        '15496\n[995]\n{"token_ids": [0]}\n{"finish_reason": "length"}\n\n',
    ],
)
def test_a_pasted_form_gives_the_ids(text):
    assert flat(text) == [15496, 995, 0]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        *[(f"1\n2 {word} 3", 2, f"{word!r} is not a token id") for word in NOT_IDS.split()],
        (
            '{"output_ids": [1], "meta_info": {"id": "a", "completion_tokens": 1}}\n'
            '{"output_ids": [2, 3], "meta_info": {"id": "b", "completion_tokens": 2}}',
            2,
            '"id" changes from "a" to "b"',
        ),
        (
            '{"output_ids": [1], "meta_info": {"id": "a", "finish_reason": {"type": "stop"}}}\n2',
            2,
            'goes on after the "finish_reason"',
        ),
        (
            'data: {"id": "a", "choices": [{"token_ids": [1]}]}\n'
            'data: {"id": "b", "choices": [{"token_ids": [2]}]}',
            2,
            '"id" changes from "a" to "b"',
        ),
        ("1\u202f000", 1, "not a token id"),
        ("12\ufeff34", 1, "not a token id"),
        ("1,000", 1, "leading zero"),
        ("72;1 500", 1, "500 may be an id or end one"),
        ("[15\xa0496, 995]", 1, "496 may be an id or end one"),
        ('"1,000","2"', 1, "not a token id"),
        ("1,,2", 1, "empty field"),
        (",1", 1, "empty field"),
        ("1; ,2", 1, "empty field"),
        ("[1,\n,2]", 2, "empty field"),
        ("[1,,]", 1, "missing before ']'"),
        ("[,]", 1, "missing before ']'"),
        ("tensor()", 1, "one id or one list"),
        ("tensor([1, 2,  ..., 8, 9])", 1, ".tolist()"),
        ("[1 2\n ... 8 9]", 2, ".tolist()"),
        ("tensor([1., 2.])", 1, "'1.' is not a token id"),
        ("tensor(1, 2)", 1, "one id or one list"),
        ("torch.Size([1, 5])", 1, "not a token id"),
        ("[1, dtype=int32]", 1, "belongs at the end"),
        ("array([1], 5)", 1, "after the end"),
        ("[[1, 2], [3, 4]]", 1, "batch"),
        ("[[1 2]\n [3 4]]", 2, "batch"),
        ("tensor([[1],\n        [2]])", 2, "batch"),
        ("[tensor([1]), tensor([2])]", 1, "batch"),
        ("[[], [1]]", 1, "batch"),
        ("[1] [2]", 1, "batch"),
        ("[1, [2]]", 1, "second list"),
        ("[[1], 2]", 1, "after the end"),
        ("1\n[2,\n3", 2, "'[' is never closed"),
        ("tensor([[1]],\n device='cpu'", 1, "'tensor(' is never closed"),
        ("1]", 1, "closes nothing"),
        ("[1)", 1, "does not match"),
        ("[" * 100_000, 1, "limit of 32"),
        ("tensor(" * 100_000, 1, "limit of 32"),
        ("9" * 100_000, 1, "limit of 640 digits"),
        ('[{"token_ids": [1]}]', 1, "must start its own line"),
        ("token_ids=[1], token_ids=[2]", 1, "batch"),
        ("token_ids=[1], [2]", 1, "batch"),
        ("output_ids: [1] 2", 1, "after the end"),
        ("{'input_ids': [[1], [2]]}", 1, "batch"),
        ("prompt_token_ids: None, n: 1", 1, "'None' is not a token id"),
        ("INFO stop_token_ids=[2]", 1, "'INFO' is not a token id"),
        ("num_tokens=5", 1, "not a token id"),
        ("token_ids=[1,", 1, "never closed"),
        ("```7```", 1, "not a token id"),
        ("ids " + "'a' \\" * 100_000, 1, "'ids' is not a token id"),
        ('{"output_ids": [1.5]}', 1, '1.5 in "output_ids"'),
        ('{"input_ids": [1], "input_ids": [2]}', 1, "twice"),
        ('{"token_ids": [1, true]}', 1, 'true in "token_ids"'),
        ('{"token_ids": [null]}', 1, 'null in "token_ids"'),
        ('{"token_ids": [7.0]}', 1, '7.0 in "token_ids"'),
        ('{"token_ids": ["7"]}', 1, '"7" in "token_ids"'),
        ('{"token_ids": "7"}', 1, "must be a list"),
        ('{"token_ids": null}', 1, "must be a list"),
        ('{"token_ids": [[1], [2]]}', 1, "batch"),
        ('{"token_ids": [1], "index": 0}\n{"token_ids": [2], "index": 1}', 2, "from 0 to 1"),
        ('{"token_ids": [1], "request_id": "a"}\n{"token_ids": [], "request_id": "b"}', 2, '"b"'),
        ('{"choices": [{"token_ids": [1]}, {"token_ids": [2]}]}', 1, "batch"),
        ('{"choices": [{"index": 0}]}\ndata: {"choices": [{"index": 1}]}', 2, "from 0 to 1"),
        ('{"prompt_token_ids": [1], "choices": [{"text": "a"}]}', 1, "return_token_ids"),
        ('{"choices": [{"message": {"content": "a"}, "token_ids": null}]}', 1, "return_token_ids"),
        ('data: {"choices": [{"delta": {"reasoning": "a"}}]}', 1, "return_token_ids"),
        ('{"prompt_token_ids": [1], "output": {"token_ids": [2]}}', 1, "looks like the prompt"),
        ('{"input_ids": [1], "completion_ids": [2]}', 1, 'prompt of "completion_ids"'),
        ('{"prompt_token_ids": [1.5], "token_ids": [2]}', 1, '1.5 in "prompt_token_ids"'),
        ('data: {"error": {"message": "overloaded"}}', 1, 'an error: {"message": "overloaded"}'),
        ('data: {"token_ids": [1 2]}', 1, "column 24"),
        ("data: 1 2", 1, "'data:' is not a token id"),
        (": 1", 1, "':' is not a token id"),
        ('{"token_ids": [1], "token_ids": [2]}', 1, "twice"),
        ('{"ids": [1], "finish_reason": "stop"}', 1, 'no "token_ids"'),
        ('{"token_ids": [1], "finish_reason": "eos"}', 1, 'not "eos"'),
        ('{"token_ids": [1], "finish_reason": []}', 1, "not []"),
        ('{"token_ids": [1], "finish_reason": "stop"}\n\n2', 3, "goes on after"),
        ('{"token_ids": [1]} {"token_ids": [2]}', 1, "invalid JSON at column 20"),
        ("1\n{'token_ids': [1]}", 2, "invalid JSON at column 2"),
        ('{\n"token_ids": [\n1,\n2,\n3x\n]}', 1, "column 2 of line 5"),
        ('1\n{"token_ids": [1,\n', 2, "never closed"),
        ('{"token_ids": ' + "[" * 100_000, 1, "limit of 32"),
        ('{"token_ids": [' + "9" * 641 + "]}", 1, "limit of 640 digits"),
        ('{"token_ids": [' + "9" * 100_000 + "]}", 1, "limit of 640 digits"),
        (b"1\n2\xff\n", 2, "not text in UTF-8"),
        (b"1\n2\0\n", 2, "not text in UTF-8"),
        ("1\n23".encode("utf-16")[:-1], 2, "not text in UTF-8"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_anything_else_is_refused_with_its_line_and_cause(text, line, cause):
    with pytest.raises(InputError) as refusal:
        parse(text)
    message = str(refusal.value)
    assert message.startswith(f"line {line}: ") and cause in message
    assert len(message) < 160 and message.isprintable()


@pytest.mark.parametrize(
    ("text", "updates"),
    [
        ("1 2\n\n3\n", [[1, 2], [3]]),
        ("[1]\n[]\n[2]", [[1], [], [2]]),
        ("1 500,\n1, 500\n1000 500, 2", [[1, 500], [1, 500], [1000, 500, 2]]),
        ("[\n1, 2,\n3\n]", [[1, 2], [3]]),
        ("[[1, 2,\n3]]", [[1, 2, 3]]),
        (f"1 -100 {10**30} 2", [[1, -100, 10**30, 2]]),
        (f"{'1 ' * 2000}{2**63} {'1 ' * 2000}", [[*[1] * 2000, 2**63, *[1] * 2000]]),
        (json.dumps({"text": "9" * 700, "token_ids": [10**639]}), [[10**639]]),
        ("", []),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_lines_become_updates(text, updates):
    assert parse(text) == updates


@given(
    st.lists(st.lists(st.integers(-(2**70), 2**70), min_size=1), min_size=1),
    st.sampled_from([str, lambda ids: str(ids)[1:-1], lambda ids: json.dumps({"token_ids": ids})]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(ENCODINGS),
)
def test_each_update_is_out_before_the_next_byte_is_read(updates, spell, end, mark, encoding):
    lines = [(spell(ids) + end).encode(encoding) for ids in updates]
    lines[0] = mark.encode(encoding) + lines[0]
    unread = iter(b"".join(lines))
    parsed = updates_of(bytes([byte]) for byte in unread)
    for index, ids in enumerate(updates):
        update = next(parsed)
        assert (update.line, list(update.token_ids)) == (index + 1, ids)
        assert unread.__length_hint__() >= sum(map(len, lines[index + 1 :]))
    assert list(parsed) == []


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_shortest_line_does_not_wait_for_the_encoding(encoding):
    chunks = iter(["7\n".encode(encoding), b"later"])
    assert list(next(updates_of(chunks)).token_ids) == [7]
    assert list(chunks) == [b"later"]


@pytest.mark.parametrize("start", ['{"token_ids": [1, 2', '{"token_ids": [1,', '{"token_i'])
def test_a_cut_record_is_refused_without_waiting_for_the_end(start):
    records = iter([f"{start}\n".encode(), *[b'{"token_ids": [3]}\n'] * 10])
    with pytest.raises(InputError, match="line 1: invalid JSON"):
        next(updates_of(records))
    assert len(list(records)) >= 8


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint16", ">i4"])
@pytest.mark.parametrize("shape", [(300,), (1, 300), (1, 1, 300)])
@pytest.mark.needs("numpy")
def test_what_numpy_really_prints(dtype, shape):
    import numpy

    ids = numpy.arange(0, 60_000, 200).astype(dtype).reshape(shape)
    for text in (str(ids), repr(ids), repr(list(ids.ravel()))):
        assert flat(text) == ids.ravel().tolist()
    for ambiguous in (ids.reshape(2, -1), numpy.tile(ids, 4), ids.astype(float)):
        for text in (str(ambiguous), repr(ambiguous)):
            with pytest.raises(InputError):
                parse(text)


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b"1\n", b"7"), (b"1\n[[2,\n", b" " * 1023 + b"\n"), (b"1\n{\n", b" " * 1023 + b"\n")],
    ids=["line", "nested list", "object"],
)
def test_endless_input_is_refused_at_the_limit(start, filler):
    chunk = filler * (2**20 // len(filler))
    supply = itertools.repeat(chunk, 100)
    with pytest.raises(InputError, match=r"line 2: .* limit of 64 MiB"):
        list(updates_of(itertools.chain([start], supply)))
    assert len(list(supply)) >= 100 - 66


def test_a_line_may_be_exactly_as_long_as_the_limit():
    line = b"7".ljust(MAX_LINE_BYTES)
    assert [list(update.token_ids) for update in updates_of([line, b"\r\n"])] == [[7]]
    with pytest.raises(InputError, match="64 MiB"):
        list(split_lines([line, b" \n"]))


@pytest.mark.parametrize(("start", "end"), [(b"", b""), (b"[\n", b"]")])
def test_memory_does_not_grow_with_the_lines_read(start, end):
    chunks = itertools.chain([start], itertools.repeat(b"15496, 995,\n" * 10, 1000), [end])
    count = 0
    tracemalloc.start()
    try:
        for update in updates_of(chunks):
            count += len(update.token_ids)
            if count % 200 == 0:
                clear_caches()  # each `re.finditer` leaves a name there
        assert count == 20_000
        assert tracemalloc.get_traced_memory()[1] < 50_000
    finally:
        tracemalloc.stop()
