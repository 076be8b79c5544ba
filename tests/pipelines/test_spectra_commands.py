import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from cropcube import InputError, spectra
from cropcube.cli import main
from cropcube.spectra.sensors import sensor_bands
from tests.leaves import leaves, wide

NM = np.arange(500.0, 1000.0, 2)
DIPS = (560, 740, 930)


def frame(count, seed=0, wavelengths=NM):
    values, labels = leaves(count, 3, wavelengths=wavelengths, dips=DIPS, depth=0.04, seed=seed)
    return wide(values, labels, wavelengths)


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def scaled(table, factor):
    return pd.concat([table.iloc[:, :1], table.iloc[:, 1:] * factor], axis=1)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return saved(frame(90), tmp_path_factory.mktemp("spectra") / "train.csv")


@pytest.fixture(scope="module")
def model(training):
    return spectra.train(training, "crop", out=training.parent / "model").model


@pytest.fixture
def predicted(model, tmp_path):
    def run(table, model=model, **options):
        spectra.predict(model, saved(table, tmp_path / "in.csv"), tmp_path / "out.csv", **options)
        return pd.read_csv(tmp_path / "out.csv")

    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cropcube", "spectra", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_commands_train_and_predict_in_order(cli, training, tmp_path):
    test = frame(30, 1)
    status, out, _ = cli("train", training, "--label", "Crop", "--out", tmp_path / "m")
    assert (status, "as reflectance (fraction)" in out) == (0, True)
    bare = saved(test.drop(columns="crop"), tmp_path / "in.csv")
    _, out, _ = cli("predict", tmp_path / "m", bare, tmp_path / "out.csv", "--json")
    assert json.loads(out)["counts"] == {"corn": 10, "soybean": 10, "wheat": 10}
    assert pd.read_csv(tmp_path / "out.csv")["predicted"].tolist() == test["crop"].tolist()
    status, _, error = cli("train", training, "--label", "kind", "--out", tmp_path / "m")
    assert (status, "no column 'kind'; it has crop" in error) == (2, True)


def test_predicting_loads_neither_torch_nor_scikit_learn(model, training, tmp_path):
    code = (
        "import sys, cropcube; cropcube.spectra.predict(*sys.argv[1:]);"
        "print({'torch', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, model, training, tmp_path / "out.csv"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


def test_other_units_and_wavelengths_give_the_same_classes(predicted):
    other = scaled(frame(30, 1, np.arange(400.5, 1100.0, 1.5)), 100)
    other.columns = ["crop", *(f"{float(name) / 1000:.4f} um" for name in other.columns[1:])]
    result = predicted(other)
    assert (result["predicted"] == result["crop"]).all()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (frame(3, wavelengths=NM[:150]), "does not cover the model's 802-998 nm"),
        (frame(3, wavelengths=NM[::20]), "too coarse"),
        (scaled(frame(3), 30_000), "holds counts or radiance"),
        (scaled(frame(3), 0.01), "times as bright"),
        (frame(3).set_axis(["crop", *range(len(NM))], axis=1), "by band number"),
        (frame(3).iloc[:0], "no spectra"),
    ],
)
def test_unfit_spectra_are_refused(predicted, table, message):
    with pytest.raises(InputError, match=message):
        predicted(table)


def test_holes_and_strangers_keep_their_rows(predicted):
    test = frame(6, 1)
    test.iloc[1, 50:120] = test.iloc[2, 7] = np.nan
    test.iloc[3, 1:] = np.linspace(0.15, 0.3, len(NM))  # bare soil
    result = predicted(test)
    assert result["predicted"].isna().tolist() == [False, True, False, False, False, False]
    assert result["unusual"].dropna().tolist() == [False, False, True, False, False]
    assert (result["predicted"] == test["crop"])[[0, 2, 4, 5]].all()


def test_a_model_of_numbered_counts_takes_counts_only(predicted, tmp_path):
    def numbered(table, factor):
        return scaled(table, factor).set_axis(["crop", *(f"b{n}" for n in range(250))], axis=1)

    path = saved(numbered(frame(60), 9000), tmp_path / "counts.csv")
    trained = spectra.train(path, "crop", out=tmp_path / "m", method="lda", drop="water,0-9")
    assert (trained.input.first, trained.input.bands) == (10, 240)
    assert (trained.input.units, trained.input.is_numbered) == ("counts", True)
    result = predicted(numbered(frame(9, 1), 9000), trained.model)
    assert (result["predicted"] == result["crop"]).all()
    with pytest.raises(InputError, match="trained on counts"):
        predicted(numbered(frame(9, 1), 1), trained.model)


def test_untidy_training_tables_are_tidied_aloud(tmp_path):
    table = frame(60)
    table.loc[0, "crop"], table.loc[1, "crop"] = "", table.loc[1, "crop"].upper()
    table.iloc[2, 20:60] = table.iloc[:30, -20:] = np.nan
    table.iloc[40, 1:] = 0.0
    path = saved(table, tmp_path / "a.csv")
    result = spectra.train(path, "crop", out=tmp_path / "m", method="lda", drop="500-510")
    assert result.classes == ("corn", "soybean", "wheat")
    assert (result.input.spectra, result.input.first, result.input.last) == (57, 512, 960)
    assert len(result.input.notes) == 4


def test_readings_of_one_sample_are_not_split_by_default(tmp_path):
    random, samples = np.random.default_rng(0), np.arange(240) // 6
    noise = random.normal(0.3, 0.02, (40, 100))[samples] + random.normal(0, 0.001, (240, 100))
    path = saved(wide(noise, samples % 2, NM[:100]).assign(Sample=samples), tmp_path / "a.csv")
    honest, leaky = (
        spectra.train(path, "crop", out=tmp_path / "m", method="lda", preprocess="none", group=name)
        for name in (None, "none")
    )
    assert honest.chosen.accuracy < 0.75 < 0.95 < leaky.chosen.accuracy
    assert "one Sample stay on one side" in honest.input.notes[0]


def test_averages_stay_within_groups_and_a_class_needs_several(tmp_path):
    table = frame(60).sort_values("crop").assign(pot=np.arange(60) // 4, leaf=np.arange(60) % 2)
    path, options = saved(table, tmp_path / "a.csv"), {"out": tmp_path / "m", "method": "lda"}
    assert spectra.train(path, "crop", group="pot", average="leaf", **options).input.spectra == 30
    with pytest.raises(InputError, match="has one crop"):
        spectra.train(path, "crop", group="crop", **options)


def test_an_inputs_own_confidence_is_kept(predicted):
    result = predicted(frame(3, 1).assign(confidence="sure"))
    assert result["confidence (input)"].tolist() == ["sure"] * 3
    assert result["confidence"].between(0.5, 1).all()


def test_compare_refuses_a_cnn_on_few_bands(tmp_path):
    with pytest.raises(InputError, match="too few bands for the CNN"):
        spectra.compare(saved(frame(30).iloc[:, :9], tmp_path / "a.csv"), "crop", methods="cnn")


def test_a_trait_is_no_label(tmp_path):
    path = saved(frame(30).assign(mass=np.arange(30) / 7), tmp_path / "a.csv")
    with pytest.raises(InputError, match="mass has 30 class"):
        spectra.train(path, "mass", out=tmp_path / "m")


def test_folders_are_classes(tmp_path):
    for number, (crop, *values) in enumerate(frame(24).itertuples(index=False)):
        (tmp_path / "in" / crop).mkdir(parents=True, exist_ok=True)
        one = pd.DataFrame({"wavelength": NM, "reflectance": values})
        saved(one, tmp_path / "in" / crop / f"leaf{number}.csv")
    spectra.train(tmp_path / "in", out=tmp_path / "m", method="lda")
    assert (
        spectra.predict(tmp_path / "m", tmp_path / "in", tmp_path / "a.csv").accuracy["overall"]
        == 1
    )


def test_nothing_of_the_users_is_replaced(model, training, tmp_path):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="is the input"):
        spectra.predict(model, training, training, overwrite=True)
    with pytest.raises(InputError, match="exists"):
        spectra.predict(model, training, tmp_path / "mine.csv")
    with pytest.raises(InputError, match="exists"):
        spectra.predict(model, tmp_path, tmp_path / "mine.csv", overwrite=True)
    with pytest.raises(InputError, match="not a spectra model"):
        spectra.train(training, "crop", out=tmp_path)
    assert (tmp_path / "mine.csv").read_text() == "a,b\n1,2\n"
    for _ in range(2):
        assert spectra.predict(model, training, tmp_path / "out.csv").input.spectra == 90


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade cropcube"),
        ({"wavelengths": [1]}, "damaged"),
        (None, "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(model, training, tmp_path, change, message):
    copy = shutil.copytree(model, tmp_path / "m")
    spec = json.loads((copy / "spectra.json").read_text())
    (copy / "spectra.json").write_text(json.dumps(spec | (change or {})))
    if change is None:
        (copy / "spectra.safetensors").write_bytes(b"short")
    with pytest.raises(InputError, match=message):
        spectra.predict(copy, training, tmp_path / "out.csv")


def test_compare_prints_method_by_preprocessing(cli, training):
    options = "--label", "crop", "--methods", "plsda,lda,auto", "--preprocess", "none,snv"
    result = json.loads(cli("compare", training, *options, "--json")[1])
    assert result["accuracy"] == {name: {"none": 1, "snv": 1} for name in ("plsda", "lda")}
    assert "What train chooses: 1.000" in cli("compare", training, *options)[1]


def test_bands_name_features_and_sensors(cli, training, tmp_path):
    files = "--out", tmp_path / "bands.csv", "--plot", tmp_path / "bands.svg"
    _, out, _ = cli("bands", training, "--label", "crop", "--preprocess", "none", *files)
    bands = pd.read_csv(tmp_path / "bands.csv").fillna("")
    assert bands["centre"].tolist() == pytest.approx(DIPS, abs=8)
    assert bands["feature"].tolist() == ["green peak", "red edge", ""]
    assert bands["Landsat 8"].tolist() == ["B3", "", ""]
    assert bands["Sentinel-2"].tolist() == ["B3", "B6", ""]
    assert "red edge" in (tmp_path / "bands.svg").read_text()
    rows = [line.split() for line in out.splitlines()]
    [whole] = [float(row[2]) for row in rows if row[:2] == ["whole", "spectrum"]]
    [landsat] = [float(row[2]) for row in rows if row[:2] == ["Landsat", "8"]]
    assert whole == 1 > landsat


@pytest.mark.parametrize(
    ("sensor", "name", "centre"),  # as the agencies publish them
    [("Landsat 8", "B4", 655), ("Sentinel-2", "B8A", 865), ("MODIS", "B6", 1629)],
)
def test_a_sensors_band_averages_around_its_centre(sensor, name, centre):
    [band] = [band for band in sensor_bands()[sensor] if band.name == name]
    channels = np.arange(400.0, 2400.0, 3)
    assert channels @ band.weights(channels) == pytest.approx(centre, abs=2)
    assert band.weights(channels[channels > centre]) is None


@pytest.mark.slow
def test_real_leaves_and_pixels(shared, predicted, tmp_path):
    folder = shared / "data/spectra"
    cube = np.load(folder / "indian-pines/cube.npz")
    names = pd.read_csv(folder / "indian-pines/wavelengths.csv")["wavelength_nm"].round(1)
    pixels = pd.DataFrame(cube["radiance"][cube["label"] > 0], columns=names)
    pixels["class"] = cube["label"][cube["label"] > 0]
    cases = (pd.read_csv(folder / "crop-leaves.csv"), "Species_Code", 0.9), (pixels, "class", 0.93)
    for table, label, least in cases:
        train, test = train_test_split(table, test_size=0.3, stratify=table[label], random_state=0)
        model = spectra.train(saved(train, tmp_path / "train.csv"), label, out=tmp_path / "m").model
        result = predicted(test.drop(columns=label), model)
        assert np.mean(result["predicted"].to_numpy() == test[label].to_numpy()) >= least
