"""How a call ends its rows and pads them: known from its arguments, or else a guess."""

import inspect
import itertools
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import EosTokenCriteria

import detok
from detok.integrations.transformers._vocabs import tokenizer_in


@dataclass(frozen=True)
class Settings:
    end_ids: frozenset[int]
    is_guess: bool
    """True if they are the tokenizer's, which `generate` need not follow."""

    pad_id: int | None
    pad_is_special: bool
    pad_starts_text: bool
    prompt_mask: Any = None

    def with_arguments(self, model: Any, arguments: dict[str, Any]) -> "Settings":
        end_ids = _id_set(argument("eos_token_id", model, arguments))
        for criterion in arguments.get("stopping_criteria") or ():
            if type(criterion) is EosTokenCriteria:  # `generate` then ignores `eos_token_id`
                end_ids = _id_set(criterion.eos_token_id)
        mask = None if model.config.is_encoder_decoder else arguments.get("attention_mask")
        return replace(self, end_ids=end_ids, is_guess=False, prompt_mask=mask)

    def without_left_padding(self, rows: list[list[int]]) -> list[list[int]]:
        mask = self.prompt_mask
        if mask is not None and mask.shape[1:] == (len(rows[0]),):
            masks = mask.repeat_interleave(len(rows) // len(mask), 0).tolist()
            return [list(itertools.compress(*pair)) for pair in zip(rows, masks, strict=True)]
        pad = self.pad_id
        runs = [next((at for at, id in enumerate(row) if id != pad), len(row)) for row in rows]
        # If the pad token can begin a real prompt, the pads that all rows start with are text.
        shared = min(runs) if self.pad_starts_text or not self.pad_is_special else 0
        return [row[run - shared :] for row, run in zip(rows, runs, strict=True)]


def guess_settings(source: Any, vocab: detok.Vocab) -> Settings:
    tokenizer = tokenizer_in(source)
    start, end, pad = (
        getattr(tokenizer, f"{kind}_token_id", None) for kind in ("bos", "eos", "pad")
    )
    return Settings(
        end_ids=_id_set(end) or vocab.eos_ids,
        is_guess=True,
        pad_id=pad,
        pad_is_special=pad is not None and not vocab.decode([pad, pad]),
        pad_starts_text=pad == start,
    )


def by_name(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of `model.generate`, with all after the first by name if it names them."""
    parameters = inspect.signature(model.generate).parameters.values() if args[1:] else ()
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    if len(names) < len(args):
        return args, kwargs
    return args[:1], dict(**dict(zip(names[1:], args[1:], strict=False)), **kwargs)


def argument(name: str, model: Any, arguments: dict[str, Any]) -> Any:
    """The value that `model.generate(**arguments)` will use."""
    if name in arguments:
        return arguments[name]
    given = getattr(arguments.get("generation_config"), name, None)
    return getattr(model.generation_config, name, None) if given is None else given


def _id_set(ids: Any) -> frozenset[int]:
    if isinstance(ids, int):
        return frozenset([ids])
    return frozenset(() if ids is None else torch.as_tensor(ids).flatten().tolist())
