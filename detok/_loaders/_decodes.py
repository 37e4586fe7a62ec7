"""Each library's one-shot decode, in the shape `decode(ids, skip_special_tokens)`.

A pickled window `Vocab` refers to these classes. Their module, names and fields are a stored
format: do not change them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from detok._loaders._errors import is_panic


@dataclass(frozen=True)
class HuggingFaceDecode:
    """For tokenizers and transformers. A trailing Strip panics on text that it would empty."""

    tokenizer: Any

    def __call__(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        text = self._attempt(ids, skip_special_tokens)
        if text is None and len(ids) > 1:
            # Before a Fuse, one blank token is enough to panic. The others keep their text.
            blank = {id for id in set(ids) if self._attempt([id], skip_special_tokens) is None}
            text = self._attempt([id for id in ids if id not in blank], skip_special_tokens)
        return text or ""

    def _attempt(self, ids: Sequence[int], skip_special_tokens: bool) -> str | None:
        if not ids:
            return ""
        try:
            text: str = self.tokenizer.decode(list(ids), skip_special_tokens=skip_special_tokens)
        except BaseException as error:
            if not is_panic(error):
                raise
            return None
        return text


@dataclass(frozen=True)
class ClosedDecode:
    """For a `decode` whose text is final only once a special token follows it."""

    decode: HuggingFaceDecode
    end_id: int
    end_text: str

    def __call__(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        if skip_special_tokens:
            return self.decode(ids, True)
        return self.decode([*ids, self.end_id], False).removesuffix(self.end_text)


@dataclass(frozen=True)
class SentencePieceDecode:
    """sentencepiece always hides control pieces, so the text around each is decoded apart."""

    processor: Any
    anchor: int
    """An id with text, put in front of ids that do not start the text."""

    def __call__(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        processor = self.processor
        if skip_special_tokens:
            return processor.decode(list(ids)) if ids else ""
        parts: list[str] = []
        for is_control, run in groupby(ids, processor.is_control):
            if is_control:
                parts.extend(map(processor.id_to_piece, run))
            elif parts:
                lead = processor.decode([self.anchor])
                parts.append(processor.decode([self.anchor, *run]).removeprefix(lead))
            else:
                parts.append(processor.decode(list(run)))
        return "".join(parts)


@dataclass(frozen=True)
class AddedTokensDecode:
    """A sentencepiece model with the tokens of its config, whose texts go between its decodes."""

    decode: SentencePieceDecode
    texts: Mapping[int, str]
    special_ids: frozenset[int]

    def __call__(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        skip, anchor = skip_special_tokens, [self.decode.anchor]
        shown = [id for id in ids if not (skip and id in self.special_ids)]
        first = next((at for at, id in enumerate(shown) if id in self.texts), len(shown))
        parts = [self.decode(shown[:first], skip)]
        lead = self.decode(anchor, skip)
        for is_added, run in groupby(shown[first:], self.texts.__contains__):
            if is_added:
                parts.extend(map(self.texts.__getitem__, run))
            else:
                parts.append(self.decode([*anchor, *run], skip).removeprefix(lead))
        # If the model strips the text's first space, strip it from a first added token too.
        strips = self.decode(anchor * 2, skip) == f"{lead} {lead}"
        if parts[1:] and strips and self.decode([*shown[:first], *anchor], skip) == lead:
            parts[1] = parts[1].removeprefix(" ")
        return "".join(parts)


@dataclass(frozen=True)
class TiktokenDecode:
    """tiktoken always shows special tokens, so skipped ones are left out beforehand."""

    encoding: Any
    special_ids: frozenset[int]

    def __call__(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        hidden = self.special_ids if skip_special_tokens else ()
        text: str = self.encoding.decode([id for id in ids if id not in hidden])
        return text


@dataclass(frozen=True)
class MistralDecode:
    """mistral-common takes a policy in place of the flag."""

    tokenizer: Any
    skip_policy: Any
    show_policy: Any

    def __call__(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        policy = self.skip_policy if skip_special_tokens else self.show_policy
        text: str = self.tokenizer.decode(list(ids), special_token_policy=policy)
        return text
