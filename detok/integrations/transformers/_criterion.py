"""The stopping criterion. It ends rows for the streamer, and reports rows that others end."""

from collections.abc import Callable
from typing import Any

from transformers import (
    EosTokenCriteria,
    MaxLengthCriteria,
    MaxTimeCriteria,
    StoppingCriteria,
    StoppingCriteriaList,
    StopStringCriteria,
)

from detok.integrations.transformers._call import Call
from detok.integrations.transformers._settings import argument

_LIMITS = (MaxLengthCriteria, MaxTimeCriteria)
_LEFT_IN_PLACE = (EosTokenCriteria, *_LIMITS)  # `generate` must find these in its own list


class RowsStopped(StoppingCriteria):  # type: ignore[misc]
    """Also asks `others`, so that the call knows which rows they end."""

    def __init__(self, current_call: Callable[[], Call | None], others: list[Any]) -> None:
        self._current_call = current_call
        self._others = StoppingCriteriaList(others)

    def __call__(self, input_ids: Any, scores: Any = None, **kwargs: Any) -> Any:
        call = self._current_call()
        if call is None or not call.rows:
            raise ValueError("this stopping criterion needs its streamer: pass streamer= as well")
        stopped = call.stopped(input_ids)
        if not self._others:
            return stopped
        ended = self._others(input_ids, scores, **kwargs)
        call.note_ended(input_ids.shape[1], ended.tolist())
        return stopped | ended


def with_criterion(
    current_call: Callable[[], Call | None], model: Any, arguments: dict[str, Any]
) -> dict[str, Any]:
    """`generate`'s arguments, with `stop_strings` and the caller's criteria inside ours."""
    arguments = dict(arguments)
    given = arguments.get("stopping_criteria") or ()
    others = [each for each in given if not isinstance(each, _LIMITS)]
    stop_strings = argument("stop_strings", model, arguments)
    if stop_strings is not None and arguments.get("tokenizer") is not None:
        arguments["stop_strings"] = None
        if StopStringCriteria not in map(type, others):  # as in stock, the caller's own wins
            others.append(StopStringCriteria(arguments["tokenizer"], stop_strings))
    left = [each for each in given if isinstance(each, _LEFT_IN_PLACE)]
    criteria = StoppingCriteriaList([RowsStopped(current_call, others), *left])
    return {**arguments, "stopping_criteria": criteria}
