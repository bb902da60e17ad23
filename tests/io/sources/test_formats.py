"""Formats of other tools, rows of totals, odd images, and Parquet read whole or out of core."""

import datetime as dt
import io
import json
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from riskcert.errors import RiskcertError
from riskcert.io import parquet_rows
from riskcert.io.parquet_rows import ParquetRows
from riskcert.io.sources import read_dataset, read_like

COLUMNS = {"size": [1.5, None, 3.0, 4.0], "town": ["Köln", "New York", None, "Köln"], "label": ["a", "b", "a", "b"]}
ARFF = """% A comment
@RELATION towns
  @attribute size real
@attribute 'town' {Köln, 'New York'}
@attribute label {a,b}
@data
1.5,Köln,a
?,'New York',b
3,?,a
4,Köln,b
"""


def arrow(write):
    write(pl.DataFrame(COLUMNS), buffer := io.BytesIO())
    return buffer.getvalue()


FORMATS = {
    "arff": ARFF,
    "feather": arrow(pl.DataFrame.write_ipc),
    "arrow stream": arrow(pl.DataFrame.write_ipc_stream),
    "json lists": json.dumps(COLUMNS, indent=2),
    "json wrapped": json.dumps({"count": 4, "data": pl.DataFrame(COLUMNS).to_dicts()}),
    **{f"json {way}": pd.DataFrame(COLUMNS).to_json(orient=way) for way in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_formats_give_the_same_table(name, read):
    dataset = read(FORMATS[name])
    assert dataset.X.to_dict(as_series=False) | {"label": dataset.y.tolist()} == COLUMNS


def test_a_lone_value_beside_json_columns(read):
    assert read('{"site": "u", "a": {"0": 1, "1": 2}, "y": {"0": 0, "1": 1}}').X.rows() == [("u", 1), ("u", 2)]


def test_libsvm(read, save):
    dataset = read("+1 1:0.5 3:2 # a comment\n-1 2:1\n")
    assert dataset.X.tolist() == [[0.5, 0, 2], [0, 1, 0]] and dataset.y.tolist() == [1, -1]
    for reading in (dataset.reading, read("a,b,c,y\n1,2,3,1\n4,5,6,-1\n").reading):
        assert np.array(read_like(save("1 2:7\n"), reading, labelled=True).X).tolist() == [[0, 7, 0]]
    with pytest.raises(RiskcertError, match="nearly all zeros"):
        read("1 99999:1\n" * 100)
    assert read("1 10:30\n2 11:45\n").kind == "table"


BODY = "".join(f"p{n},{n},{2 * n}\n" for n in range(1, 13))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (BODY + "Total,78,156\nAverage,6.5,13\n", 12),
        (BODY + "Mean:,6.5,13\nMin,1,2\nMax,12,24\n", 12),
        (BODY + "Razem,78,156\n", 12),
        (BODY + ",78,156\n", 12),
        (BODY + "North Total,78,156\nq,1,2\nSouth Total,1,2\nGrand Total,79,158\n", 13),
        (BODY + "Max,3,4\n", 13),
        (BODY + "Max,3,4\nTotal,81,160\n", 13),
        ("Average,1,1\n" + BODY + "Average,3,4\n", 14),
    ],
)
def test_rows_of_totals(text, rows, read):
    dataset = read("name,a,y\n" + text)
    assert len(dataset.y) == rows and ("Skipped" in " ".join(dataset.notes)) == (rows < text.count("\n"))


@pytest.fixture
def folder(tmp_path):
    def folder(images, name="images", **settings):
        for place, image in images.items():
            (path := tmp_path / name / place).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path, **settings)
        return tmp_path / name

    return folder


@pytest.mark.parametrize(("top", "seen"), [(4095, 255), (200, 200)])
def test_deep_images_that_use_few_bits(top, seen, folder):
    path = folder({"a/0.png": np.full((2, 2), top, np.uint16), "b/0.png": np.full((2, 2), top // 2, np.uint16)})
    dataset = read_dataset(path)
    assert dataset.X[:, 0, 0].tolist() == [seen, seen // 2] and "16-bit" in dataset.notes[0]
    assert read_like(path / "b", dataset.reading, labelled=False).X[0, 0, 0] == seen // 2
    first_rules = {key: value for key, value in dataset.reading.items() if key not in ("rules", "bits")}
    assert read_like(path, first_rules, labelled=True).X[0, 0, 0] == top >> 8


def test_tiffs_on_their_side_and_with_pages(folder):
    pixels = np.arange(0, 240, 40, np.uint8).reshape(2, 3)
    assert np.array_equal(read_dataset(folder({"a/0.tif": pixels}, tiffinfo={274: 6})).X[0], np.rot90(pixels, -1))
    pages = folder({"a/0.tif": pixels}, "pages", save_all=True, append_images=[Image.fromarray(pixels)])
    assert "first page or frame of 'a/0.tif'" in read_dataset(pages).notes[0]


def test_the_unicode_form_of_folder_names_changes_nothing(folder):
    for form in ("NFC", "NFD"):
        names = [unicodedata.normalize(form, name) for name in ("école", "ferme")]
        dataset = read_dataset(folder({f"{name}/0.png": np.ones((1, 1), np.uint8) for name in names}, form))
        assert dataset.y.tolist() == ["ferme", "école"]
    assert read_like(folder({}, "NFD"), dataset.reading | {"rules": 1}, labelled=True).y.tolist() == ["école", "ferme"]


def test_parquet_has_one_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_rows, "_WINDOW_ROWS", 2)
    for at, place in enumerate(["id=007/part-0", "id=100/more/1.parquet", "id=100/_temporary/2.parquet"]):
        (path := tmp_path / place).parent.mkdir(parents=True)
        columns = {"lasted": dt.timedelta(hours=30), "at": dt.time(6), " word ": [" a", "NA", "b"], "label": True}
        columns |= {
            "code": ["1", "2", f"00{at}"],
            "long": [1, 2, 2**60 + at],
            "__index_level_0__": np.arange(3) + 3 * at,
        }
        pl.select(**{name: pl.Series(v) if hasattr(v, "__len__") else v for name, v in columns.items()}).write_parquet(
            path
        )
    (tmp_path / "id=007" / "README.txt").touch()
    whole, on_disk = read_dataset(tmp_path), ParquetRows(tmp_path, "Label")
    assert whole.X.row(0) == (1.25, 0.25, "a", "1", "1", "007") and whole.X.height == 6
    for rows in (on_disk, ParquetRows.like(tmp_path, json.loads(json.dumps(on_disk.reading)))):
        assert rows.take(np.arange(6)).equals(whole.X) and rows.targets().tolist() == whole.y.tolist()
    for notes in (whole.notes, on_disk.notes):
        assert "Skipped 'id=007/README.txt', 'id=100/_temporary'" in " ".join(notes)
    with pytest.raises(RiskcertError, match="not the model's target"):
        ParquetRows.like(tmp_path, on_disk.reading, "code")


def test_out_of_core_rows_of_the_first_rules(tmp_path):
    (tmp_path / "id=007").mkdir()
    pl.DataFrame({"word": [" a", "NA"], "y": [0, 1]}).write_parquet(tmp_path / "id=007" / "0.parquet")
    kinds = [("word", "feature", "text"), ("id", "feature", "number"), ("y", "target", "number")]
    columns = [{"name": name, "role": role, "kind": kind} for name, role, kind in kinds]
    rows = ParquetRows.like(
        tmp_path, {"kind": "table", "dialect": {}, "classes": [], "label_map": [], "columns": columns}
    )
    assert rows.take(np.arange(2)).rows() == [(" a", 7), ("NA", 7)] and rows.targets().tolist() == [0, 1]
