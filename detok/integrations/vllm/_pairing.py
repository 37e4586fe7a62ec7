"""Gives vLLM's parsers each id together with its text.

Text that could become a stop string is held back, but its ids are not. A parser that finds its
markers by their ids, such as `deepseek_r1`, would then lose that text or put it in the wrong field.
"""

import collections
from collections.abc import Iterator
from typing import Any

from detok import Detokenizer
from detok.integrations._common._hooks import Patches
from detok.integrations.vllm._tables import tables_for

PATCHES = Patches()


@PATCHES.replace("vllm.parser.abstract_parser:DelegatingParser", "parse_delta")
def _parse_delta(
    stock: Any,
    self: Any,
    delta_text: str,
    delta_token_ids: Any,
    request: Any,
    *args: Any,
    **kw: Any,
) -> Any:
    if not request.stop:
        return stock(self, delta_text, delta_token_ids, request, *args, **kw)
    if not hasattr(self, "_detok_steps"):
        prompt_ids = args[0] if args else kw.get("prompt_token_ids")
        self._detok_steps = _HeldSteps(self.model_tokenizer, prompt_ids, request)
    delta = None
    for text, ids, ends in self._detok_steps.release(delta_text, delta_token_ids, kw["finished"]):
        delta = joined(delta, stock(self, text, ids, request, *args, **kw | {"finished": ends}))
    return delta


class _HeldSteps:
    """Replays the engine's steps as they would have been with no stop string."""

    def __init__(self, tokenizer: Any, prompt_ids: list[int] | None, request: Any) -> None:
        self._steps: collections.deque[tuple[int, list[int]]] = collections.deque()
        self._text = ""
        self._decoder: Detokenizer | None = None
        if (tables := tables_for(tokenizer)) is not None and tables.vocab is not None:
            skips = not tables.on_fast_path or request.skip_special_tokens is not False
            self._decoder = Detokenizer(tables.vocab, prompt_ids, skip_special_tokens=skips)

    def release(self, text: str, ids: list[int], ends: bool) -> Iterator[tuple[str, Any, bool]]:
        """Each step whose text has all come, and whether it is the last."""
        self._steps.append((len(self._decoder.update(ids) if self._decoder else text), ids))
        self._text += text
        while self._steps and (ends or self._steps[0][0] <= len(self._text)):
            length, ids = self._steps.popleft()
            if not self._steps:
                length = len(self._text)
            text, self._text = self._text[:length], self._text[length:]
            yield text, ids, ends and not self._steps


def joined(first: Any, second: Any) -> Any:
    """Two `DeltaMessage`s as one. Either may be None."""
    if first is None or second is None:
        return second if first is None else first
    for name in ("reasoning", "content"):
        if more := getattr(second, name):
            setattr(first, name, (getattr(first, name) or "") + more)
    for call in second.tool_calls:
        last = first.tool_calls[-1] if first.tool_calls else None
        goes_on = last and last.index == call.index and call.function and not call.function.name
        if goes_on and last and last.function:
            pieces = last.function.arguments, call.function.arguments
            last.function.arguments = "".join(filter(None, pieces))
        else:
            first.tool_calls = [*first.tool_calls, call]
    return first
