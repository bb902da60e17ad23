"""A trained model gives the same predictions by every route."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from riskcert import P2LRegressor, RiskcertError, TableEncoder, load, save, verify
from riskcert.cli.main import main

ROWS = 120
RANDOM = np.random.default_rng(0)
LEVEL = RANDOM.integers(3, size=ROWS)
TARGET = (10 * LEVEL + RANDOM.normal(size=ROWS)).round(3)
OTHER = RANDOM.normal(size=ROWS).round(2)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, cells, separator=","):
    lines = [separator.join(map(str, row)) for row in zip(OTHER, np.array(cells)[LEVEL], TARGET, strict=True)]
    Path(name).write_text("\n".join(["other,level,y", *lines]) + "\n")


def fit_by_command(flags=""):
    line = f"fit rows.csv --target y --learner tree --prior 0.5 --max-steps 0 --independent --out m.riskcert {flags}"
    assert main(line.split()) == 0
    return load("m.riskcert")


def fit_in_python(frame):
    model = P2LRegressor(make_pipeline(TableEncoder(), Ridge()), max_steps=0, prior_fraction=0.5)
    save(model.fit(frame[["other", "level"]], frame["y"]), "m.riskcert")
    return load("m.riskcert")


def by_command(name):
    assert main(f"predict m.riskcert {name} --out p.csv".split()) == 0
    return pl.read_csv("p.csv")["prediction"].to_numpy()


def assert_every_route_agrees(model, name="rows.csv", **options):
    expected, frame = by_command(name), pd.read_csv(name, **options)
    assert np.abs(expected - TARGET).mean() < 3  # so the column is truly used
    before, dicts = frame.copy(), frame.to_dict("records")
    for rows in (frame, pl.read_csv(name, infer_schema=False), dicts, frame.to_dict("list"), frame[["level", "other"]]):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-9)
    np.testing.assert_allclose([model.predict(row)[0] for row in dicts[:9]], expected[:9], atol=1e-9)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("cells", "separator", "flags"),
    [
        (["red", "?", "blue"], ", ", ""),
        (["café", "cafe\u0301s", "a\u00a0b"], ",", ""),
        (["0", "?", "2"], ", ", ""),
        (["0", "-999", "2"], ",", "--missing=-999"),
        (["$10", "$20", "$30"], ",", ""),
        (["0.1%", "0.2%", "0.3%"], ",", ""),
        (["13/01/2024", "14/01/2024", "15/01/2024"], ",", "--independent"),
        (["1", "2", "3"], ",", "--text level"),
    ],
)
def test_a_model_of_the_command_reads_frames_and_dicts_as_files(cells, separator, flags):
    write("rows.csv", cells, separator)
    assert_every_route_agrees(model := fit_by_command(flags))
    assert verify("m.riskcert", pd.read_csv("rows.csv")[["other", "level"]], TARGET).ok
    if "/" in cells[0]:
        same = [model.predict({"other": 0, "level": day}) for day in (cells[1], datetime.date(2024, 1, 14))]
        assert same[0] == same[1]


@pytest.mark.parametrize(
    ("cells", "separator", "options"),
    [
        (["red", "?", "blue"], ", ", {}),
        (["red", "red ", "blue"], ",", {}),
        (["red", "None", "blue"], ",", {}),
        (["EU", "NA", ""], ",", {"keep_default_na": False}),
        (["False", "", "True"], ",", {}),
        (["007", "07", "7"], ",", {"dtype": {"level": str}}),
    ],
)
def test_a_model_of_python_reads_files_as_its_frame_was(cells, separator, options):
    write("rows.csv", cells, separator)
    assert_every_route_agrees(fit_in_python(pd.read_csv("rows.csv", **options)), **options)
    assert main(["verify", "m.riskcert", "--data", "rows.csv", "--target", "y"]) == 0


def test_a_frame_of_a_file_with_no_header_is_matched_by_position():
    write("rows.csv", ["red", "green", "blue"], ", ")
    Path("rows.csv").write_text(Path("rows.csv").read_text().partition("\n")[2])
    assert fit_by_command("--target -1")
    for frame in (pd.read_csv("rows.csv", header=None), pl.read_csv("rows.csv", has_header=False)):
        np.testing.assert_array_equal(load("m.riskcert").predict(frame), by_command("rows.csv"))


def test_a_model_of_tidy_cells_tidies_new_ones():
    write("rows.csv", ["red", "green", "blue"])
    write("padded.csv", ["red", "green ", "blue"], ", ")
    assert_every_route_agrees(fit_in_python(pl.read_csv("rows.csv")), "padded.csv")


@pytest.mark.parametrize(
    ("cells", "words", "remedy"),
    [
        (["007", "008", "009"], "lost digits", {"dtype": {"level": str}}),
        (["a", "None", "b"], "keep_default_na", {"keep_default_na": False}),
    ],
)
def test_what_pandas_has_lost_is_refused_with_a_remedy_that_works(cells, words, remedy):
    write("rows.csv", cells)
    with pytest.raises(RiskcertError, match=words):
        (model := fit_by_command()).predict(pd.read_csv("rows.csv"))
    assert_every_route_agrees(model, **remedy)


def test_dicts_that_cannot_be_read_say_why():
    write("rows.csv", ["10%", "20%", "30%"])
    model = fit_by_command()
    for row, words in [
        ({"other": 1}, "no column 'level'"),
        ({"other": 1, "level": 0.2}, "percentages"),
        ({"other": "x", "level": "1%"}, "'x'"),
    ]:
        with pytest.raises(RiskcertError, match=words):
            model.predict(row)
    with pytest.raises(RiskcertError, match="knows no column by name"):
        P2LRegressor(Ridge(), max_steps=0).fit(OTHER[:, None], TARGET).predict({"other": 1})
