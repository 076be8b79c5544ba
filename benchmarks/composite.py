"""Cloud-masked median composites of simulated Landsat: cropcube, odc-stac and stackstac."""

import json
from dataclasses import replace

from benchmarks import archives
from benchmarks.contest import CORES, Peer, option_parser, run_contest
from benchmarks.decompression import decompression_seconds

# odc-stac's best tuning depends on the machine, so it runs with each likely one.
LOCAL_PEERS = (
    Peer("odc-stac", 2048, CORES),
    Peer("odc-stac", 4096, CORES),
    Peer("stackstac", 2048, CORES),
)
# Over HTTP, four threads a core beat two and eight.
HTTP_PEERS = tuple(Peer("odc-stac", chunk, 4 * CORES) for chunk in (2048, 4096))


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
    run_contest(archive, "composite", f"periods = {json.dumps(periods)}", peers, options)
    seconds = decompression_seconds(archive.catalog)
    print(f"\nDecompressing every block of the archive takes {seconds:.1f} core-seconds alone.")


if __name__ == "__main__":
    main()
