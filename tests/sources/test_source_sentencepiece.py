"""sentencepiece, as object and as file, against its own decode."""

import pickle

import pytest
import real_tokenizers as real
from differential import TEXT, assert_same, spec_of, streamed
from small_tokenizers import train_sentencepiece

import detok

pytestmark = pytest.mark.needs("sentencepiece")
NEEDS_MISTRAL = pytest.mark.needs("mistral_common")


def processor_of(content):
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=content)


def check(vocab, processor, **options):
    def decode(ids, skip):
        if skip or not any(map(processor.is_control, ids)):
            return processor.decode(ids) if ids else ""
        # A string that is no piece comes out as it is, so this shows the control pieces.
        pieces = [processor.id_to_piece(id) + "\uf8ff" * processor.is_control(id) for id in ids]
        return processor.decode_pieces(pieces).replace("\uf8ff", "")

    known = range(len(processor))
    specials = [id for id in known if processor.is_control(id) or processor.is_unknown(id)]
    text_ids = processor.encode(TEXT)
    assert_same(vocab, decode, known, special_ids=specials, text_ids=text_ids, **options)


@pytest.mark.parametrize("form", ["object", "file"])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("tokenizer.model.v1", marks=NEEDS_MISTRAL),
        pytest.param("mistral_instruct_tokenizer_241114.model.v7", marks=NEEDS_MISTRAL),
        "spiece.model",
    ],
)
def test_real_vocabulary(name, form):
    path = real.hub_file(real.T5, name) if name == "spiece.model" else real.mistral_file(name)
    processor = processor_of(path.read_bytes())
    check(detok.load(processor if form == "object" else path), processor)


@pytest.mark.parametrize(
    "options",
    [
        {"add_dummy_prefix": True, "remove_extra_whitespaces": True},
        {"add_dummy_prefix": True, "remove_extra_whitespaces": False},
        {"add_dummy_prefix": False, "remove_extra_whitespaces": True},
        {"add_dummy_prefix": False, "remove_extra_whitespaces": False},
        {"unk_surface": ""},
        {"unk_surface": " ▁?"},
        {"byte_fallback": False},
        {"treat_whitespace_as_suffix": True},
    ],
    ids=str,
)
def test_settings(options):
    processor = processor_of(train_sentencepiece(**options))
    check(detok.load(processor), processor)


def test_a_denormalizer_gets_the_window_kernel(tmp_path):
    rules = tmp_path / "rules.tsv"
    rules.write_text("E9\t45\n")
    processor = processor_of(train_sentencepiece(denormalization_rule_tsv=str(rules)))
    vocab = pickle.loads(pickle.dumps(detok.load(processor)))
    ids = [processor.bos_id(), *processor.encode("the café")]
    assert vocab.kernel == "window"
    assert streamed(vocab, ids, True) == "the cafE"
    assert streamed(vocab, ids, False) == "<s> the cafE"


def test_a_model_cut_anywhere_is_refused(tmp_path):
    content = train_sentencepiece(byte_fallback=False)
    path = tmp_path / "tokenizer.model"
    for length in [*range(8, 200), len(content) // 2, len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(detok.LoadError, match="cut short"):
            detok.load(path)


def test_a_processor_with_no_model():
    import sentencepiece

    with pytest.raises(detok.LoadError, match="no model"):
        detok.load(sentencepiece.SentencePieceProcessor())


def test_user_defined_pieces_are_added_tokens_and_the_end_token_is_known():
    vocab = detok.load(processor_of(train_sentencepiece()))
    assert (spec_of(vocab).added_texts, vocab.eos_ids) == ({4: "<user>", 5: "▁▁"}, {2})
    assert detok.load(processor_of(train_sentencepiece(eos_id=-1))).eos_ids == set()


def test_a_nul_piece_loads_or_names_the_version_to_leave(tmp_path):
    import sentencepiece

    (tmp_path / "tokenizer.model").write_bytes(train_sentencepiece() + b"\n\x03\n\x01\0")
    if sentencepiece.__version__ == "0.2.2":
        with pytest.raises(detok.LoadError, match=r"NUL piece: pip install 'sentencepiece!=0.2.2'"):
            detok.load(tmp_path)
    else:
        vocab = detok.load(tmp_path)
        assert vocab.decode([len(vocab) - 1]) == "\0"
