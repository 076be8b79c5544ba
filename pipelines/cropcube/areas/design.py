"""A probability sample's design, kept in a file that the labeller does not need to see."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cropcube.areas import zones
from cropcube.errors import InputError
from cropcube.results import Json
from cropcube.space.boundary import Boundary
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube_catalog.paths import AnyPath
from cropcube_models.classes import ClassScheme

SUFFIX = ".design.json"
# A point's id names its design, and no spreadsheet takes it for a number or a date.
POINT_ID = re.compile(r"(s[0-9a-f]{8})-(\d+)")


@dataclass(frozen=True)
class Stratum:
    zone: str | None  # None is the whole area
    number: int  # of the map's class; 0 is unmapped land
    pixels: int
    hectares: float


@dataclass(frozen=True, eq=False)
class Design:
    """Pixels drawn at random within each stratum, without replacement, in shuffled order."""

    scheme: ClassScheme
    frame: Boundary
    strata: tuple[Stratum, ...]
    stratum: NDArray[np.int64]  # of each point
    lonlat: NDArray[np.float64]  # of each pixel's centre
    hectares: NDArray[np.float64]  # of each pixel

    @cached_property
    def name(self) -> str:
        sizes = [stratum.pixels for stratum in self.strata]
        return "s" + fingerprint(self.lonlat.tolist(), self.stratum.tolist(), sizes)[:8]

    @property
    def ids(self) -> list[str]:
        digits = len(str(len(self.stratum)))
        return [f"{self.name}-{n:0{digits}}" for n in range(1, len(self.stratum) + 1)]

    def described(self) -> list[Json]:
        counts = np.bincount(self.stratum, minlength=len(self.strata)).tolist()
        names = ("no data", *self.scheme.names)
        return [
            asdict(s) | {"class": names[s.number], "points": n, "probability": n / s.pixels}
            for s, n in zip(self.strata, counts, strict=True)
        ]

    def save(self, path: AnyPath) -> None:
        points = {key: getattr(self, key).tolist() for key in ("stratum", "lonlat", "hectares")}
        record = {"name": self.name, "strata": self.described()}
        more = {"classes": self.scheme.to_json(), "frame": zones.to_json(self.frame)}
        formats.DESIGN.write(path, {**record, "points": points, **more})

    @classmethod
    def load(cls, path: AnyPath) -> "Design":
        record = formats.DESIGN.read(path) or {}
        try:
            return cls(
                ClassScheme.from_json(record["classes"]),
                zones.from_json(record["frame"]),
                tuple(
                    Stratum(s["zone"], s["number"], s["pixels"], s["hectares"])
                    for s in record["strata"]
                ),
                *(np.array(record["points"][key]) for key in ("stratum", "lonlat", "hectares")),
            )
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is not a sample's design; give the *{SUFFIX} that `cropcube sample` "
                "wrote, or `random` or `stratified` for a sample that was drawn elsewhere"
            ) from None


def find_design(name: str, folders: Iterable[AnyPath]) -> Design | None:
    """By its content, so that the sheet and the design may both be renamed."""
    listed = (folder / n for folder in folders for n in sorted(p.name for p in folder.iterdir()))
    files = (path for path in listed if path.name.endswith(SUFFIX))
    return next((Design.load(path) for path in files if name.encode() in path.read_bytes()), None)
