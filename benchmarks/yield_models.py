"""Accuracy, time and memory of the yield models. Only `spain` and `nass` use real figures."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.measure import measure
from benchmarks.yield_cases import Case, simulate
from cropcube import yields

DATA = Path(os.environ.get("CROPCUBE_DATA", Path(__file__).parents[2] / "shared")) / "data/yield"
MEMBERS = "departure,anomaly-ridge,anomaly-trees,anomaly-svr,history"


def report(label, result) -> None:
    print(f"\n{label}: {result.scored} zone-years, and {result.new_zones} of new zones")
    for name, score in result.models.items():
        new = ""
        if result.new_zones:
            new = f"  new zones {score.rmse_new_zones:.3f}  all zones {score.rmse_all:.3f}"
        print(f"{name:14} RMSE {score.rmse:.3f}  coverage {score.coverage:.3f}{new}")
    for lead in result.lead_times:
        print(f"until {lead.date}    RMSE {lead.rmse:.3f}  coverage {lead.coverage:.3f}")


def spain(folder: Path, seeds: list[int]) -> None:
    source = DATA / "spain"
    for years in ("2008-2015", "2016-2020"):
        result = yields.evaluate(
            source, source / "yield_wheat_ES.csv", years, models=MEMBERS, until="07-31",
            plausible=(0, 15), lead_times=years == "2016-2020",
        )  # fmt: skip
        report(f"Spain, wheat, {years}", result)


def nass(folder: Path, seeds: list[int]) -> None:
    """Real soybean yields beside imagery that is pure noise: the blend must not be misled."""
    counties = pd.read_csv(DATA / "nass/soybean_2012.csv", dtype=str).dropna(subset="County ANSI")
    keys = (counties["State"] + "_" + counties["County"]).str.lower()
    places = pd.read_csv(DATA / "nass/lon_latitude.csv").groupby("sta_con").first().reindex(keys)
    noise = np.random.default_rng(0).poisson(5, (len(counties), 10, 2, 8, 8))
    coordinates = {
        "zone": (counties["State ANSI"] + counties["County ANSI"]).to_numpy(object),
        "year": range(2012, 2022),
        "lon": ("zone", places["Longitude"]),
        "lat": ("zone", places["Latitude"]),
    }
    store = xr.Dataset({"histogram": (("zone", "year", "band", "time", "bin"), noise)}, coordinates)
    store.to_zarr(folder / "noise.zarr", consolidated=False)
    tables = DATA / "nass/soybean_*.csv"
    report(
        "NASS soybean", yields.evaluate(folder / "noise.zarr", tables, "2017-2021", models=MEMBERS)
    )


def kinds(folder: Path, seeds: list[int]) -> None:
    for kind in ("smooth", "weather"):
        for seed in seeds:
            paths = simulate(kind, seed=100 + seed).write(folder)
            report(
                f"Simulated {kind}, seed {seed}",
                yields.evaluate(*paths, "2018-2022", models="ridge"),
            )


def ablation(folder: Path, seeds: list[int]) -> None:
    """As the paper splits its years: seven to train, two to validate and one to test."""
    for seed in seeds:
        paths = simulate("shape", zones=60, years=range(2010, 2020), seed=seed).write(folder)
        report(
            f"Simulated shape, seed {seed}",
            yields.evaluate(*paths, 2019, models="paper", seed=seed),
        )


def command(folder: Path, case: Case, *arguments: str) -> None:
    store, table = case.write(folder)
    verb, *rest = arguments
    program = [sys.executable, "-m", "cropcube", "yield", verb, str(store), "--yields", str(table)]
    usage = measure([*program, *rest], folder)
    figures = {"wall_s": usage.wall, "cpu_s": usage.cpu, "peak_gib": usage.largest / 2**30}
    print(" ".join(arguments), json.dumps({k: round(v, 2) for k, v in figures.items()}), flush=True)


def time(folder: Path, seeds: list[int]) -> None:
    """500 zone-years of the paper's size, with every default."""
    case = simulate("weather", zones=40, years=range(2010, 2023))
    command(folder, case, "evaluate", "--test-years", "2018-2022")


def memory(folder: Path, seeds: list[int]) -> None:
    """10,000 zone-years of the paper's size. More steps would take no more memory."""
    case = simulate("weather", zones=1000, years=range(2013, 2023))
    command(folder, case, "train", "--out", "blend")
    options = "--model", "cnn-s-gpr", "--network", "published", "--steps", "10"
    command(folder, case, "train", "--out", "paper", *options)


def main() -> None:
    parts = {part.__name__: part for part in (spain, nass, kinds, ablation, time, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](Path(folder), options.seeds)


if __name__ == "__main__":
    main()
