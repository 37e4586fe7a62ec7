from collections.abc import Iterable

from detok._detokenizer import Detokenizer
from detok._types import IdRows, Ids

def update_batch(
    requests: Iterable[Detokenizer], ids: IdRows, offsets: Ids | None = None
) -> tuple[list[str], list[int]]: ...
