"""`pick_to_learn` and `pick_region`: coverage, the users' functions at their worst, and saving."""

import threading
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from archives import edited
from scipy.optimize import linprog
from scipy.stats import binom
from sklearn.svm import OneClassSVM
from soundness import assert_tight_coverage, covers

from riskcert import (
    P2LClassifier,
    RiskcertError,
    TargetNotMetError,
    bounds,
    load,
    pick_region,
    pick_to_learn,
    save,
    verify,
    write_report,
)
from riskcert.data.examples import Examples
from riskcert.estimators.designs import solver_for
from riskcert.methods.method import Controls


def uniform(n, seed=0, columns=2):
    return np.random.default_rng(seed).random((n, columns))


def corner(points):
    """The least box [0, corner] around the points. On the unit cube its risk is 1 - corner.prod()."""
    return np.asarray(points).max(axis=0)


def beyond(top, points):
    return (np.asarray(points) - top).max(axis=1)


def stretch(top, points):
    return (points / top).max(axis=1)


POINTS = uniform(300)


@pytest.mark.slow
@pytest.mark.parametrize("exact", [False, True])
def test_coverage(exact):
    found = [
        pick_to_learn(uniform(100, seed, 12), corner, beyond, delta=0.4, exact_solver=exact) for seed in range(100)
    ]
    risks, limits = np.array([(1 - one.model.prod(), one.certificate.bound) for one in found]).T
    assert covers(risks > limits, 0.4)
    # The bound holds for any number of picks at once, so it has room to spare where that number hardly varies.
    assert not covers(risks > 0.5 * limits, 0.4)


@pytest.mark.slow
def test_a_target_fails_nearly_as_often_as_delta_allows():
    def certified(seed, risk):
        try:
            options = {"delta": delta, "prior_fraction": 0, "target_risk": 0.1}
            return bool(pick_to_learn(uniform(40, seed, 1), len, lambda _, x: risk - x, **options))
        except TargetNotMetError:
            return False

    # This design's risk is a hair above the target, so every certificate that it gets is false.
    delta = binom.cdf(3, 40, 0.1) + 1e-9
    false = [certified(seed, 0.1001) for seed in range(300)]
    assert covers(false, delta)
    assert np.mean(false) > 0.85 * delta


@pytest.mark.slow
def test_a_region_fails_nearly_as_often_as_delta_allows():
    # The score ignores the model, so the region's risk is that of an order statistic, and the theorem is an equality.
    delta = binom.cdf(5, 40, 0.15) + 1e-9
    found = [
        pick_region(uniform(40, seed, 1), len, lambda _, x: x, coverage=0.85, delta=delta, prior_fraction=0)
        for seed in range(300)
    ]
    assert {one.certificate.k for one in found} == {5}
    risks = np.array([1 - one.level for one in found])
    assert_tight_coverage(risks, np.full(300, 0.15), delta)
    assert np.mean(risks > 0.15) > 0.85 * delta


@pytest.mark.slow
def test_a_region_that_learns_from_its_picks_covers():
    found = [pick_region(uniform(50, seed), corner, stretch, coverage=0.85, delta=0.3) for seed in range(100)]
    assert covers([np.minimum(one.model * one.level, 1).prod() < 0.85 for one in found], 0.3)


@pytest.mark.parametrize("exact", [False, True])
def test_unpicked_examples_cannot_change_the_design(exact):
    found = pick_to_learn(POINTS, corner, beyond, exact_solver=exact, prior_fraction=0.1)
    solver = solver_for(found.certificate, POINTS, {"fit": corner, "violation": beyond})
    others = np.setdiff1d(np.arange(300), [*found.picks, *solver.sample.setup.prior.positions])
    changed = POINTS.copy()
    changed[others] = 5
    assert np.array_equal(
        replace(solver, problem=replace(solver.problem, examples=Examples(changed))).refit(found.picks).model,
        found.model,
    )
    changed[others] = POINTS[others] / 2
    again = replace(solver, problem=replace(solver.problem, examples=Examples(changed))).solve(Controls())
    assert np.array_equal(again.model, found.model)


def test_a_target_has_all_of_delta():
    def above(count):
        values = np.r_[np.arange(1.0, count + 1), -uniform(1000 - count, 0, 1).ravel()]
        return pick_to_learn(values, lambda _: 0, lambda _, x: x, prior_fraction=0, target_risk=0.0214)

    certificate = above(11).certificate
    assert (certificate.method, certificate.bound, certificate.claims[0].delta) == ("target", 0.0214, 0.01)
    assert "at most 2.14%" in certificate.sentences()[0]
    with pytest.raises(TargetNotMetError, match=r"allows 11 picks .* has 12"):
        above(12)
    with pytest.raises(TargetNotMetError, match="needs 459"):
        pick_to_learn(POINTS, corner, beyond, target_risk=0.01)


def test_an_exact_solver_keeps_only_the_constraints_that_fix_the_solution():
    rows = np.exp(0.25 * np.random.default_rng(1).normal(size=(300, 4)))

    def solve(a):
        return linprog(-np.ones(4), A_ub=a, b_ub=np.ones(len(a)), bounds=(0, 1)).x

    plain, exact = (
        pick_to_learn(rows, solve, lambda x, a: a @ x - 1, prior_fraction=0, exact_solver=flag)
        for flag in (False, True)
    )
    assert set(exact.picks) == set(np.flatnonzero(rows @ solve(rows) > 1 - 1e-9)) < set(plain.picks)
    assert (plain.certificate.method, exact.certificate.method) == ("p2l", "stable")
    assert [any("exact" in text for text in one.certificate.assumptions) for one in (plain, exact)] == [False, True]


def test_nothing_is_dropped_where_each_pick_moves_the_solution():
    def padded(points):
        return corner(points) + 0.001 * points.mean()

    plain, exact = (
        pick_to_learn(POINTS, padded, beyond, prior_fraction=0, exact_solver=flag) for flag in (False, True)
    )
    assert np.array_equal(plain.picks, exact.picks)


def test_every_violated_example_is_paid_for_when_fit_makes_no_progress():
    steps = []
    found = pick_to_learn(
        uniform(1000), lambda _: np.full(2, 0.7), beyond, prior_fraction=0, exact_solver=True, progress=steps.append
    )
    assert found.certificate.k == found.losses(uniform(1000)).sum() > 2 * len(steps)
    assert found.certificate.bound > 0.51
    assert "still violates" in found.certificate.notes[0]


def test_copies_that_a_tolerance_leaves_violated_all_count():
    values = np.random.default_rng(0).integers(10, size=200).astype(float)
    found = pick_to_learn(values, lambda x: x.max() - 1e-9, lambda top, x: x - top, exact_solver=True)
    assert found.certificate.k == np.count_nonzero(values == 9)
    assert pick_to_learn(values, np.max, lambda top, x: x - top, exact_solver=True).certificate.k == 1


def test_a_region_holds_the_examples_tied_at_its_level():
    values = np.random.default_rng(0).integers(4, size=400).astype(float)
    region = pick_region(values, len, lambda _, x: x - 10, coverage=0.9)
    assert (region.level, region.losses(values).sum()) == (-7, 0)


def test_a_region_with_no_picks_is_split_conformal():
    region = pick_region(POINTS, len, lambda _, x: x[:, 0], coverage=0.9, prior_fraction=0, max_picks=0)
    assert region.level == pytest.approx(
        np.sort(POINTS[:, 0])[-1 - bounds.target_budget(n=300, risk=0.1, delta=0.01)], 1e-5
    )


def remembering():
    seen = [np.zeros((1, 2))]

    def violation(top, points):
        seen.append(points)
        return beyond(top, points)

    return lambda _: corner(np.vstack(seen)), violation


def infeasible(points):
    if points.max() > 0.999:
        raise ValueError("infeasible")
    return corner(points)


def on_the_edge(top, points):
    return beyond(top, np.round(points)) + 1e-16 * (len(points) == 1)


NOISE = np.random.default_rng(0)
BROKEN = {
    "fit failed on .* infeasible": (infeasible, beyond),
    "fit returned None": (lambda points: None, beyond),
    "NaN": (corner, lambda top, points: np.where(points[:, 0] < 0.1, np.nan, beyond(top, points))),
    r"max\(axis=1\)": (corner, lambda top, points: points - top),
    "violation.* failed, with IndexError": (corner, lambda top, points: points[:, 5]),
    "seed any random": (lambda points: corner(points) + NOISE.random() / 100, beyond),
    "repeatable": (corner, lambda top, points: beyond(top, points) - NOISE.random(len(points)) / 100),
    "keep nothing": remembering(),
    "other examples in its batch": (corner, lambda top, points: points[:, 0] - points[:, 0].max() - 0.1),
    "very edge": (lambda points: corner(np.round(points)), on_the_edge),
    "must be|two functions": (corner, None),
}


@pytest.mark.parametrize("message", BROKEN)
def test_broken_functions_get_no_certificate(message):
    with pytest.raises(RiskcertError, match=message):
        pick_to_learn(uniform(1000), *BROKEN[message], prior_fraction=0.02)


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        ([], {}, "no examples"),
        ({"a": [1]}, {}, "not a dict"),
        ((POINTS, POINTS[:, 0]), {}, "column_stack"),
        (POINTS, {"target_risk": 5}, "target_risk"),
        (POINTS, {"delta": 0}, "delta"),
        (POINTS, {"prior_fraction": 1}, "prior_fraction"),
        (POINTS, {"exact_solver": "no"}, "exact_solver"),
    ],
)
def test_bad_input(examples, options, message):
    with pytest.raises(RiskcertError, match=message):
        pick_to_learn(examples, corner, beyond, **options)


@dataclass
class Flight:
    path: np.ndarray
    extra: object = None


CONTAINERS = {
    "array": (lambda points: points, lambda some: some),
    "arrays": (list, lambda some: some),
    "objects": (lambda points: [Flight(one) for one in points], lambda some: [one.path for one in some]),
    "pandas": (lambda points: pd.DataFrame({"a": points[:, 0]}, points[:, 1]), lambda some: some.reset_index().values),
    "polars": (pl.DataFrame, lambda some: some.to_numpy().copy()),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_any_container_and_functions_that_write_to_it(kind, tmp_path):
    wrap, unwrap = CONTAINERS[kind]
    examples, model = wrap(POINTS[:100].copy()), np.empty(2)

    def shifted(some):
        rows = [row if row.flags.writeable else row.copy() for row in unwrap(some)]
        for row in rows:
            row += 1
        return np.array(rows)

    def fit(some):
        model[:] = corner(shifted(some))  # the same object every time
        return model

    code = {"fit": fit, "violation": lambda top, some: beyond(top, shifted(some))}
    found = pick_to_learn(examples, **code, exact_solver=True)
    assert sorted(found.model) == sorted(corner(POINTS[:100]) + 1)
    assert found.certificate.message["key"] is None
    save(found, tmp_path / "d")
    assert verify(tmp_path / "d", wrap(POINTS[:100].copy()), **code)
    assert verify(tmp_path / "d", wrap(POINTS[1:101].copy()), **code).failed == ("data",)


@pytest.mark.parametrize(
    "examples",
    [
        range(60),
        [f"run{at}" for at in range(60)],
        [0.5] * 30 + [1.5] * 30,
        [Flight(one, threading.Lock()) for one in POINTS],
    ],
    ids=["numbers", "names", "sorted", "unreadable"],
)
def test_a_fresh_key_is_drawn_where_the_digest_cannot_shuffle(examples, tmp_path):
    code = {"fit": len, "violation": lambda _, some: np.zeros(len(some))}
    first, second = (pick_to_learn(examples, **code).certificate for _ in range(2))
    assert first.message["key"] != second.message["key"]
    save(first, tmp_path / "d")
    assert verify(tmp_path / "d", examples, **code)


def stop_at_step_one(step):
    if step.step == 1:
        raise KeyboardInterrupt


RUNS = {
    "plain": lambda: pick_to_learn(POINTS, corner, beyond, prior_fraction=0.02),
    "target": lambda: pick_to_learn(POINTS, corner, beyond, target_risk=0.05, random_state=None),
    "interrupted": lambda: pick_to_learn(POINTS, corner, beyond, prior_fraction=0.02, progress=stop_at_step_one),
    "region": lambda: pick_region(POINTS, corner, stretch, coverage=0.9, batch_size=4),
}


@pytest.mark.parametrize("kind", RUNS)
def test_saving_loading_and_verifying(kind, tmp_path):
    found, path = RUNS[kind](), tmp_path / "design.riskcert"
    code = {"fit": corner} | ({"score": stretch} if kind == "region" else {"violation": beyond})
    save(found, path)
    assert zipfile.ZipFile(path).namelist() == ["certificate.json"]
    assert (verification := verify(path, POINTS, **code)), str(verification)
    loaded = load(path, examples=POINTS, **code)
    assert (loaded.model.tolist(), loaded.level, str(loaded)) == (found.model.tolist(), found.level, str(found))

    other = code | {"fit": lambda points: corner(points) + 1e-3}
    assert not verify(path, POINTS, **other)
    with pytest.raises(RiskcertError, match="not the certified ones"):
        load(path, examples=POINTS, **other)
    for incomplete in (lambda: verify(path, POINTS), lambda: load(path)):
        with pytest.raises(RiskcertError, match="fit="):
            incomplete()

    claim = found.certificate.claims[0]
    forged = replace(claim, decision={"level": found.level * 0.99}) if kind == "region" else replace(claim, bound=0.001)
    save(replace(found.certificate, claims=(forged,)), path)
    assert "loss" in verify(path, POINTS, **code).failed
    write_report(found, tmp_path / "card.md")
    assert "examples, fit=..." in (tmp_path / "card.md").read_text()


def test_ctrl_c_pays_for_stopping_and_abandons_a_target():
    certificate = RUNS["interrupted"]().certificate
    assert certificate.stop_reason == "interrupted"
    assert certificate.claims[0].delta < 1e-4
    with pytest.raises(KeyboardInterrupt):
        pick_region(POINTS, corner, stretch, coverage=0.9, progress=stop_at_step_one)


def test_the_page(tmp_path):
    write_report(RUNS["region"](), tmp_path / "page.html")
    assert "coverage of the region" in (tmp_path / "page.html").read_text()


def test_an_anomaly_detector_is_sent_to_pick_region():
    with pytest.raises(RiskcertError, match="pick_region"):
        P2LClassifier(OneClassSVM(), prior_fraction=0).fit(POINTS, np.ones(300, int))
    detector = OneClassSVM(nu=0.1)
    region = pick_region(POINTS, detector.fit, lambda svm, rows: -svm.decision_function(rows), coverage=0.9)
    assert region.losses(uniform(2000, 1)).mean() < 0.1


@pytest.mark.parametrize(
    "wrap",
    [np.array, pd.DataFrame, pl.DataFrame, list, lambda x: x[:, 0].tolist(), lambda x: pd.Series(x[:, 0]),
     lambda x: [{"wind": one} for one in x]],
)  # fmt: skip
def test_copied_examples_do_not_pass_for_draws(wrap):
    code = {"fit": len, "violation": lambda _, some: np.zeros(len(some))}
    resampled = wrap(POINTS[np.random.default_rng(0).integers(50, size=500)])
    with pytest.raises(RiskcertError, match="Only 50 of the 500"):
        pick_to_learn(resampled, **code)
    with pytest.raises(RiskcertError, match="independent=True"):
        pick_region(resampled, *code.values())
    declared = pick_to_learn(resampled, **code, independent=True).certificate
    assert "declared_independent" in [one.code for one in declared.assumption_codes]
    assert pick_to_learn(wrap(POINTS[[*range(100), 0]]), **code).certificate.rows == 101


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["sampling"].update(max_weight=3.0),
        lambda document: document.update(groups=10),
        lambda document: document["message"].update(better_than=[["a", "b"]]),
        lambda document: document["assumption_codes"].pop(),
    ],
)
def test_an_edited_design_does_not_verify(edit, tmp_path):
    save(RUNS["plain"](), tmp_path / "d")
    assert not verify(edited(tmp_path / "d", edit), POINTS, fit=corner, violation=beyond)
