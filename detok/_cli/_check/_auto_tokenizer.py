"""Compares the tokens of a hub name or a folder with those that `AutoTokenizer` gives it."""

import importlib.util
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import detok
from detok._cli._console import count_of, write
from detok._loaders._errors import is_failure, summary


class Difference(NamedTuple):
    id: int
    skip_special_tokens: bool
    expected: str
    found: str


def check_model(vocab: detok.Vocab, name: str, options: dict[str, Any]) -> bool:
    """Prints the result. False if an id differs."""
    path = name if os.path.lexists(name) else os.path.expanduser(name)
    if options["special_tokens"] or (os.path.lexists(path) and not os.path.isdir(path)):
        return True  # the model's configs play no part
    if importlib.util.find_spec("transformers") is None:
        write("configs    not compared with AutoTokenizer: pip install transformers")
        return True
    try:
        reference = _load(path, options)
        found = list(differences(vocab, reference))
    except BaseException as error:
        if not is_failure(error):
            raise
        write(f"configs    not compared, because AutoTokenizer fails: {summary(error)}")
        return True
    whose = f"AutoTokenizer's {type(reference).__name__}"
    if not found:
        write(f"configs    each id has the text and the special flag of {whose}")
        return True
    write(f"\nfirst differing id    {found[0].id}")
    write(f"skip_special_tokens   {found[0].skip_special_tokens}")
    write(f"expected              {found[0].expected!r}")
    write(f"Vocab.decode          {found[0].found!r}")
    write(f"\nFAILED: {whose} differs on {count_of(len(found), 'id')}")
    return False


def _load(name: str, options: dict[str, Any]) -> Any:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # its advice is about models
    from transformers import AutoTokenizer

    place = {key: options[key] for key in ("revision", "subfolder") if options[key]}
    return AutoTokenizer.from_pretrained(name, trust_remote_code=False, **place)


def differences(vocab: detok.Vocab, reference: Any) -> Iterator[Difference]:
    """Spaces around a token are left out: a class may have its own rule for joining tokens."""
    # The backend has the class's tokens, but not its overridden decode.
    decode = getattr(reference, "backend_tokenizer", reference).decode
    for id in sorted({*range(len(reference)), *reference.get_vocab().values()}):
        for skip in (False, True):
            expected, found = decode([id], skip_special_tokens=skip), vocab.decode([id], skip)
            # transformers makes up names for the gaps between a rank file's added tokens.
            if expected.strip(" ") != found.strip(" ") and expected != f"<|reserved_token_{id}|>":
                yield Difference(id, skip, expected, found)
                break
