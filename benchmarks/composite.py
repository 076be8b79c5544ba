"""Cloud-masked median composites of simulated Landsat: cropcube and three peers."""

import json
from dataclasses import replace

from benchmarks import archives
from benchmarks.contest import CORES, Peer, option_parser, run_contest
from benchmarks.decompression import floor_of

# odc-stac's best tuning depends on the machine, so it runs with each likely one.
LOCAL_PEERS = (
    Peer("odc-stac", 2048, CORES),
    Peer("odc-stac", 4096, CORES),
    Peer("lazycogs", 2048, CORES),
    Peer("stackstac", 2048, CORES),
)
# Over HTTP, four threads a core beat two and eight.
HTTP_PEERS = (
    Peer("odc-stac", 2048, 4 * CORES),
    Peer("odc-stac", 4096, 4 * CORES),
    Peer("lazycogs", 2048, 2 * CORES),  # each of its threads has many requests in flight
    Peer("stackstac", 2048, 4 * CORES),
)


def main() -> None:
    parser = option_parser(__doc__)
    parser.set_defaults(size=4096, passes=24, cloud=0.5)
    options = parser.parse_args()
    if options.passes < 2:
        parser.error("two periods need at least two passes")
    archive = archives.landsat(options.size, options.passes, options.cloud)
    half = archive.steps // 2
    periods = [archive.span(0, half), archive.span(half, archive.steps)]

    print(
        f"Median of {options.passes} simulated passes in two UTM zones, {options.cloud:.0%} cloudy,"
        f" to two periods of {options.size} px in {archive.crs}, on {CORES} cores\n"
    )
    tunings = HTTP_PEERS if options.http else LOCAL_PEERS
    peers = [replace(peer, chunk=min(peer.chunk, options.size)) for peer in tunings]
    settings = f"periods = {json.dumps(periods)}"
    run_contest(archive, "composite", settings, peers, options)
    print(floor_of(archive, f"[composite]\n{settings}"))


if __name__ == "__main__":
    main()
