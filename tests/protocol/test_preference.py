"""Preference: the loop makes the same picks on any set of rows between its picks and the whole sample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Nearest, WarmPerceptron, blobs, line
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from soundness import assert_unpicked_rows_do_not_matter

from riskcert import P2LClassifier, P2LRegressor
from riskcert.data.inputs import task_of
from riskcert.data.rows import Rows
from riskcert.methods import sample as sample_module
from riskcert.methods.pick_to_learn.loop import PickLoop, PickRules
from riskcert.methods.pick_to_learn.ranking import RANKINGS, priorities
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import Budget
from riskcert.protocol.goal import Goal


def picks_of(learner, sample, rules, goal):
    loop = PickLoop(learner, sample, rules, goal.criteria(sample.setup, Budget.of(0.1)), learner.start(sample.setup))
    stage = loop.first
    while len(batch := loop.scan(stage).batch):
        stage = loop.advance(stage, batch)
    return stage.units.tolist(), stage.batches


def by_last_column(row, badness, picked):
    return row[0, -1] * (-1) ** len(picked)


@pytest.mark.parametrize("ranking", [*RANKINGS, by_last_column])
@pytest.mark.parametrize("blocks", [1, 4])
@pytest.mark.parametrize(("size", "growth"), [(1, 0.0), (3, 0.0), (1, 0.5)])
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(["nearest", "warm", "regression", "groups"]),
    prior=st.sampled_from([0.0, 0.3]),
    max_steps=st.sampled_from([None, 4]),
)
def test_dropping_unpicked_rows_keeps_the_picks(ranking, blocks, size, growth, seed, kind, prior, max_steps):
    X, y = line(60, seed) if kind == "regression" else blobs(60, seed, noise=0.05)
    X = X.round(1)  # ties
    groups = np.arange(60) % 30 if kind == "groups" else None
    task = task_of(X, y, classification=kind != "regression")
    sample = Sample(X, y, task, seed=seed, prior_fraction=prior, groups=groups)
    learner = WarmPerceptron() if kind == "warm" else Nearest()
    goal = Goal("tolerance", tolerance=1.0) if kind == "regression" else Goal()
    rules = PickRules(ranking, size, growth, blocks, max_steps)
    picks = picks_of(learner, sample, rules, goal)
    generator, certified = np.random.default_rng(seed), sample.certified_units()
    for keep in (0.0, 0.5):
        between = np.union1d(np.array(picks[0], dtype=int), certified[generator.random(len(certified)) < keep])
        assert picks_of(learner, sample.restricted_to(between), rules, goal) == picks


def test_an_odd_cell_changes_no_other_rows_priority():
    picks = Rows(np.array([[0.0], [4.0]], dtype=object), np.zeros(2), np.arange(2), np.arange(2))
    cells = [[1.0], [7.0], [20.0]]
    clean, spoilt = (
        priorities("diverse", np.array(rows, dtype=object), np.arange(len(rows)), None, picks, None)
        for rows in (cells, [*cells, ["n/a"]])
    )
    assert spoilt[:3].tolist() == clean.tolist() == [0.25, 2.25, 64.0]


@pytest.mark.parametrize("blocks", [1, 3])
def test_the_size_of_chunks_changes_nothing(monkeypatch, blocks):
    X, y = line(300)
    model = P2LRegressor(Nearest(), prior_fraction=0.2, select="final", max_steps=5, batch_size=3, blocks=blocks)
    whole = model.fit(X, y).certificate_
    monkeypatch.setattr(sample_module, "CHUNK_ROWS", 7)
    cut = model.fit(X, y).certificate_
    assert (cut.picks, cut.claims) == (whole.picks, whole.claims)


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (P2LClassifier(make_pipeline(StandardScaler(), SVC(class_weight="balanced")), prior_fraction=0), blobs(80)),
        (P2LClassifier(LogisticRegression(), prior_fraction=0.3, select="final"), blobs(120, classes=3)),
        (P2LClassifier(WarmPerceptron(), prior_fraction=0, select="final", batch_size=2), blobs(80)),
        (P2LRegressor(make_pipeline(StandardScaler(), Ridge()), select="final", max_steps=4), line(80)),
    ],
)
def test_unpicked_rows_cannot_change_the_predictor(estimator, data):
    assert_unpicked_rows_do_not_matter(estimator, *data)


def test_block_scanning_scores_far_fewer_rows():
    X, y = blobs(4000)
    runs = [P2LClassifier(Nearest(), prior_fraction=0, select="final", blocks=b, max_steps=30) for b in (1, 16)]
    plain, by_blocks = (sum(step.rows_scored for step in model.fit(X, y).history_) for model in runs)
    assert by_blocks < plain / 5
