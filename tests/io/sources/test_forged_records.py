"""A record comes from whoever made the archive. It may neither carry the answers nor change the target unseen."""

import hashlib

import numpy as np
import pytest

from riskcert.data.layout import Layout
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, check_reading_size, read_like, reading_for_columns
from riskcert.report.scope import scope_sentences

HEADER, BODY = "size,easy,diagnosis\n", "1.5,1,0\n2.5,1,1\n3.5,0,0\n"
MANY = [f"id{n}" for n in range(101)]


def scope(reading):
    return " ".join(scope_sentences(Task(Layout.of(np.eye(2))), reading))


def swapped(reading):
    size, easy, diagnosis = reading["columns"]
    return reading | {"columns": [size, diagnosis, easy], "header": False}


@pytest.mark.parametrize(
    "change",
    [
        {"missing_text": MANY[:21]},
        {"missing": MANY[:21]},
        {"missing": ["x" * 41]},
        {"classes": MANY},
        {"label_map": [[name, "1"] for name in MANY[:51]]},
        {"dialect": {"flags": {"skip_lines": list(range(21))}}},
        {"dialect": {"flags": {"date_format": "%d" * 21}}},
        {"columns": [{"name": "a", "role": "feature", "kind": "number", "unit": "u" * 41}]},
    ],
)
def test_a_long_list_or_text_fails(change, read):
    reading = read(HEADER + BODY).reading
    check_reading_size(reading)
    with pytest.raises(RiskcertError, match="the limit is"):
        check_reading_size(reading | change)


def test_a_long_list_still_predicts(read, save):
    reading = read(HEADER + BODY, missing=MANY).reading
    assert read_like(save(HEADER + BODY), reading, labelled=False).X.height == 3


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"missing_text": MANY[:20]}, "'id19'"),
        ({"missing_text": ["NA"]}, "'NA'"),
        ({"classes": MANY[:100]}, "'id99'"),
        ({"dialect": {"flags": {"date_format": "%d.%m", "no_quotes": True}}}, "'--date-format %d.%m', '--no-quotes'"),
        ({"dialect": {"sheet": "Easy rows"}}, "'Easy rows'"),
        ({"columns": [{"name": "w", "role": "feature", "kind": "number", "unit": "kg"}]}, "('w', 'kg')"),
        ({"side": {"sex": "text"}}, "'sex'"),
    ],
)
def test_all_but_the_defaults_is_stated(change, said):
    reading = reading_for_columns([("a", "text")])
    assert scope(reading) == "" and said in scope(reading | change)


def test_a_file_with_a_header_is_matched_by_name(read, save):
    forged = swapped(read(HEADER + BODY).reading)
    assert read_like(save(HEADER + BODY), forged, labelled=True).y.tolist() == [0, 1, 0]


@pytest.mark.parametrize("flags", [{"skip_rows": 1}, {"skip_lines": [1]}, {"header": "none", "skip_rows": 1}])
def test_recorded_flags_cannot_hide_the_header(flags, read, save):
    dialect = {"flags": flags, "sha256": hashlib.sha256((HEADER + BODY).encode()).hexdigest()}
    with pytest.raises(RiskcertError, match="hide its header"):
        read_like(save(HEADER + BODY), swapped(read(HEADER + BODY).reading) | {"dialect": dialect}, labelled=True)


def test_the_target_that_is_asked_for_is_enforced(read, save):
    path = save(HEADER + BODY, "named.csv")
    for reading in (read(HEADER + BODY, target="easy").reading, read(BODY, target="1").reading):
        assert read_like(path, reading, ReadOptions(target="EASY"), labelled=True).y.tolist() == [1, 1, 0]
        with pytest.raises(RiskcertError, match="'diagnosis' is not the model's target, which is 'easy'"):
            read_like(path, reading, ReadOptions(target="diagnosis"), labelled=True)
    assert "'col2'. In a file without a header, that is the column at position 1" in scope(swapped(read(BODY).reading))
