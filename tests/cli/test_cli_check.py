"""`detok check` passes on real tokenizers, and fails where the stream really differs."""

import ast
import base64
import dataclasses
import json
import math
import re

import pytest
from command_line import byte_tokenizer, run_here, write_tokenizer
from real_tokenizers import BERT, GPT2, LLAMA_STYLE, T5, mistral_file, tokenizer_file

import detok
from detok._cli._check import check
from detok._cli._check._cases import Case, Cases
from detok._cli._check._comparison import Comparison, Mismatch, Verdict
from detok._loaders.sources import open_source

BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
BYTE_FALLBACK = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
# No window of ids can tell whether a "Z" came long before; the text is never rewritten.
FAR_CONTEXT = r"(?<=Z.{9})e"


def source_of(path):
    return open_source(path).with_library()


def run_check(path, *options):
    return run_here("check", "-t", path, "--cases", 300, *options)


def totals(out):
    """Equal, invalid bytes, rewrite and mismatch, over all the rows."""
    rows = re.findall(r"^(?:text|hostile ids|every id) +([\d, ]+)$", out, re.MULTILINE)
    assert len(rows) == 3
    counts = [map(int, row.replace(",", "").split()) for row in rows]
    return [sum(column) for column in zip(*counts, strict=True)]


def failing_ids(out):
    return ast.literal_eval(re.search(r"shortest failing ids +(.*)", out)[1])


def assert_passes(result):
    assert (result.status, result.err) == (0, ""), result.out
    equal, _, rewrite, mismatch = totals(result.out)
    assert equal > 300 and rewrite == mismatch == 0
    assert "kernel     table: " in result.out and "\nOK: " in result.out
    assert re.search(r"decode of 256 +[\d,]+ +[\d,]+ +[\d.]+×", result.out)


@pytest.mark.parametrize("name", [GPT2, T5, BERT])
def test_hub_tokenizers_pass_with_no_exception(name):
    result = run_check(tokenizer_file(name))
    assert_passes(result)
    assert "exception" not in result.out


@pytest.mark.needs("mistral_common", "sentencepiece")
def test_invalid_byte_runs_are_counted_apart():
    result = run_check(tokenizer_file(LLAMA_STYLE))
    assert_passes(result)
    assert totals(result.out)[1] > 0 and "invalid bytes: a documented exception" in result.out


@pytest.mark.needs("mistral_common", "sentencepiece")
@pytest.mark.parametrize("name", ["tokenizer.model.v1", "tekken_240911.json"])
def test_mistral_files_pass(name):
    assert_passes(run_check(mistral_file(name)))


@pytest.mark.needs("tiktoken")
def test_a_rank_file_passes(tmp_path):
    ranks = tmp_path / "bytes.tiktoken"
    ranks.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(bytes([i])), i) for i in range(256)))
    assert_passes(run_check(ranks, "--special-token", "<|end|>=300"))


def test_a_stream_that_differs_fails_with_the_shortest_ids():
    result = run_check(byte_tokenizer("(?<=[a-z ]{12})o", "O"))
    assert result.status == 1 and "\nFAILED: " in result.out and totals(result.out)[3] > 0
    prompt = re.search(r"after the prompt +(.*)", result.out)
    ids = (ast.literal_eval(prompt[1]) if prompt else []) + failing_ids(result.out)
    assert len(ids) == 13 and ids[-1] == ord("o")


def test_a_rewrite_is_counted_apart():
    result = run_check(byte_tokenizer("he", "X"))
    assert result.status == 0 and "kernel     window: " in result.out
    assert totals(result.out)[2] > 0 and "rewrite: a documented exception" in result.out


@pytest.mark.parametrize("text", ["Z123456789e he", "he Z123456789e"])
def test_a_rewrite_hides_no_mismatch_on_either_side(text):
    source = source_of(byte_tokenizer(f"he|{FAR_CONTEXT}", "X"))
    comparison = Comparison(source)
    assert comparison.judge(Case(tuple(b"he is"))) is Verdict.REWRITE
    mismatch = comparison.judge(Case(tuple(text.encode())))
    assert bytes(comparison.shrink(mismatch).case.ids) == b"Z123456789e"


def test_an_invalid_run_hides_no_mismatch_inside_it():
    source = source_of(write_tokenizer(BYTE_PIECES, BYTE_FALLBACK))
    blanked = Case((*b"x", 0xFF, *"世".encode()))
    assert Comparison(source).judge(blanked) is Verdict.INVALID_BYTES

    swapped = list(BYTE_PIECES)
    swapped[ord("x")], swapped[ord("y")] = swapped[ord("y")], swapped[ord("x")]
    wrong_vocab = source_of(write_tokenizer(swapped, BYTE_FALLBACK)).vocab
    comparison = Comparison(dataclasses.replace(source, vocab=wrong_vocab))
    mismatch = comparison.judge(blanked)
    assert (mismatch.expected, mismatch.found) == ("x\ufffd世", "y\ufffd世")


def test_an_invalid_run_is_excused_where_the_vocabulary_cannot_spell_u_fffd():
    source = source_of(write_tokenizer(BYTE_PIECES[:0x90], BYTE_FALLBACK))
    assert Comparison(source).judge(Case((*b"x", 0x80))) is Verdict.INVALID_BYTES


def test_the_window_kernel_is_excused_only_at_the_invalid_run():
    replace = {"type": "Replace", "pattern": {"Regex": FAR_CONTEXT}, "content": "X"}
    decoder = {"type": "Sequence", "decoders": [BYTE_FALLBACK, replace]}
    source = source_of(write_tokenizer([*BYTE_PIECES, "|"], decoder))
    comparison, run, text = Comparison(source), (0xFF, *b"x"), (*b"Z123456789e",)
    assert comparison.judge(Case(run)) is Verdict.INVALID_BYTES
    assert isinstance(comparison.judge(Case((*run, 256, *text))), Mismatch)
    assert isinstance(comparison.judge(Case((*text, 256, *run))), Mismatch)


def test_a_decode_that_raises_does_not_pass():
    source = dataclasses.replace(source_of(byte_tokenizer()), decode=lambda ids, skip: 1 / 0)
    with pytest.raises(detok.LoadError, match="own decode fails: ZeroDivisionError"):
        check(source, seed=0, count=0)


def test_byte_fallback_on_the_window_kernel_passes():
    replace = {"type": "Replace", "pattern": {"Regex": "QQQQQQ+"}, "content": "X"}
    decoder = {"type": "Sequence", "decoders": [BYTE_FALLBACK, replace]}
    result = run_check(write_tokenizer([*BYTE_PIECES, *"abc "], decoder))
    assert result.status == 0 and "kernel     window" in result.out and totals(result.out)[1] > 0


def test_one_wrong_entry_in_a_large_table_is_found(capsys):
    tokens = [f"t{number}" for number in range(5000)]
    source = source_of(write_tokenizer(tokens, {"type": "Fuse"}))
    tokens[4321] = "wrong"
    wrong_vocab = source_of(write_tokenizer(tokens, {"type": "Fuse"})).vocab
    assert check(dataclasses.replace(source, vocab=wrong_vocab), seed=0, count=0) == 1
    assert failing_ids(capsys.readouterr().out) == [4321]


@pytest.mark.needs("mistral_common")
def test_a_file_that_its_library_cannot_read_does_not_pass(tmp_path):
    sizes = {"default_vocab_size": 20, "default_num_special_tokens": 20, "version": "v3"}
    (tmp_path / "tekken.json").write_text(json.dumps({"config": sizes, "vocab": []}))
    result = run_check(tmp_path / "tekken.json")
    assert result.status == 1 and "kernel     table" in result.out
    assert "loading with its own library: it lacks 'pattern'" in result.err


def test_the_seed_picks_the_cases():
    source = source_of(byte_tokenizer())

    def cases(seed):
        drawn = [case for _, group, _ in Cases(source, seed).groups(50) for case in group]
        assert len(drawn) == 100 + math.ceil(len(source.vocab) / 16)
        return drawn

    assert cases(1) == cases(1) != cases(2)
