"""Compares the tokens of a hub name or a folder with those that `AutoTokenizer` gives it."""

import itertools
import os
from typing import Any

import detok
from detok._cli._console import count_of
from detok._loaders._errors import naming


def check_model(vocab: detok.Vocab, name: str, options: dict[str, Any]) -> bool:
    """Prints the result. False if an id differs by more than the spaces around it."""
    path = name if os.path.lexists(name) else os.path.expanduser(name)
    if options["special_tokens"] or (os.path.lexists(path) and not os.path.isdir(path)):
        return True  # the model's configs play no part
    try:
        with naming("not compared with AutoTokenizer"):
            return _compare(vocab, path, options)
    except detok.LoadError as error:
        print(f"configs    {error}")
        return True


def _compare(vocab: detok.Vocab, name: str, options: dict[str, Any]) -> bool:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # its advice is about models
    from transformers import AutoTokenizer

    place = {key: options[key] for key in ("revision", "subfolder") if options[key]}
    reference: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **place)
    whose = f"AutoTokenizer's {type(reference).__name__}"
    # The backend has the class's tokens, but not its overridden decode.
    decode = getattr(reference, "backend_tokenizer", reference).decode
    ids = sorted({*range(len(reference)), *reference.get_vocab().values()})
    differences: dict[int, tuple[bool, str, str]] = {}
    for id, skip in itertools.product(ids, (False, True)):
        expected, found = decode([id], skip_special_tokens=skip), vocab.decode([id], skip)
        # transformers makes up names for the gaps between a rank file's added tokens.
        if expected.strip(" ") != found.strip(" ") and expected != f"<|reserved_token_{id}|>":
            differences.setdefault(id, (skip, expected, found))
    if not differences:
        print(f"configs    each id has the text and the special flag of {whose}")
        return True
    id, (skip, expected, found) = min(differences.items())
    print(f"\nfirst differing id    {id}\nskip_special_tokens   {skip}")
    print(f"expected              {expected!r}\nVocab.decode          {found!r}")
    print(f"\nFAILED: {whose} differs on {count_of(len(differences), 'id')}")
    return False
