"""Window arithmetic. Windows have explicit, non-negative starts and stops."""

from itertools import pairwise, product

import numpy as np

from cropcube_models.pixels import Pixels, Window


def whole(shape: tuple[int, int]) -> Window:
    """The window that covers a grid."""
    return slice(0, shape[0]), slice(0, shape[1])


def window_shape(window: Window) -> tuple[int, int]:
    """Rows and columns."""
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def round_up(size: int, multiple: int) -> int:
    """The smallest multiple that is at least `size`."""
    return -(-size // multiple) * multiple


def relative_to(window: Window, outer: Window) -> Window:
    """Where `window` lies in an array that holds `outer`."""
    rows, columns = (
        slice(part.start - origin.start, part.stop - origin.start)
        for part, origin in zip(window, outer, strict=True)
    )
    return rows, columns


def with_halo(
    core: Window, shape: tuple[int, int], halo: int, stride: int
) -> tuple[Window, Window]:
    """The window to read in order to map `core`, and the place of `core` inside it.

    Its edges lie on multiples of `stride` or on the edge of the grid, so that a network
    downsamples the same groups of pixels wherever the tiles are cut.
    """
    rows, columns = (
        slice(
            max(part.start - halo, 0) // stride * stride,
            min(round_up(part.stop + halo, stride), size),
        )
        for part, size in zip(core, shape, strict=True)
    )
    return (rows, columns), relative_to(core, (rows, columns))


def split(window: Window, side: int, stride: int) -> list[Window]:
    """Disjoint parts of about equal size, at most `side` a side, cut at multiples of `stride`.

    `side` must be a multiple of `stride`.
    """
    return list(product(cut(window[0], side, stride), cut(window[1], side, stride)))


def around_data(pixels: Pixels, window: Window, step: int) -> Window | None:
    """What is left of `window` without its empty margins, cut at multiples of `step`."""
    held = pixels.crop(window)
    rows, columns = (max(side - 1, 1) for side in held.shape)
    # Nearly every window has data on all four sides, which a few pixels of each can show.
    top_bottom = held.crop((slice(None, None, rows), slice(None, None, 32))).valid()
    left_right = held.crop((slice(None, None, 32), slice(None, None, columns))).valid()
    if top_bottom.any(axis=(0, 2)).all() and left_right.any(axis=(0, 1)).all():
        return window
    has_data = np.asarray(held.valid().any(axis=0))
    if not has_data.any():
        return None
    spans = []
    for span, across in zip(window, (1, 0), strict=True):
        first, last = np.flatnonzero(has_data.any(axis=across))[[0, -1]].tolist()
        stop = min(span.start + round_up(last + 1, step), span.stop)
        spans.append(slice(span.start + first // step * step, stop))
    return spans[0], spans[1]


def squares(window: Window, side: int) -> list[Window]:
    """Squares counted from the window's corner, of which the last are cut short."""
    rows, columns = (
        [slice(at, min(at + side, span.stop)) for at in range(span.start, span.stop, side)]
        for span in window
    )
    return list(product(rows, columns))


def cut(span: slice, side: int, stride: int) -> list[slice]:
    """`split` along one axis."""
    if span.stop <= span.start:
        return []
    origin = span.start // stride * stride
    length = span.stop - origin
    parts = -(-length // side)
    step = round_up(-(-length // parts), stride)
    edges = [span.start, *range(origin + step, span.stop, step), span.stop]
    return [slice(start, stop) for start, stop in pairwise(edges)]
