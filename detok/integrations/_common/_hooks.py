"""Patches an engine's private code, one hook at a time, and only where that changes no result.

A hook is a group of patches that are applied together or not at all. Before it stays on, a few
fixed requests run with it and without, and must give equal results.
"""

import contextlib
import functools
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

Patch = tuple[Any, str, Any]
"""The arguments of a `setattr` on a class or a module."""

Arguments = dict[str, Any]
"""Those of a call to one of the engine's methods by name, with its object as "self"."""

_Ours = TypeVar("_Ours")
_INHERITED = object()
_LONGEST_REASON = 200


class Unfit(Exception):
    """Says in plain words why a hook cannot be used."""


class Patches(list[tuple[Any, ...]]):
    """Collects the arguments for each `patch` of a hook. Calling it makes the patches."""

    def replace(self, owner: Any, name: str, by_name: bool = False) -> Callable[[_Ours], _Ours]:
        def note(function: _Ours) -> _Ours:
            self.append((owner, name, function, by_name))
            return function

        return note

    def __call__(self) -> list[Patch]:
        return [patch(*each) for each in self]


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


def resolved(owner: Any) -> Any:
    return pkgutil.resolve_name(owner) if isinstance(owner, str) else owner


def parameters_of(owner: type, name: str) -> Mapping[str, inspect.Parameter]:
    """Those of a method. A subclass may hide them behind *args, so its bases count too."""
    methods = [vars(each)[name] for each in owner.__mro__ if name in vars(each)]
    signatures = [inspect.signature(getattr(each, "__func__", each)) for each in methods]
    return max((each.parameters for each in signatures), key=len)


def patch(owner: Any, name: str, function: Callable[..., Any], by_name: bool = False) -> Patch:
    """`function` gets stock's function and then the arguments, if `by_name` as one `Arguments`.

    `owner` is a class or a module, or the path of one that a release may lack: "module:Class".
    """
    owner = resolved(owner)
    found = inspect.getattr_static(owner, name)
    stock = getattr(found, "__func__", found)  # from inside a classmethod
    names = parameters_of(owner, name) if by_name else ()

    @functools.wraps(stock)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if by_name:
            return function(stock, dict(zip(names, args, strict=False), **kwargs))
        return function(stock, *args, **kwargs)

    return owner, name, replacement if stock is found else type(found)(replacement)


def reason(why: str | Exception) -> str:
    """One short line. The text of an error can hold a request's input, so it is escaped."""
    return str(why) if isinstance(why, str | Unfit) else ascii(why)[:_LONGEST_REASON]
