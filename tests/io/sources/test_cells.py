"""What a cell's text means, and what happens when that is unclear."""

import datetime as dt

import polars as pl
import pytest

from riskcert.errors import RiskcertError
from riskcert.io.sources import read_dataset


@pytest.fixture
def column(read):
    def column(*cells, delimiter=",", **options):
        text = f"a{delimiter}y\n" + "".join(f'"{cell}"{delimiter}0\n' for cell in cells)
        return read(text, **options).X["a"].to_list()

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["12%", "5"], [12, 5]),
        (["−2", "3-", "１２"], [-2, -3, 12]),
        (["1", "-", "None", "NaN"], [1, None, None, None]),
        (["red", "None", "NA"], ["red", "None", None]),
        (["00501", "10001"], ["00501", "10001"]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),
        (["4B", "2A", "3C"], ["4B", "2A", "3C"]),
        (["21-25", "26-30"], ["21-25", "26-30"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["2", "3", "5more", "5more"], ["2", "3", "5more", "5more"]),
        (["1970-01-02T06:00:00Z", "1970-01-02 12:00:00+06:00", "2 Jan 1970 6:00 PM"], [1.25, 1.25, 1.75]),
        (["06:00", "12:00:00 AM"], [0.25, 0]),
        (["16-11-17", "17-01-05"], ["16-11-17", "17-01-05"]),
    ],
)
def test_values(cells, values, column):
    assert column(*cells) == values


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1.234", "2.500"], "--decimal", {"decimal": ","}, [1234, 2500]),
        (["1,234", "2,500"], "--decimal", {"decimal": ","}, [1.234, 2.5]),
        (["1,234", "2,500"], "'1,234' on line 2", {"decimal": "."}, [1234, 2500]),
        (["02/01/1970", "03/01/1970"], "--date-format day-first", {"date_format": "day-first"}, [1, 2]),
        (["02/01/1970", "03/01/1970"], "month-first", {"date_format": "%m/%d/%Y"}, [31, 59]),
        (["1", "2", "oops", "4"], "'oops' on line 4.*--missing oops", {"missing": ["oops"]}, [1, 2, None, 4]),
        (["1", "2", "oops", "4"], "--text a", {"text": ["A"]}, ["1", "2", "oops", "4"]),
        (["1", "inf"], "infinite on line 3.*--missing=inf", {"missing": ["inf"]}, [1, None]),
    ],
)
def test_the_flag_that_a_message_names_settles_it(cells, message, options, values, column):
    with pytest.raises(RiskcertError, match=message):
        column(*cells, delimiter=";")
    assert column(*cells, delimiter=";", **options) == values


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b;y\n1.234;0,5;0\n2.500;1,5;1\n").X["a"].to_list() == [1234, 2500]
    assert read('a,b,y\n1.234,"0,5",0\n2.500,"1,5",1\n').X["a"].to_list() == [1234, 2500]
    assert read("a;b;y\n1.234;0.5;0\n2.500;1.5;1\n").X["a"].to_list() == [1.234, 2.5]


def test_forcing_and_markers(column):
    assert column("007", "010", number=["a"]) == [7, 10]
    assert column("-999.0", "1", missing=["-999"]) == [None, 1]
    assert column("NA", "EU", missing=[""]) == ["NA", "EU"]


def test_lookalike_categories_get_a_note(read):
    assert "'Male' and 'MALE' count as two" in " ".join(read("s,y\nMale,0\nMALE,1\n").notes)


def test_typed_times(tmp_path):
    stamp = pl.Series([dt.datetime(1970, 1, 2, 7)]).dt.replace_time_zone("Europe/Berlin")
    frame = pl.DataFrame({"at": stamp, "time": [dt.time(6)], "lasted": [dt.timedelta(hours=36)], "y": [1]})
    frame.write_parquet(tmp_path / "a.parquet")
    assert read_dataset(tmp_path / "a.parquet").X.rows() == [(1.25, 0.25, 1.5)]
