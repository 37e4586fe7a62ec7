"""Compares a signature with a released one, which it may extend by optional arguments."""

import inspect
from inspect import Parameter

BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
GATHERING = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def breaks(function, released):
    """What a call written for `released`, such as "a, *, b=1", would trip over."""
    old = inspect.signature(eval(f"lambda {released}: None")).parameters.values()
    new = list(inspect.signature(function).parameters.values())
    places = [each for each in new if each.kind in BY_POSITION]
    names = {each.name: each for each in new if each.kind in BY_NAME}
    found, matched = [], []
    for place, was in enumerate(old):
        if was.kind in GATHERING:
            now = next((each for each in new if each.kind == was.kind), None)
        elif was.kind in BY_POSITION:
            now = places[place] if place < len(places) else None
        else:
            now = names.get(was.name)
        matched.append(now)
        if now is None or (was.kind in BY_NAME and names.get(was.name) is not now):
            found.append(f"{was.name} is gone or has moved")
        elif was.default is not Parameter.empty and now.default != was.default:
            found.append(f"{was.name} has another default")
    added = [each for each in new if each not in matched and each.kind not in GATHERING]
    return found + [f"{each.name} is required" for each in added if each.default is each.empty]
