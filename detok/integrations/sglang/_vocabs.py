"""The `Vocab` of a tokenizer, if it gives the text that SGLang would."""

import weakref
from typing import Any

import detok
from detok.integrations._common._hooks import Unfit
from detok.integrations._common._log import Log

log = Log("SGLang", "sglang.detok")

_SAMPLE = "It is  naïve , isn't it?\n\t日本語 🦜 and n"
_vocabs: weakref.WeakKeyDictionary[Any, detok.Vocab | None] = weakref.WeakKeyDictionary()


def vocab_for(tokenizer: Any) -> detok.Vocab | None:
    """None leaves all of this tokenizer's work to stock. It raises nothing."""
    if tokenizer is None:
        return None
    try:
        if tokenizer not in _vocabs:
            _vocabs[tokenizer] = None  # a load that fails is not tried for each request
            _vocabs[tokenizer] = _load(tokenizer)
        return _vocabs[tokenizer]
    except Exception as error:  # a tokenizer may be any model repository's own code
        log.left_to_stock(type(tokenizer).__name__, error)
        return None


def _load(tokenizer: Any) -> detok.Vocab:
    # Load the live tokenizer and not its files, because SGLang repairs it. But unwrap Mistral's:
    # the wrapper's own `decode` would force the window kernel.
    is_wrapped = getattr(tokenizer, "_mistral_common_patched", False)
    vocab = detok.load(tokenizer.tokenizer if is_wrapped else tokenizer)
    if vocab.kernel != "table":
        raise Unfit("its decoder does not compile to a table")
    words = list(tokenizer.encode(_SAMPLE, add_special_tokens=False))
    stream = detok.DecodeStream(vocab)
    stream.step(words)
    if stream.flush():  # text that waits for the next id would move a stop to that id
        raise Unfit("it cleans up spaces")
    added = {*tokenizer.all_special_ids, *tokenizer.get_added_vocab().values()}
    ids = words + [each for id in sorted(added) for each in (id, id, words[0])]
    for skip in (False, True):
        if _stock_texts(tokenizer, ids, skip) != {vocab.decode(ids, skip)}:
            raise Unfit("SGLang decodes it in a way of its own")
    return vocab


def _stock_texts(tokenizer: Any, ids: list[int], skip: bool) -> set[str]:
    """The text by each of the ways in which SGLang may ask for it."""
    from sglang.srt.utils.patch_tokenizer import decode_without_hf_kwargs

    texts = set() if skip else {tokenizer.decode(ids), *tokenizer.batch_decode([ids])}
    if not getattr(tokenizer, "is_fast", False):
        return texts | {decode_without_hf_kwargs(tokenizer, ids, skip)}
    for spaces in (False, True):
        options = {"skip_special_tokens": skip, "spaces_between_special_tokens": spaces}
        texts.update(tokenizer.batch_decode([ids], **options))
    return texts
