"""The same table, saved in many ways, gives the same values."""

import datetime as dt
import gzip
import json
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from riskcert.errors import RiskcertError
from riskcert.io.parquet_rows import ParquetRows
from riskcert.io.sources import ReadOptions, read_dataset, read_like

NAMES = ["size", "city", "seen", "ok", "label"]
ROWS = [
    [
        None if i == 5 else 1000.25 + i / 8,
        ["Köln", "New York", "Oslo"][i % 3],
        dt.date(2024, 3, i + 1),
        i % 2 == 0,
        i % 2,
    ]
    for i in range(24)
]
FRAME = pl.DataFrame(ROWS, schema=NAMES, orient="row")
CSV = FRAME.write_csv()
HEADER, BODY = CSV.split("\n", 1)
EXPECTED = [(size, city, float((seen - dt.date(1970, 1, 1)).days), float(ok)) for size, city, seen, ok, _ in ROWS]

VARIANTS = {
    "clean": CSV,
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "thousands points": CSV.replace(",", ";").replace(".", ",").replace("\n10", "\n1.0"),
    "aligned": CSV.replace("\n,", "\nNA,").replace("New York", '"New York"').replace(",", "   "),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "cp1252": CSV.encode("cp1252"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 unmarked": CSV.encode("utf-16-le"),
    "utf-16 unmarked, big end first": CSV.encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "gzip": gzip.compress(CSV.encode()),
    "title": "Monthly report\n\n" + CSV,
    "padded title": "Report,,,,\nExported:,2024-01-31,,,\n,,,,\n" + CSV,
    "comments": "# made by hand, in March\n" + CSV + "# the end\n",
    "numpy header": "# " + CSV,
    "excel hint": "sep=;\n" + CSV.replace(",", ";"),
    "units row": HEADER + "\nkg,,,,\n" + BODY,
    "units row with dashes": HEADER + "\n$,-,-,,\n" + BODY,
    "blank rows": CSV.replace("\n1001.25", "\n\n  \n,,,,\n1001.25") + "\n,,,,\n",
    "repeated header": CSV.replace("\n1001.25", f"\n{HEADER}\n1001.25"),
    "totals": CSV + "Total,,,,12\n",
    "footnote": CSV + "\nSource: a survey\n",
    "spacers": "".join(f",{line.replace(',', ',,', 1)},\n" for line in CSV.splitlines()),
    "spaces after commas": CSV.replace(",", ", "),
    "spaces before quotes": FRAME.write_csv(quote_style="always").replace(",", ", "),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "header case": " SIZE , City,SEEN,Ok,Label \n" + BODY,
    "no header": BODY,
    "question mark": CSV.replace("\n,", "\n?,"),
    "spreadsheet error": CSV.replace("\n,", "\n#DIV/0!,"),
    "day first": FRAME.write_csv(date_format="%d/%m/%Y"),
    "month first": FRAME.write_csv(date_format="%-m/%-d/%Y"),
    "month names": FRAME.write_csv(date_format="%d %b %Y"),
    "capital truth": CSV.replace("true", "TRUE").replace("false", "FALSE"),
    "float labels": FRAME.cast({"label": pl.Float64}).write_csv(),
    "pandas index": FRAME.with_row_index("").write_csv().replace('""', "", 1),
    "json lines": FRAME.write_ndjson(),
    "json lines with a comment": "// exported\n" + FRAME.write_ndjson(),
    "json array": FRAME.write_json(),
}


def assert_expected(dataset):
    assert dataset.X.rows() == EXPECTED
    assert dataset.X.dtypes == [pl.Float64, pl.String, pl.Float64, pl.Float64]
    assert dataset.y.dtype == np.int64 and dataset.y.tolist() == [row[-1] for row in ROWS]


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_reads_the_same_afresh_and_as_recorded(name, read, save):
    assert_expected(read(VARIANTS[name]))
    again = read_like(save(VARIANTS[name], "again.txt"), read(CSV).reading, labelled=True)
    assert_expected(again)
    assert again.X.columns == NAMES[:-1]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("title", "Skipped line 1"),
        ("units row", "Skipped line 2"),
        ("blank rows", "blank lines 10, 11, 12"),
        ("repeated header", "line 10, as a repeat"),
        ("totals", "line 26, as a row of totals"),
        ("footnote", "line 27, as footnotes"),
        ("spacers", "3 columns with no name"),
        ("no header", "no header"),
        ("cp1252", "cp1252"),
        ("question mark", "'?' was read as a missing value"),
        ("pandas index", "only numbers the rows"),
        ("clean", "days since 1970"),
        ("semicolons and decimal commas", "decimal mark"),
    ],
)
def test_nothing_is_skipped_or_retyped_silently(name, said, read):
    assert said in " ".join(read(VARIANTS[name]).notes)


def test_parquet_and_its_parts(tmp_path):
    FRAME.cast({"city": pl.Categorical}).write_parquet(tmp_path / "whole.bin")
    assert_expected(read_dataset(tmp_path / "whole.bin"))
    (parts := tmp_path / "parts [1]").mkdir()
    FRAME[10:, ::-1].write_parquet(parts / "b.parquet")
    FRAME[:10].write_parquet(parts / "a.parquet")
    (parts / "_SUCCESS").touch()
    assert_expected(read_dataset(parts))
    FRAME.drop("ok").write_parquet(parts / "c.parquet")
    with pytest.raises(RiskcertError, match=r"c\.parquet.*'ok'"):
        read_dataset(parts)


@pytest.mark.parametrize("kept_in_files", [[], ["year", "site"]])
def test_parquet_partitioned_by_name_and_value(tmp_path, kept_in_files):
    sites = {"New%20York": "New York", "__HIVE_DEFAULT_PARTITION__": None}
    pieces = []
    for year in (2023, 2024):
        for folder, site in sites.items():
            seen = dt.datetime(year, 3, 1, 7, 11, 13)
            pieces.append(FRAME[:6].with_columns(seen=seen, year=year, site=pl.lit(site, pl.String)))
            (path := tmp_path / "parts" / f"year={year}" / f"site={folder}").mkdir(parents=True)
            pieces[-1].select(*NAMES, *kept_in_files).write_parquet(path / "0.parquet")
    (tmp_path / "parts" / "year=2023" / "year=loop").symlink_to(tmp_path / "parts" / "year=2023")
    pl.concat(pieces).write_csv(tmp_path / "whole.csv")
    whole, parts = read_dataset(tmp_path / "whole.csv"), read_dataset(tmp_path / "parts")
    on_disk = ParquetRows(tmp_path / "parts", "label")
    assert parts.X.equals(whole.X) and parts.X.schema == whole.X.schema
    assert on_disk.take(np.arange(24)).equals(whole.X) and on_disk.take(np.arange(1)).schema == whole.X.schema
    assert parts.y.tolist() == on_disk.targets().tolist() == whole.y.tolist()
    assert ParquetRows(tmp_path / "parts", "year").targets().tolist() == [2023] * 12 + [2024] * 12
    assert any("names of the subfolders" in note for note in parts.notes) == (not kept_in_files)


def test_a_workbook_says_which_sheet_it_used(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write("A1", "About this file")
        FRAME.write_excel(book, "Data", position="B3")
        FRAME.head(3).write_excel(book, "Few")
    dataset = read_dataset(path)
    assert_expected(dataset)
    assert "sheet 'Data' of 3" in dataset.notes[0]
    few = read_dataset(path, ReadOptions(sheet="few"))
    assert len(few.y) == len(read_like(path, few.reading, labelled=True).y) == 3
    with pytest.raises(RiskcertError, match=r"no sheet 'x'.*'Data'"):
        read_dataset(path, ReadOptions(sheet="x"))


def test_floats_survive_every_format_bit_for_bit(tmp_path):
    values = np.random.default_rng(0).normal(size=30) * 10.0 ** np.arange(-15, 15)
    values = np.array([float(f"{value:.15g}") for value in values] + [-0.0])  # xlsxwriter keeps 16 digits
    frame = pl.DataFrame({"x": values, "y": np.arange(31) % 2})
    for write in (frame.write_csv, frame.write_parquet, frame.write_ndjson, frame.write_excel):
        write(tmp_path / "data.xlsx")
        assert read_dataset(tmp_path / "data.xlsx").X["x"].to_numpy().tobytes() == (values + 0.0).tobytes()


def test_the_record_holds_no_values_and_no_path(read, tmp_path):
    record = json.dumps(read(CSV).reading)
    assert "Oslo" not in record and tmp_path.name not in record and "size" in record


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("0,1,2\n0.5,1.5,1\n2.5,3.5,0\n", ["0", "1"], 2),
        ("400.5,401.5,class\n0.1,0.2,a\n0.3,0.4,b\n", ["400.5", "401.5"], 2),
        ("1,2,3\n4,1,6\n7,8,1\n", ["col0", "col1"], 3),
        ("?,?,a\n" + "1,2,b\n3,4,a\n" * 5, ["col0", "col1"], 11),
        ("colour,fate\n" + "red,a\nblue,b\n" * 6, ["colour"], 12),
        ("red,a\nblue,b\n" * 6, ["col0"], 12),
        (",,a\n" + "1,2,b\n3,4,a\n" * 5, ["col0", "col1"], 11),
        ("name,1990,1995,2000\nu,5,6,9\nv,7,3,1\n", ["name", "1990", "1995"], 2),
        ("phone,y\n555 123 456,0\n555 222 111,1\n", ["phone"], 2),
        ("*,^a$,y\n1,2,0\n3,4,1\n", ["_*", "_^a$"], 2),
        ("x^2,y\n1,0\n4,1\n", ["x^2"], 2),
        ("a,a,y\n1,2,0\n3,4,1\n", ["a", "a_2"], 2),
        ('"a" "y"\n"1" 0.5 0\n"2" 0.7 1\n', ["a"], 2),
        ("# a b y\n1 2 0\n3 4 1\n", ["a", "b"], 2),
    ],
)
def test_headers(text, names, rows, read):
    X = read(text).X
    assert (X.columns, X.height) == (names, rows)


def test_quotes(read):
    assert read('t,y\n"a, ""b""\r\nc",0\nd,1\n').X["t"].to_list() == ['a, "b"\nc', "d"]
    assert read('t,y\n5" disk,0\n3" disk,1\n').X["t"].to_list() == ['5" disk', '3" disk']
    assert read('t\ty\n"Great film\t0\nso "so\t1\nfine\t1\n').y.tolist() == [0, 1, 1]
    unclosed = 't,y\na,0\n"b,1\nc,0\n'
    with pytest.raises(RiskcertError, match=r"line 3.*--no-quotes"):
        read(unclosed)
    assert read(unclosed, no_quotes=True).X["t"].to_list() == ["a", '"b', "c"]


@pytest.mark.parametrize("bad", ["1,0", "1,2,3,0"])
def test_a_ragged_row_is_named_by_its_line(bad, read):
    text = f't,b,y\n"two\nlines",2,0\nu,4,1\n{bad}\nv,6,1\n'
    with pytest.raises(RiskcertError, match=r"Line 5 has . fields, not 3.*--skip-lines 5"):
        read(text)
    dataset = read(text, skip_lines=[5])
    assert dataset.X["b"].to_list() == [2, 4, 6] and "left out line 5" in dataset.notes[0]


def test_another_script_needs_its_encoding(read):
    data = "город,y\nМосква,0\nКиев,1\n".encode("cp1251")
    with pytest.raises(RiskcertError, match="--encoding"):
        read(data)
    assert read(data, encoding="cp1251").X["город"].to_list() == ["Москва", "Киев"]


@pytest.mark.parametrize("word", ["✓", "→", "😀", "½", "±", "猫"])
def test_utf_8_is_never_taken_for_another_encoding(word, read):
    assert read("a,y\n" + f"{word},0\n" * 9).X["a"][0] == word


def test_nested_json(read):
    text = '{"a": {"b": 1}, "tags": [1], "y": 0}\n{"a": {"b": 2}, "y": 1}\n'
    with pytest.raises(RiskcertError, match="--drop tags"):
        read(text)
    assert read(text, drop=["tags"]).X.to_dict(as_series=False) == {"a.b": [1, 2]}
    with pytest.raises(RiskcertError, match="Line 2 is not valid JSON"):
        read('{"a": 1, "y": 0}\n{"a": 1, \n')
    with pytest.raises(RiskcertError, match="'a' appears twice"):
        read('{"a": 1, "a": 2, "y": 0}\n')
