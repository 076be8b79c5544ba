import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from cropcube_models.errors import ModelError
from cropcube_models.inputs import Inputs, match_inputs
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE, read_spec, write_spec

US = (("03-15", "06-15"), ("07-01", "10-01"))
HEIHE = (("04-01", "06-20"), ("07-01", "10-15"))


def months(first, last):
    return tuple((f"{month:02}-01", f"{month:02}-30") for month in range(first, last + 1))


@pytest.fixture(scope="module")
def model(random_model):
    return random_model()


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


def test_round_trip(folder):
    spec = replace(read_spec(folder), provenance={"sites": ["黑河"]})
    write_spec(folder, spec)
    assert read_spec(folder) == spec
    assert sorted(path.name for path in folder.iterdir()) == [SPEC_FILE, WEIGHTS_FILE]


@pytest.mark.parametrize("name", [SPEC_FILE, WEIGHTS_FILE])
def test_missing_file(folder, name):
    (folder / name).unlink()
    with pytest.raises(ModelError, match=f"{name} is missing"):
        read_spec(folder)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe", b'{"format_version": 1}'])
def test_corrupt_spec(folder, content):
    (folder / SPEC_FILE).write_bytes(content)
    with pytest.raises(ModelError, match="cannot be read"):
        read_spec(folder)


def test_newer_format(folder):
    (folder / SPEC_FILE).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelError, match="upgrade cropcube"):
        read_spec(folder)


def test_bands_match_by_name_or_by_count(model):
    spec = read_spec(model)
    assert match_inputs(spec.inputs, Inputs(("SWIR1", "qa", "Red", "nir"), HEIHE, None, True)) == (
        2,
        3,
        0,
    )
    assert match_inputs(spec.inputs, Inputs(("1", "2", "3"), (None, None), "other", False)) == (
        0,
        1,
        2,
    )
    for bands, named, cause in [
        (("red", "nir", "blue"), True, r"needs the band\(s\) swir1"),
        (("red", "RED", "nir", "swir1"), True, "several bands named red"),
        (("1", "2", "3", "4"), False, "takes 3 band.* has 4"),
    ]:
        with pytest.raises(ModelError, match=cause):
            match_inputs(spec.inputs, Inputs(bands, HEIHE, None, named))


@pytest.mark.parametrize(
    ("trained", "offered", "cause"),
    [
        (US, HEIHE, None),
        (US, (("05-01", "06-15"), ("07-15", "08-31")), None),
        ((("12-01", "02-29"),), (("01-01", "02-15"),), None),
        ((("09-02", "09-02"),), (("08-01", "09-30"),), None),
        (US, (None, None), None),
        (US, HEIHE[::-1], "Period 1 .* another season"),
        (months(4, 10), months(5, 11), "another season"),
        ((("11-01", "02-28"),), (("05-01", "08-31"),), "another season"),
        (US, months(4, 10), "takes 2 period.* has 7"),
    ],
)
def test_periods(model, trained, offered, cause):
    spec = read_spec(model)
    spec = replace(spec, inputs=replace(spec.inputs, periods=trained))
    imagery = replace(spec.inputs, periods=offered)
    if cause is None:
        assert match_inputs(spec.inputs, imagery) == (0, 1, 2)
    else:
        with pytest.raises(ModelError, match=cause):
            match_inputs(spec.inputs, imagery)


def test_a_day_that_does_not_exist():
    with pytest.raises(ModelError, match="MM-DD"):
        Inputs(("red",), (("04-31", "05-01"),), None, True)


def test_planning_needs_no_torch():
    modules = "accuracy classes pixels spec networks inference.windows training.settings"
    imports = "; ".join(f"import cropcube_models.{name}" for name in modules.split())
    script = f"{imports}, cropcube_models.training.sources, sys; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
