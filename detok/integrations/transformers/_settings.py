"""How a call ends its rows and pads them: known from its arguments, or else a guess."""

import inspect
import itertools
from typing import Any

import torch
import transformers
from transformers import EosTokenCriteria, StoppingCriteriaList, StopStringCriteria

import detok

_LIMITS = (transformers.MaxLengthCriteria, transformers.MaxTimeCriteria)


class Settings:
    """A guess from the tokenizer, which `generate` need not follow, until `read` is called."""

    def __init__(self, tokenizer: Any, vocab: detok.Vocab) -> None:
        self.is_guess = True
        self.end_ids = _id_set(getattr(tokenizer, "eos_token_id", None)) or vocab.eos_ids
        self.pad_id = pad = getattr(tokenizer, "pad_token_id", None)
        self.pad_is_special = pad is not None and not vocab.decode([pad, pad])
        self.ended_rows: dict[int, list[bool]] = {}  # the other criteria's last answer, by width
        self._pad_starts_text = pad == getattr(tokenizer, "bos_token_id", None)
        self._prompt_mask: Any = None

    def read(self, model: Any, arguments: dict[str, Any], criteria: Any) -> dict[str, Any]:
        """Learns from `generate`'s arguments. Returns them with our `criteria`, and with the
        caller's in one that fills `ended_rows`.
        """

        def value_of(name: str) -> Any:
            given = getattr(arguments.get("generation_config"), name, None)
            default = getattr(model.generation_config, name, None) if given is None else given
            return arguments.get(name, default)

        def ask_others(input_ids: Any, scores: Any, **options: Any) -> Any:
            ended = others(input_ids, scores, **options)
            self.ended_rows[input_ids.shape[1]] = ended.tolist()
            return ended

        self.is_guess, self.end_ids = False, _id_set(value_of("eos_token_id"))
        if not model.config.is_encoder_decoder:
            self._prompt_mask = arguments.get("attention_mask")
        given = arguments.get("stopping_criteria") or ()
        for each in given:
            if type(each) is EosTokenCriteria:  # `generate` then ignores `eos_token_id`
                self.end_ids = _id_set(each.eos_token_id)
        others = StoppingCriteriaList(each for each in given if not isinstance(each, _LIMITS))
        stop_strings, tokenizer = value_of("stop_strings"), arguments.get("tokenizer")
        if stop_strings is not None and tokenizer is not None:
            arguments["stop_strings"] = None
            if StopStringCriteria not in map(type, others):  # as in stock, the caller's own wins
                others.append(StopStringCriteria(tokenizer, stop_strings))
        if others:
            criteria.append(ask_others)
        # `generate` must find these in its own list.
        criteria += [each for each in given if isinstance(each, (EosTokenCriteria, *_LIMITS))]
        return arguments | {"stopping_criteria": criteria}

    def without_left_padding(self, rows: list[list[int]]) -> list[list[int]]:
        mask, pad = self._prompt_mask, self.pad_id
        if mask is not None and mask.shape[1:] == (len(rows[0]),):
            masks = mask.repeat_interleave(len(rows) // len(mask), 0).tolist()
            return [list(itertools.compress(*pair)) for pair in zip(rows, masks, strict=True)]
        runs = [next((at for at, id in enumerate(row) if id != pad), len(row)) for row in rows]
        # If the pad token can begin a real prompt, the pads that all rows start with are text.
        shared = min(runs) if self._pad_starts_text or not self.pad_is_special else 0
        return [row[run - shared :] for row, run in zip(rows, runs, strict=True)]


def by_name(model: Any, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Positional arguments of `model.generate`: all but the first by name, if it names them."""
    parameters = inspect.signature(model.generate).parameters.values() if args[1:] else ()
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    if len(names) < len(args):
        return args, {}
    return args[:1], dict(zip(names[1:], args[1:], strict=False))


def _id_set(ids: Any) -> frozenset[int]:
    if isinstance(ids, int):
        return frozenset([ids])
    return frozenset(() if ids is None else torch.as_tensor(ids).flatten().tolist())
