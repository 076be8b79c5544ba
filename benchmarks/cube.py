"""Masked time-series cubes of simulated Landsat and MODIS: cropcube, odc-stac and stackstac."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks import archives
from benchmarks.contest import CORES, Peer, option_parser, run_contest
from benchmarks.decompression import floor_of

_HTTP_THREADS = 4 * CORES


@dataclass(frozen=True)
class Case:
    simulate: Callable[[int, int, float], archives.Archive]
    size: int
    passes: int
    cloud: float
    peers: tuple[Peer, ...]
    grid: str


CASES = {
    "landsat": Case(
        archives.landsat,
        size=2048,
        passes=24,
        cloud=0.5,
        peers=(Peer("odc-stac", 2048, CORES), Peer("stackstac", 2048, CORES)),
        grid="EPSG:5070",
    ),
    "modis": Case(
        archives.modis,
        size=2400,
        passes=26,
        # Eight-day composites have already picked each pixel's clearest day.
        cloud=0.15,
        peers=(Peer("odc-stac", 2400, CORES),),
        grid="its own sinusoidal grid (stackstac takes only EPSG grids, so it cannot enter)",
    ),
}


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--product", nargs="+", choices=list(CASES), default=list(CASES))
    options = parser.parse_args()
    for name in options.product:
        case = CASES[name]
        size, passes = options.size or case.size, options.passes or case.passes
        cloud = case.cloud if options.cloud is None else options.cloud
        archive = case.simulate(size, passes, cloud)
        start, end = archive.span(0, archive.steps)

        print(
            f"Cube of {passes} simulated {archive.product} dates, {cloud:.0%} cloudy,"
            f" on {CORES} cores, to {size} px of {case.grid}\n"
        )
        peers = [replace(p, threads=_HTTP_THREADS) if options.http else p for p in case.peers]
        settings = f'start = "{start}"\nend = "{end}"\nstep = {archive.step}'
        run_contest(archive, "cube", settings, peers, options)
        print(floor_of(archive, f"[cube]\n{settings}"), end="\n\n")


if __name__ == "__main__":
    main()
