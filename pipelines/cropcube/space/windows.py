"""Rectangles of pixels on a grid."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Window:
    """Rows `top` to `bottom` and columns `left` to `right`, the far ends left out."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, slices: tuple[slice, slice]) -> "Window":
        rows, cols = slices
        return cls(rows.start, cols.start, rows.stop, cols.stop)

    @classmethod
    def whole(cls, shape: tuple[int, int]) -> "Window":
        return cls(0, 0, *shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def name(self) -> str:
        return f"{self.top}_{self.left}"

    def shifted(self, rows: int, cols: int) -> "Window":
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The slices that pick this window from an array that holds `outer`."""
        return self.shifted(-outer.top, -outer.left).slices

    def scaled(self, factor: int) -> "Window":
        return Window(*(factor * edge for edge in (self.top, self.left, self.bottom, self.right)))

    def overlap(self, other: "Window") -> "Window | None":
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, bottom, right) if top < bottom and left < right else None

    def tiles(self, side: int, shape: tuple[int, int]) -> Iterator["Window"]:
        """The tiles that this window touches, on a grid of `shape` cut into squares of `side`."""
        for top in range(self.top - self.top % side, self.bottom, side):
            for left in range(self.left - self.left % side, self.right, side):
                yield Window(top, left, min(top + side, shape[0]), min(left + side, shape[1]))

    def split(self, most_pixels: float) -> Iterator["Window"]:
        """Halve along the longer side until no part is over `most_pixels`."""
        height, width = self.shape
        if self.size <= max(most_pixels, 1):
            yield self
        elif height >= width:
            middle = self.top + height // 2
            yield from Window(self.top, self.left, middle, self.right).split(most_pixels)
            yield from Window(middle, self.left, self.bottom, self.right).split(most_pixels)
        else:
            middle = self.left + width // 2
            yield from Window(self.top, self.left, self.bottom, middle).split(most_pixels)
            yield from Window(self.top, middle, self.bottom, self.right).split(most_pixels)
