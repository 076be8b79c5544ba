"""Compressed blocks laid out as a cloud-optimised TIFF: directories first, then overviews up.

The layout is that of GDAL's COG driver, whose documentation describes it.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

_NOTES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_GHOST = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(_NOTES) + _NOTES
_SUBFILE, _WIDTH, _HEIGHT, _OFFSETS, _SIZES = 254, 256, 257, 324, 325
_GEOREFERENCE = {33550, 33922, 34264, 34735, 34736, 34737, 42112}  # and GDAL's metadata
_LONG, _LONG8 = 4, 16
_BYTES = {1: 1, 2: 1, 3: 2, _LONG: 4, 5: 8, 12: 8, _LONG8: 8}  # of a value, by its type
MOST_CLASSIC = 2**32 - 2**26  # bytes of blocks, beyond which the file is a BigTIFF

Tags = Mapping[int, tuple[int, bytes]]
"""The type and the values of each tag."""


@dataclass(frozen=True)
class Level:
    """The image or an overview. Its blocks go row by row; `block` gives one by its number."""

    shape: tuple[int, int]
    sizes: Sequence[int]
    block: Callable[[int], bytes]


def tags_of(tiff: bytes) -> Tags:
    """Those of the first image of a classic little-endian file."""
    (start,) = struct.unpack_from("<I", tiff, 4)
    (count,) = struct.unpack_from("<H", tiff, start)
    tags = {}
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind, length, elsewhere = struct.unpack_from("<HHII", tiff, entry)
        size = length * _BYTES[kind]
        at = elsewhere if size > 4 else entry + 8
        tags[tag] = kind, tiff[at : at + size]
    return tags


def write_tiff(file: BinaryIO, tags: Tags, levels: Sequence[Level]) -> None:
    """`levels` begin with the full image. `tags` say all but their sizes and where blocks lie."""
    framed = [np.array(level.sizes, np.int64) + 8 for level in levels]
    is_big = sum(each.sum() for each in framed) > MOST_CLASSIC
    at, offsets = len(_header(tags, levels, framed, is_big)), []
    for sizes in reversed(framed):
        offsets.append(at + np.cumsum(sizes) - sizes + 4)
        at += sizes.sum()
    file.write(_header(tags, levels, offsets[::-1], is_big))
    for level in reversed(levels):
        for block in map(level.block, range(len(level.sizes))):
            file.writelines((struct.pack("<I", len(block)), block, block[-4:]))


def _header(
    tags: Tags, levels: Sequence[Level], offsets: Sequence[Sequence[int] | np.ndarray], is_big: bool
) -> bytes:
    word, counter, places = ("Q", "Q", _LONG8) if is_big else ("I", "H", _LONG)
    inline, directories = _BYTES[places], []
    for number, (level, starts) in enumerate(zip(levels, offsets, strict=True)):
        own = {tag: value for tag, value in tags.items() if not (number and tag in _GEOREFERENCE)}
        own[_HEIGHT], own[_WIDTH] = (_numbers(_LONG, [side]) for side in level.shape)
        own[_OFFSETS], own[_SIZES] = _numbers(places, starts), _numbers(_LONG, level.sizes)
        directories.append(own | ({_SUBFILE: _numbers(_LONG, [1])} if number else {}))
    first = 2 * inline + len(_even(_GHOST))
    lengths = [
        struct.calcsize(f"<{counter}{word}") + len(d) * (4 + 2 * inline) for d in directories
    ]
    ends = (first + np.cumsum(lengths)).tolist()

    # Short values come first, so that a reader's first request holds all but the longest lists.
    long = [(n, tag, v) for n, d in enumerate(directories) for tag, (_, v) in d.items()]
    values, where = bytearray(), {}
    for number, tag, value in sorted(long, key=lambda each: len(each[2])):
        if len(value) > inline:
            where[number, tag] = struct.pack(f"<{word}", ends[-1] + len(values))
            values += _even(value)

    parts = [b"II+\0\x08\0\0\0" if is_big else b"II*\0", struct.pack(f"<{word}", first)]
    parts.append(_even(_GHOST))
    for number, (own, following) in enumerate(zip(directories, [*ends[:-1], 0], strict=True)):
        parts.append(struct.pack(f"<{counter}", len(own)))
        for tag, (kind, value) in sorted(own.items()):
            count, field = len(value) // _BYTES[kind], where.get((number, tag), value)
            parts.append(struct.pack(f"<HH{word}{inline}s", tag, kind, count, field))
        parts.append(struct.pack(f"<{word}", following))
    return b"".join([*parts, values])


def _numbers(kind: int, values: Sequence[int] | np.ndarray) -> tuple[int, bytes]:
    return kind, np.asarray(values, f"<u{_BYTES[kind]}").tobytes()


def _even(value: bytes) -> bytes:
    return value + b"\0" * (len(value) % 2)
