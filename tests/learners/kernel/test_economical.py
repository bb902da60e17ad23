import numpy as np
import polars as pl
import pytest

from riskcert import BlendLearner, TableEncoder
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows, take
from riskcert.data.task import Task
from riskcert.errors import ArchiveError
from riskcert.learners.kernel import prior, ridge
from riskcert.learners.kernel.category_ranks import category_ranks, gains_of_indicators, ranked
from riskcert.protocol.learner import Setup

GENERATOR = np.random.default_rng(0)
NUMBERS, TOWNS = GENERATOR.uniform(-1, 1, (2500, 2)), GENERATOR.integers(12, size=2500)
X = pl.DataFrame({"a": NUMBERS[:, 0], "b": NUMBERS[:, 1], "town": [f"town {town}" for town in TOWNS]})
STEPS = np.floor(NUMBERS[:, 0] * 4) % 2 + TOWNS % 3
LEARNER = BlendLearner(kernel="rbf", gamma=3.0, max_centres=200)


@pytest.fixture(autouse=True)
def few_rows_count_as_many(monkeypatch):
    monkeypatch.setattr(prior, "_FEW_ROWS", 1000)
    monkeypatch.setattr(ridge, "_TUNING_ROWS", 100)
    monkeypatch.setattr(ridge, "_FEW_CENTRES", 60)


def fitted(X, y):
    """The model of the first 1,500 rows, which is checked to restore, and a function that restores from arrays."""
    at = np.arange(1500)
    rows = Rows(take(X, at), y[at], at, at.astype(np.uint64))
    setup = Setup(Task(Layout.of(X)), 0, 1000, rows, rows.take(at[:0]))
    predictor = LEARNER.start(setup)

    def restore(arrays):
        return LEARNER.restore(setup, rows.take(at[:0]), {}, arrays)

    np.testing.assert_array_equal(restore(predictor.arrays()).fingerprint(X), predictor.fingerprint(X))
    np.testing.assert_array_equal(predictor.fingerprint(X[-1:]), predictor.fingerprint(X)[-1:])
    return predictor, restore


def test_categories_are_ranked_about_the_mean_where_an_unseen_one_lies():
    table = pl.DataFrame({"size": [5.0] * 4, "id": list("wxyz"), "level": ["low", "low", "mid", "top"]})
    encoder = TableEncoder(max_categories=3).fit(table)  # it keeps no value of the identifier
    ranks = category_ranks(encoder.transform(table), np.array([[0.0], [0], [4], [8]]), encoder)
    new = pl.DataFrame({"size": [7.0] * 4, "id": list("wxyz"), "level": ["low", "unseen", "mid", "top"]})
    assert ranked(encoder.transform(new), ranks).tolist() == [[7, -1], [7, 0], [7, 1], [7, 2]]
    assert gains_of_indicators(np.array([5.0, 6.0]), ranks).tolist() == [5, 2, 2, 2]
    assert category_ranks(encoder.transform(table), np.eye(4), encoder) is None  # four classes would save no column


@pytest.mark.parametrize("many", [1000, 20_000], ids=["held-out rows", "cross-validation"])
def test_boosting_on_ranks_learns_steps_without_a_kernel(many, monkeypatch):
    monkeypatch.setattr(prior, "_MANY_ROWS", many)
    monkeypatch.setattr(ridge, "_GAIN_OF_MORE_CENTRES", -np.inf)
    predictor, restore = fitted(X, STEPS)
    [(name, ranks)] = [item for item in predictor.arrays().items() if item[0].endswith("ranks")]
    assert ranks.shape == (12, 1) and not predictor.base.expansions
    assert np.abs(predictor.outputs(X).prediction - STEPS)[1500:].mean() < 0.1
    assert "order of the categories" in predictor.derived_from_rows()[-1]
    for damaged in (np.ones((15, 1)), ranks[:, :0], ranks * np.nan, np.eye(12)):
        with pytest.raises(ArchiveError, match="damaged"):
            restore(predictor.arrays() | {name: damaged})


def test_the_forest_learns_pairs_of_categories_that_ranks_would_hide():
    jobs = np.random.default_rng(1).integers(8, size=2500)
    table, y = X.with_columns(job=pl.Series(jobs).cast(pl.String)), (TOWNS + jobs) % 2 * 1.0
    predictor = fitted(table, y)[0]
    assert predictor.base.terms[0].ranks is None and predictor.base.terms[0].weight > 0.5
    assert np.abs(predictor.outputs(table).prediction - y)[1500:].mean() < 0.1


def test_the_kernel_stays_small_only_where_more_centres_would_not_help():
    noisy = NUMBERS.sum(axis=1) + np.random.default_rng(1).normal(0, 0.5, 2500)
    for y, centres in ((noisy, 60), (np.sin(5 * NUMBERS.sum(axis=1)), 200)):
        assert [len(part.centres) for part in fitted(NUMBERS, y)[0].base.expansions] == [centres]
