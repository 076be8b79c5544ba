"""A Zarr store that is filled tile by tile and knows which tiles are done."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube.store.layout import FORMAT_VERSION, Layout, create_store
from cropcube.store.shards import read_shard, write_shard
from cropcube_catalog.paths import replace_folder, scratch, write_bytes

_FAILED = "failed"


@dataclass(frozen=True)
class TileStore:
    """One task is the only writer of a tile's shards.

    A tile is done when `_tiles/` holds an empty file named after the tile and the fingerprint of
    its inputs, so that one listing gives the state of the whole store.
    """

    path: Path
    layout: Layout

    def exists(self) -> bool:
        """Whether the path holds a store of this very layout."""
        try:
            ours = json.loads((self.path / "zarr.json").read_bytes())["attributes"]["cropcube"]
        except (FileNotFoundError, NotADirectoryError, KeyError, ValueError):
            return False
        if ours["format"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer cropcube; upgrade to use it")
        arrays = (self.path / name / "zarr.json" for name in self.layout.variables)
        return ours["layout"] == self.layout.fingerprint and all(map(Path.exists, arrays))

    def working(self) -> "TileStore":
        """Where to write: beside a store of another layout, which stays until this one is whole."""
        if self.path.exists() and not self.exists():
            return TileStore(self.path.with_name(f"{self.path.name}.new"), self.layout)
        return self

    def create(self) -> None:
        if not self.exists():
            with scratch(self.path) as folder:
                create_store(folder / "store", self.layout)
                replace_folder(folder / "store", self.path)

    def done(self) -> dict[str, str]:
        """The fingerprint of each finished tile that still has all its shards, by its name."""
        shards = Counter(tile for tile, _ in self._shards())
        return {
            tile: state
            for tile, state in self._markers()
            if state != _FAILED and shards[tile] == len(self.layout.variables)
        }

    def failures(self) -> dict[str, str]:
        return {
            tile: self._marker(tile, state).read_text(encoding="utf-8")
            for tile, state in self._markers()
            if state == _FAILED
        }

    def record_failure(self, tile: Window, message: str) -> None:
        write_bytes(self._marker(tile.name, _FAILED), message.encode())

    def write(self, tile: Window, arrays: Mapping[str, NDArray[Any]], fingerprint: str) -> None:
        self._unmark(tile)
        for name, values in arrays.items():
            fill = self.layout.variables[name].fill or 0
            write_shard(self._shard(name, tile), values, self.layout, fill)
        write_bytes(self._marker(tile.name, fingerprint), b"")

    def read(self, names: Sequence[str], window: Window) -> NDArray[Any]:
        """Stored values of variables, as (variable, [period,] y, x)."""
        dtype = np.result_type(*(self.layout.variables[name].dtype for name in names))
        values = np.empty((len(names), *self.layout.leading, *window.shape), dtype)
        for target, name in zip(values, names, strict=True):
            variable = self.layout.variables[name]
            for tile in window.tiles(self.layout.tile, shape_of(self.layout.grid)):
                path, part = self._shard(name, tile), tile.overlap(window) or tile
                out = target[(..., *part.within(window))]
                if path.exists():
                    inside = part.shifted(-tile.top, -tile.left)
                    read_shard(path, inside, self.layout, out, variable.dtype)
                else:
                    out.fill(variable.fill or 0)
        return values

    def keep_only(self, tiles: Iterable[Window]) -> None:
        """Erase the tiles that have left the boundary, whether they were finished or not."""
        wanted = {tile.name for tile in tiles}
        for name, state in self._markers():
            if name not in wanted:
                self._marker(name, state).unlink()
        for tile, shard in self._shards():
            if tile not in wanted:
                shard.unlink()

    def adopt(self, working: "TileStore") -> None:
        """Make a finished working store the real one."""
        if working.path != self.path:
            replace_folder(working.path, self.path)
        shutil.rmtree(self.path.with_name(f"{self.path.name}.new"), ignore_errors=True)

    def _shard(self, variable: str, tile: Window) -> Path:
        side, period = self.layout.tile, "0" if self.layout.periods else ""
        return Path(self.path, variable, "c", period, str(tile.top // side), str(tile.left // side))

    def _shards(self) -> list[tuple[str | None, Path]]:
        """Every shard file, after the name of its tile, or None if its write was cut short."""
        side, pattern = self.layout.tile, "c/0/*/*" if self.layout.periods else "c/*/*"
        files = (
            file for name in self.layout.variables for file in (self.path / name).glob(pattern)
        )
        return [
            (f"{int(f.parent.name) * side}_{int(f.name) * side}" if f.name.isdigit() else None, f)
            for f in files
            if f.parent.name.isdigit()
        ]

    def _marker(self, tile: str, state: str) -> Path:
        # A folder for each row of tiles keeps the look-up of one tile's markers short.
        return self.path / "_tiles" / tile.partition("_")[0] / f"{tile}.{state}"

    def _markers(self) -> list[tuple[str, str]]:
        files = (self.path / "_tiles").glob("*/[0-9]*") if self.exists() else ()
        return [(file.stem, file.suffix[1:]) for file in files]

    def _unmark(self, tile: Window) -> None:
        pattern = self._marker(tile.name, "*")
        for marker in list(pattern.parent.glob(pattern.name)):
            marker.unlink(missing_ok=True)
