"""transformers: the rule of the tokenizer's backend, then its clean-up of spaces.

A processor, a proxy, an adapter or a pool counts as the tokenizer inside it.
"""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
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
TOKENIZER = "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"
PROCESSOR = "transformers.processing_utils", "ProcessorMixin"
IDS_TRIED_ON_A_POOL = 4096


def recognises(source: Any) -> bool:
    return isinstance(_inside(source), loaded_class(*TOKENIZER))


def _inside(source: Any) -> Any:
    """The object that does the source's decoding, which is the source if it is no wrapper."""
    if isinstance(source, loaded_class(*PROCESSOR)):
        return getattr(source, "tokenizer", None)
    if hasattr(type(source), "__getattr__"):  # a proxy such as mlx-lm's lends another's methods
        decode = getattr(source, "decode", None)
        owner = getattr(decode, "__self__", source)
        if owner is not source and decode == getattr(owner, "decode", None):
            return owner
    base = loaded_class(*TOKENIZER)
    if not isinstance(source, base) and hasattr(source, "convert_ids_to_tokens"):
        for name, value in getattr(source, "__dict__", {}).items():
            if isinstance(value, base) and _only_forwards(type(source), name):
                return value
    return source


def _only_forwards(cls: Any, attribute: str) -> bool:
    """Whether the class's `decode` gives its arguments to that attribute's, and returns the result.

    It is tried on bare objects, so that any other use of the ids or the text raises.
    """
    ids, text = object(), object()

    def forwards(skip: bool) -> bool:
        def inner_decode(*arguments: object, **options: object) -> object:
            return text if (arguments, options) == ((ids,), {"skip_special_tokens": skip}) else None

        wrapper = SimpleNamespace(**{attribute: SimpleNamespace(decode=inner_decode)})
        return cls.decode(wrapper, ids, skip_special_tokens=skip) is text

    return all(attempt(forwards, skip) is True for skip in (False, True))


def _original(tokenizer: Any) -> Any:
    """A pool, such as vLLM's, decodes with copies of a tokenizer and pickles as the original."""
    if {"decode", "__reduce__"} <= vars(type(tokenizer)).keys():
        with suppress(Exception):
            original = next(filter(recognises, tokenizer.__reduce__()[1]))
            ids = list(range(min(len(original), IDS_TRIED_ON_A_POOL)))
            # A pool's `decode` never uses `self`. One that does fails here, and is no pool.
            if type(tokenizer).decode(None, ids) == original.decode(ids):
                return original
    return tokenizer


def plan(source: Any) -> Plan:
    found = _tokenizer_plan(tokenizer := _original(_inside(source)))
    if tokenizer is not source:
        found.description += f" in {type(source).__name__}"
        # mlx-lm's wrapper also has the end tokens of the model's config.
        found.eos_ids = {*found.eos_ids, *_opaque.stated_eos_ids(source, "eos_token_ids")}
        template = found.clues.template or _opaque.stated_clues(source).template
        found.clues = replace(found.clues, template=template)
    base = loaded_class(*PROCESSOR)
    may_differ = isinstance(source, base) and not _only_forwards(type(source), "tokenizer")
    if may_differ and found.drop_table_if_overridden(source, base, "decode"):
        found.decode, found.sees_skipped, found.needs_copy = HuggingFaceDecode(source), True, False
    return found


def _tokenizer_plan(tokenizer: Any) -> Plan:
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
    if not found.table and base is transformers.PreTrainedTokenizer and _needs_closing(tokenizer):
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
