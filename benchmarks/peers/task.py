"""What every peer is told: cropcube's own job file, where to write, and its tuning."""

import argparse
import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin
from urllib.request import urlopen

import dask
import pystac
import xarray as xr
from zarr.codecs import BloscCodec


@dataclass(frozen=True)
class Sensor:
    assets: dict[str, str]  # output variable: asset key
    qa: str
    qa_fill: int
    is_clear: Callable[[xr.DataArray], xr.DataArray]  # from QA, by cropcube's own rule
    dtype: str
    fill: int
    scale: float
    offset: float


def _modis_is_clear(state: xr.DataArray) -> xr.DataArray:
    # Cloud state 0 or 3, and no shadow, thick cirrus, internal cloud flag or snow.
    flags = state & (0b11 | 1 << 2 | 1 << 9 | 1 << 10 | 1 << 12)
    return (flags == 0) | (flags == 3)


SENSORS = {
    "landsat": Sensor(
        assets={
            "blue": "blue",
            "green": "green",
            "red": "red",
            "nir": "nir08",
            "swir1": "swir16",
            "swir2": "swir22",
        },
        qa="qa_pixel",
        qa_fill=1,
        is_clear=lambda qa: qa & 0b111111 == 0,
        dtype="uint16",
        fill=0,
        scale=2.75e-5,
        offset=-0.2,
    ),
    "modis-09a1": Sensor(
        assets={
            band: f"sur_refl_b{number:02d}"
            for number, band in enumerate(
                ("red", "nir", "blue", "green", "nir2", "swir1", "swir2"), 1
            )
        },
        qa="sur_refl_state_500m",
        qa_fill=65535,
        is_clear=_modis_is_clear,
        dtype="int16",
        fill=-28672,
        scale=1e-4,
        offset=0,
    ),
}


@dataclass(frozen=True)
class Task:
    job: dict[str, Any]
    output: Path
    chunk: int
    threads: int

    @classmethod
    def from_command_line(cls) -> Self:
        parser = argparse.ArgumentParser()
        parser.add_argument("job", type=Path)
        parser.add_argument("output", type=Path)
        parser.add_argument("--chunk", type=int, required=True, help="side in pixels")
        parser.add_argument("--threads", type=int, required=True)
        args = parser.parse_args()
        return cls(tomllib.loads(args.job.read_text()), args.output, args.chunk, args.threads)

    @property
    def sensor(self) -> Sensor:
        return SENSORS[self.job["imagery"]["product"]]

    @property
    def periods(self) -> list[slice]:
        (year,), periods = self.job["years"], self.job["composite"]["periods"]
        return [slice(f"{year}-{first}", f"{year}-{last}") for first, last in periods]

    def items(self) -> list[pystac.Item]:
        catalog = self.job["imagery"]["catalog"]
        if catalog.startswith("http"):
            with urlopen(catalog, timeout=60) as response:
                features = json.load(response)["features"]
        else:
            features = json.loads(Path(catalog).read_text())["features"]
        for feature in features:
            for asset in feature["assets"].values():
                asset["href"] = urljoin(catalog, asset["href"])
        return [pystac.Item.from_dict(feature, migrate=False) for feature in features]

    def write(self, result: xr.Dataset) -> None:
        """Write stored integers with cropcube's codec, so that xarray reads reflectance back."""
        sensor = self.sensor
        packing = {"scale_factor": sensor.scale, "add_offset": sensor.offset}
        for band in sensor.assets:
            result[band].attrs = {**packing, "_FillValue": sensor.fill}
        codec = BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle")
        encoding = {name: {"compressors": codec} for name in result.data_vars}
        with dask.config.set(scheduler="threads", num_workers=self.threads):
            result.to_zarr(self.output, encoding=encoding, consolidated=False)
