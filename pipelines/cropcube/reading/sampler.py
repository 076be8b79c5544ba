"""Clear observations of one window: the pixel path under composites, cubes and `open_cube`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError, as_input_error
from cropcube.reading import kernels
from cropcube.reading.blocks import Raster, open_raster
from cropcube.reading.kernels import Keys, Runs
from cropcube.reading.keys import key_rule
from cropcube.reading.lattice import Lattice, shared_index_map
from cropcube.space.windows import Window
from cropcube.store.files import disk_stamp
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.products.profile import Product
from cropcube_catalog.scenes import Scene

_FILES_AHEAD = 16  # remote files being fetched while one is decoded
INDEX_MAPS = 6

Pass = tuple[Scene, ...]  # the scenes of one overpass, in order of precedence
Item = TypeVar("Item")
Result = TypeVar("Result")


def passes_of(scenes: Iterable[Scene]) -> list[Pass]:
    """Scenes grouped by overpass, in order of time."""
    groups: dict[str, list[Scene]] = {}
    for scene in sorted(
        scenes, key=lambda scene: (scene.day, scene.overpass, scene.rank, scene.id)
    ):
        groups.setdefault(scene.overpass, []).append(scene)
    return [tuple(group) for group in groups.values()]


@dataclass(frozen=True)
class Need:
    blocks: NDArray[np.int64]  # (block, row and column)
    passes_edge: bool  # some wanted pixels lie beyond the file


@dataclass(frozen=True)
class Selection:
    """The pixels that a pass takes from one of its scenes."""

    scene: Scene
    runs: Runs
    needs: dict[object, Need] = field(default_factory=dict)  # by the files' layout


@dataclass(frozen=True)
class _Fetched:
    raster: Raster
    need: Need
    data: Sequence[Any]


class Sampler:
    """Reads by nearest neighbour. Quality comes first, so no block without a clear, wanted pixel
    is ever fetched. For one thread at a time."""

    _reach = 0  # source pixels around the nearest that a sample needs

    def __init__(
        self,
        grid: GeoBox,
        window: Window,
        product: Product,
        access: Access,
        wanted: NDArray[np.bool_] | None = None,
    ) -> None:
        self.window, self.product, self.access = window, product, access
        edges = np.array([0, window.size])
        if wanted is not None:
            edges = np.flatnonzero(np.diff(wanted.ravel(), prepend=False, append=False))
        self._wanted: Runs = edges.astype(np.uint32).reshape(-1, 2)
        self._scratch = np.empty(0, np.uint16)
        self.index_map = lru_cache(INDEX_MAPS)(partial(shared_index_map, grid, window))

    def stacks(
        self, periods: Sequence[Sequence[Pass]], band_groups: Sequence[Sequence[str]]
    ) -> Iterator[Keys]:
        """For each period and then each group of bands, keys as (band, pass, pixel).

        A stack is valid until the next one is taken. Raises InputError for an unreadable file.
        """
        passes = [overpass for period in periods for overpass in period]
        rules = {self.product.bands[band].quality for group in band_groups for band in group}
        chosen = {rule: dict(self.select(passes, rule)) for rule in rules}
        plans = [
            [
                (slot, row, band, selection)
                for slot, band in enumerate(group)
                for row, overpass in enumerate(period)
                for selection in chosen[self.product.bands[band].quality][overpass[0].overpass]
            ]
            for period in periods
            for group in band_groups
        ]
        files = self._fetch([(selection, band) for plan in plans for *_, band, selection in plan])
        shapes = [(len(group), len(period)) for period in periods for group in band_groups]
        memory = np.empty((max((a * b for a, b in shapes), default=0), self.window.size), np.uint16)
        for plan, shape in zip(plans, shapes, strict=True):
            stack = memory[: shape[0] * shape[1]].reshape(*shape, self.window.size)
            stack.fill(0)
            for slot, row, band, selection in plan:
                self._paint(selection, band, next(files), stack[slot, row])
            yield stack

    def _paint(self, selection: Selection, name: str, fetched: _Fetched, out: Keys) -> None:
        if fetched.data:
            band, shift = self.product.bands[name], selection.scene.assets[name].shift
            rule = key_rule(band, shift, fetched.raster.nodata)
            with naming(selection.scene, name):
                canvas = self._canvas(fetched, kernels.place, rule)
            # With no quality layer to share the pixels out, a scene's fill must not hide another.
            own = out if band.quality else np.zeros_like(out)
            self._sample(selection, name, fetched.raster.lattice, canvas, own)
            if own is not out:
                np.copyto(out, own, where=own != 0)

    def _sample(
        self, selection: Selection, name: str, lattice: Lattice, canvas: Keys, out: Keys
    ) -> None:
        self.index_map(lattice).gather(selection.runs, canvas, out)

    def select(
        self, passes: Sequence[Pass], quality: str | None
    ) -> Iterator[tuple[str, list[Selection]]]:
        """By overpass, what each scene gives. Of two that overlap, the later one listed wins."""
        if quality is None:
            for scenes in passes:
                yield scenes[0].overpass, [Selection(scene, self._wanted) for scene in scenes[::-1]]
            return
        table = self.product.qualities[quality].states()
        states = np.empty(self.window.size, np.uint16)
        found = np.empty((2, self.window.size // 2 + 1, 2), np.uint32)  # no two runs of one touch
        files = self._fetch([(Selection(s, self._wanted), quality) for p in passes for s in p])
        for scenes in passes:
            vacant, selections = self._wanted, []
            for scene, fetched in zip(scenes, files, strict=False):
                if not (len(vacant) and fetched.data):
                    continue
                with naming(scene, quality):
                    canvas = self._canvas(fetched, kernels.place_states, table)
                self.index_map(fetched.raster.lattice).gather(vacant, canvas, states)
                counts = kernels.split_runs(vacant, states, found)
                clear, vacant = found[0, : counts[0]].copy(), found[1, : counts[1]].copy()
                if len(clear):
                    selections.append(Selection(scene, clear))
            yield scenes[0].overpass, selections

    def _fetch(self, wants: Sequence[tuple[Selection, str]]) -> Iterator[_Fetched]:
        """The blocks under each selection. Remote headers and bytes are asked for well ahead."""
        remote = any(is_url(want.scene.assets[name].href) for want, name in wants)
        depth = _FILES_AHEAD if remote else 0

        def header(want: tuple[Selection, str]) -> Raster:
            return self.open(want[0].scene, want[1])

        def blocks(job: tuple[tuple[Selection, str], Raster, Need]) -> _Fetched:
            (selection, name), raster, need = job
            with naming(selection.scene, name):
                return _Fetched(
                    raster, need, raster.fetch(need.blocks.tolist()) if len(need.blocks) else []
                )

        rasters = zip(wants, _ahead(header, wants, depth), strict=True)
        return _ahead(blocks, ((w, r, self.need(*w, r)) for w, r in rasters), depth)

    def open(self, scene: Scene, name: str) -> Raster:
        href = scene.assets[name].href
        with naming(scene, name):
            band = self.product.bands.get(name)
            raster = open_raster(href, self.access, disk_stamp(href), band.index if band else None)
            if raster.dtype.kind not in "iu" or raster.dtype.itemsize > 2:
                raise InputError(f"{href} holds {raster.dtype}, not 8 or 16-bit integers")
        return raster

    def need(self, selection: Selection, name: str, raster: Raster) -> Need:
        """The blocks of a file that lie under a selection."""
        layout = (raster.lattice, raster.extent, raster.block_shape)
        if layout not in selection.needs:
            with naming(selection.scene, name):
                index_map = self.index_map(raster.lattice)
            frame, needed, passes_edge = index_map.canvas, np.zeros(raster.block_counts, bool), True
            if raster.extent.overlap(frame):
                file = raster.extent.shifted(-frame.top, -frame.left)
                passes_edge = kernels.mark_blocks(
                    index_map.index, selection.runs, (self.window.shape[1], frame.shape[1]),
                    (file.top, file.left, *file.shape), raster.block_shape,
                    0 if index_map.is_aligned else index_map.sag + self._reach, needed,
                )  # fmt: skip
            selection.needs[layout] = Need(np.argwhere(needed).copy(), passes_edge)
        return selection.needs[layout]

    def _canvas(self, fetched: _Fetched, place: Callable[..., None], rule: object) -> Keys:
        """The fetched blocks, with 0 where needed beyond the file. The rest is left as it was."""
        raster, need = fetched.raster, fetched.need
        frame = self.index_map(raster.lattice).canvas
        if len(self._scratch) < frame.size:
            self._scratch = np.empty(frame.size, np.uint16)
        canvas = self._scratch[: frame.size].reshape(frame.shape)
        file = raster.extent.shifted(-frame.top, -frame.left)
        corners = need.blocks * raster.block_shape + (file.top, file.left)
        for values in raster.decode(fetched.data):
            place(values, corners, canvas, rule)
            corners = corners[len(values) :]
        if need.passes_edge:
            canvas[: max(file.top, 0)] = canvas[max(file.bottom, 0) :] = 0
            canvas[:, : max(file.left, 0)] = canvas[:, max(file.right, 0) :] = 0
        return canvas


def naming(scene: Scene, name: str) -> AbstractContextManager[None]:
    return as_input_error(f"scene {scene.id}, asset {name}: ")


def _ahead(work: Callable[[Item], Result], items: Iterable[Item], depth: int) -> Iterator[Result]:
    """`map`, with up to `depth` calls running in threads ahead of the one being used."""
    if not depth:
        yield from map(work, items)
        return
    running: deque[Future[Result]] = deque()
    threads = ThreadPoolExecutor(depth)
    try:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > depth:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
