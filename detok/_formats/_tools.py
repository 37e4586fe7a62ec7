"""The client's list of tools, by each spelling of their names. Compiled, with `_tools.pxd`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from detok._describe import describe
from detok._formats._schema import UNDECLARED, Schema

_ONE_STRING = {"properties": {"input": {"type": "string"}}, "required": ["input"]}


class Tool(NamedTuple):
    name: str
    namespace: str | None
    type: str  # "function", "custom" or "tool_search"
    schema: Schema


class Tools:
    """Takes the form of Chat Completions, Responses, Messages or MCP.

    Every request makes one, so only the names are read here.
    """

    def __init__(self, tools: Iterable[Mapping[str, Any]] | None) -> None:
        self._found: dict[str, Tool] = {}
        self._by_key: dict[str, str] | None = None
        self._others: list[tuple[str, str | None, Any]] = []  # name, namespace and tool
        self._listed = _by_name(_checked(tools), self._others)
        if self._others:
            self._spell_others()

    def __bool__(self) -> bool:
        return bool(self._listed)

    def __contains__(self, spelling: object) -> bool:
        return spelling in self._listed

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def names(self) -> list[str]:
        """The declared names, without namespaces. Stored states have a digest of them."""
        grouped = {name for name, namespace, _ in self._others if namespace is not None}
        spelled = {spelling for spelling, tool in self._listed.items() if type(tool) is tuple}
        return sorted(self._listed.keys() - spelled | grouped)

    def find(self, spelling: str) -> Tool | None:
        if spelling not in self._found and spelling in self._listed:
            tool = self._listed[spelling]
            self._found[spelling] = _read(*tool if type(tool) is tuple else (spelling, None, tool))
        return self._found.get(spelling)

    def parameters(self, spelling: str) -> Schema:
        tool = self.find(spelling)
        return UNDECLARED if tool is None else tool.schema

    def only_one_with(self, key: str) -> str:
        """The name of the only tool that can take this key, or ""."""
        if self._by_key is None:
            self._by_key = self._owners()
        return self._by_key.get(key, "")

    def _owners(self) -> dict[str, str]:
        owners: dict[str, str] = {}
        # A tool in a namespace has several spellings, of which the first will do.
        spellings = {tool[:2]: it for it in reversed(self._listed) if (tool := self.find(it))}
        for spelling in spellings.values():
            schema = self.parameters(spelling)
            if not schema.lists_its_keys():
                return {}
            for key in schema.keys:
                owners[key] = "" if key in owners else spelling
        return owners

    def _spell_others(self) -> None:
        """A tool outside every namespace keeps its name. A spelling of two tools names neither."""
        meanings: dict[str, dict[str | None, Any]] = {}
        for name, space, tool in self._others:
            for spelling in (name, f"{space}__{name}", f"{space}.{name}") if space else (name,):
                meanings.setdefault(spelling, {})[space] = (name, space, tool)
        for spelling, tools in meanings.items():
            if len(tools) == 1:
                self._listed.setdefault(spelling, *tools.values())


def _checked(tools: Any) -> Iterable[Any]:
    if type(tools) is not list and (
        isinstance(tools, (str, bytes, Mapping)) or not isinstance(tools, Iterable | None)
    ):
        raise TypeError(f"tools must be a list of tools, not {describe(tools)}")
    return tools or ()


def _by_name(tools: Iterable[Any], others: list[tuple[str, str | None, Any]]) -> dict[str, Any]:
    """Adds to `others` the tools of a namespace, and a search for tools that the client runs."""
    named = {}
    for tool in tools:
        try:
            name = _member(_member(tool, "function") or _member(tool, "custom") or tool, "name")
        except AttributeError:
            if not isinstance(tool, Mapping):
                raise TypeError(f"each of tools must be a dict, not {describe(tool)}") from None
            name = None
        if _member(tool, "type") == "namespace":
            inside = _by_name(_checked(tool.get("tools")), others)
            for each in inside:
                others.append((each, str(name or ""), inside[each]))
        elif isinstance(name, str) and name:
            named[name] = tool
        elif tool.get("type") == "tool_search" and tool.get("execution") == "client":
            others.append(("tool_search", None, tool))
        elif tool.get("type") in (None, "function"):  # a built-in tool has only a type
            raise ValueError(f"a tool needs a name, and {describe(tool)} has none")
    return named


def _member(tool: Any, key: str) -> Any:
    return dict.get(tool, key) if type(tool) is dict else tool.get(key)  # compiled, no method call


def _read(name: str, namespace: str | None, tool: Mapping[str, Any]) -> Tool:
    body = tool.get("function") or tool.get("custom") or tool
    # OpenAI's key, Anthropic's and MCP's.
    schema = body.get("parameters") or body.get("input_schema") or body.get("inputSchema")
    kind = "tool_search" if tool.get("type") == "tool_search" else "function"
    if tool.get("type") == "custom" and "input_schema" not in body and not schema:
        kind, schema = "custom", _ONE_STRING  # in Messages, "custom" is any function
    return Tool(name, namespace or None, kind, Schema([schema], schema))
