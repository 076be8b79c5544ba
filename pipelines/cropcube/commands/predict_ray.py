"""`cropcube predict --ray`, whose images and maps are files that the workers may not see."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cropcube.engines.mapper import Mapper
from cropcube.engines.ray import ray_pool
from cropcube.errors import InputError
from cropcube.steps.mapping import MapTask
from cropcube.steps.tiled import TiledOutput, TileTask, fill
from cropcube_catalog.paths import AnyPath


@dataclass(frozen=True)
class _OnSharedDisk(TileTask):
    """Each task looks for itself, because machines differ and may join at any time."""

    task: MapTask
    needed: tuple[Path, ...]

    def __call__(self, mapper: Mapper) -> None:
        for path in self.needed:
            if not path.exists():
                raise InputError(
                    f"a Ray worker cannot see {path}; put the model, the input and the output on a "
                    "disk that every worker mounts at the same path, or use --ray local"
                )
        self.task(mapper)


def fill_on_ray(
    outputs: Sequence[TiledOutput[MapTask]], address: str, needed: Sequence[AnyPath]
) -> None:
    """Map the tiles. A worker that lacks any of the `needed` paths writes nothing."""
    on_disk = tuple(path for path in needed if isinstance(path, Path))
    checked = [
        TiledOutput(
            output.store,
            [_OnSharedDisk(t.store, t.tile, t.fingerprint, t, on_disk) for t in output.tasks],
        )
        for output in outputs
    ]
    fill(checked, lambda: ray_pool(address, None), "map")
