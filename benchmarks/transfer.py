"""Accuracy across places and years on real Sentinel-2 series, with the random forest beside it.

    python -m benchmarks.transfer [--split dev] [--part targets|ablation|shifted] [--seeds 3]

Everything goes through `cropcube.train` and `cropcube.predict`. Settings are chosen on the `dev`
split alone.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import cropcube
from benchmarks.north_dakota import DATA
from cropcube_models.forest import Forest

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
FOLDER = DATA / "crop-pixels"
POINTS = 50
SEASONS = "04-01/06-30,07-01/09-30"  # the paper's two, as near as whole months come


@cache
def table(name: str) -> pd.DataFrame:
    """A table by its file's name, or several joined by +. A trailing /n or /s takes half of it."""
    files, _, half = name.partition("/")
    frame = pd.concat([pd.read_parquet(FOLDER / f"{each}.parquet") for each in files.split("+")])
    if half:
        frame = frame[(frame.lat > frame.lat.median()) == (half == "n")]
    return frame.reset_index(drop=True)


@dataclass(frozen=True)
class Task:
    title: str
    source: str
    target: str
    measure: str  # overall, crops (on corn and soybean pixels) or rice (its F1)

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        merged = {} if self.measure == "rice" else {"label": {"rice": "other"}}
        return table(self.source).replace(merged), table(self.target).replace(merged)

    def score(self, truth: pd.Series, predicted: np.ndarray) -> tuple[float, float]:
        """Its own measure, and overall accuracy on all pixels."""
        right = truth.to_numpy() == predicted
        if self.measure == "rice":
            return f1_score(truth == "rice", predicted == "rice"), right.mean()
        return right[
            truth != "other"
        ].mean() if self.measure == "crops" else right.mean(), right.mean()


NORTH, SOUTH = "arkansas-north-2021", "arkansas-south-2021"
IOWA = {year: f"iowa-west-{year}+iowa-east-{year}" for year in (2021, 2022)}
TASKS = {
    "test": (
        Task("Arkansas north to south", NORTH, SOUTH, "overall"),
        Task("Iowa west 2022 to east 2021", "iowa-west-2022", "iowa-east-2021", "overall"),
        Task("Arkansas to Iowa", f"{NORTH}+{SOUTH}", IOWA[2021], "crops"),
        Task("Iowa to Arkansas", IOWA[2021], f"{NORTH}+{SOUTH}", "crops"),
        Task("Rice, north to south", NORTH, SOUTH, "rice"),
    ),
    "dev": (
        Task("Within north Arkansas", f"{NORTH}/n", f"{NORTH}/s", "overall"),
        Task("Iowa 2022 to west 2021", IOWA[2022], "iowa-west-2021", "overall"),
        Task("North Arkansas to Iowa 2022", NORTH, IOWA[2022], "crops"),
        Task("Iowa 2022 to north Arkansas", IOWA[2022], NORTH, "crops"),
    ),
}


def series_of(frame: pd.DataFrame) -> np.ndarray:
    columns = [name for name in frame if name.partition("_")[0] in BANDS]
    return frame[columns].to_numpy(np.float32).reshape(len(frame), -1, len(BANDS))


def frame_of(labels: pd.Series, series: np.ndarray) -> pd.DataFrame:
    columns = [f"{band}_{period + 1}" for period in range(series.shape[1]) for band in BANDS]
    return pd.DataFrame(series.reshape(len(series), -1), columns=columns).assign(label=list(labels))


def medians(series: np.ndarray, groups: list[slice]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all cloudy
        return np.stack([np.nanmedian(series[:, group], axis=1) for group in groups], axis=1)


def two_seasons(frame: pd.DataFrame) -> pd.DataFrame:
    return frame_of(frame.label, medians(series_of(frame), [slice(0, 3), slice(3, 6)]))


class Runner:
    def __init__(self, folder: Path) -> None:
        self.names = (folder / str(number) for number in count())

    def saved(self, frame: pd.DataFrame) -> Path:
        frame.to_parquet(path := next(self.names).with_suffix(".parquet"))
        return path

    def train(self, *frames: pd.DataFrame, **options: object) -> Path:
        paths = [self.saved(frame) for frame in frames]
        return cropcube.train(samples=paths, out=next(self.names), **options).model

    def predict(self, model: Path, frame: pd.DataFrame, **options: object) -> np.ndarray:
        out = next(self.names).with_suffix(".parquet")
        cropcube.predict(model, self.saved(frame), out, **options)
        return pd.read_parquet(out).predicted.to_numpy()


def forest(source: pd.DataFrame, target: pd.DataFrame, seed: int) -> np.ndarray:
    names, labels = np.unique(source.label, return_inverse=True)
    return names[Forest(series_of(source), labels, seed).predict(series_of(target))]


def targets(run: Runner, task: Task, seed: int) -> dict[str, tuple[float, float]]:
    source, target = task.frames()
    model = run.train(source, seed=seed)
    found = {"forest": forest(source, target, seed), "default": run.predict(model, target)}
    found |= {mode: run.predict(model, target, align=mode) for mode in ("shift", "stretch")}
    scores = {name: task.score(target.label, predicted) for name, predicted in found.items()}
    if task.measure == "crops":
        points = target.sample(POINTS, random_state=seed)
        rest = target.drop(points.index)
        found = {
            "50 points, forest": forest(pd.concat([source, points]), rest, seed),
            "50 points, fine-tuned": run.predict(run.train(points, base=model, seed=seed), rest),
            "50 points, second table": run.predict(run.train(source, points, seed=seed), rest),
        }
        scores |= {name: task.score(rest.label, predicted) for name, predicted in found.items()}
    return scores


def ablation(run: Runner, task: Task, seed: int) -> dict[str, tuple[float, float]]:
    source, target = task.frames()
    first, second = two_seasons(source), two_seasons(target)
    found = {
        "two seasons, forest": forest(first, second, seed),
        "two seasons": run.predict(
            run.train(first, seed=seed, periods=SEASONS, augment=False), second
        ),
        "monthly": run.predict(run.train(source, seed=seed, augment=False), target),
    }
    return {name: task.score(target.label, predicted) for name, predicted in found.items()}


def shifted(run: Runner, task: Task, seed: int) -> dict[str, tuple[float, float]]:
    """Real ten-day series of the second half of the ground, composited over displaced months."""
    data = np.load(FOLDER / "arkansas-10day-2021.npz")
    series = np.where(data["sr"] > 0, data["sr"] / 1e4, np.nan)
    labels = pd.Series(data["label"]).where(lambda each: each.isin(["corn", "soybean"]), "other")
    latitude = data["lonlat"][:, 1]
    kept = latitude >= table(NORTH).lat.min() if "/" in task.source else np.ones(len(labels), bool)
    north = latitude > np.median(latitude[kept])

    def months(rows: np.ndarray, late: int) -> pd.DataFrame:
        groups = [slice(start - late, start - late + 3) for start in range(9, 30, 3)]
        return frame_of(labels[rows], medians(series[rows], groups))

    model, scores = run.train(months(kept & north, 0), seed=seed), {}
    for late in (-3, -2, 0, 2, 3, 4):
        target = months(kept & ~north, late)
        for mode in ("off", "shift"):
            predicted = run.predict(model, target, align=mode)
            scores[f"{10 * late:+} days, {mode}"] = task.score(target.label, predicted)
    return scores


PARTS: dict[str, Callable[..., dict]] = {
    "targets": targets,
    "ablation": ablation,
    "shifted": shifted,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--split", choices=TASKS, default="test")
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = Runner(Path(folder))
        for part in options.part or PARTS:
            for task in TASKS[options.split][: 1 if part == "shifted" else None]:
                runs = [PARTS[part](run, task, seed) for seed in range(options.seeds)]
                print(f"\n{task.title}: {task.measure}, its range over the seeds, overall")
                for name in runs[0]:
                    own, overall = np.transpose([each[name] for each in runs])
                    spread = f"{own.min():.3f}-{own.max():.3f}"
                    print(
                        f"  {name:26}{own.mean():.3f}  {spread}  {overall.mean():.3f}", flush=True
                    )


if __name__ == "__main__":
    main()
