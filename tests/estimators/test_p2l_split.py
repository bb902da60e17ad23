"""The split that follows the learning curve: what it may see, what it chooses, and that any data get one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from models import Nearest, blobs, line
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from soundness import assert_round_trip, sample_of

from riskcert import P2LClassifier, P2LRegressor, bounds
from riskcert.data.inputs import task_of
from riskcert.io.archive.old_formats import FORMAT_1
from riskcert.methods.pick_to_learn import forecast
from riskcert.methods.pick_to_learn.split import Advice, settle_split
from riskcert.methods.sample import Sample
from riskcert.protocol.evidence import Forecast


def islands(rows=600, seed=0):
    """Many small clusters with their own labels, so that the error falls steeply."""
    generator = np.random.default_rng(seed)
    centres, at = generator.normal(size=(150, 6)), generator.integers(150, size=rows)
    return centres[at] + generator.normal(scale=0.05, size=(rows, 6)), at % 5


def settled(estimator, X, y, groups=None):
    task = task_of(X, y, classification=isinstance(estimator, P2LClassifier))
    recipe = estimator.resolved(task, y, len(y))
    return recipe.checked_method(task).settle(sample_of(recipe, X, task.encode(y), task, groups, key=5))


@pytest.mark.parametrize(
    ("estimator", "groups"),
    [
        (P2LClassifier(Nearest()), None),
        (P2LClassifier(Nearest(), select="final", validation_fraction=0.1), np.arange(600) // 2),
        (P2LRegressor(Nearest(), target_range="data"), None),
        (P2LRegressor(Nearest(), sigma="data", prior_fraction=0.3, select="final"), None),
    ],
)
def test_no_certified_row_can_change_the_split_or_the_forecast(estimator, groups):
    X, y = islands()
    before = settled(estimator, X, y, groups)
    certified = before.positions_of(before.certified_units())
    X[certified], y[certified] = 1e6, 0 if isinstance(estimator, P2LClassifier) else 10**6
    after = settled(estimator, X, y, groups)
    assert (after.n, after.forecast) == (before.n, before.forecast)
    assert before.forecast != Forecast()
    # The prior rows do change it.
    X[before.setup.prior.positions] = np.random.default_rng(0).normal(size=(len(before.setup.prior), 6))
    moved = settled(estimator, X, y, groups)
    assert (moved.n, moved.forecast) != (before.n, before.forecast)


def test_an_adviser_sees_only_rows_that_stay_set_aside():
    X, y = blobs(100)
    sample, seen = Sample(X, y, task_of(X, y, classification=True), seed=0, prior_fraction=0.4), []

    def fickle(setup):
        seen.extend(setup.prior.positions)
        return Advice(0.7, Forecast(), final=False) if setup.n == 60 else Advice(0.1, Forecast(picks_pay=False))

    chosen = settle_split(fickle, sample)
    assert (chosen.n, len(set(seen)), chosen.forecast.picks_pay) == (30, 70, False)
    assert not chosen.is_certified(np.array(seen)).any()
    old = Sample(X, y, sample.task, seed=0, prior_fraction=0.4, rules=FORMAT_1)
    assert settle_split(fickle, old) is old and old.forecast == Forecast()


def test_a_steep_curve_takes_more_rows_and_verifies(tmp_path):
    X, y = islands()
    model = P2LClassifier(Nearest()).fit(X, y)
    found = model.certificate_
    assert found.recipe["parameters"]["prior_fraction"] == "auto" and found.n <= 0.3 * len(y)
    assert found.bound < 0.8 * P2LClassifier(Nearest(), prior_fraction=0.4).fit(X, y).certificate_.bound
    assert_round_trip(model, X, y, tmp_path, estimator=Nearest())


def test_noise_gets_no_picks_and_all_of_delta():
    found = P2LClassifier(LogisticRegression()).fit(*blobs(300, noise=0.5)).certificate_
    assert (found.stop_reason, found.k, len(found.history)) == ("no_picks", 0, 1)
    assert found.bound == bounds.holdout(n=found.n, errors=found.history[0].errors, delta=0.01)


@pytest.mark.parametrize(
    "asked", [{"select": "final"}, {"max_steps": 2}, {"shares": {"holdout": 75, "end": 22, "compression": 3}}]
)
def test_picks_that_are_asked_for_are_made(asked):
    assert len(P2LClassifier(Nearest(), **asked).fit(*blobs(100, noise=0.3)).history_) > 1


def test_picks_are_made_after_few_prior_rows_of_clean_data():
    model = P2LClassifier(Nearest(), prior_fraction=0.05).fit(*islands(2000))
    assert model.certificate_.k > 0 and model.certificate_.bound < model.history_[0].bound / 2


def test_a_regression_places_its_stakes_and_verifies_with_groups(tmp_path):
    (X, y), groups = line(400), np.arange(400) // 2
    model = P2LRegressor(Ridge(), select="final", max_steps=2).fit(X, y)
    arguments = model.certificate_.claims[0].arguments
    unplaced = {name: value for name, value in arguments.items() if name not in ("stakes", "weights")}
    assert bounds.stable(**arguments) < bounds.stable(**unplaced)
    assert_round_trip(model, X, y, tmp_path)
    assert "stakes" in model.fit(X, y, groups=groups).certificate_.claims[0].arguments


def test_stakes_on_the_error_rate_are_placed_only_for_a_learner_like_the_quick_models():
    like, unlike = (P2LClassifier(learner, select="final") for learner in (None, LogisticRegression()))
    assert settled(like, *islands()).forecast.pick_stakes and not settled(unlike, *islands()).forecast.pick_stakes


def first_column(table):
    return table[:, 0]


def test_free_text_and_tiny_data_take_the_fixed_share():
    y = np.arange(100) % 2
    texts = pl.DataFrame({"text": [f"{'good' if label else 'bad'} item{at}" for at, label in enumerate(y)]})
    reader = make_pipeline(FunctionTransformer(first_column), CountVectorizer(), MultinomialNB())
    assert P2LClassifier(reader).fit(texts, y).certificate_.n == 60
    assert P2LClassifier(Nearest()).fit(*blobs(20)).certificate_.n == 12
    assert P2LRegressor(Nearest()).fit(*line(20)).certificate_.n == 10


@pytest.mark.parametrize(
    "recast",
    [
        scipy.sparse.csr_matrix,
        lambda X: np.tile(X, 24).reshape(-1, 12, 12),
        lambda X: np.tile(X, 400),
        lambda X: np.column_stack([X, np.where(X[:, 0] > 1, np.nan, 0)]) * 1e300,
        lambda X: pl.DataFrame(X).with_columns(kind=pl.lit("a"), gaps=pl.lit(None, pl.Float64)),
    ],
)
def test_the_curve_reads_every_kind_of_row(recast):
    X, y = islands()
    assert settled(P2LClassifier(Nearest()), recast(X), y).n <= 0.3 * len(y)


def test_a_class_that_the_prior_rows_lack():
    X, y = islands()
    y[settled(P2LClassifier(Nearest()), X, y).certified_units()[0]] = -1
    assert settled(P2LClassifier(Nearest()), X, y).n <= 0.3 * len(y)


def test_claims_about_a_rare_class_keep_more_rows_back():
    X, y = islands()
    plain, per_class = (settled(P2LClassifier(Nearest(), per_class=asked), X, y).n for asked in (False, True))
    assert per_class > plain


@pytest.mark.parametrize(("rows", "curves"), [(100_000, [forecast._MOST_ROWS]), (200_000, [])])
def test_the_curve_of_a_large_table_is_of_a_fixed_subsample_or_none(rows, curves):
    (X, y), asked = blobs(rows, noise=0.1), []
    task = task_of(X, y, classification=True)
    recipe = P2LClassifier(Nearest()).resolved(task, y, len(y))
    adviser = recipe.checked_method(task).split.args[0]

    def models(X, *others):
        asked.append(len(X))
        return adviser.models(X, *others)

    chosen = settle_split(replace(adviser, models=models), sample_of(recipe, X, y, task, None))
    assert asked == curves and not chosen.forecast.picks_pay
    assert curves or chosen.n == 0.6 * rows


_ELSEWHERE = """
import hashlib, numpy as np
from riskcert.learners.curve import prefix_outputs
X = np.random.default_rng(0).integers(50, size=(900, 20))
for y, classes in ((X[:, 0] % 3, 3), (X[:, 0] * X[:, 1] / 7, None)):
    kinds = prefix_outputs(X, y, classes, [200, 600], 0)
    parts = [one.prediction if one.scores is None else one.scores for kind in kinds for one in kind]
    print(hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest())
"""


def test_the_curve_is_the_same_with_another_blas_kernel(capsys):
    exec(_ELSEWHERE, {})
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    other = subprocess.run([sys.executable, "-c", _ELSEWHERE], env=environment, capture_output=True, text=True)
    assert other.stdout == capsys.readouterr().out, other.stderr


def test_a_forest_takes_over_where_picks_show_steps_in_few_columns(tmp_path):
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.integers(24, size=1500), generator.normal(size=(1500, 8))])
    y = generator.random(24)[X[:, 0].astype(int)]
    model = P2LRegressor(prior_fraction=0, target_range=(0, 1), batch_size=40, max_picks=80).fit(X, y)
    assert model.predictor_.base.terms and model.certificate_.bound < 0.12
    assert_round_trip(model, X, y, tmp_path)


def test_one_pick_is_a_model_where_nothing_can_be_learnt(tmp_path):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(200, 2)), generator.normal(5, 0.01, size=200)
    model = P2LRegressor(loss="rmse", prior_fraction=0, target_range=(0, 10)).fit(X, y)
    assert model.certificate_.k == 1 and (model.predict(X) == y[model.compression_indices_]).all()
    assert_round_trip(model, X, y, tmp_path)
