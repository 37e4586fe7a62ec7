"""transformers: the rule of the tokenizer's backend, then its clean-up of spaces."""

from dataclasses import replace
from typing import Any

from detok._loaders._decoder_chain import compile_chain, steps_of
from detok._loaders._decodes import ClosedDecode, HuggingFaceDecode
from detok._loaders._errors import attempt, check_id
from detok._loaders._plan import Plan, loaded_class
from detok._loaders.sources import _mistral, _opaque, _tokenizers

DECODE_METHODS = ("decode", "_decode", "clean_up_tokenization")
JOIN = "convert_tokens_to_string"
WORDPIECE = {"type": "WordPiece", "prefix": "##", "cleanup": False}
FORCE_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


def recognises(source: Any) -> bool:
    base = loaded_class("transformers.tokenization_utils_base", "PreTrainedTokenizerBase")
    return isinstance(source, base)


def plan(tokenizer: Any) -> Plan:
    import transformers

    mistral = loaded_class("transformers.tokenization_mistral_common", "MistralCommonBackend")
    clean_up, methods = bool(tokenizer.clean_up_tokenization_spaces), list(DECODE_METHODS)
    if isinstance(tokenizer, base := transformers.PreTrainedTokenizerFast):
        found = _tokenizers.plan(tokenizer.backend_tokenizer)
        if clean_up and not getattr(tokenizer, FORCE_CLEAN_UP, True):
            clean_up = type(tokenizer.backend_tokenizer.model).__name__ != "BPE"
    elif isinstance(tokenizer, base := mistral):
        found = _mistral.plan(tokenizer.tokenizer)
        if found.table and found.table.replace_each_byte:
            # Over sentencepiece, it gives raw pieces unless special tokens are skipped.
            found.is_exception = lambda ids, skip_special_tokens: not skip_special_tokens
    else:
        found = _python_plan(tokenizer, base := transformers.PreTrainedTokenizer)
        methods.append("convert_ids_to_tokens")
    found.description = f"transformers {transformers.__version__}, {type(tokenizer).__name__}"
    found.table = found.table and replace(found.table, clean_up_spaces=clean_up)
    found.eos_ids, found.clues = _opaque.stated_eos_ids(tokenizer), _opaque.stated_clues(tokenizer)
    found.sees_skipped |= found.drop_table_if_overridden(tokenizer, base, *methods)
    found.decode, found.needs_copy = HuggingFaceDecode(tokenizer), True
    if (
        found.table is None
        and base is transformers.PreTrainedTokenizer
        and _needs_closing(tokenizer)
    ):
        found.decode = ClosedDecode(found.decode, tokenizer.eos_token_id, tokenizer.eos_token)
    return found


def _needs_closing(tokenizer: Any) -> bool:
    """Whether the class puts a space after one special token only when another comes."""
    if not hasattr(tokenizer, "sp_model") or (id := tokenizer.eos_token_id) is None:
        return False
    word = tokenizer.encode("a", add_special_tokens=False)
    unfinished, closed = (tokenizer.decode([*word, id, *word, *end]) for end in ([], [id]))
    return bool(closed.endswith(tokenizer.eos_token)) and not closed.startswith(unfinished)


def _python_plan(tokenizer: Any, base: type) -> Plan:
    """A tokenizer written in Python. Unless it overrides that, it joins tokens with spaces."""
    named = {id: token for token, id in tokenizer.get_vocab().items()}
    # A translation model can decode with a second, larger vocabulary.
    target = getattr(tokenizer, "decoder", None)
    ids = [*named, *(target if isinstance(target, dict) else ())]
    size = max(len(tokenizer), max((id + 1 for id in ids if isinstance(id, int)), default=0))
    check_id(size - 1)
    tokens = [_python_token(tokenizer, id) for id in range(size)]
    specials = {id: token for id in tokenizer.all_special_ids if (token := named.get(id))}
    added = {id: str(token) for id, token in tokenizer.added_tokens_decoder.items()} | specials
    as_bert = _joins_word_pieces(tokenizer, tokens, specials)
    table = compile_chain(steps_of(WORDPIECE if as_bert else None), tokens)
    found = Plan("", table, tokens, added=added, special_ids=specials)
    if not as_bert:
        found.drop_table_if_overridden(tokenizer, base, JOIN)
    return found


def _joins_word_pieces(tokenizer: Any, tokens: list[str | None], specials: dict[int, str]) -> bool:
    """Whether it joins its whole vocabulary as BERT does, with no token that is an exception."""
    words = ["a", "##b", *(token for token in tokens if token is not None)]
    joined = attempt(getattr(tokenizer, JOIN), list(words))  # a class of bytes may refuse them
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
