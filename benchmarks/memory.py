"""Peak memory and time of each command, on an area and on ten times that area."""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import archives
from benchmarks.contest import REPOSITORY
from benchmarks.measure import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096, help="side of the smaller area")
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--periods", type=int, default=2)
    options = parser.parse_args()
    large = round(options.size * 10**0.5)
    archive = archives.landsat(large, options.passes, 0.5)
    each = options.passes // options.periods
    periods = [archive.span(n * each, (n + 1) * each) for n in range(options.periods)]
    composite = f"[composite]\nperiods = {json.dumps(periods)}\n"

    with tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch:

        def run(folder: str, size: int, tables: str, label: str | None = None) -> None:
            west, _, _, north = archive.bounds
            inset = (large - size) // 2 * archive.resolution
            left, top, side = west + inset, north - inset, size * archive.resolution
            part = replace(archive, bounds=(left, top - side, left + side, top))
            job = Path(scratch, folder, "job.toml")
            job.parent.mkdir(exist_ok=True)
            job.write_text(part.job(str(archive.catalog), composite + tables))
            usage = measure([sys.executable, "-m", "cropcube", "run", str(job)], REPOSITORY)
            if label:
                print(
                    f"| {label} | {size**2 / 1e6:.0f} | {usage.wall:.1f} "
                    f"| {usage.largest / 2**30:.2f} | {usage.memory / 2**30:.2f} |",
                    flush=True,
                )

        labels = f"[labels]\nsource = {json.dumps(str(archives.labels(large)))}\n"
        run("model", 1024, labels + "[models.default]\nsteps = 50\n")
        mapping = labels + '[map]\nmodel = "../model/output/models/default"\n'
        print("| Step | Mpx | Wall, s | Largest process, GiB | All processes, GiB |")
        print("|---|---|---|---|---|")
        for size in (options.size, large):
            run(str(size), size, "", "composite")
            run(str(size), size, mapping, "map, COGs and accuracy")


if __name__ == "__main__":
    main()
