"""`detok.integrations.mlx.use` in the real mlx-lm, beside its own detokenizers."""

import doc_examples
import mlx.core as mx
import mlx_lm
import pytest
from mlx_lm import tokenizer_utils
from real_tokenizers import GPT2, LLAMA_STYLE, SMOLLM, T5, WHISPER, hub_file, tokenizer_file
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from detok.integrations.mlx import use

FILES = ("config.json", "generation_config.json", "tokenizer_config.json", "model.safetensors")
STOCK_CLASSES = {
    GPT2: tokenizer_utils.BPEStreamingDetokenizer,
    LLAMA_STYLE: tokenizer_utils.SPMStreamingDetokenizer,
    T5: tokenizer_utils.NaiveStreamingDetokenizer,
}


@pytest.fixture(scope="module")
def smollm():
    for name in FILES:
        hub_file(SMOLLM, name)
    return mlx_lm.load(str(hub_file(SMOLLM).parent))


def stock_and_ours(name):
    inner = PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_file(name)))
    return [
        wrap(tokenizer_utils.TokenizerWrapper(inner, STOCK_CLASSES[name]))
        for wrap in (lambda stock: stock, use)
    ]


def segments(tokenizer, ids):
    detokenizer, found = tokenizer.detokenizer, []
    for id in ids:
        detokenizer.add_token(id)
        found.append(detokenizer.last_segment)
    detokenizer.finalize()
    found.append(detokenizer.last_segment)
    assert (detokenizer.text, detokenizer.tokens) == ("".join(found), ids)
    assert detokenizer.offset == len(detokenizer.text)
    return found


def with_detok(tokenizer):
    twin = object.__new__(type(tokenizer))
    vars(twin).update(vars(tokenizer))
    return use(twin)


def test_stream_generate_gives_the_answer_of_stock(smollm):
    model, stock = smollm
    prompt = stock.apply_chat_template(
        [{"role": "user", "content": "What is the capital of France?"}], add_generation_prompt=True
    )
    answers = [
        [
            (r.text, r.token, r.finish_reason)
            for r in mlx_lm.stream_generate(model, each, prompt, 12)
        ]
        for each in (stock, with_detok(stock))
    ]
    assert answers[0] == answers[1]
    assert "Paris" in "".join(text for text, _, _ in answers[1]) and answers[1][-1][2] == "stop"


def test_stream_generate_where_stock_is_wrong(smollm):
    model, stock = smollm
    text = "  x\0é🦜"
    ids = stock.encode(text)

    def generated(tokenizer):
        script = iter(ids)
        sampler = lambda logprobs: mx.array([next(script, 0)])  # noqa: E731
        responses = mlx_lm.stream_generate(model, tokenizer, "a", len(ids), sampler=sampler)
        return "".join(response.text for response in responses)

    assert generated(with_detok(stock)) == text != generated(stock)


@pytest.mark.parametrize("name", STOCK_CLASSES)
def test_ordinary_text_is_that_of_stock_and_of_decode(name):
    stock, ours = stock_and_ours(name)
    ids = stock.encode("It is naïve.\r\n日本語 🦜\n\n  done", add_special_tokens=False)
    ids += [max(stock.added_tokens_decoder), *ids]
    assert "".join(segments(ours, ids)) == "".join(segments(stock, ids)) == stock.decode(ids)


def test_a_tokenizer_with_a_decode_of_its_own():
    inner = AutoTokenizer.from_pretrained(WHISPER)
    ids = inner.encode("naïve 🦜", add_special_tokens=False)
    assert "".join(segments(use(tokenizer_utils.TokenizerWrapper(inner)), ids)) == "naïve 🦜"


def test_differences_from_stock():
    stock, ours = stock_and_ours(GPT2)
    a, b = stock.encode("a"), stock.encode("b")
    for ids, wrong, right in [
        (stock.encode("    x"), "   x", "    x"),
        (stock.encode("a\0b"), "aĀb", "a\0b"),
        ([*a, 50300, *b], "a!b", "ab"),
    ]:
        assert ["".join(segments(each, ids)) for each in (stock, ours)] == [wrong, right]
    llamas = stock_and_ours(LLAMA_STYLE)
    spaces = llamas[0].convert_tokens_to_ids(["▁", "▁", "▁a"])
    assert ["".join(segments(each, spaces)) for each in llamas] == ["a", "  a"]
    invalid = stock.convert_tokens_to_ids(["ÿ", "ÿ"])
    assert segments(stock, invalid) == ["", "", "\ufffd\ufffd"]
    assert segments(ours, invalid) == ["\ufffd", "\ufffd", ""]

    stock, ours = stock_and_ours(LLAMA_STYLE)
    with pytest.raises(IndexError):
        segments(stock, [32005])
    assert segments(ours, [32005]) == ["", ""]


def test_requests_are_independent_and_segments_may_be_read_late():
    _, tokenizer = stock_and_ours(GPT2)
    first, second = tokenizer.detokenizer, tokenizer.detokenizer
    for one, other in zip(tokenizer.encode("🦜"), tokenizer.encode("a b c"), strict=True):
        first.add_token(one)
        second.add_token(other)
    assert (first.last_segment, second.last_segment, second.last_segment) == ("🦜", "a b c", "")
    second.offset = 2
    assert second.last_segment == "b c"
    second.reset()
    assert (second.text, second.tokens, second.offset, first.text) == ("", [], 0, "🦜")


def test_a_tokenizer_that_mlx_lm_did_not_wrap_is_refused(smollm):
    with pytest.raises(TypeError, match=r"mlx_lm\.load returns, not .*TokenizerWrapper"):
        use(smollm[1]._tokenizer)


def test_the_example_in_the_docs(smollm):
    page = (doc_examples.ROOT / "docs/engines/mlx.md").read_text(encoding="utf-8")
    ((_, code),) = doc_examples.EXAMPLE.findall(page)
    doc_examples.run([code])
