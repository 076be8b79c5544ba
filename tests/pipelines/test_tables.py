import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from cropcube.errors import InputError
from cropcube.tables import formats
from cropcube.tables.read import read_table
from cropcube.tables.units import per_hectare
from cropcube.tables.write import write_table

SAVED = {
    "clean": "zone,year,yield\n017,2020,1234.5\n黑河,2021,\n",
    "bom and crlf": "\ufeffzone,year,yield\r\n017,2020,1234.5\r\n黑河,2021,NA\r\n",
    "german": "zone;year;yield\n017;2.020;1.234,5\n黑河;2021;\n",
    "french": "sep=;\nzone;year;yield\n017;2020;1\u202f234,5\n黑河;2021;-\n",
    "tabs": "Zone \tYEAR\tyield\n 017\t2020\t1,234.5 \n黑河\t2021\n",
    "quoted": '"zone","year","yield"\n"017","2020","1234,5"\n"黑河","2021",""\n',
    "titles": "Yields\nExported,2024\n\nzone,year,yield\n017,2020,1234.5\n\n,,\n黑河,2021,\n",
    "padded": "Yields,,,,\n,zone,year,yield,\n,017,2020,1234.5,\n,黑河,2021,,\n",
    "footer": "zone,year,yield\n017,2020,1234.5\n黑河,2021,\nTotal,,1234.5\n\nSource: NASS\n",
}


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return tmp_path / "table.csv"


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(tmp_path, way):
    table = read_table(saved(tmp_path, SAVED[way]))
    assert table.frame.shape == (2, 3)
    assert table.text(table.require("zone")).tolist() == ["017", "黑河"]
    found = table.numbers([table.require("year"), "yield"])
    np.testing.assert_array_equal(found, [[2020, 1234.5], [2021, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\nx;1,234\n", "'1,234' in row 2, column 'b'.*thousands"),
        ("a;b\nx;1.234\n", "thousands"),
        ("Title\n\na,b\nx,1\n\ny,oops\n", "'oops' in row 6"),
        ("a,b\nx,inf\n", "not a number"),
        ("a,b,b\n1,2,3\n", "two columns named 'b'"),
        ("a,b\n" + "1,2\n" * 200 + "1,2,3\n", "row 202 .* 3 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 .* 3 cells"),
        ("\n\n", "columns|empty"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text)).numbers(["b"])


def test_the_rest_of_the_table_decides_an_ambiguous_number(tmp_path):
    for text, value in [("a;b\n0,5;1,234\n", 1.234), ("a;b\n0.5;1,234\n", 1234)]:
        assert read_table(saved(tmp_path, text)).numbers(["b"])[0, 0] == value
    table = read_table(saved(tmp_path, 'a,b\nx,"1,234"\ny,950\nz, (D)\n'))
    np.testing.assert_array_equal(table.numbers(["b"], missing=["(D)"])[:, 0], [1234, 950, np.nan])


def test_a_last_row_with_only_a_label_is_data(tmp_path):
    table = read_table(saved(tmp_path, "label,a,b\ncorn,1,2\nsoybean,,\n"))
    assert table.text("label").tolist() == ["corn", "soybean"]


@pytest.mark.parametrize("rows", [0, 5000])
def test_another_encoding_must_be_named(tmp_path, rows):
    path = saved(tmp_path, "a,b\n" + "x,1\n" * rows + "玉米,2\n", "gbk")
    with pytest.raises(InputError, match="encoding option"):
        read_table(path)
    assert read_table(path, encoding="gbk").text("a")[-1] == "玉米"


def test_a_table_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_table(saved(tmp_path, SAVED["clean"]))


def test_a_spreadsheet_with_a_title_and_numbers_as_headers_and_as_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Leaves"], [], ["id", 350, 350.5], [17.0, 1.234, "0,25"], [18, "2,5", None]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert table.frame.index.tolist() == [4, 5]
    assert table.text("id").tolist() == ["17", "18"]
    np.testing.assert_array_equal(table.numbers(["350", "350.5"]), [[1.234, 0.25], [2.5, np.nan]])


def test_a_table_without_a_header(tmp_path):
    table = read_table(saved(tmp_path, "Leaf 1\n350\t0,5\n351\t0,25\n"), header=False)
    assert table.numbers(["1", "2"]).tolist() == [[350, 0.5], [351, 0.25]]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_is_written_is_read_back(tmp_path, suffix):
    names = ["黑河", "=1+1", 'a, "b"\nc', "-5", "", "@x", "007", "{=A1}"]
    values = np.random.default_rng(0).normal(size=len(names)).round(9) * 1e4
    values[2] = np.nan
    write_table(tmp_path / f"a{suffix}", pd.DataFrame({"=name": names, "value": values}))
    table = read_table(tmp_path / f"a{suffix}")
    assert table.text("=name").tolist() == names
    np.testing.assert_allclose(table.numbers(["value"])[:, 0], values)


def test_text_never_becomes_a_formula_and_plain_readers_cope(tmp_path):
    frame = pd.DataFrame({"name": ["=1+1", " -2+A1", "-2.5"], "value": [-1, 2, 3]})
    write_table(tmp_path / "a.csv", frame)
    with (tmp_path / "a.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1", "'-2+A1", "-2.5"]
    write_table(tmp_path / "a.xlsx", {"one": frame, "two": frame})
    assert openpyxl.load_workbook(tmp_path / "a.xlsx")["two"]["A2"].data_type == "s"
    write_table(tmp_path / "b.csv", pd.DataFrame({"作物": ["玉米"]}))
    assert (tmp_path / "b.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(tmp_path / "b.csv")["作物"][0] == "玉米"


def test_units():
    assert per_hectare("亩") == pytest.approx(15)
    assert per_hectare("Acres") == pytest.approx(10_000 / (43_560 * 0.3048**2))
    with pytest.raises(InputError, match="ha, acre, mu"):
        per_hectare("rai")


def test_repeated_names_may_be_numbered(tmp_path):
    table = read_table(saved(tmp_path, "id,1273,1273\na,1,2\n"), repeats=True)
    assert table.numbers(["1273", "1273 (2)"]).tolist() == [[1, 2]]
