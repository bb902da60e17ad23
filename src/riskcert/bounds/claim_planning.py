"""How many rows a named claim needs: a recall, a precision, an AUC, a mean, a difference between two models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.bets import stable
from riskcert.bounds.domain import MAX_ROWS, count, number, probability
from riskcert.bounds.histogram import vector
from riskcert.bounds.pairs import u_statistic
from riskcert.bounds.planning import as_typed, check_method, error_limit, first_meeting, first_size
from riskcert.bounds.power import beta_law, size_for_rate, unlucky_rate, unlucky_sample
from riskcert.bounds.wealth import Floats
from riskcert.bounds.weighted_mean import gaffke, stratified
from riskcert.errors import RiskcertError


@dataclass(frozen=True)
class _Claim:
    side: str
    # The rows that it is averaged over, and their share of all rows at a given prevalence, if that follows.
    kind: str = "rows"
    share: Callable[[Fraction], Fraction] | None = None


def _rarer(prevalence: Fraction) -> Fraction:
    return min(prevalence, 1 - prevalence)


_CLAIMS = {
    "error": _Claim("at_most"),
    "accuracy": _Claim("at_least"),
    "recall": _Claim("at_least", "positive rows", lambda prevalence: prevalence),
    "false_alarms": _Claim("at_most", "negative rows", lambda prevalence: 1 - prevalence),
    "specificity": _Claim("at_least", "negative rows", lambda prevalence: 1 - prevalence),
    "precision": _Claim("at_least", "rows predicted positive"),
    "npv": _Claim("at_least", "rows predicted negative"),
    # They include every positive row, so the prevalence errs towards too many rows in all.
    "f1": _Claim("at_least", "rows labelled or predicted positive", lambda prevalence: prevalence),
    "balanced_error": _Claim("at_most", "rows of the rarer class", _rarer),
    "auc": _Claim("at_least", "rows of the rarer class", _rarer),
    "abstention": _Claim("at_most"),
    "coverage": _Claim("at_least"),
    "difference": _Claim("at_most"),
    "mean": _Claim("at_least"),
    "gain": _Claim("at_least"),
}
_OF_VALUES = ("mean", "gain")


@dataclass(frozen=True)
class ClaimRows:
    """The rows that a claim needs, as `rows_for_claim` returns them.

    Attributes
    ----------
    rows : int or None
        Certified rows in all, the picks included, which on average hold `rows_of_kind`. None if the claim is about
        some of the rows, and neither `prevalence` nor `share` says how common they are.
    rows_of_kind : int
        Rows that meet the claim's condition, the picks included.
    kind : str
        What those rows are, such as "positive rows".
    side : {"at_most", "at_least"}
        Which side of the target is certified.
    expected : float
        The value that was supposed: the true one if a power was asked for, and otherwise the measured one.
    method : str
        The bound that was planned for.
    delta : float
        The share of delta that this side of this claim gets.

    Examples
    --------
    >>> need = rows_for_claim(claim="specificity", target=0.98, delta=0.01)
    >>> need.rows_of_kind, need.kind, need.rows
    (228, 'negative rows', None)
    """

    rows: int | None
    rows_of_kind: int
    kind: str
    side: str
    expected: float
    method: str
    delta: float


def rows_for_claim(
    *,
    target: float,
    delta: float,
    claim: str = "error",
    expected: float | None = None,
    prevalence: float | None = None,
    share: float | None = None,
    claims: int = 1,
    two_sided: bool = False,
    k: int = 0,
    method: str | None = None,
    disagreement: float | None = None,
    power: float | None = None,
    value_range: Sequence[float] | None = None,
    sd: float | None = None,
    lower_is_better: bool = False,
) -> ClaimRows:
    """The rows that it takes to certify a named claim, such as a recall of at least 80%.

    With `power`, `expected` is the true value, and the answer gives that chance of certifying the target. Without it,
    the plan supposes that you will measure `expected` itself, rounded to whole rows against the claim, and about half
    of all samples do worse than that. Either way, you may find fewer rows that meet the claim's condition.

    Parameters
    ----------
    target : float
        The limit to certify, in the claim's own terms: a recall's is its lower limit.
    delta : float
        Probability that any of the claims fails, in (0, 1].
    claim : str, default="error"
        error, accuracy, recall, false_alarms, specificity, precision, npv, f1, balanced_error, auc, abstention,
        coverage, difference (the error rate of a new model minus that of an old one), mean (of any value), or gain
        (how much better a new model's values are than an old one's, on the same rows).
    expected : float, optional
        The value that you expect, in the same terms. By default no errors, or no difference. A mean needs it.
    prevalence : float, optional
        The share of rows that are labelled positive. Not for precision or npv, whose rows it does not determine.
    share : float, optional
        The share of all rows that the claim is about: a subgroup, or the rows of its kind. With `prevalence`, it is
        the subgroup's share, and `prevalence` is that within the subgroup.
    claims : int, default=1
        How many claims share `delta` equally. Count each subgroup.
    two_sided : bool, default=False
        Whether the claims are intervals, each side of which takes a share.
    k : int, default=0
        Picks that count against the claim: those that meet a condition on the row, or all of them for a condition
        on the prediction (precision, npv, f1).
    method : str, optional
        The bound to plan for. By default holdout for a rate, stratified for balanced_error, and gaffke for difference,
        mean and gain. After picks, p2l for one side of a rate over all rows, and otherwise stable.
    disagreement : float, optional
        For difference: the share of rows on which just one of the models errs. By default 1, the worst case.
    power : float, optional
        The chance of certifying the target that you want, such as 0.8.
    value_range : pair of float, optional
        For mean and gain: the lowest and the highest value that a row can have. By default 0 and 1.
    sd : float, optional
        For mean: the standard deviation of the values. For gain: that of the differences between the two models'
        values. By default the largest possible. The plan supposes a beta distribution with this spread.
    lower_is_better : bool, default=False
        For mean: whether the target is an upper limit, as for a cost.

    Returns
    -------
    ClaimRows
        The rows of the claim's kind, and the rows in all.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain or does not apply, no theorem covers the claim, or 1e10 rows of its kind
        do not reach the target.

    Examples
    --------
    >>> need = rows_for_claim(claim="recall", target=0.8, expected=0.9, prevalence=0.05, delta=0.01)
    >>> need.rows_of_kind, need.rows
    (89, 1780)
    >>> rows_for_claim(claim="mean", target=4, expected=4.2, sd=0.9, value_range=(1, 5), power=0.8, delta=0.01).rows
    264
    """
    if not isinstance(claim, str) or claim not in _CLAIMS:
        raise RiskcertError(f"Cannot plan for the claim {claim!r}. Choose one of: {', '.join(_CLAIMS)}.")
    for name, switch in ("two_sided", two_sided), ("lower_is_better", lower_is_better):
        if switch not in (False, True):
            raise RiskcertError(f"{name} must be True or False, not {switch!r}.")
    if power is not None and not 0 < number("power", power) < 1:
        raise RiskcertError(f"power must be above 0 and below 1, not {power}. For an 80% chance, give 0.8.")
    if claim not in _OF_VALUES and (value_range is not None or sd is not None or lower_is_better):
        raise RiskcertError(f"A range, sd and lower_is_better are for the claims mean and gain, not for {claim}.")
    if claim == "mean" and expected is None:
        raise RiskcertError("A plan for a mean needs the mean that you expect. Give it as expected.")
    side, kind = "at_most" if claim == "mean" and lower_is_better else _CLAIMS[claim].side, _CLAIMS[claim].kind
    low, high = _span(claim, value_range)
    target = number("target", target, low, high)
    if expected is None:
        expected = float(side == "at_least" and claim != "gain")
    expected = number("expected", expected, low, high)
    best, worst = (low, high) if side == "at_most" else (high, low)
    goal, rate = float(_as_loss(claim, target, best, worst)), _as_loss(claim, expected, best, worst)
    if goal <= float(rate):
        name = "error rate" if claim == "error" else "value"
        raise RiskcertError(
            f"No number of rows certifies {claim} {side.replace('_', ' ')} {target:g} if you measure {expected:g}. "
            f"Set the target {'above' if side == 'at_most' else 'below'} the {name} that you expect."
        )
    delta, k = probability("delta", delta) / count("claims", claims, 1) / (2 if two_sided else 1), count("k", k)
    by_label, subgroup = _share_by_label(claim, prevalence), _share("share", share)
    method = _method(claim, method, k, plain=kind == "rows" and subgroup in (None, 1) and not two_sided)
    if disagreement is not None and claim != "difference":
        raise RiskcertError(f"disagreement is for the claim difference. Leave it out for {claim}.")

    if claim in _OF_VALUES:
        law = beta_law(float(rate), _variance(float(rate), sd, high - low))
        unpicked = _size_for_mean(goal, law, method, k, delta, power)
    elif claim == "difference":
        unpicked = _size_for_difference(goal, as_typed(expected), disagreement, method, k, delta, power)
    elif claim == "balanced_error":
        unpicked = _size_for_balanced_error(goal, rate, by_label or Fraction(1, 2), method, k, delta, power)
    elif claim == "auc":
        # An AUC varies at most as much as a rate over the rows of the rarer class.
        unpicked = first_meeting(
            lambda n: u_statistic(n=n, mean_loss=unlucky_rate(float(rate), n, power), delta=delta) <= goal
        )
    elif power:
        unpicked = size_for_rate(
            lambda size, errors: error_limit(method, size, k, Fraction(errors, size), delta) <= goal, float(rate), power
        )
    else:
        unpicked = first_size(lambda size: error_limit(method, size, k, rate, delta) <= goal, rate)

    unknown = kind != "rows" and by_label is None and subgroup is None
    rows = None if unknown else k + math.ceil(unpicked / Fraction((by_label or 1) * (subgroup or 1)))
    if subgroup not in (None, 1) and (kind == "rows" or by_label):
        kind += " in the subgroup"
    return ClaimRows(rows, k + unpicked, kind, side, expected, method, delta)


def _span(claim: str, value_range: Sequence[float] | None) -> tuple[float, float]:
    """The lowest and the highest value that the claim can have."""
    ends = vector("The range", (0, 1) if value_range is None else value_range).tolist()
    if len(ends) != 2 or not 0 < 2 * (ends[1] - ends[0]) < math.inf:
        raise RiskcertError(f"The range must be two finite numbers, the lower one first, not {value_range}.")
    width = float(as_typed(ends[1]) - as_typed(ends[0]))
    return (-width, width) if claim in ("difference", "gain") else (ends[0], ends[1])


def _as_loss(claim: str, value: float, best: float, worst: float) -> Fraction:
    """The mean loss in [0, 1] whose upper limit gives the claim."""
    exact = as_typed(value)
    if claim == "f1":
        return 1 - exact / (2 - exact)
    return (exact - as_typed(best)) / (as_typed(worst) - as_typed(best))


def _variance(mean: float, sd: float | None, width: float) -> float:
    """The variance of the loss, from the standard deviation of values that span `width`."""
    largest = width * math.sqrt(mean * (1 - mean))
    # The allowance is for a standard deviation that was rounded, or measured on a few rows.
    if sd is not None and number("sd", sd, 0) > 1.05 * largest:
        raise RiskcertError(
            f"Values in this range with the mean that you expect have a standard deviation of at most {largest:.3g}, "
            f"not {sd:g}. Check the range and sd, or leave sd out to plan for the largest."
        )
    return (min(largest, math.inf if sd is None else sd) / width) ** 2


def _share(name: str, value: float | None) -> Fraction | None:
    if value is None:
        return None
    if not 0 < number(name, value) <= 1:
        raise RiskcertError(f"{name} must be above 0 and at most 1, not {value}. For 5% of the rows, give 0.05.")
    return as_typed(float(value))


def _share_by_label(claim: str, prevalence: float | None) -> Fraction | None:
    positive, entry = _share("prevalence", prevalence), _CLAIMS[claim]
    if positive is None:
        return None
    if entry.kind == "rows":
        raise RiskcertError(f"The rows that {claim} needs do not depend on the prevalence. For a subgroup, give share.")
    if entry.share is None:
        raise RiskcertError(
            f"{claim} is measured on the {entry.kind}, and the prevalence does not say how many those are. "
            "Give their share of all rows as share."
        )
    if not entry.share(positive):
        raise RiskcertError(f"{claim} needs negative rows, so the prevalence must be below 1.")
    return entry.share(positive)


def _method(claim: str, method: str | None, k: int, plain: bool) -> str:
    """The bound that has a theorem for the claim. Only an upper limit on the loss over all rows has a choice."""
    if claim == "auc":
        if k:
            raise RiskcertError("No theorem here limits the AUC after picks. Leave k at 0, and plan for a hold-out.")
        allowed = ["u_statistic"]
    elif claim in ("difference", *_OF_VALUES):
        allowed = ["stable"] if k else ["gaffke", "stable"]
    elif claim == "balanced_error" and not k:
        allowed = ["stratified", "holdout", "stable"]
    elif plain:
        method = ("p2l" if k else "holdout") if method is None else method
        check_method(method, k)
        return method
    else:
        allowed = ["stable"] if k else ["holdout", "stable"]
    if method not in (None, *allowed):
        raise RiskcertError(f"This claim takes the bound {' or '.join(allowed)}, not {method!r}. Leave method out.")
    return method or allowed[0]


def _size_for_balanced_error(
    goal: float, rate: Fraction, rarer: Fraction, method: str, k: int, delta: float, power: float | None
) -> int:
    """Rows of the rarer class, when both classes err at `rate`."""

    def meets(size: int) -> bool:
        # More rows of the commoner class than a bound accepts would change nothing.
        sizes = size, min(math.floor(size * (1 - rarer) / rarer), MAX_ROWS - k - size)
        # The mean of the two rates varies as one rate over this many rows does.
        shown = Fraction(unlucky_rate(float(rate), 4 / (1 / size + 1 / sizes[1]), power)) if power else rate
        if method != "stratified":
            # Each class takes half of delta, and is charged all the picks.
            return sum(error_limit(method, rows, k, shown, delta / 2) for rows in sizes) / 2 <= goal
        errors = [math.ceil(shown * rows) for rows in sizes]
        counts, weights = [*errors, *np.subtract(sizes, errors)], [1, size / sizes[1]] * 2
        return stratified(losses=[1, 1, 0, 0], counts=counts, row_weights=weights, delta=delta) <= goal

    return first_meeting(meets) if power else first_size(meets, rate)


def _size_for_difference(
    goal: float, expected: Fraction, disagreement: float | None, method: str, k: int, delta: float, power: float | None
) -> int:
    """The loss is 1 where only the new model errs, 0 where only the old one does, and 1/2 elsewhere."""
    differ = Fraction(1) if disagreement is None else as_typed(number("disagreement", disagreement, 0, 1))
    if differ < abs(expected):
        raise RiskcertError(
            f"Models whose error rates differ by {abs(float(expected)):g} disagree on at least that share of the rows. "
            "Raise disagreement."
        )
    losses, worse, better = np.array([0, 0.5, 1]), (differ + expected) / 2, (differ - expected) / 2
    if power:
        return _size_for_mean(goal, (losses, np.array([better, 1 - differ, worse], float)), method, k, delta, power)

    def meets(size: int) -> bool:
        ones, zeros = math.ceil(worse * size), math.floor(better * size)
        return _mean_limit(method, losses, [zeros, size - ones - zeros, ones], k, delta) <= goal

    return first_size(meets, worse)


def _size_for_mean(
    goal: float, law: tuple[Floats, Floats], method: str, k: int, delta: float, power: float | None
) -> int:
    return first_meeting(lambda size: _mean_limit(method, *unlucky_sample(*law, size, power), k, delta) <= goal)


def _mean_limit(method: str, losses: Floats, counts: ArrayLike, k: int, delta: float) -> float:
    if method == "gaffke":
        return gaffke(losses=losses, counts=counts, delta=delta)
    return stable(n=int(np.sum(counts)) + k, k=k, losses=losses, counts=counts, delta=delta)
