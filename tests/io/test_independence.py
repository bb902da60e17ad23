import numpy as np
import polars as pl
import pytest

from riskcert.io.independence import independence_warnings
from riskcert.io.sources import Dataset, ReadOptions, read_dataset

N = 400
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, N)
X = pl.DataFrame({name: RNG.normal(size=N) + 5 * Y for name in "abc"})


def warned(X, y=Y, **fields):
    return " ".join(independence_warnings(Dataset(X, y, **fields)))


def test_quiet_on_independent_rows_however_sorted():
    for order in (np.arange(N), np.argsort(Y, kind="stable"), np.argsort(X["a"].to_numpy())):
        assert warned(X[order], Y[order]) == warned(X.to_numpy()[order], Y[order]) == ""
    assert warned(X.sort("a").drop("a"), np.sort(X["a"].to_numpy())) == ""


def test_copies():
    rows = RNG.permutation(np.r_[np.arange(N), np.arange(100)])
    assert "100 of 500 rows" in warned(X[rows], Y[rows])
    assert "100 of 500 rows" in warned(RNG.integers(0, 256, (N, 4, 4), dtype=np.uint8)[rows], Y[rows])
    assert warned(X[rows], Y[rows], groups=rows) == ""


def test_a_few_categories_repeat_by_chance():
    assert warned(pl.DataFrame({name: RNG.choice(["u", "v"], N) for name in "abc"})) == ""


@pytest.mark.parametrize(
    ("name", "values", "remedy"),
    [
        ("n", np.arange(N) + 1.0, "--drop n"),
        ("orderId", RNG.permutation(N) * 17.0, "--drop orderId"),
        ("ref", [f"A-{at}" for at in range(N)], "--drop ref"),
        ("patient no", RNG.integers(0, 30, N) * 1.0, "--group 'patient no'"),
        ("timestamp", np.sort(RNG.random(N)), "time order"),
        ("salary", RNG.integers(0, 10**6, N) * 1.0, None),
        ("review", [f"film {at} was good" for at in range(N)], None),
        ("acid", RNG.integers(0, 30, N) * 1.0, None),
        ("timestamp", RNG.random(N), None),
    ],
)
def test_columns(name, values, remedy):
    text = warned(X.with_columns(pl.Series(name, values)))
    assert remedy in text if remedy else text == ""


def test_dates_in_order_are_no_identifier():
    frame = X.with_columns(when=np.arange(N) + 19_000.0)
    text = warned(frame, reading={"columns": [{"name": "when", "dates": "year-first"}]})
    assert "time order" in text and "identifier" not in text


def test_a_series_with_no_time_column():
    assert "Neighbouring rows" in warned(pl.DataFrame({name: RNG.normal(size=N).cumsum() for name in "abc"}))


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("spambase", {}, "391 of 4,601"),
        ("infrared", {"target": "aveOralF"}, "--drop SubjectID"),
        ("parkinson", {"target": "motor_UPDRS"}, "--group 'subject#'"),
        ("parkinson", {"target": "motor_UPDRS", "drop": ["subject#"]}, "Neighbouring rows"),
        ("parkinson", {"target": "motor_UPDRS", "group": "subject#"}, None),
        ("airfoil", {}, "Neighbouring rows"),
        *((name, {}, None) for name in ("banknote", "mushroom", "adult", "powerplant")),
    ],
)
def test_real_data(name, options, said, real_data):
    warnings = independence_warnings(read_dataset(real_data / "uci" / f"{name}.csv", ReadOptions(**options)))
    assert [said in warning for warning in warnings] == ([True] if said else [])


def test_a_long_table_is_sampled_and_far_copies_still_show(monkeypatch):
    monkeypatch.setattr("riskcert.io.independence._MOST_ROWS", 500)
    X = pl.DataFrame({"a": np.tile(np.random.default_rng(0).normal(size=1000), 2)})
    [warning] = independence_warnings(Dataset(X, np.zeros(2000)))
    assert warning.startswith("About") and "repeat another row" in warning
    assert independence_warnings(Dataset(X, np.zeros(2000), reading={"features": ["a"]})) == []
