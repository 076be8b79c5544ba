"""The compiled inner loops of reading.

A *canvas* holds source pixels of one lattice. An *index* gives, for each pixel of the flattened
target, its place in the flattened canvas; it is unsigned, which spares numba's wraparound checks.
*Runs* are (n, 2) ranges of flattened target pixels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import LANES, compiled, prefetch, running_sums
from cropcube_catalog.quality import CLEAR, NO_DATA

Index = NDArray[np.uint32]
Runs = NDArray[np.uint32]
Keys = NDArray[np.uint16]
Corners = NDArray[np.int64]  # (block, top and left) on a canvas

PIECE = 128  # target pixels whose blocks are told from the two at their ends
ROWS_AHEAD = 3  # a turned grid crosses the canvas's rows, which the processor cannot foresee
PIXELS_AHEAD = 2048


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
    widths: tuple[int, int],
    file: tuple[int, int, int, int],
    block_shape: tuple[int, int],
    reach: int,
    needed: NDArray[np.bool_],
) -> bool:
    """Flag the blocks within `reach` of the runs, and return whether that passes the file's edge.

    `widths` are the target's and the canvas's. `file` is its top, left, height and width.
    """
    (across, stride), (top, left, height, width) = widths, file
    # Multiplying by these divides several times as fast as integers do.
    by_stride, by_rows, by_cols = 1 / stride, 1 / block_shape[0], 1 / block_shape[1]
    beyond, row_end = False, 0
    at: Any  # numba's int() would keep these unsigned
    stop: Any
    one: Any
    other: Any
    for run in range(len(runs)):
        at, stop = np.int64(runs[run, 0]), np.int64(runs[run, 1])
        while at < stop:
            while row_end <= at:
                row_end += across
            end = min(stop, at + PIECE, row_end)
            prefetch(index, at + PIXELS_AHEAD)
            prefetch(index, end - 1 + PIXELS_AHEAD)
            one, other = np.int64(index[at]), np.int64(index[end - 1])
            row, end_row = int((one + 0.5) * by_stride), int((other + 0.5) * by_stride)
            col, end_col = one - row * stride, other - end_row * stride
            low, high = min(row, end_row) - top - reach, max(row, end_row) - top + reach
            first, last = min(col, end_col) - left - reach, max(col, end_col) - left + reach
            beyond |= min(low, first) < 0 or high >= height or last >= width
            low, high = max(low, 0), min(high, height - 1)
            first, last = max(first, 0), min(last, width - 1)
            if low <= high and first <= last:
                row, end_row = int((low + 0.5) * by_rows), int((high + 0.5) * by_rows)
                col, end_col = int((first + 0.5) * by_cols), int((last + 0.5) * by_cols)
                if row == end_row and col == end_col:
                    needed[row, col] = True
                else:
                    needed[row : end_row + 1, col : end_col + 1] = True
            at = end
    return beyond


@compiled
def undo_predictor(block: NDArray[Any]) -> None:
    """Sum TIFF's horizontal differences in place."""
    height, width = block.shape
    whole = width - width % LANES
    for row in range(height):
        total = 0
        for col in range(0, whole, LANES):
            total = running_sums(block, row * width + col, total)
        for col in range(whole, width):
            total += block[row, col]
            block[row, col] = total


@compiled
def place(blocks: NDArray[Any], corners: Corners, canvas: Keys, rule: tuple[int, ...]) -> None:
    """Put (block, y, x) on the canvas as keys: value + bias, or 0 for fill and out of range."""
    fill, nodata, bias = np.int32(rule[0]), np.int32(rule[1]), np.int32(rule[4])
    low, high = np.int32(rule[2]), np.int32(rule[3])
    for number in range(len(blocks)):
        block, top, left = blocks[number], corners[number, 0], corners[number, 1]
        first, last = max(0, -left), min(block.shape[1], max(0, canvas.shape[1] - left))
        for row in range(max(0, -top), min(block.shape[0], canvas.shape[0] - top)):
            source, target = block[row][first:last], canvas[top + row][left + first :]
            for col in range(0, len(source), 32):
                prefetch(target, ROWS_AHEAD * canvas.shape[1] + col)
            for col in range(len(source)):
                value = np.int32(source[col])
                valid = (value != fill) & (value != nodata) & (value >= low) & (value <= high)
                target[col] = np.uint16(value + bias) if valid else np.uint16(0)


@compiled
def place_states(
    blocks: NDArray[Any], corners: Corners, canvas: Keys, states: NDArray[np.uint8]
) -> None:
    """Put (block, y, x) of quality values on the canvas as their states."""
    for number in range(len(blocks)):
        block, top, left = blocks[number], corners[number, 0], corners[number, 1]
        first, last = max(0, -left), min(block.shape[1], max(0, canvas.shape[1] - left))
        for row in range(max(0, -top), min(block.shape[0], canvas.shape[0] - top)):
            source, target = block[row][first:last], canvas[top + row][left + first :]
            for col in range(len(source)):
                target[col] = states[np.uint16(source[col])]


@compiled
def split_runs(runs: Runs, states: Keys, found: Runs) -> tuple[int, int]:
    """Write the parts of `runs` that are clear to `found[0]`, and those with no data to `found[1]`.

    Returns how many there are of each.
    """
    clear = vacant = 0
    for run in range(len(runs)):
        at, stop = np.uint64(runs[run, 0]), np.uint64(runs[run, 1])
        while at < stop:
            state, began = states[at], at
            while at + np.uint64(LANES) <= stop:
                differs = False
                for lane in range(LANES):
                    differs |= states[at + np.uint64(lane)] != state
                if differs:
                    break
                at += np.uint64(LANES)
            while at < stop and states[at] == state:
                at += np.uint64(1)
            if state == CLEAR:
                found[0, clear, 0], found[0, clear, 1] = began, at
                clear += 1
            elif state == NO_DATA:
                found[1, vacant, 0], found[1, vacant, 1] = began, at
                vacant += 1
    return clear, vacant


@compiled
def gather(index: Index, runs: Runs, canvas: Keys, out: Keys) -> None:
    """Copy the canvas's keys into `out` along the runs."""
    keys, below = canvas.ravel(), ROWS_AHEAD * canvas.shape[1]
    for run in range(len(runs)):
        at, stop = np.uint64(runs[run, 0]), np.uint64(runs[run, 1])
        while at + np.uint64(LANES) <= stop:
            prefetch(keys, index[at] + below)
            prefetch(index, at + np.uint64(PIXELS_AHEAD))
            prefetch(out, at + np.uint64(PIXELS_AHEAD))
            for lane in range(LANES):
                out[at + np.uint64(lane)] = keys[index[at + np.uint64(lane)]]
            at += np.uint64(LANES)
        while at < stop:
            out[at] = keys[index[at]]
            at += np.uint64(1)


@compiled
def copy_runs(runs: Runs, keys: Keys, out: Keys) -> None:
    """`gather` from a flat canvas that lies exactly on the target."""
    for run in range(len(runs)):
        for at in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
            out[at] = keys[at]
