"""transformers: the rule of the tokenizer's backend, then its clean-up of spaces."""

import sys
from dataclasses import replace
from typing import Any

from detok._kernels._spec import WindowSpec
from detok._loaders import _mistral, _tokenizers
from detok._loaders._decoder_chain import compile_chain
from detok._loaders._decodes import HuggingFaceDecode
from detok._loaders._errors import check_id
from detok._loaders._plan import Plan, holes_in, known_only, overridden, snapshot
from detok._loaders._source import Decode

DECODE_METHODS = ("decode", "_decode", "clean_up_tokenization")
PYTHON_METHODS = (*DECODE_METHODS, "convert_ids_to_tokens", "convert_tokens_to_string")
FORCE_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


def recognises(source: Any) -> bool:
    return _is_tokenizer(source) or _is_tokenizer(_unwrap(source))


def _is_tokenizer(source: Any) -> bool:
    module = sys.modules.get("transformers.tokenization_utils_base")
    return isinstance(source, getattr(module, "PreTrainedTokenizerBase", ()))


def _unwrap(source: Any) -> Any:
    """The tokenizer behind one of vLLM's wrappers, whose `decode` only hands the call on."""
    code = getattr(getattr(source, "decode", None), "__code__", None)
    names = getattr(code, "co_names", ())
    if names == ("transformers_tokenizer", "decode"):
        return source.transformers_tokenizer
    if names == ("decode",) and _is_tokenizer(source) and "__reduce__" in vars(type(source)):
        # A pool of copies pickles as the tokenizer that they were made from.
        return next(filter(_is_tokenizer, source.__reduce__()[1]), source)
    return source


def fast_tokenizer_cleans_up(tokenizer: Any) -> bool:
    """Whether its `decode` takes the space out of such text as "a ,"."""
    return bool(tokenizer.clean_up_tokenization_spaces) and (
        getattr(tokenizer, FORCE_CLEAN_UP, True)
        or type(tokenizer.backend_tokenizer.model).__name__ != "BPE"
    )


def plan(source: Any) -> Plan:
    import transformers

    tokenizer = _unwrap(source)
    mistral_module = sys.modules.get("transformers.tokenization_mistral_common")
    mistral_class: Any = getattr(mistral_module, "MistralCommonBackend", ())
    clean_up = bool(tokenizer.clean_up_tokenization_spaces)
    if isinstance(tokenizer, transformers.PreTrainedTokenizerFast):
        found = _tokenizers.plan(tokenizer.backend_tokenizer, private=True)
        reason = overridden(tokenizer, transformers.PreTrainedTokenizerFast, *DECODE_METHODS)
        clean_up = fast_tokenizer_cleans_up(tokenizer)
    elif isinstance(tokenizer, mistral_class):
        found = _mistral.plan(tokenizer.tokenizer)
        reason = overridden(tokenizer, mistral_class, *DECODE_METHODS)
    else:
        found = _python_plan(tokenizer)
        reason = overridden(tokenizer, transformers.PreTrainedTokenizer, *PYTHON_METHODS)
    assert found.window is not None
    backend = found.window()

    def window() -> WindowSpec:
        # An override may do anything with a special token, even a skipped one.
        specials = None if reason else backend.special_texts
        decode = HuggingFaceDecode(snapshot(tokenizer))
        return replace(backend, decode=decode, special_texts=specials)

    known = [None if id in backend.holes else id for id in range(backend.size)]
    decode = known_only(HuggingFaceDecode(source), known)
    if reason is None and isinstance(tokenizer, mistral_class) and _shows_raw_pieces(tokenizer):
        decode = _with_text_for_raw_pieces(tokenizer, found, clean_up)
    found = replace(
        found,
        description=f"transformers {transformers.__version__}, {type(source).__name__}",
        table=found.table and replace(found.table, clean_up_spaces=clean_up),
        window=window,
        decode=decode,
        encode=lambda text: list(source.encode(text, add_special_tokens=False)),
    )
    return found.without_table(reason) if reason else found


def _shows_raw_pieces(tokenizer: Any) -> bool:
    return not hasattr(tokenizer.tokenizer.instruct_tokenizer.tokenizer, "id_to_byte_piece")


def _with_text_for_raw_pieces(tokenizer: Any, backend: Plan, clean_up: bool) -> Decode:
    """Around a sentencepiece model, Mistral's wrapper is no reference when it shows specials."""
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
    return Plan(
        description="",
        reason="it joins its tokens with spaces",
        table=replace(compile_chain(None).table(tokens), special_texts=specials),
        window=lambda: WindowSpec(HuggingFaceDecode(tokenizer), size, holes_in(tokens), specials),
        special_ids=frozenset(specials),
        added={id: str(token) for id, token in tokenizer.added_tokens_decoder.items()},
    )


def _python_token(tokenizer: Any, id: int) -> str | None:
    try:
        token = tokenizer.convert_ids_to_tokens(id)
    except (LookupError, ValueError):
        return None
    # Only a class with a join of its own has other tokens than strings, so no table shows them.
    return token if token is None or isinstance(token, str) else repr(token)
