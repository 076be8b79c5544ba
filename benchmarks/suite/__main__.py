"""Time features beside their peers: `python -m benchmarks.suite [FEATURE ...]`.

Inputs are simulated once, into benchmarks/data/suite. results.json and results.md go there too.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.suite import catalogs, imagery, jobs, learning, maps, spectra, yields
from benchmarks.suite.harness import SCALES, Feature, Runner, Trial
from benchmarks.suite.inputs import DATA
from benchmarks.suite.table import Row, save

SUBJECTS = (jobs, imagery, learning, maps, yields, spectra, catalogs)
FEATURES = {feature.name: feature for subject in SUBJECTS for feature in subject.FEATURES}


def measured(feature: Feature, size: str, trial: Trial, runner: Runner) -> Row:
    lines = trial.command, trial.python, trial.peer
    _read_inputs(trial.command or trial.python)
    timings, folders = zip(*(runner.run(x) if x else (None, None) for x in lines), strict=True)
    verdicts = [trial.check(folder, folders[2]) for folder in folders[:2] if folder]
    worst = min(verdicts, key=lambda verdict: verdict.passed)
    return Row(feature.name, size, trial.input, feature.peer, *timings, worst.text, worst.passed)


def _read_inputs(line: str) -> None:
    """Those that a line or its job file names, so that whoever is first does not wait for disk."""
    inside = re.escape(str(DATA))
    jobs = [Path(job).read_text() for job in re.findall(rf"{inside}/[\w/-]+\.toml", line)]
    for name in set(re.findall(rf"{inside}/([\w-]+)", " ".join([line, *jobs]))):
        for path in (DATA / name).rglob("*"):
            if path.is_file():
                path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help=f"any of {', '.join(FEATURES)}")
    parser.add_argument("--size", choices=SCALES, help="only this one")
    parser.add_argument("--prepare", action="store_true", help="only make inputs and compile")
    parser.add_argument("--prepared", action="store_true", help="skip the untimed first runs")
    options = parser.parse_args()
    if unknown := set(options.features) - set(FEATURES):
        parser.error(f"there is no feature {unknown.pop()}; choose from {', '.join(FEATURES)}")
    os.environ["CROPCUBE_CACHE"] = str(DATA / "cache")
    features = [FEATURES[name] for name in options.features or FEATURES]
    trials = [
        (feature, size, feature.trial(SCALES[size]))
        for feature in features
        for size in feature.sizes
        if options.size in (size, None)
    ]
    if not options.prepared:
        _compile([trial for _, size, trial in trials if size == (options.size or "small")])
    if options.prepare:
        return
    rows = []
    with tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch:
        runner = Runner(Path(scratch))
        for each in trials:
            rows.append(measured(*each, runner))
            save(DATA, rows[-1], list(FEATURES))
            print(rows[-1], flush=True)
    print(f"The table is in {DATA / 'results.md'}")
    sys.exit(not all(row.passed for row in rows))


def _compile(trials: list[Trial]) -> None:
    """So that cropcube's loops are compiled."""
    with tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch:
        for trial in trials:
            Runner(Path(scratch)).run(trial.command or trial.python)


if __name__ == "__main__":
    main()
