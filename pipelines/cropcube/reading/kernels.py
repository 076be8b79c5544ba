"""The compiled inner loops of reading.

A *canvas* holds source pixels of one lattice. An *index* gives, for each pixel of the flattened
target, its place in the flattened canvas; it is unsigned, which spares numba's wraparound checks.
*Runs* are (n, 2) ranges of flattened target pixels.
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
    canvas: tuple[int, int, int],
    doubt: float,
    index: Index,
    doubtful: NDArray[np.bool_],
) -> None:
    """Floor positions into an index, and flag those within `doubt` of a pixel's edge.

    `canvas` is its top, left and width.
    """
    top, left, width = canvas
    for at in range(len(index)):
        row, col = np.floor(rows[at]), np.floor(cols[at])
        index[at] = np.int32((row - top) * width + (col - left))
        doubtful[at] = max(abs(rows[at] - row - 0.5), abs(cols[at] - col - 0.5)) >= 0.5 - doubt


@compiled
def mark_blocks(
    index: Index,
    runs: Runs,
    canvas: tuple[int, int, int],
    block_shape: tuple[int, int],
    needed: NDArray[np.bool_],
) -> None:
    """Flag the file blocks under the runs. `canvas` is its top and left in the file, and width."""
    (top, left, stride), (height, width) = canvas, block_shape
    inverse = 1 / stride
    for run in range(len(runs)):
        for start in range(runs[run, 0], runs[run, 1], 128):
            part = index[start : min(start + 128, runs[run, 1])]
            low = first = np.int32(2**31 - 1)
            high = last = np.int32(0)
            for at in range(len(part)):
                line = np.int32((np.int32(part[at]) + 0.5) * inverse)  # a division that vectorises
                col = np.int32(np.int32(part[at]) - line * np.int32(stride))
                low, high = min(low, line), max(high, line)
                first, last = min(first, col), max(last, col)
            row_stop = min((int(high) + top) // height + 1, needed.shape[0])
            col_stop = min((int(last) + left) // width + 1, needed.shape[1])
            for row in range(max((int(low) + top) // height, 0), row_stop):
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
def place(block: NDArray[Any], canvas: Keys, top: int, left: int, rule: tuple[int, ...]) -> None:
    """Put a block at (top, left) as keys: value + bias, or 0 where it is fill or out of range."""
    fill, nodata, bias = np.int32(rule[0]), np.int32(rule[1]), np.int32(rule[4])
    low, high = np.int32(rule[2]), np.int32(rule[3])
    first, last = max(0, -left), min(block.shape[1], canvas.shape[1] - left)
    for row in range(max(0, -top), min(block.shape[0], canvas.shape[0] - top)):
        source, target = block[row][first:last], canvas[top + row][left + first :]
        for col in range(len(source)):
            value = np.int32(source[col])
            valid = (value != fill) & (value != nodata) & (value >= low) & (value <= high)
            target[col] = np.uint16(value + bias) if valid else np.uint16(0)


@compiled
def place_states(
    block: NDArray[Any], canvas: Keys, top: int, left: int, states: NDArray[np.uint8]
) -> None:
    """Put a block of quality values at (top, left) as their states."""
    first, last = max(0, -left), min(block.shape[1], canvas.shape[1] - left)
    for row in range(max(0, -top), min(block.shape[0], canvas.shape[0] - top)):
        source, target = block[row][first:last], canvas[top + row][left + first :]
        for col in range(len(source)):
            target[col] = states[np.uint16(source[col])]


@compiled
def split_runs(index: Index, runs: Runs, canvas: Keys) -> tuple[Runs, Runs]:
    """The parts of `runs` where a canvas of states is clear, and those where it has no data."""
    states = canvas.ravel()
    found = np.empty((3, len(index) // 2 + len(runs) + 1, 2), np.uint32)
    counts = np.zeros(3, np.int64)
    for run in range(len(runs)):
        at, stop = np.uint64(runs[run, 0]), np.uint64(runs[run, 1])
        while at < stop:
            state, began = states[index[at]], at
            while at < stop and states[index[at]] == state:
                at += np.uint64(1)
            found[state, counts[state], 0], found[state, counts[state], 1] = began, at
            counts[state] += 1
    return found[CLEAR, : counts[CLEAR]].copy(), found[NO_DATA, : counts[NO_DATA]].copy()


@compiled
def gather(index: Index, runs: Runs, canvas: Keys, out: Keys) -> None:
    """Copy the canvas's keys into `out` along the runs."""
    keys = canvas.ravel()
    for run in range(len(runs)):
        part, target = index[runs[run, 0] : runs[run, 1]], out[runs[run, 0] :]
        for at in range(len(part)):
            target[at] = keys[part[at]]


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
