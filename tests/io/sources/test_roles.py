"""Targets, classes and groups, and reading a second file as the first was read."""

import argparse
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from riskcert.cli.flags import add_flags
from riskcert.cli.reading import FIRST_READING_FLAGS, read_options
from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, check_labels, read_like, reading_for_columns

TRAIN = "id,who,code,size,kind\n1,ann,x1,0.5,cat\n2,ann,07,1.5,dog\n3,bob,x1,2.5,eel\n"
TASK = {"drop": ["ID"], "group": "who", "classes": ["cat", "dog"]}


@pytest.fixture
def like(read, save):
    def like(text, reading=None, *, labelled, **options):
        reading = json.loads(json.dumps(reading or read(TRAIN, **TASK).reading))
        return read_like(save(text, "other.csv"), reading, ReadOptions(**options), labelled=labelled)

    return like


def test_roles(read):
    dataset = read(TRAIN, **TASK)
    assert dataset.X.rows() == [("x1", 0.5), ("07", 1.5)]
    assert (dataset.y.tolist(), dataset.groups.tolist()) == (["cat", "dog"], ["ann", "ann"])
    assert "Kept the 2 of 3 rows" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("header", "target", "first"),
    [("a,b,c", None, 3), ("Class,b,c", None, 1), ("x,y,z", None, 3), ("a,b,c", "0", 1), ("a,b,c", "-2", 2)],
)
def test_target(header, target, first, read):
    assert read(f"{header}\n1,2,3\n4,5,6\n", target=target).y[0] == first


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TRAIN, {"target": "knid"}, "Did you mean 'kind'"),
        (TRAIN, {"target": "9"}, "from 0 to 4"),
        (TRAIN, {"target": "id", "drop": ["id"]}, "both the target"),
        (TRAIN, {"classes": ["cat", "cow"]}, "No row has the label 'cow'"),
        ("a,y\n1,0\n\n2,?\n3,1\n", {}, r"missing \('\?'\) on line 4"),
        ("a,y\n", {}, "no rows"),
        ("", {}, "empty"),
        ("<!DOCTYPE html><html>", {}, "failed download"),
    ],
)
def test_mistakes(text, options, message, read):
    with pytest.raises(RiskcertError, match=message):
        read(text, **options)


def test_another_order_and_dialect(like):
    dataset = like(" KIND ;extra;Size;code;who\ndog;1;1,5;07;eve\neel;2;2,5;10;eve\n", labelled=True)
    assert dataset.X.to_dict(as_series=False) == {"code": ["07"], "size": [1.5]}
    assert dataset.groups.tolist() == ["eve"] and "Ignored 'extra'" in dataset.notes[0]


@pytest.mark.parametrize("text", ["size,code\n1.5,10\n", "10,1.5\n", "4,eve,10,1.5\n", "4,eve,10,1.5,eel\n"])
def test_predicting_needs_only_the_features_and_keeps_every_row(text, like):
    dataset = like(text, labelled=False)
    assert dataset.X.rows() == [("10", 1.5)] and dataset.y is None


@pytest.mark.parametrize(
    ("text", "labelled", "message"),
    [
        ("code,sise\nx1,2\n", False, "lacks the column 'size'.*'sise'"),
        ("code,size,who\nx1,2,ann\n", True, "lacks the target column 'kind'"),
        ("code,size\nx1,big\n", False, "'big' on line 2, where numbers"),
        ("code,size\nx1,2024-01-31\n", False, "held plain numbers"),
        ("1,2,3,4,5,6,7\n", False, "7 columns"),
        ("code,size,who,kind\nx1,2,ann,cat.\n", True, "full stop.*--label-map cat. cat"),
    ],
)
def test_another_file_that_does_not_fit(text, labelled, message, like):
    with pytest.raises(RiskcertError, match=message):
        like(text, labelled=labelled)


def test_the_training_file_settles_what_one_row_cannot(read, like):
    reading = read("d;a;y\n31/01/1970;0,5;0\n01/01/1970;1,5;1\n").reading
    assert like("d;a\n02/01/1970;1.250\n", reading, labelled=False).X.rows() == [(1, 1250)]
    with pytest.raises(RiskcertError, match="--date-format serial"):
        like("d,a\n25570,1\n", reading, labelled=False)
    assert like("d,a\n25570,1\n", reading, labelled=False, date_format="serial").X.rows() == [(1, 1)]


def test_flags_are_reused_for_the_same_file_only(read, like):
    text = "a,y\n1,0\nbroken\n2,1\n"
    reading = read(text, skip_lines=[3]).reading
    assert like(text, reading, labelled=True).y.tolist() == [0, 1]
    assert like("a,y\n1,0\n3,0\n2,1\n", reading, labelled=True).y.tolist() == [0, 0, 1]


def test_a_model_fitted_on_a_frame(like):
    reading = reading_for_columns([("size", "number"), ("code", "text")])
    dataset = like("fate,code,size\na,?,1\nb,7,?\n", reading, labelled=True)
    assert dataset.X.rows() == [(1, "?"), (None, "7")] and dataset.y.tolist() == ["a", "b"]
    assert like(TRAIN, reading, labelled=True, target="who").y[0] == "ann"
    assert like("1,x,5\n2,z,6\n", reading, labelled=True).y.tolist() == [5, 6]


def test_a_model_fitted_on_an_array(like):
    reading = reading_for_columns(None, shape=(2,))
    dataset = like("a,b,c\n1,2,3\n4,?,6\n", reading, labelled=True, target="a")
    np.testing.assert_array_equal(dataset.X, [[2, 3], [np.nan, 6]])
    assert dataset.y.tolist() == [1, 4]
    for text in ("a,b\n1,2\n", "a,b,y\n1,2,3\n"):
        assert like(text, reading, labelled=False).X.tolist() == [[1, 2]]


def test_whole_floats_match_text_categories(read, tmp_path):
    pl.DataFrame({"a": [1.0, None]}).write_parquet(tmp_path / "a.parquet")
    reading = read("a,y\n1,0\n2,1\n", text=["a"]).reading
    assert read_like(tmp_path / "a.parquet", reading, labelled=False).X["a"].to_list() == ["1", None]


@pytest.mark.parametrize(
    "change",
    [{"kind": "x"}, {"columns": [1]}, {"shape": [-1]}, {"dialect": {"flags": {"drop": []}}}, {"label_map": [["a"]]}],
)
def test_a_damaged_record_is_refused(change, read, like):
    with pytest.raises(RiskcertError, match="record"):
        like(TRAIN, read(TRAIN).reading | change, labelled=True)


@pytest.mark.parametrize(
    ("y", "classes", "mapped"),
    [
        ([1.0, 0.0], [0, 1], [1, 0]),
        (["1", "0.0"], [0, 1], [1, 0]),
        ([1, 2], ["1", "2", "many"], ["1", "2"]),
        ([1, 0], [False, True], [True, False]),
        (["1.10"], ["1.10", "1.1"], ["1.10"]),
    ],
)
def test_labels_are_mapped_to_the_models(y, classes, mapped):
    result = check_labels(np.array(y), np.array(classes))
    assert result.tolist() == mapped and result.dtype == np.array(classes).dtype


def test_unknown_labels():
    with pytest.raises(RiskcertError, match=r"1 of 2 rows.*'YES'.*letter case.*--label-map YES yes"):
        check_labels(np.array(["YES", "no"]), ["no", "yes"])


def test_flags_become_options():
    parser = argparse.ArgumentParser()
    add_flags(parser, *FIRST_READING_FLAGS)
    assert read_options(parser.parse_args([])) == ReadOptions()
    arguments = parser.parse_args(
        ["--target", "-1", "--drop", "a", "b", "--drop", "c", "--header", "2", "--label-map", "<=5.", "<=5"]
    )
    expected = ReadOptions(target="-1", drop=("a", "b", "c"), header=2, label_map=(("<=5.", "<=5"),))
    assert read_options(arguments) == expected
    assert "%d/%m/%Y" in parser.format_help()


def test_flags_load_nothing_heavy():
    code = "import sys, riskcert.cli.reading; sys.exit(bool({'numpy', 'polars'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
