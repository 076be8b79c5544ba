"""The compiled inner loops of reading.

A *canvas* holds source pixels of one lattice. An *index* gives, for each flattened target pixel,
its canvas row in the high 16 bits and its column in the low 16. *Runs* are (n, 2) ranges of
flattened target pixels. Indices are unsigned throughout, which spares numba's wraparound checks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube_catalog.products.profile import CLEAR, NO_DATA

Index = NDArray[np.uint32]
Runs = NDArray[np.uint32]
Keys = NDArray[np.uint16]


@compiled
def expand(nodes: NDArray[np.float64], step: int, top: int, left: int, out: NDArray[Any]) -> None:
    """Interpolate nodes `step` pixels apart onto `out`, which starts (top, left) past the first."""
    line = np.empty(nodes.shape[1])
    spread = np.empty((nodes.shape[1] - 1) * step)
    for row in range(out.shape[0]):
        above, down = divmod(top + row, step)
        for node in range(len(line)):
            line[node] = nodes[above, node] + (nodes[above + 1, node] - nodes[above, node]) * (
                down / step
            )
        for node in range(len(line) - 1):
            slope = (line[node + 1] - line[node]) / step
            cell = spread[node * step : (node + 1) * step]
            for across in range(step):
                cell[across] = line[node] + slope * across
        source, target = spread[left:], out[row]
        for col in range(len(target)):
            target[col] = source[col]


@compiled
def pack(
    rows: NDArray[np.float64],
    cols: NDArray[np.float64],
    top: int,
    left: int,
    doubt: float,
    index: Index,
    doubtful: NDArray[np.bool_],
) -> None:
    """Floor positions into an index, and flag those within `doubt` of a pixel's edge."""
    for at in range(len(index)):
        row, col = np.floor(rows[at]), np.floor(cols[at])
        index[at] = (np.int32(row - top) << 16) | np.int32(col - left)
        doubtful[at] = max(abs(rows[at] - row - 0.5), abs(cols[at] - col - 0.5)) >= 0.5 - doubt


@compiled
def mark_blocks(
    index: Index,
    runs: Runs,
    top: int,
    left: int,
    height: int,
    width: int,
    needed: NDArray[np.bool_],
) -> None:
    """Flag the file blocks under the runs. (top, left) is the canvas's corner in the file."""
    for run in range(len(runs)):
        for start in range(runs[run, 0], runs[run, 1], 64):
            part = index[start : min(start + 64, runs[run, 1])]
            low = high = part[0]
            first = last = np.uint16(part[0] & 0xFFFF)
            for at in range(len(part)):
                low, high = min(low, part[at]), max(high, part[at])
                col = np.uint16(part[at] & 0xFFFF)
                first, last = min(first, col), max(last, col)
            row_stop = min((int(high >> 16) + top) // height + 1, needed.shape[0])
            col_stop = min((int(last) + left) // width + 1, needed.shape[1])
            for row in range(max((int(low >> 16) + top) // height, 0), row_stop):
                for block in range(max((int(first) + left) // width, 0), col_stop):
                    needed[row, block] = True


@compiled
def undo_predictor(block: NDArray[Any]) -> None:
    """Sum TIFF's horizontal differences in place, two rows at a time to hide the adds' latency."""
    for row in range(0, block.shape[0] - 1, 2):
        upper, lower = block[row], block[row + 1]
        above = below = 0
        for col in range(len(upper)):
            above += upper[col]
            below += lower[col]
            upper[col], lower[col] = above, below
    if block.shape[0] % 2:
        block[-1] = np.cumsum(block[-1])


@compiled
def place(
    block: NDArray[Any], canvas: Keys, top: int, left: int, rule: tuple[int, int, int, int]
) -> None:
    """Put a block at (top, left) as keys: value + bias, or 0 where it is fill or out of range."""
    fill, low, high, bias = np.int32(rule[0]), np.int32(rule[1]), np.int32(rule[2]), rule[3]
    first, last = max(0, -left), min(block.shape[1], canvas.shape[1] - left)
    for row in range(max(0, -top), min(block.shape[0], canvas.shape[0] - top)):
        source, target = block[row][first:last], canvas[top + row][left + first :]
        for col in range(len(source)):
            value = np.int32(source[col])
            valid = (value != fill) & (value >= low) & (value <= high)
            target[col] = np.uint16(value + bias) if valid else np.uint16(0)


@compiled
def split_runs(
    index: Index,
    runs: Runs,
    canvas: Keys,
    extent: tuple[int, int, int, int],
    states: NDArray[np.uint8],
) -> tuple[Runs, Runs]:
    """The parts of `runs` that are clear, and those with no data. `extent` is where the file is."""
    top, left = np.uint64(extent[0]), np.uint64(extent[1])
    height, width = np.uint64(extent[2] - extent[0]), np.uint64(extent[3] - extent[1])
    pixels, stride = canvas.ravel(), np.uint64(canvas.shape[1])
    found = np.empty((3, len(index) // 2 + len(runs) + 1, 2), np.uint32)
    counts = np.zeros(3, np.int64)
    for run in range(len(runs)):
        start = began = np.int64(runs[run, 0])
        part = index[start : runs[run, 1]]
        current = NO_DATA
        for at in range(len(part)):
            row, col = np.uint64(part[at] >> 16), np.uint64(part[at] & 0xFFFF)
            inside = row - top < height and col - left < width
            state = states[pixels[row * stride + col]] if inside else NO_DATA
            if state != current:
                found[current, counts[current], 0] = began
                found[current, counts[current], 1] = start + at
                counts[current] += start + at > began
                began, current = start + at, state
        found[current, counts[current], 0] = began
        found[current, counts[current], 1] = runs[run, 1]
        counts[current] += 1
    return found[CLEAR, : counts[CLEAR]].copy(), found[NO_DATA, : counts[NO_DATA]].copy()


@compiled
def gather(index: Index, runs: Runs, canvas: Keys, out: Keys) -> None:
    """Copy the canvas's keys into `out` along the runs, leaving `out` alone where they are 0."""
    pixels, stride = canvas.ravel(), np.uint64(canvas.shape[1])
    for run in range(len(runs)):
        part, target = index[runs[run, 0] : runs[run, 1]], out[runs[run, 0] :]
        for at in range(len(part)):
            key = pixels[np.uint64(part[at] >> 16) * stride + np.uint64(part[at] & 0xFFFF)]
            if key:
                target[at] = key


@compiled
def blend(
    rows: NDArray[np.float64], cols: NDArray[np.float64], runs: Runs, canvas: Keys, out: Keys
) -> None:
    """Bilinear `gather` over the neighbours that have a key, where the nearest one has."""
    for run in range(len(runs)):
        for at in range(runs[run, 0], runs[run, 1]):
            if not canvas[int(rows[at]), int(cols[at])]:
                continue
            row, col = int(rows[at] - 0.5), int(cols[at] - 0.5)
            down, across = rows[at] - 0.5 - row, cols[at] - 0.5 - col
            total = weights = 0.0
            for below in range(2):
                for right in range(2):
                    key = canvas[row + below, col + right]
                    if key:
                        weight = (down if below else 1 - down) * (across if right else 1 - across)
                        total += weight * key
                        weights += weight
            out[at] = int(total / weights + 0.5)
