"""Columns beside the features, features named outright, and features that hold labels."""

import json

import numpy as np
import pytest

from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, read_dataset, read_like, reading_for_columns

TABLE = "sex,age,seen,old,score,y\nF,30,2024-01-31,cat.,0.5,cat\n?,40,2024-02-01,dog,,dog\nM,50,2024-02-02,cat,1,eel\n"


def lists(side):
    return {name: [None if cell != cell else cell for cell in values.tolist()] for name, values in side.items()}


def test_side_columns_come_back_whole_and_keep_their_role(read, save):
    dataset = read(TABLE, side=["SEX", "1", "seen", "score"], drop=["score"], classes=["cat", "dog"])
    expected = {"SEX": ["F", None], "1": [30, 40], "seen": ["2024-01-31", "2024-02-01"], "score": [0.5, None]}
    assert lists(dataset.side) == expected and dataset.side["1"].dtype == np.int64
    assert dataset.X.columns == ["sex", "age", "seen", "old"]
    reversed_columns = save("\n".join(",".join(line.split(",")[::-1]) for line in TABLE.splitlines()), "other.csv")
    reading = json.loads(json.dumps(dataset.reading))
    assert lists(read_like(reversed_columns, reading, labelled=True).side) == expected
    assert read_like(reversed_columns, reading, labelled=False).side == {}
    assert lists(read_like(reversed_columns, reading, ReadOptions(side=["y"]), labelled=False).side) == {
        "y": ["cat", "dog", "eel"]
    }
    with pytest.raises(RiskcertError, match="lacks the column 'score'"):
        read_like(save(TABLE.replace("score", "other"), "lacking.csv"), reading, labelled=True)


def test_named_features_come_in_their_order_and_the_rest_is_not_read(read, save):
    text = "a,bad,b,y\n1,inf,2,0\n3,1,4,1\n"
    dataset = read(text, features=["B", "a"])
    assert dataset.X.rows() == read_like(save(text), dataset.reading, labelled=True).X.rows() == [(2, 1), (4, 3)]
    with pytest.raises(RiskcertError, match="'y' is an input of the model, and also"):
        read(text, features=["y"], target="y")


def test_a_feature_of_labels_is_read_as_the_target_is(read, save):
    dataset = read(TABLE, features=["old"], label_features=["old"], label_map=[("cat.", "cat")])
    again = read_like(save(TABLE), dataset.reading, labelled=True)
    assert dataset.X["old"].to_list() == again.X["old"].to_list() == ["cat", "dog", "cat"]
    assert read("p,y\n1,1\n2,many\n", features=["p"], label_features=["p"]).X["p"].to_list() == ["1", "2"]
    for failure in ("", "timeout"):
        assert read(f"p,y\n1,1\n{failure},0\n", features=["p"], label_features=["p"]).X["p"].to_list() == [1, None]


def test_side_columns_for_a_model_fitted_from_python(save):
    reading = reading_for_columns([("age", "number")]) | {"side": ["sex"]}
    dataset = read_like(save("y,age,sex\n1,30,F\n0,40,M\n"), reading, labelled=True)
    assert dataset.y.tolist() == [1, 0] and lists(dataset.side) == {"sex": ["F", "M"]}


def test_side_arrays_of_an_npz(tmp_path):
    np.savez(path := tmp_path / "a.npz", X=np.eye(3), y=[0, 1, 2], site=["u", "v", "w"])
    dataset = read_dataset(path, ReadOptions(side=["site"], classes=["0", "2"]))
    assert lists(dataset.side) == lists(read_like(path, dataset.reading, labelled=True).side) == {"site": ["u", "w"]}
    with pytest.raises(RiskcertError, match="no column or array 'sex'"):
        read_dataset(path, ReadOptions(side=["sex"]))
