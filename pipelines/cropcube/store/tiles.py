"""A Zarr store that is filled tile by tile and knows which tiles are done."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import CropcubeError
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube.store import formats
from cropcube.store.layout import Layout, create_store
from cropcube.store.shards import read_shard, write_shard
from cropcube_catalog.paths import (
    AnyPath,
    for_each,
    names_under,
    remove,
    replace_folder,
    scratch,
    write_bytes,
)

_FAILED, _METADATA = "failed", "zarr.json"
_SHARD = re.compile(r"([^/]+)/c/(?:0/)?(\d+)/(\d+)")
_MARKER = re.compile(r"_tiles/\d+/(\d+_\d+)\.(\w+)")


@dataclass(frozen=True)
class TileStore:
    """One task is the only writer of a tile's shards.

    A tile is done when `_tiles/` holds an empty file named after the tile and the fingerprint of
    its inputs, so that one listing gives the state of the whole store.
    """

    path: AnyPath
    layout: Layout

    def exists(self) -> bool:
        """Whether the path holds a store of this very layout."""
        if self._held_layout() != self.layout.fingerprint:
            return False
        arrays = [self.path / name / _METADATA for name in self.layout.variables]
        return all(for_each(self.path, lambda array: array.is_file(), arrays))

    def working(self) -> "TileStore":
        """Where to write: beside a store of another layout, which stays until this one is whole."""
        new = TileStore(self.path.with_name(f"{self.path.name}.new"), self.layout)
        if not self.exists() and (self._held_layout() is not None or new.exists()):
            return new
        return self

    def create(self) -> None:
        if not self.exists():
            with scratch(self.path) as folder:
                create_store(folder / "store", self.layout)
                replace_folder(folder / "store", self.path, last=_METADATA)

    def done(self) -> dict[str, str]:
        """The fingerprint of each finished tile that still has all its shards, by its name.

        A tile with two was written by two runs at once, and may hold shards of both.
        """
        names = self._names()
        shards = Counter(tile for name in names if (tile := self._tile_of_shard(name)))
        marks = defaultdict(list)
        for tile, state in _markers(names):
            if state != _FAILED and shards[tile] == len(self.layout.variables):
                marks[tile].append(state)
        return {tile: states[0] for tile, states in marks.items() if len(states) == 1}

    def failures(self) -> dict[str, str]:
        tiles = [tile for tile, state in _markers(self._names()) if state == _FAILED]
        causes = for_each(self.path, lambda t: self._marker(t, _FAILED).read_text("utf-8"), tiles)
        return dict(zip(tiles, causes, strict=True))

    def record_failure(self, tile: Window, message: str) -> None:
        with suppress(OSError):  # the storage may be what failed
            write_bytes(self._marker(tile.name, _FAILED), message.encode())

    def write(self, tile: Window, arrays: Mapping[str, NDArray[Any]], fingerprint: str) -> None:
        def write(name: str) -> None:
            fill = self.layout.variables[name].fill or 0
            write_shard(self._shard(name, tile), arrays[name], self.layout, fill)

        self._unmark(tile)
        for_each(self.path, write, arrays, at_once=4)
        write_bytes(self._marker(tile.name, fingerprint), b"")

    def read(self, names: Sequence[str], window: Window) -> NDArray[Any]:
        """Stored values of variables, as (variable, [period,] y, x)."""
        dtype = np.result_type(*(self.layout.variables[name].dtype for name in names))
        values = np.empty((len(names), *self.layout.leading, *window.shape), dtype)

        def read(shard: tuple[int, Window]) -> None:
            number, tile = shard
            name, part = names[number], tile.overlap(window) or tile
            variable, out = self.layout.variables[name], values[number][(..., *part.within(window))]
            inside = part.shifted(-tile.top, -tile.left)
            try:
                read_shard(self._shard(name, tile), inside, self.layout, out, variable.dtype)
            except FileNotFoundError:
                out.fill(variable.fill or 0)
                absent.add(tile)

        absent: set[Window] = set()
        tiles = list(window.tiles(self.layout.tile, shape_of(self.layout.grid)))
        for_each(self.path, read, [(n, tile) for n in range(len(names)) for tile in tiles])
        for tile in absent:  # outside the boundary, unless it was finished
            if any(not mark.name.endswith(_FAILED) for mark in self._marks(tile)):
                raise CropcubeError(f"tile {tile.name} of {self.path} has lost a file; run again")
        return values

    def keep_only(self, tiles: Iterable[Window]) -> None:
        """Erase the tiles that have left the boundary, whether they were finished or not."""
        wanted, names = {None, *(tile.name for tile in tiles)}, self._names()
        markers = [self._marker(t, state) for t, state in _markers(names) if t not in wanted]
        shards = [self.path / name for name in names if self._tile_of_shard(name) not in wanted]
        for files in (markers, shards):
            for_each(self.path, lambda file: file.unlink(), files)

    def adopt(self, working: "TileStore") -> None:
        """Make a finished working store the real one."""
        if working.path != self.path:
            replace_folder(working.path, self.path, last=_METADATA)
        elif (left := self.path.with_name(f"{self.path.name}.new")).is_dir():
            remove(left)

    def _held_layout(self) -> str | None:
        ours = formats.TILES.read_store(self.path)
        return None if ours is None else str(ours.get("layout", ""))

    def _names(self) -> list[str]:
        return names_under(self.path) if self.exists() else []

    def _shard(self, variable: str, tile: Window) -> AnyPath:
        side, period = self.layout.tile, "0/" if self.layout.periods else ""
        return self.path / f"{variable}/c/{period}{tile.top // side}/{tile.left // side}"

    def _tile_of_shard(self, name: str) -> str | None:
        found, side = _SHARD.fullmatch(name), self.layout.tile
        if not found or found[1] not in self.layout.variables:
            return None
        return f"{int(found[2]) * side}_{int(found[3]) * side}"

    def _marker(self, tile: str, state: str) -> AnyPath:
        # A folder for each row of tiles keeps the look-up of one tile's markers short.
        return self.path / f"_tiles/{tile.partition('_')[0]}/{tile}.{state}"

    def _marks(self, tile: Window) -> list[AnyPath]:
        row = self._marker(tile.name, "").parent
        return [row / name for name in names_under(row) if name.startswith(f"{tile.name}.")]

    def _unmark(self, tile: Window) -> None:
        for mark in self._marks(tile):
            mark.unlink(missing_ok=True)


def _markers(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(found[1], found[2]) for found in map(_MARKER.fullmatch, names) if found]
