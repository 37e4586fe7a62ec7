"""Compares the tokens of a hub name or a folder with those that `AutoTokenizer` gives it."""

import importlib.util
import os
from typing import Any

import detok
from detok._cli._console import count_of, write
from detok._loaders._errors import attempt, summary

_DIFFERENCE = """\
first differing id    {}
skip_special_tokens   {}
expected              {!r}
Vocab.decode          {!r}
"""


def check_model(vocab: detok.Vocab, name: str, options: dict[str, Any]) -> bool:
    """Prints the result. False if an id differs."""
    path = name if os.path.lexists(name) else os.path.expanduser(name)
    if options["special_tokens"] or (os.path.lexists(path) and not os.path.isdir(path)):
        return True  # the model's configs play no part
    if importlib.util.find_spec("transformers") is None:
        write("configs    not compared with AutoTokenizer: pip install transformers")
        return True
    result = attempt(_compare, vocab, path, options)
    if isinstance(result, BaseException):
        write(f"configs    not compared, because AutoTokenizer fails: {summary(result)}")
        return True
    whose, differences = result
    if not differences:
        write(f"configs    each id has the text and the special flag of {whose}")
        return True
    write(f"\n{differences[0]}\nFAILED: {whose} differs on {count_of(len(differences), 'id')}")
    return False


def _compare(vocab: detok.Vocab, name: str, options: dict[str, Any]) -> tuple[str, list[str]]:
    """The reference's name, and a report for each id that differs, but for spaces around it."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # its advice is about models
    from transformers import AutoTokenizer

    place = {key: options[key] for key in ("revision", "subfolder") if options[key]}
    reference: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **place)
    # The backend has the class's tokens, but not its overridden decode.
    decode = getattr(reference, "backend_tokenizer", reference).decode
    differences = []
    for id in sorted({*range(len(reference)), *reference.get_vocab().values()}):
        for skip in (False, True):
            expected, found = decode([id], skip_special_tokens=skip), vocab.decode([id], skip)
            # transformers makes up names for the gaps between a rank file's added tokens.
            if expected.strip(" ") != found.strip(" ") and expected != f"<|reserved_token_{id}|>":
                differences.append(_DIFFERENCE.format(id, skip, expected, found))
                break
    return f"AutoTokenizer's {type(reference).__name__}", differences
