import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from typer.testing import CliRunner

from benchmarks.yield_cases import Case, simulate
from cropcube import InputError, yields
from cropcube.cli.app import app
from cropcube.cli.tables.histograms import show_yields
from cropcube.store.geoparquet import read_outlines, write_geoparquet
from cropcube.yields.histograms import read_histograms
from cropcube.yields.inputs import read_observations
from cropcube.yields.job import YieldTable, check, is_done, run_yield
from cropcube_models.yields.folder import read_model
from cropcube_models.yields.study import NAMES

QUICK = {"models": "naive"}
ZONES = 8


@pytest.fixture
def case():
    """Steps of 40 days from day 97: the third ends on 4 August."""
    return simulate("weather", ZONES, range(2017, 2021), bands=("red", "ndvi"), steps=6, bins=8)


def predicted(result):
    return [each.predicted for each in result.forecasts]


def cli(*arguments):
    done = CliRunner().invoke(app, ["yield", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_json_has_every_model_with_the_mean_of_yearly_errors(case, tmp_path):
    store, table = case.write(tmp_path)
    arguments = "evaluate", store, "--yields", table, "--test-years", "2019-2020"
    result = json.loads(cli(*arguments, "--steps", 2, "--json"))
    assert result["default"] == "blend" and tuple(result["models"]) == NAMES
    changes = case.yields.pivot(index="zone", columns="year", values="yield").diff(axis=1)
    expected = (changes[[2019, 2020]] ** 2).mean().pow(0.5).mean()
    assert result["models"]["last-year"]["rmse"] == pytest.approx(expected)
    assert "blend (default)" in cli(*arguments, "--models", "naive")


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
def test_a_users_bare_store_gives_the_same_forecasts(case, tmp_path):
    bare = case.histograms.drop_vars(["lon", "lat"])
    store, table = Case(bare, case.yields).write(tmp_path)
    shares = bare["histogram"] / bare["histogram"].sum("bin")
    other = shares.drop_vars(["band", "time"]).assign_coords(zone=bare["zone"].astype(int))
    other = other.isel(year=[3, 1, 0, 2]).transpose("bin", "year", "time", "zone", "band")
    encoding = {"histogram": {"chunks": (3, 3, 4, 3, 1)}}
    other.to_dataset().to_zarr(tmp_path / "v2", zarr_format=2, encoding=encoding)
    ours, theirs = (yields.evaluate(s, table, 2020, **QUICK) for s in (store, tmp_path / "v2"))
    np.testing.assert_allclose(predicted(theirs), predicted(ours), rtol=0.01)
    assert theirs.forecasts[0].zone == "1001"


def test_empty_zone_years_are_missing_and_reported(case, tmp_path, monkeypatch):
    monkeypatch.setattr("cropcube.yields.histograms._BLOCK", 200)
    counts = case.histograms["histogram"]
    counts[0], counts[1, 3], counts[2, 1] = 0, 0, 0
    counts.encoding["chunks"] = 3, 1, 1, 6, 8
    store, table = case.write(tmp_path)
    seen = read_histograms(store)
    np.testing.assert_array_equal(seen.rows < 0, counts.sum(["band", "time", "bin"]) == 0)
    shares = (counts / counts.sum("bin")).to_numpy()[seen.rows >= 0]
    np.testing.assert_allclose(seen.imagery.shares[seen.rows[seen.rows >= 0]], shares, atol=1e-3)
    result = yields.evaluate(store, table, 2020, **QUICK)
    assert (result.scored, result.audit.without_pixels) == (ZONES - 2, ("01001",))
    assert "2 figure(s) of the test years have no imagery" in " ".join(result.warnings)


@pytest.mark.parametrize(
    "change",
    [
        lambda store: store.isel(zone=[0]),
        lambda store: store.isel(band=[1], time=[2], bin=[3]),
        lambda store: store.isel(year=[0, 1, 3]).assign_coords(time=list("abcdef")),
        lambda store: store.assign(histogram=store["histogram"] * 0 + 1, lon=store["lon"] * 0),
    ],
)
def test_degenerate_stores_still_give_every_model_a_number(case, tmp_path, change):
    paths = Case(change(case.histograms), case.yields).write(tmp_path)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = yields.evaluate(*paths, 2020, steps=1)
    assert tuple(result.models) == NAMES
    assert all(0 <= each.rmse < 40 for each in result.models.values())


def test_an_in_season_forecast_sees_neither_later_steps_nor_fills_made_from_them(case, tmp_path):
    store = case.histograms.assign_coords(lookahead=("band", [0, 1]))
    spoiled = store.copy(deep=True)
    spoiled["histogram"][:, :, 0, 3:], spoiled["histogram"][:, :, 1, 2:] = 1, 1
    first, second = (
        Case(s, case.yields).write(tmp_path / str(n)) for n, s in enumerate((store, spoiled))
    )
    honest, other = (
        yields.evaluate(*p, 2020, until="08-04", models="cnn", steps=2) for p in (first, second)
    )
    assert honest.models == other.models
    seen = read_histograms(first[0])
    assert [seen.known(until).tolist() for until in ("08-03", "08-04", 3, "12-31")] == [
        [2, 1], [3, 2], [3, 2], [6, 5],
    ]  # fmt: skip
    with pytest.raises(InputError, match="no step is complete by 03-01"):
        seen.cut("03-01")


def test_a_mask_from_after_the_season_is_refused_in_season(case, tmp_path):
    case.histograms.attrs["mask_in_season"] = False
    paths = case.write(tmp_path)
    for options in ({"until": "08-04"}, {"lead_times": True}):
        with pytest.raises(InputError, match="did not exist in its season"):
            yields.evaluate(*paths, 2020, **options)


@pytest.mark.parametrize(
    ("start", "steps"),
    [
        (177, {"01-10": 0, "02-01": 0, "Aug 4": 1, "prev 08-04": 0}),
        (-60, {"01-20": 2, "12-15": 1, "prev 12-15": 1, "09-01": 6}),
    ],
)
def test_a_date_before_the_season_is_not_taken_for_next_years(case, tmp_path, start, steps):
    days = start + np.arange(6) * (40 if start < 0 else 24)
    seen = read_histograms(
        Case(case.histograms.assign_coords(time=days), case.yields).write(tmp_path)[0]
    )
    assert {until: seen.known(until)[0] for until in steps} == steps


def test_no_forecast_is_dated_before_last_years_mask_appears(case, tmp_path):
    store = case.histograms.assign_coords(time=np.arange(-60, 180, 40)).assign_attrs(mask_day=60)
    paths = Case(store, case.yields).write(tmp_path)
    for until in ("01-31", 3):
        with pytest.raises(InputError, match="mask of the histograms did not exist by"):
            yields.evaluate(*paths, 2020, until=until)
    result = yields.evaluate(*paths, 2020, until="03-01", lead_times=True, **QUICK)
    assert [lead.steps for lead in result.lead_times] == [4, 5, 6]


def test_the_table_says_which_zones_its_errors_leave_out(case, tmp_path):
    figures = case.yields.query("zone != '01001' or year == 2020")
    store, table = Case(case.histograms, figures).write(tmp_path)
    result = yields.evaluate(store, table, 2020, **QUICK)
    error = np.sqrt(np.mean([(f.predicted - f.observed) ** 2 for f in result.forecasts]))
    assert result.models["blend"].rmse_all == pytest.approx(error)
    text = cli("evaluate", store, "--yields", table, "--test-years", 2020, "--models", "naive")
    assert "leaves out the zones with no earlier figure" in text and f"{error:.3f}" in text
    assert "7 zone-years (and 1 with no earlier figure)" in text


def test_a_zone_without_a_crop_area_has_no_production(case, tmp_path):
    case.histograms["crop_hectares"] = ("zone", "year"), np.full((ZONES, 4), 100.0)
    case.histograms["crop_hectares"][0] = np.nan
    result = yields.evaluate(*case.write(tmp_path), 2020, unit="t/ha", **QUICK)
    assert [each.production is None for each in result.forecasts] == [True] + [False] * 7
    assert "1 zone(s) lack a crop area" in " ".join(result.warnings)


@pytest.mark.parametrize("column", ["总产", "tonnage"])
def test_the_figures_in_a_table_of_means_never_become_a_band(case, tmp_path, column):
    table = case.yields.rename(columns={"yield": column}).assign(month=7, leaf_area_index=2.0)
    path = tmp_path / "both.csv"
    table.to_csv(path, index=False)
    model = yields.train(path, path, tmp_path / "m", model="ridge", column=column).folder
    assert read_model(model)[0].bands == ["leaf_area_index"]
    table.melt(["zone", "year", "month"]).replace("tonnage", "Yield").to_csv(path, index=False)
    assert read_observations(path, "utf-8", None).bands == ("leaf_area_index",)
    with pytest.raises(InputError, match="folder of inputs"):
        yields.predict(model, tmp_path, path, overwrite=True)


def test_a_unit_setting_cannot_contradict_the_table(case, tmp_path):
    def train(header):
        figures = case.yields.rename(columns={"yield": header})
        paths = Case(case.histograms, figures).write(tmp_path)
        return yields.train(*paths, tmp_path / "m", model="last-year", unit="t/ha")

    assert train("yield (wheat)").unit == "t/ha"
    with pytest.raises(InputError, match="in kg/mu, not t/ha, and are never converted"):
        train("亩产(公斤/亩)")


def test_a_year_before_all_figures_gets_no_naive_forecast(case, tmp_path):
    store, table = case.write(tmp_path)
    model = yields.train(store, table, tmp_path / "m", model="last-year").folder
    with pytest.raises(InputError, match="no figure from before 2017"):
        yields.predict(model, store, years=2017)


def test_outlines_in_another_crs_are_moved_and_bad_ones_refused_at_once(case, tmp_path):
    path = tmp_path / "zones.parquet"
    table = pa.table({"zone": [7], "geometry": [shapely.Point(500_000, 0).buffer(10).wkb]})
    column = {"encoding": "WKB", "crs": pyproj.CRS(32615).to_json_dict()}
    geo = json.dumps({"columns": {"geometry": column}})
    pq.write_table(table.replace_schema_metadata({"geo": geo}), path)
    assert shapely.contains_xy(shapely.from_wkb(read_outlines(path)["7"]), -93, 0)
    pq.write_table(table.drop_columns("zone"), path)
    with pytest.raises(InputError, match="not GeoParquet"):  # before the test year is looked at
        yields.evaluate(*case.write(tmp_path), 1999, out=tmp_path / "results")


@pytest.mark.parametrize("model", ["blend", "cnn-s-gpr", "lstm"])
def test_a_saved_model_forecasts_as_the_evaluation_did(case, tmp_path, model):
    store, table = case.write(tmp_path)
    cli("train", store, "--yields", table, "--out", tmp_path / "m", "--model", model,
        "--last-year", 2019, "--steps", 2)  # fmt: skip
    shuffled = case.histograms.isel(zone=slice(None, None, -1), band=[1, 0], year=[3])
    other, _ = Case(shuffled, case.yields).write(tmp_path / "other")
    cli("predict", tmp_path / "m", other, tmp_path / "f.csv")
    found = pd.read_csv(tmp_path / "f.csv", dtype={"zone": str}).merge(
        case.yields, on=["zone", "year"]
    )
    rmse = yields.evaluate(store, table, 2020, models=model, steps=2).models[model].rmse
    assert len(found) == ZONES
    assert ((found["predicted"] - found["yield"]) ** 2).mean() ** 0.5 == pytest.approx(rmse, 1e-4)


def test_predict_refuses_what_its_model_cannot_read_and_spares_foreign_files(case, tmp_path):
    store, table = case.write(tmp_path)
    model = yields.train(store, table, tmp_path / "m", model="ridge", last_year=2019).folder
    for changed, message in (
        (case.histograms.isel(band=[0]), "lacks the model's bands ndvi"),
        (case.histograms.isel(bin=slice(4)), "reads 8 bins and was given 4 bins"),
        (case.histograms.isel(time=slice(3)), "train one with --until 08-04"),
        (case.histograms.assign_coords(time=case.histograms["time"] + 8), "other dates"),
    ):
        with pytest.raises(InputError, match=message):
            yields.predict(model, Case(changed, case.yields).write(tmp_path / "other")[0])
    before = table.read_bytes()
    for attempt in (
        lambda: yields.predict(model, store, table),
        lambda: yields.train(store, table, tmp_path),
        lambda: yields.evaluate(store, table, out=tmp_path),
    ):
        with pytest.raises(InputError, match="holds something other than"):
            attempt()
    assert table.read_bytes() == before
    (model / "yield-model.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        yields.predict(model, store)


def test_production_is_forecast_in_proportion(case, tmp_path):
    sizes = np.repeat(np.geomspace(10, 1e5, ZONES), 4)
    figures = case.yields.assign(production=(case.yields["yield"] * sizes).round())
    result = yields.evaluate(
        *Case(case.histograms, figures).write(tmp_path), 2020, target="production", **QUICK
    )
    assert all(0.6 < each.predicted / each.observed < 1.6 for each in result.forecasts)


def test_the_step_forecasts_a_part_season_and_resumes(case, tmp_path, capsys):
    names = ["中宁县", "$x^", *(f"=n{n}" for n in range(ZONES - 2))]
    store = case.histograms.assign_coords(zone_name=("zone", np.array(names, object)))
    store["crop_hectares"] = ("zone", "year"), np.full((ZONES, 4), 100.0)
    store["histogram"][:, 3, :, 3:] = 0
    histograms, figures = Case(store, case.yields.query("year < 2020")).write(tmp_path)
    codes = store["zone"].to_numpy().tolist()
    boxes = [shapely.box(n, 40, n + 1, 41).wkb for n in range(ZONES)]
    write_geoparquet(tmp_path / "zones.parquet", pa.table({"zone": codes, "geometry": boxes}))
    table = YieldTable(table=str(figures), unit="kg/mu", models="cnn", steps=2, test_years=2019)
    job = table, histograms, tmp_path / "zones.parquet", tmp_path / "yield"
    assert check(table, codes[1:]) == ("1 zone(s) of the table are not in the imagery: 01001",)
    assert not is_done(*job)

    outcome = run_yield(*job)
    latest = [each for each in outcome.forecasts if each.year == 2020]
    assert "2020 is forecast from the first 3 of 6 steps" in outcome.warnings
    assert [each.production for each in latest] == pytest.approx(
        [1500 * f.predicted for f in latest]
    )
    assert len(latest) == ZONES and len(outcome.figures) == 7 and outcome.production_unit == "kg"
    written = pq.read_table(outcome.tables["zones"])
    assert b"geo" in written.schema.metadata and written["geometry"].to_pylist() == boxes * 2

    show_yields(outcome)
    assert "cnn (narrow)" in capsys.readouterr().out

    stamp = outcome.tables["forecasts"].stat().st_mtime_ns
    assert is_done(*job) and run_yield(*job) == outcome
    assert outcome.tables["forecasts"].stat().st_mtime_ns == stamp
    figures.write_text(figures.read_text() + "01001,2016,40\n")
    assert not is_done(*job)


def test_names_without_glyphs_give_way_to_codes():
    import matplotlib

    from cropcube.yields.lettering import legible

    with matplotlib.rc_context({"font.family": ["DejaVu Sans"]}):
        assert (legible("中宁县", "640521"), legible("León", "ES413")) == ("640521", "León")


def test_the_job_table_imports_nothing_heavy():
    code = (
        "import sys, cropcube.yields.job; print({'torch', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_spain_before_2016_with_lead_times(shared):
    source = shared / "data/yield/spain"
    table = source / "yield_wheat_ES.csv"
    result = yields.evaluate(source, table, "2012-2015", until="07-31", lead_times=True, **QUICK)
    ours = result.models["blend"]
    assert ours.rmse < 0.8 * min(result.models[name].rmse for name in ("zone-mean", "last-year"))
    assert 0.84 <= ours.coverage <= 0.96
    assert [(o.zone, o.year) for o in result.audit.implausible if not o.kept] == [("ES241", 2004)]
    assert result.lead_times[2].rmse < 0.9 * result.lead_times[0].rmse
