"""What is measured of a map."""

from dataclasses import dataclass
from pathlib import Path

from cropcube.results import Json


@dataclass(frozen=True)
class MapResult:
    """`pixels` and `zones` are plain pixel counts, not estimates of area.

    `accuracy` leaves out the `training_pixels`. If it is None, `note` says why.
    """

    title: str
    path: Path
    pixels: dict[str, int]
    zones: dict[str, dict[str, int]]
    accuracy: Json | None
    training_pixels: int
    note: str = ""
