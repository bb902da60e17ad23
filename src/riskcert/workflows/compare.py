"""A certificate beside its alternatives, on the same rows and with the same learner and δ."""

import time
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

from sklearn.base import BaseEstimator, is_regressor

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.gibbs import GibbsClassifier
from riskcert.estimators.p2l import P2LClassifier, P2LRegressor
from riskcert.estimators.parameters import check_between, check_choice
from riskcert.workflows.contest import Contest, PickContest, Result
from riskcert.workflows.grid import with_parameters
from riskcert.workflows.holdout import HELD_OUT

HINDSIGHT_SHARES = (0.1, 0.2, 0.4, 0.6, 0.8)
LABELS = {
    "holdout": "Hold-out, 80/20",
    "hindsight": "Hold-out, best split in hindsight",
    "certified": "Pick-to-Learn, as configured",
    "final": "Pick-to-Learn, final model",
    "no-prior": "Pick-to-Learn, no prior rows",
    "gibbs": "Gibbs",
    "uncertified": "Trained on everything",
}
OPTIONAL = ("hindsight", "final", "no-prior", "gibbs", "uncertified")


@dataclass(frozen=True)
class Entry:
    """One way of training. `result` is None where it could not run, and `problem` then says why."""

    name: str
    label: str
    result: Result | None
    cpu_seconds: float
    problem: str | None = None


@dataclass(frozen=True)
class Comparison:
    """Each bound holds at δ by itself. The least of them, like the best split in hindsight, is no certificate."""

    model: str
    loss: str
    is_rate: bool
    delta: float
    rows: int
    test_rows: int
    entries: tuple[Entry, ...]

    def __getitem__(self, name: str) -> Result:
        """The result of an entry that ran, by its name in `LABELS`."""
        return {entry.name: entry.result for entry in self.entries if entry.result}[name]

    def to_json(self) -> dict[str, Any]:
        document = asdict(self)
        document["entries"] = [(entry.pop("result") or {}) | entry for entry in document["entries"]]
        return document


def compare(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    test_fraction: float = 0.2,
    skip: Collection[str] = (),
    progress: Callable[[str], None] = lambda label: None,
) -> Comparison:
    """Train `model` and its alternatives on the same rows, and measure each on rows that none of them saw.

    `model` is a certifying estimator, or a model for `P2LClassifier` or `P2LRegressor` to wrap; it is left unfitted.
    `test` is (X, y); without it, `test_fraction` of the rows are set aside. `skip` names entries of `OPTIONAL` to leave
    out, and `progress` is called with each entry's label as it starts.
    """
    check_between("test_fraction", test_fraction, 0, 1, with_low=False)
    for name in skip:
        check_choice("An entry to skip", name, OPTIONAL)
    if not isinstance(model, CertifiedEstimator):
        model = (P2LRegressor if isinstance(model, BaseEstimator) and is_regressor(model) else P2LClassifier)(model)
    picks = isinstance(model, P2LClassifier | P2LRegressor)
    contest = (PickContest if picks else Contest)(model, X, y, groups, test, test_fraction)
    labels = LABELS if picks else {**LABELS, "certified": type(model).__name__}
    certified, holdout = with_parameters(contest.model, {}), cache(contest.holdout)
    runs: dict[str, Callable[[], Result]] = {
        "certified": partial(contest.fitted, certified),
        "holdout": partial(holdout, 1 - HELD_OUT),
        "hindsight": partial(_best_split, holdout, contest.recipe.prior_fraction),
        **(_variants(contest) if isinstance(contest, PickContest) else {}),
    }
    entries = {}
    for name in [name for name in runs if name not in skip]:
        progress(labels[name])
        began, entry = time.process_time(), Entry(name, labels[name], None, 0.0)
        try:
            entry = replace(entry, result=runs[name]())
        except RiskcertError as error:
            if name == "certified":
                raise
            entry = replace(entry, problem=str(error))
        entries[name] = replace(entry, cpu_seconds=time.process_time() - began)
    found = certified.certificate_
    ordered = tuple(entries[name] for name in LABELS if name in entries)
    sizes = found.rows, len(contest.test_y)
    return Comparison(found.model_name, found.loss, found.claims[0].is_rate, found.delta, *sizes, ordered)


def _variants(contest: PickContest) -> dict[str, Callable[[], Result]]:
    model = contest.model
    # A model that asks for no prior rows is set beside the usual share of them.
    with_prior = with_parameters(model, {"select": "final", "prior_fraction": model.prior_fraction or "auto"})
    runs: dict[str, Callable[[], Result]] = {
        "final": partial(contest.fitted, with_prior),
        "no-prior": partial(contest.fitted, with_parameters(model, {"prior_fraction": 0})),
        "uncertified": contest.uncertified,
    }
    if model.loss == "zero_one":
        shared = {
            name: getattr(model, name) for name in ("delta", "trained_on_other_data", "grid_size", "random_state")
        }
        prior = 0.0 if model.prior_fraction == "auto" else model.prior_fraction
        runs["gibbs"] = partial(
            contest.fitted, GibbsClassifier(contest.recipe.estimator, prior_fraction=prior, **shared)
        )
    return runs


def _best_split(holdout: Callable[[float], Result], own_share: float) -> Result:
    results, problems = [], []
    for share in sorted({*HINDSIGHT_SHARES, own_share} - {0, "auto"}):
        try:
            results.append(holdout(share))
        except RiskcertError as error:  # the smallest shares may be too few rows to train on
            problems.append(error)
    if not results:
        raise problems[-1]
    return min(results, key=lambda result: result.bound or 0.0)
