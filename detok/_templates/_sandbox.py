"""Renders a chat template as transformers does, within bounds of time and memory.

jinja2's sandbox keeps a template away from Python's insides, but lets it loop and allocate. So
here every value that a template makes or works on is weighed, against one budget for all its
renderings. No signal, limit or child process is needed, so this holds on any thread and platform.
"""

import functools
import json
import re
import string
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

SECONDS = 1.5
# A character weighs 1 and an object ITEM, so a unit of weight is at most 4 bytes.
ITEM, MOST_FOR_A_VALUE, MOST_IN_ALL = 16, 2**19, 2**24
# Compiling cannot be interrupted. Its time grows with the tokens, and with each node's depth.
MOST_TOKENS, MOST_DEPTHS = 20_000, 150_000

# These can cost the square of their one operand.
UNBOUNDED = {"encode", "pprint", "striptags", "unescape", "urlize", "wordwrap"}
# Any operation but these may cost the product of its two largest operands, as `replace` does.
LINEAR = {"+", "-", "d", "default", "get", "safe_range"}
# These apply Python's `%` to their first operand, where a width can ask for any amount of memory.
PRINTF = {"%", "format", "odd", "even", "divisibleby"}


class TooCostly(BaseException):
    """Not an `Exception`, which jinja2 swallows in places and a probe takes for a refusal."""


class Sandbox(SandboxedEnvironment):
    """The environment of one template. Lists may be changed, as some templates need."""

    intercepted_binops = frozenset(["+", "-", "*", "**", "%"])

    def __init__(self) -> None:
        extensions = [_Tokens, loopcontrols]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False
        )
        self._left = MOST_IN_ALL
        self._deadline = time.monotonic() + SECONDS
        self._cpu_deadline = time.thread_time() + SECONDS
        self.filters["tojson"] = _to_json
        for table in (self.filters, self.tests):
            table.update({name: self._metered(name, function) for name, function in table.items()})
        self.filters["weighed"] = self._weighed
        self.globals.update(raise_exception=_refuse, strftime_now=_now, namespace=_Namespace)
        del self.globals["lipsum"]

    def renderer(self, source: str) -> Callable[..., str]:
        tree = _Weighing().visit(self.parse(self._weighed(source)))
        return self.from_string(tree.set_environment(self)).render

    def _weight(self, value: object) -> int:
        """About the length of the value in print, which is taken from the budget."""
        weight, depth, level = ITEM, 0, [value]
        while level and weight <= MOST_FOR_A_VALUE:
            items, level, depth = level, [], depth + 1
            for item in items:
                if isinstance(item, str):
                    weight += len(item)
                elif isinstance(item, int):
                    weight += item.bit_length() ** 2 // 64  # as the time to divide it
                elif isinstance(item, Collection):
                    weight += ITEM * depth * (2 + len(item))
                    level += islice(item, MOST_FOR_A_VALUE)
                    level += item.values() if isinstance(item, Mapping) else ()
                else:
                    weight += len(repr(item))
                if weight > MOST_FOR_A_VALUE:
                    raise TooCostly("it makes a value that is too large")
        self._left -= weight
        if self._left < 0:
            raise TooCostly("it does too much work")
        # The wall clock is the cheaper one to read, but a busy machine is not the template's fault.
        if time.monotonic() > self._deadline and time.thread_time() > self._cpu_deadline:
            raise TooCostly("it takes too long")
        return weight

    def _weighed(self, value: Any) -> Any:
        if isinstance(value, Iterator) and not isinstance(value, Collection):
            value = list(islice(value, MOST_FOR_A_VALUE // ITEM))
        self._weight(value)
        return value

    def _admit(self, name: str, operands: list[Any]) -> None:
        """Refuses an operation that could be too costly, before it starts."""
        weights = [self._weight(each) for each in operands]
        if name in LINEAR or (name in "*%" and all(type(each) is int for each in operands)):
            return
        weights += [abs(each) for each in operands if isinstance(each, int)]  # perhaps a count
        *_, second, first = sorted([1, 1, *weights])
        is_wide = name in PRINTF and re.search(r"[%)][-+ #.]*(\d*\.)?(\*|\d{3})", str(operands[0]))
        if is_wide or name in UNBOUNDED or first * second > MOST_IN_ALL:
            raise TooCostly(f"its use of {name!r} could take too much time or memory")

    def _metered(self, name: str, function: Any) -> Callable[..., Any]:
        start = hasattr(function, "jinja_pass_arg")  # then jinja2's own context comes first

        @functools.wraps(function)
        def metered(*args: Any, **kwargs: Any) -> Any:
            self._admit(name, [*args[start:], *kwargs.values()])
            return self._weighed(function(*args, **kwargs))

        return metered

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # jinja2 wraps `str.format`
        owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "a call")
        if isinstance(owner, str) and name.startswith("format"):
            for _, field, form, _ in string.Formatter().parse(owner):
                if "." in (field or "") or re.search(r"\{|\d{3}", form or ""):
                    raise TooCostly("its use of 'format' could take too much memory")
        given = [value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")]
        self._admit("+" if isinstance(function, Macro | type) else name, [owner, *args, *given])
        return self._weighed(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        self._admit(operator, [left, right])
        return self._weighed(super().call_binop(context, operator, left, right))

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._weighed(super().getitem(obj, self._weighed(argument)))

    def concat(self, pieces: Iterable[str]) -> str:
        return str(self._weighed("".join(map(self._weighed, pieces))))


class _Weighing(NodeTransformer):
    """Weighs the values that no hook of the environment sees, and each turn of a loop."""

    depths = 0

    def visit(self, node: nodes.Node, parent: nodes.Node | None = None, depth: int = 0) -> Any:
        self.depths += depth
        if self.depths > MOST_DEPTHS:
            raise TooCostly("it is nested too deeply")
        if isinstance(node, nodes.Block | nodes.Include | nodes.Import | nodes.FromImport):
            raise TemplateError("it uses blocks or other templates")
        self.generic_visit(node, node, depth + 1)
        if isinstance(node, nodes.For):
            node.body.insert(0, nodes.ExprStmt(_weighed(nodes.Const(""))))
            node.test = node.test and _weighed(node.test)
        if not isinstance(node, nodes.Expr) or getattr(node, "ctx", "load") != "load":
            return node
        is_made = isinstance(node, nodes.List | nodes.Tuple | nodes.Dict | nodes.Concat)
        is_slice = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        is_used = isinstance(parent, nodes.Output | nodes.Concat | nodes.Compare | nodes.Operand)
        is_starred = node is getattr(parent, "dyn_args", None)
        return _weighed(node) if is_made or is_slice or is_used or is_starred else node


def _weighed(node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, "weighed", [], [], None, None, lineno=node.lineno)


class _Tokens(Extension):
    """Limits the tokens, and reads transformers' `generation` tag as a plain scope."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        previous = ""
        for count, token in enumerate(stream):
            if count > MOST_TOKENS:
                raise TooCostly("it is too long")
            if previous == "block_begin" and token.value in ("generation", "endgeneration"):
                token = token._replace(value=token.value.replace("generation", "with"))
            previous = token.type
            yield token


class _Namespace(Namespace):
    """Prints none of its contents, so that they need not be weighed each time it is passed."""

    __repr__ = object.__repr__


def _to_json(value: object, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _refuse(message: object) -> NoReturn:
    raise TemplateError(str(message))


def _now(form: str) -> str:
    return time.strftime(form[:100])
