import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from riskcert import P2LClassifier, RiskcertError, certify, load, save
from riskcert.methods.seen_rows import SeenRows

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=800), "b": RANDOM.normal(size=800), "town": RANDOM.choice(["x", "y"], 800)})
Y = RANDOM.integers(2, size=800)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has memorised random labels, and its archive holds no rows."""
    path = tmp_path_factory.mktemp("seen") / "m.riskcert"
    save(P2LClassifier(KNeighborsClassifier(1), max_steps=0).fit(X[["a", "b"]][:400], Y[:400]), path, rows=False)
    return load(path)


@pytest.mark.parametrize("rows", [slice(400), slice(0, 400, 4), slice(320, 800)], ids=["all", "a quarter", "among new"])
def test_rows_of_its_own_file_are_refused_for_the_model_and_as_the_old_model(model, rows):
    with pytest.raises(RiskcertError, match="model has seen"):
        certify(model, X[rows], Y[rows])
    with pytest.raises(RiskcertError, match="model has seen"):
        certify(lambda rows: (rows["a"] > 0) * 1, X[rows], Y[rows], against=model)
    with pytest.raises(RiskcertError, match="model has seen"):
        certify(DecisionTreeClassifier().fit(X[["a", "b"]], Y), X[["a", "b"]][rows], surrogate=model)


def test_new_rows_are_certified(model):
    assert certify(model, X[400:], Y[400:]).certificate_.bound > 0.5


def test_one_unrelated_row_in_sixteen_matches():
    assert np.unpackbits(SeenRows.of(X).bits).mean() == pytest.approx(1 / 16, rel=0.1)


@pytest.mark.parametrize("kinds", [4, 100, 1_000, 30_000])
@pytest.mark.parametrize("skew", [0, 1.1])
def test_new_rows_of_a_discrete_table_pass_and_its_own_do_not_where_they_can_be_told(kinds, skew):
    random, weights = np.random.default_rng(kinds), 1 / np.arange(1, kinds + 1) ** skew
    for own, new in [(30, 3_000), (500, 20), (500, 500), (500, 3_000)] * 2:
        first, second = (random.choice(kinds, (size, 1), p=weights / weights.sum()) for size in (own, new))
        seen = SeenRows.of(first)
        assert seen.overlap(second) == seen.overlap(np.repeat(second[:20], 30, axis=0)) == 0
    assert (seen.overlap(first) > 0.9) == (kinds > 100)


def test_a_method_of_the_model_is_refused_as_the_model_is(model):
    rows, y = X[["a", "b"]][:400], Y[:400]
    with pytest.raises(RiskcertError, match="model has seen"):
        certify(model.predict_proba, rows, y)
    with pytest.raises(RiskcertError, match="model has seen"):
        certify(lambda batch: batch["a"] > 0, rows, y, against=model.predict)


@pytest.mark.parametrize("twice", [np.tile(np.arange(400), 2), np.tile(np.arange(400), 2)[1:]])
def test_a_file_that_was_written_out_twice_is_still_known(twice):
    rows = X[["a", "b"]]
    model = P2LClassifier(KNeighborsClassifier(1), max_steps=0).fit(rows.iloc[twice], Y[twice])
    with pytest.raises(RiskcertError, match="model has seen"):
        certify(model, rows[:400], Y[:400])
    assert certify(model, rows[400:], Y[400:]).certificate_.bound > 0.5
