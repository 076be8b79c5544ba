"""Accuracy, band selection and speed of `cropcube spectra`.

python -m benchmarks.spectra leaves|pines|blocks [--method cnn] [--splits 0 1 2]
python -m benchmarks.spectra planted|field|peers
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.measure import measure
from cropcube import spectra
from tests.leaves import FIELD, PLANTED, leaves, wide

DATA = Path(os.environ.get("CROPCUBE_DATA", Path(__file__).parents[2] / "shared")) / "data/spectra"
COMMAND = [sys.executable, "-m", "cropcube", "spectra"]
BLOCK = 15  # pixels
# The best of scikit-learn's models for each set.
PEER_METHODS = {"pines": "svm", "leaves": "lda"}


def split(name, seed, folder):
    """Write train.csv and test.csv, and return the test part's classes."""
    if name == "leaves":
        table = pd.read_csv(DATA / "crop-leaves.csv").drop(columns="Common_Name")
        table = table.rename(columns={"Species_Code": "crop"})
    else:
        cube = np.load(DATA / "indian-pines/cube.npz")
        names = pd.read_csv(DATA / "indian-pines/wavelengths.csv")["wavelength_nm"]
        rows, columns = np.nonzero(cube["label"])
        table = pd.DataFrame(cube["radiance"][rows, columns], columns=names).assign(
            crop=cube["label"][rows, columns], block=rows // BLOCK * 100 + columns // BLOCK
        )
    if name == "blocks":
        _, held = train_test_split(table["block"].unique(), test_size=0.3, random_state=seed)
        train, test = table[~table["block"].isin(held)], table[table["block"].isin(held)]
    else:
        train, test = train_test_split(
            table, test_size=0.3, stratify=table["crop"], random_state=seed
        )
    train.to_csv(folder / "train.csv", index=False)
    test.drop(columns="crop").to_csv(folder / "test.csv", index=False)
    return test["crop"].to_numpy()


def ours(folder, *options):
    train = [*COMMAND, "train", "train.csv", "--label", "crop", "--out", "model", *options]
    predict = [*COMMAND, "predict", "model", "test.csv", "out.csv", "--overwrite"]
    return measure(train, folder), measure(predict, folder)


def score(folder, truth):
    return np.mean(pd.read_csv(folder / "out.csv")["predicted"].to_numpy() == truth)


def accuracy(name, method, seeds, folder):
    options = [] if method == "auto" else ["--method", method, "--preprocess", "none"]
    options += ["--group", "block"] * (name == "blocks")
    scores = []
    for seed in seeds:
        truth = split(name, seed, folder)
        training, _ = ours(folder, *options)
        scores.append(score(folder, truth))
        spec = pd.read_json(folder / "model/spectra.json", typ="series")
        chosen = f"{spec['method']} on {spec['preprocessing']}"
        print(f"{name} {seed}: {scores[-1]:.3f}, {chosen}, {training.cpu:.0f} s of CPU", flush=True)
    print(f"{name}, {method}: mean {np.mean(scores):.4f}")


def peers(names, folder):
    for name in names:
        truth = split(name, 0, folder)
        training, predicting = ours(folder)
        own, wall = score(folder, truth), training.wall + predicting.wall
        script = Path(__file__).with_name("peers") / "grid_search.py"
        arguments = str(script), "train.csv", "test.csv", PEER_METHODS[name]
        peer = measure([sys.executable, "-P", *arguments], folder)
        print(
            f"{name}: ours {own:.3f} in {wall:.1f} s ({predicting.wall:.1f} s to predict), "
            f"scikit-learn {score(folder, truth):.3f} in {peer.wall:.1f} s: {peer.wall / wall:.1f}x"
        )


def field(folder):
    """The paper's size. The dips are faint, so that no candidate is spared by a perfect one."""
    wide(*leaves(1000, 10, dips=np.linspace(450, 1300, 10), depth=0.003)).round(5).to_csv(
        folder / "train.csv", index=False
    )
    for command, *options in (("train", "--out", "model"), ("bands", "--plot", "bands.png")):
        used = measure([*COMMAND, command, "train.csv", "--label", "crop", *options], folder)
        print(f"{command}: {used.wall:.0f} s, {used.cpu:.0f} s of CPU, {used.memory >> 20} MiB")


def planted():
    started = time.process_time()
    real = spectra.read(DATA / "crop-leaves.csv")
    shapes = np.exp(-((real.wavelengths - np.array(PLANTED)[:, None]) ** 2) / 18)
    for depth in (0.005, 0.05):
        labels = np.random.default_rng(0).permutation(len(real.values)) % 6
        cases = {
            "simulated": (*leaves(300, 6, depth=depth), FIELD),
            "real leaves": (real.values - depth * shapes[labels], labels, real.wavelengths),
        }
        for title, (values, labels, wavelengths) in cases.items():
            for name in ("none", "savgol", "deriv2", "snv"):
                bands = spectra.BandSelector(name, wavelengths).fit(values, labels).selection_.bands
                errors = np.abs(np.array([band.centre for band in bands])[:, None] - PLANTED)
                print(
                    f"{title}, depth {depth}, {name}: worst error "
                    f"{errors.min(axis=0, initial=np.inf).max():.1f} nm, "
                    f"{np.sum(errors.min(axis=1) > 8)} other band(s)"
                )
    alarms = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        noise = random.normal(0.3, 0.02, (random.integers(30, 200), len(FIELD)))
        values, wavelengths = (noise, FIELD) if seed % 2 else (real.values, real.wavelengths)
        labels = random.permutation(len(values)) % random.integers(2, 9)
        name = ("none", "savgol", "deriv2", "snv")[seed // 2 % 4]
        selector = spectra.BandSelector(name, wavelengths, random_state=seed)
        alarms += bool(selector.fit(values, labels).selection_.bands)
    print(f"meaningless labels: {alarms} of 20 gave a band; {time.process_time() - started:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["leaves", "pines", "blocks", "planted", "field", "peers"])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--data", nargs="+", default=["leaves", "pines"], help="for peers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.what == "planted":
            planted()
        elif arguments.what == "field":
            field(Path(name))
        elif arguments.what == "peers":
            peers(arguments.data, Path(name))
        else:
            accuracy(arguments.what, arguments.method, arguments.splits, Path(name))


if __name__ == "__main__":
    main()
