import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cropcube import InputError
from cropcube.yields.matching import match
from cropcube.yields.options import Options, expand_paths, parse_years
from cropcube.yields.series import read_series
from cropcube.yields.statistics import read_statistics
from cropcube.yields.units import parse_unit, production_of

NASS = "Program,Year,Period,Geo Level,State ANSI,County ANSI,Data Item,Domain,Value\n"
CORN = '"CORN, GRAIN - YIELD, MEASURED IN BU / ACRE"'


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, options.get("encoding", "utf-8"))
        return read_statistics([tmp_path / "t.csv"], Options(**options))

    return read


def rows(statistics):
    return statistics.frame[["zone", "year", "value"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("zone,year,yield\n007,2020,3.5\n008,2020,\n", None),
        ("Wheat yields\n\nZone;Year;Yield (t ha-1)\n007;2020;3,5\n", "t/ha"),
        ("adm_id,harvest_year,yield_bu_per_acre,production\n007,2020,3.5,9\n", "bu/acre"),
        ("代码,年份,产量(吨),单产\uff08公斤/亩\uff09\n007,2020年,9,3.5\n", "kg/mu"),
        ("zone,year,value,unit\n007,2020,3.5,t/hm²\n", "t/ha"),
        ("zone,2019,2020\n007,,3.5\n008,,\n", None),
    ],
)
def test_tables_as_people_keep_them(read, text, unit):
    statistics = read(text)
    assert (rows(statistics), statistics.unit) == ([["007", 2020, 3.5]], unit)


def test_a_spreadsheet_of_chinese_names(tmp_path):
    frame = pd.DataFrame(
        {"县": ["中宁", "同 心 县", "西吉县"], "年份": 2019, "亩产": [220, 180, 90]}
    )
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    statistics = read_statistics([tmp_path / "t.xlsx"], Options())
    matched = match(statistics, ["640324", "640521"], ["同心县", "中宁县"], Options())
    assert (matched.values.tolist(), matched.unmatched) == ([[180], [220]], ("西吉县",))


def test_quick_stats_gives_final_county_figures_of_one_item(read):
    text = NASS + "\n".join(
        [
            f"SURVEY,2020,YEAR,COUNTY,1,47,{CORN},TOTAL,150.5",
            f"SURVEY,2020,YEAR,COUNTY,01,,{CORN},TOTAL,1",
            f"SURVEY,2020,YEAR,COUNTY,01,051,{CORN},TOTAL, (D)",
            f"SURVEY,2020,YEAR,STATE,01,,{CORN},TOTAL,2",
            f"SURVEY,2020,YEAR - AUG FORECAST,COUNTY,01,047,{CORN},TOTAL,3",
            f"SURVEY,2020,YEAR,COUNTY,01,047,{CORN.replace(' -', ', IRRIGATED -')},TOTAL,4",
            'SURVEY,2020,YEAR,COUNTY,01,047,"CORN - PRODUCTION, MEASURED IN BU",TOTAL,"1,234,000"',
        ]
    )
    assert (rows(read(text)), read(text).unit) == ([["01047", 2020, 150.5]], "bu/acre")
    assert rows(read(text, target="production")) == [["01047", 2020, 1_234_000]]
    with pytest.raises(InputError, match="2 yearly yield items"):
        read(f"{text}\nSURVEY,2020,YEAR,COUNTY,01,047,{CORN.replace('CORN', 'RYE')},TOTAL,5")


def test_real_quick_stats_exports(shared):
    files = expand_paths(shared / "data/yield/nass/soybean_*.csv")
    raw = pd.concat(pd.read_csv(file, dtype=str) for file in files).dropna(subset="County ANSI")
    expected = zip(raw["State ANSI"] + raw["County ANSI"], raw["Year"], raw["Value"], strict=True)
    assert rows(read_statistics(files, Options())) == [
        [z, int(y), float(v)] for z, y, v in expected
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("zone,year,crop\na,2020,rye\n", "no column 'yield'"),
        ("zone,year,yield\na,2019/20,3\n", "'2019/20' in row 2"),
        ("zone,year,yield\na,2020,3\n,2021,4\n", "row 3 .* has no zone"),
        ("zone,year,yield\na,2020,3\na,2020,4\n", "two figures for 2020, in row 2 .* and row 3"),
        ("zone,year,yield,unit\na,2020,3,t/ha\na,2021,200,kg/mu\n", "kg/mu and t/ha"),
        ("zone,year,wheat yield,rye yield\na,2020,3,4\n", "name one as the column"),
        ("zone,year,yield\nb,2020,3\n", r"no zone of the table \(b\)"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        match(read(text), ["a"], None, Options())


def test_lost_zeros_are_forgiven_only_where_nothing_else_could_be_meant(read):
    table = read("zone,year,yield\n1,2020,3\n01,2020,4\n2,2020,5\n3,2020,6\n")
    matched = match(table, ["01", "02", "03", "003"], None, Options())
    np.testing.assert_array_equal(matched.values[:, 0], [4, 5, np.nan, np.nan])
    assert matched.unmatched == ("1", "3")


def test_impossible_figures_are_left_out_and_droughts_are_kept(read):
    table = read("zone,2001,2002,2003\na,4,33.7,4\nb,3,0,0.3\nc,2,2,5\n")
    matched = match(table, "abc", None, Options())
    found = [(each.zone, each.year, each.kept) for each in matched.implausible]
    assert sorted(found) == [("a", 2002, False), ("b", 2002, False), ("b", 2003, True)]
    np.testing.assert_array_equal(matched.values[:2], [[4, np.nan, 4], [3, np.nan, 0.3]])


def test_production_takes_the_area_in_the_yields_own_unit():
    assert production_of(parse_unit("BU / ACRE")) == ("bu", pytest.approx(2.4710538))
    assert production_of(parse_unit("千克/亩")) == ("kg", pytest.approx(15))
    assert production_of("t") is None


@given(st.sets(st.integers(1980, 2050), min_size=1))
def test_years_read_the_same_in_any_spelling(years):
    assert parse_years(", ".join(map(str, years))) == parse_years(years) == sorted(years)
    assert parse_years(f"{min(years)}-{max(years)}") == list(range(min(years), max(years) + 1))


@pytest.mark.parametrize(
    "dates",
    [
        ("20191105", "20200301", "20200309", "20200315"),
        ("2019/11/5", "2020/3/1", "2020/3/9", "2020/3/15"),
        ("05.11.2019", "01.03.2020", "09.03.2020", "15.03.2020"),
        ("11/5/2019", "3/1/2020", "3/9/2020", "3/15/2020"),
    ],
)
def test_regional_means_fall_into_ten_day_steps_of_their_harvest_year(tmp_path, dates):
    lines = (f"rye,01,{date},{value},9" for date, value in zip(dates, (1, 2, 4, 8), strict=True))
    (tmp_path / "s.csv").write_text("\n".join(["crop,zone,date,NDVI,yield", *lines]))
    seen = read_series([tmp_path / "s.csv"], "utf-8", "10-01", {})
    means = seen.imagery.statistics[0, 0, :, 0]
    assert (seen.zones, seen.bands, seen.years.tolist()) == (("01",), ("ndvi",), [2020])
    found = dict(zip(seen.ends[np.isfinite(means)], means[np.isfinite(means)], strict=True))
    assert found == {-51: 1, 69: 3, 79: 8}


def test_dates_that_could_be_either_way_round_are_refused(tmp_path):
    (tmp_path / "s.csv").write_text("zone,date,ndvi\na,01/03/2020,1\na,01/04/2020,2\n")
    with pytest.raises(InputError, match="the day or the month"):
        read_series([tmp_path / "s.csv"], "utf-8", None, {})
