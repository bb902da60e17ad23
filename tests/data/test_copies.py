import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from riskcert.data.copies import feature_hashes, find_copies

RANDOM = np.random.default_rng(0)
REAL, Y = RANDOM.normal(size=(500, 3)), RANDOM.integers(2, size=500)


def distinct(X, y=None, groups=None):
    found = find_copies(X, None, y, groups)
    return None if found is None else found.max() + 1


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.float32,
        pd.DataFrame,
        lambda X: pl.from_numpy(X, orient="row"),
        scipy.sparse.csr_matrix,
        lambda X: X.astype(str).astype(object),
        lambda X: np.repeat(X.view(np.uint8), 3, axis=1).reshape(-1, 8, 3, 3),
        lambda X: np.array([f"a review that goes on for a while: {row}" for row in X], dtype=object),
    ],
)
def test_copies_are_found_in_any_container(form):
    assert distinct(form(REAL), Y) is None
    rows = np.r_[np.arange(500), RANDOM.integers(500, size=300)]
    found = find_copies(form(REAL[rows]), None, Y[rows], None)
    assert found.max() == 499
    assert (found == found[rows]).all()


def test_a_hash_depends_on_its_row_alone():
    frame = pd.DataFrame({"a": [0.0, np.nan, -0.0, np.nan], "b": ["x", None, "x", None]})
    hashes = feature_hashes(frame)
    assert hashes[0] == hashes[2] != hashes[1] == hashes[3]
    assert feature_hashes(frame[2:]).tolist() == hashes[2:].tolist()
    assert len(set(feature_hashes(np.eye(64)))) == 64


@pytest.mark.parametrize("rows", [30, 300, 5000])
@pytest.mark.parametrize(("columns", "levels"), [(1, 60), (3, 2), (4, 5), (2, 100), (12, 2)])
def test_chance_explains_repeats_among_few_discrete_columns(rows, columns, levels):
    generator = np.random.default_rng(rows + columns)
    X = generator.integers(levels, size=(rows, columns))
    assert distinct(X, generator.integers(2, size=rows)) is None
    assert distinct((X - X.mean(axis=0)) / X.std(axis=0)) is None


def test_related_and_nested_columns_repeat_by_chance():
    trait = RANDOM.normal(size=(2000, 1))
    assert distinct((trait + RANDOM.normal(0, 0.7, (2000, 7))).round().clip(-2, 2)) is None
    subject = np.repeat(np.arange(57), 30)
    assert distinct(np.c_[subject, subject // 4, subject // 16]) is None
    assert distinct(RANDOM.normal(size=(3000, 1)).round(2)) is None


@pytest.mark.parametrize(
    "X", [REAL, REAL[:, :1], RANDOM.integers(2, size=(500, 12)), RANDOM.integers(99, size=(500, 4))]
)
def test_chance_does_not_explain_a_copied_file_or_class(X):
    rare = (np.arange(500) < 40).astype(int)
    for rows in (np.tile(np.arange(500), 4), np.r_[np.arange(500), np.tile(np.arange(40), 5)]):
        assert distinct(X[rows], rare[rows]) == len(np.unique(X, axis=0))
    resampled = np.r_[np.arange(500), RANDOM.integers(40, size=420)]
    assert distinct(X[resampled], rare[resampled]) == len(np.unique(X, axis=0))


def test_copies_inside_one_group_are_one_unit_already():
    rows = np.repeat(np.arange(500), 3)
    assert distinct(REAL[rows], groups=rows) is None
    assert distinct(REAL[rows], groups=np.arange(1500) // 2) == 500


def test_short_texts_are_no_categories():
    words = np.array([f"w{number}" for number in range(300)], dtype=object)
    phrases = words[:200] + " to " + words[100:]
    assert distinct(phrases[np.r_[np.arange(200), RANDOM.integers(200, size=300)]], Y) == 200
    assert distinct(np.repeat(words, 4), np.repeat(Y[:300], 4)) == 300
    assert distinct(RANDOM.choice(words, 500), Y) is None


def test_copies_may_differ_in_their_labels():
    assert distinct(np.r_[REAL, REAL], np.r_[Y, 1 - Y]) == 500


@pytest.mark.parametrize(("rows", "digits"), [(200, 3), (1000, 4), (5000, 5)])
def test_one_rounded_measurement_repeats_by_chance_but_not_when_copied(rows, digits):
    X = np.random.default_rng(0).normal(size=(rows, 1)).round(digits)
    assert len(np.unique(X)) < rows and find_copies(X, None, None, None) is None
    assert find_copies(np.vstack([X, X[: rows // 2]]), None, None, None) is not None


@pytest.mark.parametrize("blank", [0.0, np.nan])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_one_or_two_amounts_are_often_zero_or_missing(blank, width):
    X = np.where(Y[:, None], REAL[:, :width], blank)
    assert distinct(X, Y) == (None if width < 3 else Y.sum() + 1)
    assert distinct(np.r_[X, X[:100]]) == Y.sum() + 1
