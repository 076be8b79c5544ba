"""The values of one property over many items, for filtering and sorting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cropcube_catalog.index.times import instant

Kind = Literal["number", "text", "time", "boolean", "list", "any"]
Rows = NDArray[np.intp]

_TYPES: dict[Kind, tuple[tuple[type, ...], Any, Any]] = {
    "number": ((int, float), 0, np.float64),
    "text": ((str,), "", object),
    "time": ((int,), 0, np.int64),
    "boolean": ((bool,), False, np.bool_),
    "list": ((list,), (), object),
}


@dataclass(frozen=True)
class Values:
    """`data` is filler where `known` is False. A literal has one value, which broadcasts."""

    kind: Kind
    data: NDArray[Any]
    known: NDArray[np.bool_]

    @classmethod
    def of(cls, kind: Kind, values: Sequence[Any]) -> "Values":
        """Values of another type than `kind` are unknown."""
        if kind == "any":
            known, dtype = [value is not None for value in values], object
        else:
            types, filler, dtype = _TYPES[kind]
            known = [type(value) in types for value in values]
            if not all(known):
                values = [value if ok else filler for value, ok in zip(values, known, strict=True)]
        return cls(kind, np.fromiter(values, dtype, len(values)), np.array(known, np.bool_))

    def __getitem__(self, rows: Rows) -> "Values":
        return Values(self.kind, self.data[rows], self.known[rows])

    def seen_as(self, kind: Kind) -> "Values | None":
        """The values that can be read as `kind`; None if by their type none can."""
        if kind == self.kind:
            return self
        if kind == "time" and self.kind in ("text", "any"):
            return Values.of(kind, list(map(instant, self.data)))
        return Values.of(kind, self.data.tolist()) if self.kind == "any" else None

    def ranks(self) -> NDArray[np.intp]:
        """Equal values share a rank. Of mixed values, numbers come before text."""
        if self.kind not in ("any", "list"):
            return np.unique(self.data, return_inverse=True)[1]
        numbers = Values.of("number", self.data.tolist())
        texts = Values.of("text", list(map(str, self.data)))
        return np.where(numbers.known, numbers.ranks(), len(self.data) + texts.ranks())
