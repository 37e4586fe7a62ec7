"""transformers: the rule of the tokenizer's backend, then its clean-up of spaces."""

from dataclasses import replace
from typing import Any

from detok._loaders._decoder_chain import compile_chain
from detok._loaders._decodes import ClosedDecode, HuggingFaceDecode
from detok._loaders._errors import check_id
from detok._loaders._plan import (
    Decode,
    Plan,
    holes_in,
    known_only,
    loaded_class,
    overridden,
    snapshot,
)
from detok._loaders.sources import _mistral, _opaque, _tokenizers
from detok._spec import WindowSpec

DECODE_METHODS = ("decode", "_decode", "clean_up_tokenization")
PYTHON_METHODS = (*DECODE_METHODS, "convert_ids_to_tokens")
JOIN = "convert_tokens_to_string"
WORDPIECE = {"type": "WordPiece", "prefix": "##", "cleanup": False}
WORDPIECE_JOIN = "it joins its tokens as WordPiece does"
FORCE_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


def recognises(source: Any) -> bool:
    base = loaded_class("transformers.tokenization_utils_base", "PreTrainedTokenizerBase")
    return isinstance(source, base)


def plan(tokenizer: Any) -> Plan:
    import transformers

    mistral_class = loaded_class("transformers.tokenization_mistral_common", "MistralCommonBackend")
    clean_up = bool(tokenizer.clean_up_tokenization_spaces)
    end, only_joins = None, False
    if isinstance(tokenizer, transformers.PreTrainedTokenizerFast):
        found = _tokenizers.plan(tokenizer.backend_tokenizer, private=True)
        reason = overridden(tokenizer, transformers.PreTrainedTokenizerFast, *DECODE_METHODS)
        if clean_up and not getattr(tokenizer, FORCE_CLEAN_UP, True):
            clean_up = type(tokenizer.backend_tokenizer.model).__name__ != "BPE"
    elif isinstance(tokenizer, mistral_class):
        found = _mistral.plan(tokenizer.tokenizer)
        reason = overridden(tokenizer, mistral_class, *DECODE_METHODS)
    else:
        found = _python_plan(tokenizer)
        reason = overridden(tokenizer, transformers.PreTrainedTokenizer, *PYTHON_METHODS)
        if only_joins := reason is None and found.reason != WORDPIECE_JOIN:
            reason = overridden(tokenizer, transformers.PreTrainedTokenizer, JOIN)
        end = _closing_token(tokenizer) if reason else None
    assert found.window is not None
    backend = found.window()

    def decode_of(kept: Any) -> Decode:
        return ClosedDecode(HuggingFaceDecode(kept), *end) if end else HuggingFaceDecode(kept)

    def window() -> WindowSpec:
        # An overridden decode may use skipped special tokens, so the kernel must pass them on.
        # An overridden JOIN is called after they are dropped.
        specials = None if reason and not only_joins else backend.special_texts
        return replace(backend, decode=decode_of(snapshot(tokenizer)), special_texts=specials)

    decode = known_only(decode_of(tokenizer), range(backend.size), backend.holes)
    if reason is None and isinstance(tokenizer, mistral_class) and _shows_raw_pieces(tokenizer):
        decode = _with_text_for_raw_pieces(tokenizer, found, clean_up)
    found = replace(
        found,
        description=f"transformers {transformers.__version__}, {type(tokenizer).__name__}",
        table=found.table and replace(found.table, clean_up_spaces=clean_up),
        window=window,
        eos_ids=_opaque.stated_eos_ids(tokenizer),
        clues=_opaque.stated_clues(tokenizer),
        decode=decode,
        encode=lambda text: list(tokenizer.encode(text, add_special_tokens=False)),
    )
    return found.without_table(reason) if reason else found


def _closing_token(tokenizer: Any) -> tuple[int, str] | None:
    """The end token, if the class puts a space after one special token only when another comes."""
    id, text = tokenizer.eos_token_id, tokenizer.eos_token
    if id is None or not hasattr(tokenizer, "sp_model"):
        return None
    word = tokenizer.encode("a", add_special_tokens=False)
    unfinished, closed = (tokenizer.decode([*word, id, *word, *end]) for end in ([], [id]))
    return (id, text) if closed.endswith(text) and not closed.startswith(unfinished) else None


def _shows_raw_pieces(tokenizer: Any) -> bool:
    return not hasattr(tokenizer.tokenizer.instruct_tokenizer.tokenizer, "id_to_byte_piece")


def _with_text_for_raw_pieces(tokenizer: Any, backend: Plan, clean_up: bool) -> Decode:
    """Over sentencepiece, Mistral's wrapper shows raw pieces, so compare with the model's text."""
    decode = backend.decode
    assert decode is not None
    tidy = tokenizer.clean_up_tokenization if clean_up else str
    return lambda ids, skip_special_tokens: tidy(decode(ids, skip_special_tokens))


def _python_plan(tokenizer: Any) -> Plan:
    """A tokenizer written in Python. Unless it overrides that, it joins tokens with spaces."""
    named = {id: token for token, id in tokenizer.get_vocab().items()}
    # A translation model can decode with a second, larger vocabulary.
    target = getattr(tokenizer, "decoder", None)
    ids = [*named, *(target if isinstance(target, dict) else ())]
    size = max(len(tokenizer), max((id + 1 for id in ids if isinstance(id, int)), default=0))
    check_id(size - 1)
    tokens = [_python_token(tokenizer, id) for id in range(size)]
    specials = {id: token for id in tokenizer.all_special_ids if (token := named.get(id))}
    decoder = WORDPIECE if _joins_word_pieces(tokenizer, tokens, specials) else None
    return Plan(
        description="",
        reason=WORDPIECE_JOIN if decoder else "it joins its tokens with spaces",
        table=replace(compile_chain(decoder).table(tokens), special_texts=specials),
        window=lambda: WindowSpec(HuggingFaceDecode(tokenizer), size, holes_in(tokens), specials),
        special_ids=frozenset(specials),
        added={id: str(token) for id, token in tokenizer.added_tokens_decoder.items()},
    )


def _joins_word_pieces(tokenizer: Any, tokens: list[str | None], specials: dict[int, str]) -> bool:
    """Whether it joins its whole vocabulary as BERT does, with no token that is an exception."""
    words = ["a", "##b", *(token for token in tokens if token is not None)]
    try:
        joined = getattr(tokenizer, JOIN)(list(words))
    except Exception:  # a class of bytes or characters may refuse these words
        return False
    return (
        joined == " ".join(words).replace(" ##", "")
        and all(word.split() == [word] for word in words)
        # transformers 4 joins the text on each side of any other added token separately.
        and all(
            id in specials and id < tokenizer.vocab_size for id in tokenizer.added_tokens_decoder
        )
    )


def _python_token(tokenizer: Any, id: int) -> str | None:
    try:
        token = tokenizer.convert_ids_to_tokens(id)
    except (LookupError, ValueError):
        return None
    # A class whose tokens are not str overrides JOIN and gets the window, so the repr never shows.
    return token if token is None or isinstance(token, str) else repr(token)
