"""Patches an engine's private code, one hook at a time, and only where that changes no result.

A hook is a group of patches that are applied together or not at all. Before it stays on, a few
fixed requests run with it and without, and must give equal results.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Patch = tuple[Any, str, Any]
"""The arguments of a `setattr` on a class or a module."""

Arguments = dict[str, Any]
"""Those of a call to one of the engine's methods by name, with its object as "self"."""

_INHERITED = object()
_LONGEST_REASON = 200


class Unfit(Exception):
    """Says in plain words why a hook cannot be used."""


@dataclass(frozen=True)
class Hook:
    name: str
    """What it does, as the log calls it: "output text"."""

    patches: Callable[[], Sequence[Patch]]
    """Makes the patches. It raises if the engine lacks what they need."""

    trial: Callable[[bool], object]
    """Runs the fixed requests, and returns their results. It is told whether the patches are on,
    so that it can raise `Unfit` if the engine went around them."""

    needs: tuple[str, ...] = ()
    """The names of earlier hooks that must be on."""


@dataclass
class Outcome:
    on: list[str] = field(default_factory=list)
    off: dict[str, str] = field(default_factory=dict)
    """The reason for each hook that is off."""

    stock: list[Patch] = field(default_factory=list)
    """`apply` these to turn every hook off again."""


def turn_on(hooks: Iterable[Hook]) -> Outcome:
    """Tries each hook, and leaves on those that agree with stock. It raises nothing."""
    outcome = Outcome()
    for hook in hooks:
        try:
            if missing := [name for name in hook.needs if name not in outcome.on]:
                raise Unfit(f"it needs the hook for {missing[0]}")
            patches = hook.patches()
            expected = hook.trial(False)
            with applied(patches):
                if hook.trial(True) != expected:
                    raise Unfit("its results differ from stock's")
        except Exception as error:  # a release that nobody tested may fail in any way
            outcome.off[hook.name] = reason(error)
        else:
            outcome.stock[:0] = apply(patches)
            outcome.on.append(hook.name)
    return outcome


def apply(patches: Iterable[Patch]) -> list[Patch]:
    """Applies all of the patches or none. Returns the patches that undo them."""
    undo: list[Patch] = []
    try:
        for owner, name, replacement in patches:
            getattr(owner, name)  # the engine would never call a name that it does not have
            original = vars(owner).get(name, _INHERITED)
            if replacement is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, replacement)
            undo.insert(0, (owner, name, original))
    except BaseException:
        apply(undo)
        raise
    return undo


@contextlib.contextmanager
def applied(patches: Iterable[Patch]) -> Iterator[None]:
    undo = apply(patches)
    try:
        yield
    finally:
        apply(undo)


def wrapped(
    owner: type, name: str, wrapper: Callable[[Any, Arguments], Any], namer: Any = None
) -> Patch:
    """Calls `wrapper(stock, arguments)` for a method. `namer` has its signature, if it hides it."""
    stock = getattr(owner, name)
    names = [*inspect.signature(namer or stock).parameters]

    @functools.wraps(stock)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(stock, dict(zip(names, args, strict=False), **kwargs))

    return owner, name, method


def reason(why: str | Exception) -> str:
    """One short line. The text of an error can hold a request's input, so it is escaped."""
    return str(why) if isinstance(why, str | Unfit) else ascii(why)[:_LONGEST_REASON]
