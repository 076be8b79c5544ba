"""The main job on real Landsat and CDL: train on four North Dakota blocks and map two others.

Writes the archive and the job into FOLDER, then runs `cropcube run` on it.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import rasterio

DATA = Path(os.environ.get("CROPCUBE_DATA", Path(__file__).parents[2] / "shared")) / "data"


def write_job(folder: Path, blocks: Path = DATA / "north-dakota", seed: int = 0) -> Path:
    """One site for each block, on the block's own grid."""
    subprocess.run([sys.executable, blocks / "as_stac.py", folder / "archive"], check=True)
    lines = ['name = "north-dakota"', "years = [2015]", f'output = "seed-{seed}"']
    sites: dict[str, list[str]] = {"train": [], "test": []}
    for path in sorted(blocks.resolve().glob("*/*_cdl.tif")):
        name = path.stem.removesuffix("_cdl")
        sites[path.parent.name].append(name)
        with rasterio.open(path) as labels:
            lines += [f"\n[sites.{name}]", f'crs = "{labels.crs}"']
            lines += [f"bounds = {list(labels.bounds)}", f"labels = {json.dumps(str(path))}"]
    lines += ["\n[imagery]", 'catalog = "archive/items.json"']
    lines += ["\n[composite]", 'periods = [["08-15", "09-15"]]']
    lines += ["\n[models.default]", f"sites = {json.dumps(sites['train'])}", f"seed = {seed}"]
    lines += ["\n[map]", f"sites = {json.dumps(sites['test'])}"]
    (folder / "job.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "job.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/north-dakota"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    job = write_job(options.folder, seed=options.seed)
    sys.exit(subprocess.run([sys.executable, "-m", "cropcube", "run", job]).returncode)


if __name__ == "__main__":
    main()
