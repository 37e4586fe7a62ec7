"""The client's list of tools: their names, and the types that their schemas give each parameter."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from detok._describe import describe
from detok._formats._values import Kind, kind_of

_MOST_STEPS = 1000  # schemas that one question may visit; a cycle ends here too
_ITEMS_IN_A_STEP = 32
_DEEPEST = 64
_TYPES = {
    "string": Kind.STRING,
    "null": Kind.NULL,
    "boolean": Kind.BOOLEAN,
    "integer": Kind.INTEGER,
    "number": Kind.INTEGER | Kind.NUMBER,
    "array": Kind.ARRAY,
    "object": Kind.OBJECT,
}
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI, Anthropic, MCP
_UNREADABLE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Tools:
    """Takes the form of Chat Completions, Responses or Messages. Reads a schema only when asked."""

    def __init__(self, tools: Iterable[Mapping[str, Any]] | None) -> None:
        if isinstance(tools, (str, bytes, Mapping)) or not isinstance(tools, Iterable | None):
            raise TypeError(f"tools must be a list of tools, not {describe(tools)}")
        self._schemas: dict[str, Any] = {}
        self._parameters: dict[str, dict[str, tuple[int, list[Any]]]] = {}
        self._kinds: dict[tuple[str, str | None], int] = {}
        for tool in _flattened(tools or ()):
            if not isinstance(tool, Mapping):
                raise TypeError(f"each of tools must be a dict, not {describe(tool)}")
            function = tool.get("function") or tool.get("custom") or tool
            name = function.get("name") if isinstance(function, Mapping) else None
            if isinstance(name, str) and name:
                self._schemas[name] = next(filter(None, map(function.get, _SCHEMA_KEYS)), None)
            elif tool.get("type") in (None, "function"):  # a built-in tool has only a type
                raise ValueError(f"a tool needs a name, and {describe(tool)} has none")

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def __contains__(self, name: object) -> bool:
        return name in self._schemas

    def names(self) -> list[str]:
        return sorted(self._schemas)

    def parameter(self, name: str, key: str) -> tuple[str, int, int]:
        """The key as declared, a bit that only it has (0 if it is not declared), and its kinds."""
        declared = self._declared(name)
        spellings = (key, key.strip(), key.strip().strip('"'))
        key = next(filter(declared.__contains__, spellings), key.strip())
        if key in declared:
            index, schemas = declared[key]
            return key, 1 << index, self._kinds_for(name, key, schemas)
        match self._schemas.get(name):
            case {"additionalProperties": {**others}} if others:
                return key, 0, self._kinds_for(name, None, [others])
        return key, 0, Kind.STRING

    def _kinds_for(self, name: str, key: str | None, schemas: list[Any]) -> int:
        if (name, key) not in self._kinds:
            self._kinds[name, key] = _kinds_of(schemas, self._schemas[name])
        return self._kinds[name, key]

    def _declared(self, name: str) -> dict[str, tuple[int, list[Any]]]:
        if name in self._schemas and name not in self._parameters:
            declared: dict[str, tuple[int, list[Any]]] = {}
            try:
                for properties in _Walk(self._schemas[name]).properties(self._schemas[name], 0):
                    for key, schema in properties.items():
                        declared.setdefault(key, (len(declared), []))[1].append(schema)
            except _UNREADABLE:
                pass  # what was found before the fault still counts
            self._parameters[name] = declared
        return self._parameters.get(name, {})


def _flattened(tools: Iterable[Any]) -> Iterator[Any]:
    """The Responses API can group tools in a namespace."""
    for tool in tools:
        is_group = isinstance(tool, Mapping) and tool.get("type") == "namespace"
        yield from tool.get("tools") or () if is_group else [tool]


def _kinds_of(schemas: list[Any], root: Any) -> int:
    try:
        walk = _Walk(root)
        typed = {walk.kinds(schema, 0) for schema in schemas} - {Kind.ANY}
    except _UNREADABLE:
        return Kind.STRING
    if not typed:  # with no type, `007` and `true` may well be strings
        return Kind.STRING | Kind.ARRAY | Kind.OBJECT | walk.named
    return _union(typed) or Kind.STRING


class _Walk:
    """One question's way through a schema. A malformed one raises any of `_UNREADABLE`."""

    def __init__(self, root: Any) -> None:
        self._root, self._steps = root, 0
        self._seen: set[int] = set()
        self.named = 0  # every type that it has met, such as the null of `Optional[Any]`

    def properties(self, schema: Any, depth: int) -> Iterator[Mapping[str, Any]]:
        self._step(depth)
        if id(schema) in self._seen:
            return
        self._seen.add(id(schema))
        yield schema.get("properties") or {}
        if "$ref" in schema:
            yield from self.properties(self._referred(schema["$ref"]), depth + 1)
        for word in ("allOf", "anyOf", "oneOf"):
            for each in schema.get(word, ()):
                yield from self.properties(each, depth + 1)

    def kinds(self, schema: Any, depth: int) -> int:
        self._step(depth)
        if isinstance(schema, bool):
            return Kind.ANY if schema else 0
        kinds: int = Kind.ANY
        if "type" in schema:
            types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
            kinds &= _union(map(_TYPES.__getitem__, self._counted(types)))
            self.named |= kinds
        if "enum" in schema or "const" in schema:
            values = schema["enum"] if "enum" in schema else [schema["const"]]
            kinds &= _union(map(kind_of, self._counted(values)))
        if "$ref" in schema:
            kinds &= self.kinds(self._referred(schema["$ref"]), depth + 1)
        for each in schema.get("allOf", ()):
            kinds &= self.kinds(each, depth + 1)
        for word in ("anyOf", "oneOf"):
            if word in schema:
                kinds &= _union(self.kinds(each, depth + 1) for each in schema[word])
        return kinds | Kind.NULL if schema.get("nullable") is True else kinds

    def _step(self, depth: int, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS or depth > _DEEPEST:
            raise RecursionError

    def _counted(self, items: Any) -> Any:
        """A long list or text costs steps too, since references can lead to it many times."""
        self._step(0, len(items) // _ITEMS_IN_A_STEP)
        return items

    def _referred(self, reference: str) -> Any:
        start, *path = self._counted(reference).split("/")
        if start != "#":
            raise LookupError(reference)
        found = self._root
        for name in path:
            name = unquote(name).replace("~1", "/").replace("~0", "~")
            found = found[int(name) if isinstance(found, list) else name]
        return found


def _union(kinds: Iterable[int]) -> int:
    union = 0
    for each in kinds:
        union |= each
    return union
