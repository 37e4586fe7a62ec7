"""Types that several signatures share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias


class IdArray(Protocol):
    """An array or tensor of integers."""

    def tolist(self) -> Any: ...


Ids: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | IdArray | str  # a str for detok.TEXT
IdRows: TypeAlias = Sequence[Ids] | IdArray
Marker: TypeAlias = str | SupportsIndex
Sections: TypeAlias = Mapping[str, Sequence[Marker | None]]
ToolList: TypeAlias = Iterable[Mapping[str, Any]]
