"""Types that several signatures share."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias


class IdArray(Protocol):
    """A 1-D array or tensor of integers."""

    def tolist(self) -> Any: ...


Ids: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | IdArray
