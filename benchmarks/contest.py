"""Run cropcube and its peers on one job, whole command against whole command."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agreement import equal_share
from benchmarks.archives import YEAR, Archive
from benchmarks.measure import Usage, measure
from benchmarks.remote import Remote, remote

CORES = os.cpu_count() or 1
REPOSITORY = Path(__file__).parents[1]
_OURS = "cropcube"
_RECIPES = {"odc-stac": "odc_recipe", "stackstac": "stackstac_recipe", "lazycogs": "lazy_recipe"}
_PYTHONS = {"lazycogs": os.environ.get("LAZYCOGS_PYTHON")}
_NO_LAZYCOGS = (
    "Skipping lazycogs, which needs Python 3.12: install lazycogs, bottleneck, dask, pystac and"
    " zarr in another environment, and set LAZYCOGS_PYTHON to its python.\n"
)
PEER_ENVIRONMENT = (
    "GDAL_DISABLE_READDIR_ON_OPEN=EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES=YES",
    # Few blocks are read twice, and a small cache reuses its memory.
    "GDAL_CACHEMAX=64",
    # glibc then keeps large arrays' pages, which saves faulting them in for every chunk.
    "MALLOC_MMAP_THRESHOLD_=1000000000",
    "MALLOC_TRIM_THRESHOLD_=4000000000",
)
_DELAY = 0.04  # seconds a request: object storage in the same region


@dataclass(frozen=True)
class Peer:
    name: str
    chunk: int
    threads: int

    def __str__(self) -> str:
        return f"{self.name} ({self.chunk} px, {self.threads} threads)"

    def command(self, job: Path, output: Path) -> list[str]:
        script = [
            "env",
            *PEER_ENVIRONMENT,
            _PYTHONS.get(self.name) or sys.executable,
            "-m",
            f"benchmarks.peers.{_RECIPES[self.name]}",
        ]
        return [
            *script,
            str(job),
            str(output),
            f"--chunk={self.chunk}",
            f"--threads={self.threads}",
        ]


@dataclass(frozen=True)
class Result:
    label: str
    usage: Usage
    bytes_sent: int | None
    output: Path


def option_parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every contest takes."""
    parser = argparse.ArgumentParser(description=description)
    names = [_OURS, *_RECIPES]
    parser.add_argument("--size", type=int, help="side of the output, in pixels")
    parser.add_argument("--passes", type=int, help="number of dates")
    parser.add_argument("--cloud", type=float, help="mean cloudy share, 0 to 1")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each; the fastest counts")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--skip", nargs="+", choices=names, default=[])
    parser.add_argument("--http", action="store_true", help="serve the archive, 40 ms a request")
    parser.add_argument("--chunk", type=int, nargs="+", help="chunk sides to try for the peers")
    parser.add_argument("--threads", type=int, nargs="+", help="thread counts to try for the peers")
    return parser


def run_contest(
    archive: Archive, step: str, settings: str, peers: Sequence[Peer], options: argparse.Namespace
) -> None:
    """Run everyone on a job whose table `step` holds `settings`, and print how they did."""
    wanted = set(options.only) - set(options.skip)
    if not _PYTHONS["lazycogs"] and "lazycogs" in wanted & {peer.name for peer in peers}:
        print(_NO_LAZYCOGS)
        wanted.remove("lazycogs")
    tunings = dict.fromkeys(
        Peer(peer.name, chunk, threads)
        for peer in peers
        if peer.name in wanted
        for chunk in options.chunk or [peer.chunk]
        for threads in options.threads or [peer.threads]
    )
    _warm(archive.catalog.parent)
    with (
        tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch,
        remote(archive.catalog.parent, _DELAY) if options.http else nullcontext() as server,
    ):
        job = Path(scratch, "job.toml")
        catalog = f"{server.url}/{archive.catalog.name}" if server else str(archive.catalog)
        job.write_text(archive.job(catalog, f"[{step}]\n{settings}"))

        ours = None
        if _OURS in wanted:
            command = [str(Path(sys.executable).with_name(_OURS)), "run", str(job)]
            folder = Path(scratch, "output")
            usage, sent = _fastest(_OURS, command, folder, server, options.repeat)
            ours = Result(_OURS, usage, sent, folder / str(YEAR) / f"{step}.zarr")
        theirs = []
        for number, peer in enumerate(tunings):
            output = Path(scratch, f"peer-{number}.zarr")
            command = peer.command(job, output)
            _warm(archive.catalog.parent)
            usage, sent = _fastest(str(peer), command, output, server, options.repeat)
            theirs.append(Result(str(peer), usage, sent, output))
        _print_table(ours, sorted(theirs, key=lambda result: result.usage.wall))


def _warm(folder: Path) -> None:
    """Read the archive, so that whoever runs next does not pay for the disk."""
    for path in folder.rglob("*"):
        if path.is_file():
            path.read_bytes()


def _fastest(
    label: str, command: list[str], output: Path, server: Remote | None, repeat: int
) -> tuple[Usage, int | None]:
    runs = []
    for _ in range(max(1, repeat)):
        # Left in place, the output would let cropcube resume with nothing to do.
        shutil.rmtree(output, ignore_errors=True)
        before = server.bytes_sent() if server else 0
        usage = measure(command, REPOSITORY)
        runs.append((usage, server.bytes_sent() - before if server else None))
        print(f"{label}: {usage.wall:.1f} s", file=sys.stderr)
    return min(runs, key=lambda run: run[0].wall)


def _print_table(ours: Result | None, theirs: list[Result]) -> None:
    rows = []
    for result in [ours, *theirs] if ours else theirs:
        row = {
            "Command": result.label,
            "Wall, s": f"{result.usage.wall:.1f}",
            "CPU, s": f"{result.usage.cpu:.1f}",
            "Peak memory, GiB": f"{result.usage.memory / 2**30:.2f}",
        }
        if result.bytes_sent:
            row["Sent, MB"] = f"{result.bytes_sent / 1e6:.0f}"
        if ours and result is not ours:
            row["cropcube's speed"] = f"{result.usage.wall / ours.usage.wall:.1f}x"
            if ours.bytes_sent and result.bytes_sent:
                row["cropcube's bytes"] = f"{ours.bytes_sent / result.bytes_sent:.0%}"
            row["Equal values"] = f"{equal_share(ours.output, result.output):.2%}"
        rows.append(row)
    widths = {
        column: max(len(column), *(len(row.get(column, "")) for row in rows))
        for column in (rows[-1] if rows else ())
    }
    heading = {column: column for column in widths}
    rule = {column: "-" * width for column, width in widths.items()}
    for row in (heading, rule, *rows) if rows else ():
        print("|", " | ".join(row.get(c, "").ljust(width) for c, width in widths.items()), "|")
