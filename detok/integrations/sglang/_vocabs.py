"""The `Vocab` of a tokenizer, if it gives the text that SGLang would."""

import itertools
from types import SimpleNamespace
from typing import Any

import detok
from detok.integrations._common._hooks import Unfit
from detok.integrations._common._log import Log

log = Log("SGLang", "sglang.detok")

_SAMPLE = "It is  naïve , isn't it?\n\t日本語 🦜 and n"


@log.per_tokenizer
def vocab_for(tokenizer: Any) -> detok.Vocab:
    from sglang.srt.managers.detokenizer_manager import DetokenizerManager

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
    for skip, spaces in itertools.product((False, True), repeat=2):
        manager = SimpleNamespace(tokenizer=tokenizer)
        texts = DetokenizerManager._grouped_batch_decode(manager, [ids], [skip], [spaces])
        if not skip:  # as stops and logprobs ask for it
            texts = [*texts, tokenizer.decode(ids), *tokenizer.batch_decode([ids])]
        if set(texts) != {vocab.decode(ids, skip)}:
            raise Unfit("SGLang decodes it in a way of its own")
    return vocab
