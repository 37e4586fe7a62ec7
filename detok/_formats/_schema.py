"""What a tool's JSON Schema says about the types of its arguments.

A stranger writes the schema. Each question takes a bounded number of steps and never raises:
a keyword that cannot be read says nothing, and the others still hold.

This is compiled, with `_schema.pxd`, so no list is built with a comprehension (see `_core.pyx`).
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from detok._formats._patterns import UNREADABLE, Steps, is_found


class Kind:
    """Bits, for a set of JSON types. Stored states have them."""

    STRING, NULL, BOOLEAN, INTEGER, NUMBER, ARRAY, OBJECT = (1 << bit for bit in range(7))
    ANY = 127
    ANY_JSON = 128  # the tag says that the value is JSON, so a string too has its quotes


_TYPES = {
    name: kind
    for kind, names in {
        Kind.STRING: ("string", "str"),
        Kind.NULL: ("null", "nonetype"),
        Kind.BOOLEAN: ("boolean", "bool"),
        Kind.INTEGER: ("integer", "int"),
        Kind.INTEGER | Kind.NUMBER: ("number", "float"),
        Kind.ARRAY: ("array", "list"),
        Kind.OBJECT: ("object", "dict"),
    }.items()
    for name in names
}
_BRANCHING = frozenset(["$ref", "allOf", "anyOf", "oneOf"])
_NARROWING = _BRANCHING | {"enum", "const", "nullable"}
_MAPPING = (dict, Mapping)  # a dict is much quicker to check for


class Schema:
    """All that is declared about one value. `nodes` are its schemas, which lie within `root`."""

    def __init__(self, nodes: list[Any], root: Any) -> None:
        self._nodes, self._root, self._kinds = nodes, root, 0
        # Copies of a request share a schema across threads, so what it works out goes in dicts.
        self._found: dict[str, Any] = {}
        self._children: dict[object, Schema] = {}

    @property
    def kinds(self) -> int:
        """The `Kind`s that the value may have."""
        if not self._kinds:
            self._kinds = _plain_kinds(self._nodes) or _Walk(self._root).kinds_of(self._nodes)
        return self._kinds

    @property
    def keys(self) -> dict[str, int]:
        """The index of each declared property. Stored states have a bit for each index."""
        keys: dict[str, int] | None = self._found.get("keys")
        if keys is None:
            keys = {}
            for properties in self._objects("properties"):
                for key in properties:
                    keys.setdefault(key, len(keys))
            self._found["keys"] = keys
        return keys

    @property
    def required(self) -> frozenset[str]:
        """The keys that every alternative asks for."""
        required: frozenset[str] | None = self._found.get("required")
        if required is None:
            parts = _Walk(self._root).parts(self._nodes[:1], ("allOf",), 0)
            lists = (it for part in parts if isinstance(it := part.get("required"), list | tuple))
            required = frozenset(key for keys in lists for key in keys if isinstance(key, str))
            self._found["required"] = required
        return required

    def lists_its_keys(self) -> bool:
        others = self._objects("patternProperties") + self._objects("additionalProperties")
        return bool(self._objects("properties")) and not others

    def member(self, key: str) -> "Schema":
        if key in self._children:
            return self._children[key]
        nodes: list[Any] = []
        if key in self.keys:
            for properties in self._objects("properties"):
                if key in properties:
                    nodes.append(properties[key])
            return self._child(key, nodes)
        steps = Steps()
        for patterns in self._objects("patternProperties"):
            with suppress(*UNREADABLE):
                nodes.extend(patterns[each] for each in patterns if is_found(each, key, steps))
        nodes = nodes or list(filter(None, self._objects("additionalProperties")))
        # Not kept by its key, since a model can make up any number of keys.
        return self._child(id(nodes[0]), nodes[:1]) if nodes else UNDECLARED

    def item(self) -> "Schema":
        """Of each item of a list."""
        if None not in self._children:
            nodes = self._objects("items")
            self._children.setdefault(None, Schema(nodes, self._root) if nodes else UNDECLARED)
        return self._children[None]

    def _child(self, name: object, nodes: list[Any]) -> "Schema":
        return self._children.setdefault(name, Schema(nodes, self._root))

    def _objects(self, word: str) -> list[Any]:
        """The values of a keyword, through references and alternatives."""
        objects: list[Any] | None = self._found.get(word)
        if objects is not None:
            return objects
        first = self._nodes[0] if len(self._nodes) == 1 else None
        is_plain = type(first) is dict and _BRANCHING.isdisjoint(first)
        parts = self._nodes if is_plain else self._found.get("parts")
        if parts is None:
            parts = _Walk(self._root).parts(self._nodes, ("allOf", "anyOf", "oneOf"), 0)
            self._found["parts"] = parts
        objects = []
        for part in parts:
            if isinstance(part.get(word), _MAPPING):
                objects.append(part[word])
        self._found[word] = objects
        return objects


UNDECLARED = Schema([], None)


def _plain_kinds(nodes: list[Any]) -> int:
    """The usual schema names one type, and needs no walk. 0 for any other."""
    if len(nodes) == 1 and type(node := nodes[0]) is dict and _NARROWING.isdisjoint(node):
        return _TYPES.get(node["type"], 0) if type(node.get("type")) is str else 0
    return 0


class _Walk(Steps):
    """One question's way through references and alternatives."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._seen: set[int] = set()
        self._named = 0  # every type that it has met, such as the null of `Optional[Any]`
        self._untyped = Kind.STRING | Kind.ARRAY | Kind.OBJECT  # `007` may well be a string

    def parts(self, nodes: Any, words: tuple[str, ...], depth: int) -> list[Mapping[str, Any]]:
        """The nodes, each followed by those that its `$ref` and its `words` lead to."""
        parts = []
        with suppress(*UNREADABLE):
            for node in nodes:
                self.take(1, depth)
                if isinstance(node, _MAPPING) and id(node) not in self._seen:
                    self._seen.add(id(node))
                    parts.append(node)
                    for word in filter(node.__contains__, ("$ref", *words)):
                        with suppress(*UNREADABLE):
                            parts += self.parts(self._branches(node, word), words, depth + 1)
        return parts

    def kinds_of(self, nodes: list[Any]) -> int:
        typed: set[int] = set()
        with suppress(*UNREADABLE):
            typed.update(self._kinds(node, 0) for node in nodes)
        if typed == {Kind.ANY}:
            return self._untyped | self._named
        return _union(typed - {Kind.ANY}) or Kind.STRING

    def _kinds(self, node: Any, depth: int) -> int:
        self.take(1, depth)
        if not isinstance(node, _MAPPING):
            return 0 if node is False else Kind.ANY if node is True else self._unread()
        kinds: int = Kind.ANY
        for word in ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"):
            try:
                kinds &= self._allowed(node, word, depth) if word in node else Kind.ANY
            except UNREADABLE:
                self._unread()
        return kinds | Kind.NULL if node.get("nullable") is True else kinds

    def _allowed(self, node: Mapping[str, Any], word: str, depth: int) -> int:
        """The kinds that one keyword allows."""
        branches = self._branches(node, word)
        if word == "type":
            named = {_TYPES.get((name or "null")[:9].lower(), 0) for name in branches}
            self._named |= _union(named)
            return _union(named) if all(named) else self._unread()
        if word in ("enum", "const"):
            return _union(_TYPES[type(each).__name__.lower()] for each in branches)
        if word == "allOf":
            return Kind.ANY ^ _union(Kind.ANY ^ self._kinds(each, depth + 1) for each in branches)
        return _union(self._kinds(each, depth + 1) for each in branches)

    def _unread(self) -> int:
        """What is not understood allows anything, but alone it gives a string."""
        self._untyped = Kind.STRING
        return Kind.ANY

    def _branches(self, node: Mapping[str, Any], word: str) -> Any:
        value = node[word]
        if word == "const" or (word == "type" and isinstance(value, str)):
            return [value]
        self.take(len(value) // 32)  # references can lead to a long list or text many times
        if word == "$ref":
            return [self._referred(value)]
        if not value or isinstance(value, (str, Mapping)):
            raise ValueError(f"{word} must be a list")
        return value

    def _referred(self, reference: str) -> Any:
        start, *path = reference.split("/")
        if start != "#":
            raise LookupError(reference)
        found = self._root
        for name in path:
            name = unquote(name).replace("~1", "/").replace("~0", "~")
            found = found[int(name) if isinstance(found, list) else name]
        return found


def _union(kinds: Any) -> int:
    union = 0
    for each in kinds:
        union |= each
    return union
