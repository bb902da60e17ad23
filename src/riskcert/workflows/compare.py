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
from riskcert.protocol.claim import AT_MOST
from riskcert.protocol.goal import Goal
from riskcert.protocol.parameters import check_between, check_choice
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
    """What `compare` found. Each bound holds at δ by itself, but the best of them is no certificate.

    Attributes
    ----------
    entries : tuple of Entry
        `comparison[name]` gives the `Result` of one that ran.
    quantity, side, is_rate
        What every bound is about: the model's first claim.
    loss, loss_is_rate
        What every `test_loss` is: the model's plain loss.
    """

    model: str
    loss: str
    is_rate: bool
    delta: float
    rows: int
    test_rows: int
    entries: tuple[Entry, ...]
    quantity: str = "error rate"
    side: str = AT_MOST
    loss_is_rate: bool = True

    @property
    def limit(self) -> float | None:
        """What no method can expect to pass: the all-rows model's test loss, bounded as if on as many new rows."""
        return next((entry.result.limit for entry in self.entries if entry.result and entry.result.limit), None)

    def __getitem__(self, name: str) -> Result:
        """The result of an entry that ran, by its name in `LABELS`."""
        return {entry.name: entry.result for entry in self.entries if entry.result}[name]

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = asdict(self) | {"limit": self.limit}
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
    subgroups: Any = None,
    **sampling: Any,
) -> Comparison:
    """Train `model` and its alternatives on the same rows, and measure each on rows that none of them saw.

    Parameters
    ----------
    model : estimator
        A certifying estimator, or a model for `P2LClassifier` or `P2LRegressor` to wrap. It is left unfitted. Every
        entry makes its claims, and the bounds shown are those of the first.
    X, y, groups, subgroups, **sampling
        As for `fit`. Weights, strata, a prevalence, a largest group size and a time leave nothing to compare with a
        hold-out, and are refused.
    test : tuple of (X, y), optional
        The rows on which to measure the loss.
    test_fraction : float
        Without `test`, the share of the rows or groups that is set aside for it.
    skip : collection of str
        Entries to leave out: any of "hindsight", "final", "no-prior", "gibbs" and "uncertified".
    progress : callable
        Called with each entry's label as it starts.

    Returns
    -------
    Comparison
        An alternative that cannot run is listed with the reason.

    Raises
    ------
    RiskcertError
        For bad input, too few rows, or if `model` itself cannot be certified.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> found = compare(GaussianNB(), *load_iris(return_X_y=True), skip=["hindsight", "final", "no-prior", "gibbs"])
    >>> found["certified"].bound < found["holdout"].bound
    True
    """
    check_between("test_fraction", test_fraction, 0, 1, with_low=False)
    for name in skip:
        check_choice("An entry to skip", name, OPTIONAL)
    if not isinstance(model, CertifiedEstimator):
        model = (P2LRegressor if isinstance(model, BaseEstimator) and is_regressor(model) else P2LClassifier)(model)
    picks = isinstance(model, P2LClassifier | P2LRegressor)
    contest = (PickContest if picks else Contest)(model, X, y, groups, test, test_fraction, subgroups, **sampling)
    labels = LABELS if picks else {**LABELS, "certified": type(model).__name__}
    certified, holdout = with_parameters(contest.model, {}), cache(contest.holdout)
    entries: dict[str, Entry] = {}
    runs: dict[str, Callable[[], Result]] = {
        "certified": partial(contest.fitted, certified),
        "holdout": partial(holdout, 1 - HELD_OUT),
        "hindsight": lambda: _best_split(holdout, entries["certified"], certified.certificate_.claims[0].side),
        **(_variants(contest) if isinstance(contest, PickContest) else {}),
    }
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
    first, loss = found.claims[0], certified.fitted_.loss
    return Comparison(
        found.model_name,
        loss.name,
        first.is_rate,
        found.delta,
        *sizes,
        ordered,
        first.quantity,
        first.side,
        loss.binary,
    )


def _variants(contest: PickContest) -> dict[str, Callable[[], Result]]:
    model = contest.model
    # A model that asks for no prior rows is set beside the usual share of them.
    with_prior = with_parameters(model, {"select": "final", "prior_fraction": model.prior_fraction or "auto"})
    runs: dict[str, Callable[[], Result]] = {
        "final": partial(contest.fitted, with_prior),
        "no-prior": partial(contest.fitted, with_parameters(model, {"prior_fraction": 0})),
        "uncertified": contest.uncertified,
    }
    if model.goal() == Goal(also=model.goal().also) and not model.by:  # Gibbs claims the error rate alone
        names = ("delta", "trained_on_other_data", "grid_size", "random_state", "independent")
        shared = {name: getattr(model, name) for name in names}
        prior = 0.0 if model.prior_fraction == "auto" else model.prior_fraction
        runs["gibbs"] = partial(
            contest.fitted, GibbsClassifier(contest.recipe.estimator, prior_fraction=prior, **shared)
        )
    return runs


def _best_split(holdout: Callable[[float], Result], own: Entry, side: str) -> Result:
    results, problems = [], []
    for share in sorted({*HINDSIGHT_SHARES, own.result.training_share if own.result else 0} - {0}):
        try:
            results.append(holdout(share))
        except RiskcertError as error:  # the smallest shares may be too few rows to train on
            problems.append(error)
    if not results:
        raise problems[-1]
    return (min if side == AT_MOST else max)(results, key=lambda result: result.bound or 0.0)
