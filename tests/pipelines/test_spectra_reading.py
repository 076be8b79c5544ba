import struct
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cropcube import InputError
from cropcube.spectra import convert, read
from cropcube.spectra.reading.headers import band_families

NM = np.array([500.0, 650, 800, 950, 1100])
VALUES = np.array([[5, 4, 45, 44, 42.5], [7, 6.5, 38, 37, 36], [9, 8, 51, 50, 48]]) / 100
CROPS = ["玉米", "soy", "soy"]


def table(names=NM, scale=1):
    bands = pd.DataFrame(VALUES * scale, columns=list(names))
    return bands.assign(crop=CROPS, plot=["007", "008", "009"], N_g_m2=[1.5, 2.0, 1.1])


def saved(frame, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False, **options)
    return path


def assert_ours(spectra):
    assert spectra.wavelengths == pytest.approx(NM)
    assert spectra.values == pytest.approx(VALUES)


def asd(path, target, reference=None, version=b"as7"):
    header = bytearray(version.ljust(484, b"\0"))
    struct.pack_into("<B4xffB4xH", header, 186, 1, 500, 150, 2, len(target))
    flag = struct.pack("<h16xH", -(reference is not None), 4) + b"note"
    white = np.zeros(len(target)) if reference is None else reference
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + target.tobytes() + flag + white.tobytes())
    return path


@given(
    st.sampled_from(["{}", "X{}", "Wave_{}", "Wave.{}", "{} nm", "R{}nm", "b7_{}", "B 3 ({} nm)"]),
    st.lists(st.integers(35000, 250000), min_size=3, max_size=9, unique=True),
    st.sampled_from(".,"),
)
def test_band_names_give_their_numbers(form, hundredths, mark):
    numbers = {form.format(f"{n / 100:g}".replace(".", mark)): n / 100 for n in hundredths}
    assert band_families(["id", "C_g_m2", "H20_g_m2", *numbers])[0] == numbers


@pytest.mark.parametrize(
    ("names", "scale", "file", "options"),
    [
        (NM, 1, "a.csv", {}),
        (NM / 1000, 100, "a.xlsx", {}),
        ([f"Wave_{n:.0f}" for n in NM], 100, "a.csv", {"sep": ";", "decimal": ","}),
        ([f"R{n:.0f}_0" for n in NM], 1, "a.tsv", {"sep": "\t"}),
    ],
)
def test_wide_tables(tmp_path, names, scale, file, options):
    spectra = read(saved(table(names, scale).iloc[:, ::-1], tmp_path / file, **options))
    assert_ours(spectra)
    assert spectra.units == ("percent" if scale == 100 else "fraction")
    assert spectra.columns["crop"].tolist() == CROPS
    assert spectra.columns["plot"].tolist() == ["007", "008", "009"]


@pytest.mark.parametrize("kept", [["crop", "plot"], ["crop"]])
def test_long_tables_even_without_an_id(tmp_path, kept):
    long = table().melt(kept, list(NM), "Wavelength (nm)", "Reflectance")
    long["sd"] = np.arange(len(long)) / 100
    spectra = read(saved(long, tmp_path / "a.csv"))
    assert_ours(spectra)
    assert spectra.columns.to_dict("list") == table()[kept].to_dict("list")


def test_a_slip_in_a_long_table_is_mended_or_named(tmp_path):
    long = table().melt(["crop", "plot"], list(NM), "wavelength", "value")
    long.loc[4, "crop"] = " SOY."
    assert_ours(read(saved(long, tmp_path / "a.csv")))
    long.loc[4, "crop"] = "soya"
    with pytest.raises(InputError, match=r"row 6 .* belongs to no spectrum"):
        read(saved(long, tmp_path / "a.csv"))


def test_one_spectrum_to_a_column(tmp_path):
    names = ["corn00001.asd", "corn00002.asd", "soy00001.asd"]
    frame = pd.DataFrame({"Wavelength": NM, **dict(zip(names, VALUES, strict=True))})
    spectra = read(saved(frame, tmp_path / "a.txt", sep="\t"))
    assert_ours(spectra)
    assert spectra.columns["sample"].tolist() == ["corn", "corn", "soy"]


@pytest.mark.parametrize("repeat", ["650.0", "650.0.1"])
@pytest.mark.parametrize("file", ["a.csv", "a.xlsx"])
def test_channels_of_one_wavelength_are_averaged(tmp_path, repeat, file):
    frame = table([str(n) for n in NM])
    frame.insert(3, repeat, frame["650.0"] + 0.01, allow_duplicates=True)
    frame.iloc[:, 1] -= 0.01
    assert_ours(read(saved(frame, tmp_path / file)))


def test_counts_are_not_taken_for_reflectance(tmp_path):
    path = saved(table(scale=10_000), tmp_path / "a.csv")
    assert (read(path).units, read(path).values[0, 2]) == ("counts", 4500)
    assert_ours(read(path, units="per-10000"))
    with pytest.raises(InputError, match="not reflectance"):
        read(path, units="percent")


def test_ambiguous_tables_are_refused(tmp_path):
    mixed = table()
    mixed.iloc[1, :5] *= 100
    with pytest.raises(InputError, match=r"spectrum 1 .* spectrum 2 .* same units"):
        read(saved(mixed, tmp_path / "a.csv"))
    two = pd.DataFrame(
        {f"{c}{n}": [v] for c, v in (("T", 0.1), ("R", 0.4)) for n in range(500, 520)}
    )
    with pytest.raises(InputError, match="two sets of bands"):
        read(saved(two, tmp_path / "b.csv"))
    assert (read(tmp_path / "b.csv", prefix="R").values == 0.4).all()


def test_row_numbers_from_r_are_no_band(tmp_path):
    frame = table([f"X{n:.0f}" for n in NM]).assign(X1=[1, 2, 3])
    spectra = read(saved(frame, tmp_path / "a.csv"))
    assert_ours(spectra)
    assert spectra.columns["X1"].tolist() == ["1", "2", "3"]


def test_two_dates_are_not_averaged(tmp_path):
    dates = [pd.DataFrame(VALUES / n, columns=NM).add_prefix(f"d{n}_") for n in (2, 1)]
    path = saved(pd.concat(dates, axis=1), tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"same number, as d2_500\.0 and d1_500\.0"):
        read(path)
    assert_ours(read(path, prefix="D1"))


@pytest.mark.parametrize("scale", [1, 100])
def test_a_first_spectrum_is_not_taken_for_wavelengths(tmp_path, scale):
    path = saved(pd.DataFrame(VALUES * scale).round(3), tmp_path / "a.csv", header=False)
    with pytest.raises(InputError, match="give it a header"):
        read(path)


@pytest.mark.parametrize(
    "frame",
    [
        table([f"Rad_{n:.0f}" for n in NM]),
        pd.DataFrame({"wavelength": NM, "Radiance": VALUES[0]}),
        pd.DataFrame({"wavelength": NM, "corn00001.asd.rad": VALUES[0]}),
    ],
)
def test_radiance_in_watts_is_known_by_its_name(tmp_path, frame):
    path = saved(frame, tmp_path / "a.csv")
    assert (read(path).units, read(path, units="fraction").units) == ("counts", "fraction")


def test_each_reflectance_column_is_a_spectrum_and_no_other_is(tmp_path):
    names = ["Reflectance", "Reflectance.1", "Reflectance.2"]
    frame = pd.DataFrame({"Wavelength": NM, **dict(zip(names, VALUES, strict=True))})
    assert_ours(read(saved(frame, tmp_path / "a.csv")))
    frame.columns = ["Wavelength", "Ref", "Target", "Reflectance"]
    assert read(saved(frame, tmp_path / "a.csv")).values == pytest.approx(VALUES[2:])


def test_a_coarse_file_is_not_passed_off_as_a_fine_one(tmp_path):
    for name, step in (("a", 2), ("b", 2), ("c", 50)):
        frame = pd.DataFrame({"wavelength": range(500, 1001, step), "reflectance": 0.3})
        saved(frame, tmp_path / f"{name}.csv")
    with pytest.raises(InputError, match=r"c\.csv has much broader bands"):
        read(tmp_path)


def test_a_folder_gives_labels_skips_panels_and_averages(tmp_path):
    white = np.array([9000.0, 20000, 30000, 25000, 12000])
    for name, values in zip(["corn/p_9", "soy/p_9", "soy/p_10"], VALUES, strict=True):
        asd(tmp_path / f"in/{name}.asd", values * white, white)
    asd(tmp_path / "in/soy/panel.asd", white, white)
    (tmp_path / "in/soy/._p_9.asd").write_bytes(b"junk")
    spectra = read(tmp_path / "in")
    assert_ours(spectra)
    assert spectra.columns["folder"].tolist() == ["corn", "soy", "soy"]
    assert "panel.asd" in spectra.notes[-1]
    convert(tmp_path / "in", tmp_path / "a.csv", average="sample")
    expected = np.array([VALUES[0], VALUES[1:].mean(axis=0)])
    assert read(tmp_path / "a.csv").values == pytest.approx(expected)
    with pytest.raises(InputError, match="whole sets of 2"):
        convert(tmp_path / "in", tmp_path / "b.csv", average=2)


def test_asd_counts_without_a_reference_are_refused_unless_asked_for(tmp_path):
    path = asd(tmp_path / "a.asd", VALUES[0] * 100)
    with pytest.raises(InputError, match="raw counts and no white reference"):
        read(path)
    assert read(path, units="counts").values[0] == pytest.approx(VALUES[0] * 100)


@pytest.mark.parametrize("length", [0, 2, 100, 500, 530, 580])
def test_an_asd_file_that_is_cut_short_is_refused(tmp_path, length):
    path = asd(tmp_path / "a.asd", VALUES[0], np.ones(5))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"cut short|not an ASD"):
        read(path)


def test_svc_keeps_the_first_of_two_overlapping_detectors(tmp_path):
    rows = ["500,0 10 1 10,0", "990,0 10 4 40,0", "970,0 10 5 50,0", "995,5 10 4,1 41,0"]
    (tmp_path / "a.sig").write_text("name= a\r\ndata= \r\n" + "\r\n".join(rows))
    spectra = read(tmp_path / "a.sig")
    assert spectra.wavelengths.tolist() == [500, 990, 995.5]
    assert spectra.values[0] == pytest.approx([0.1, 0.4, 0.41])


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spectral.io.envi", None)
    (tmp_path / "a.sli").write_bytes(b"1234")
    with pytest.raises(InputError, match=r"pip install 'cropcube\[spectra\]'"):
        read(tmp_path / "a.sli")


def test_every_real_file_is_plausible_or_refused_with_its_cause(shared):
    refused = {}
    paths = list((shared / "data/spectra/instruments").glob("*/*"))
    for path in paths:
        try:
            spectra = read(path)
        except InputError as error:
            refused[path.stem] = str(error)
            continue
        assert 335 < spectra.wavelengths[0] < 385
        assert 2495 < spectra.wavelengths[-1] < 2525
        assert 0.05 < np.nanmedian(spectra.values) < 0.9
        assert np.nanmin(spectra.values[:, np.abs(spectra.wavelengths - 850) < 400]) > -0.2
    assert len(paths) == 36
    assert "white reference" in refused.pop("ACPL_D2_P1_T_1_WR_000")
    assert sorted(refused) == [f"v7sample0000{n}" for n in range(3)]
    assert all("radiance and no white reference" in message for message in refused.values())


@pytest.mark.parametrize(
    ("file", "wavelength", "expected"),
    [
        ("asd_binary/44231B009-1-FW300000.asd", 850, 0.354745),  # from pyASDReader 1.2.3
        ("asd_binary/PM01_TIAM_B_LC_REFL00005.asd", 850, 0.397916),
        ("asd_text/Example_spectrum_1.txt", 351, 0.0678446),  # the rest are in the files' text
        ("sed/1566060_09506_working.sed", 822, 0.427861),
        ("sed/1566060_15025_not_working.sed", 822, 229.9086 / 440.3078),
        ("sed/cvars_grape_leaf1_lc_rg_01236.sed", 822, 0.50133),
        ("svc_sig/gr070214_003.sig", 1070, 0.4605),
    ],
)
def test_real_values(shared, file, wavelength, expected):
    spectra = read(shared / "data/spectra/instruments" / file)
    assert spectra.values[0, spectra.wavelengths == wavelength] == pytest.approx([expected], 1e-5)
