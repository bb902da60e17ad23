"""A monitor's record, in words and as JSON."""

import math
from dataclasses import replace
from typing import Any

from riskcert.protocol.claim import Claim
from riskcert.report import phrases
from riskcert.report.tables import TextTable
from riskcert.report.terminal import wrapped
from riskcert.workflows.monitor import Monitor, WatchedClaim

_MOST_SENTENCES = 5


def monitor_summary(watch: Monitor) -> str:
    """The verdict, a line for each watched claim, and the claims that cannot be watched.

    Parameters
    ----------
    watch : Monitor

    Returns
    -------
    str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskcert import P2LClassifier
    >>> from riskcert.workflows.monitor import monitor
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> watch = monitor(P2LClassifier().fit(X[:300], y[:300])).update(X[300:], y[300:])
    >>> monitor_summary(watch)[:34]
    'No alarm after 60 rows in 1 batch.'
    """
    claims, grouped = watch.claims, watch.certificate.groups is not None
    sampling = replace(watch.certificate.sampling, grouped=grouped, since=None)
    group = phrases.group_noun(watch.certificate)
    unit = group if grouped else "row"
    seen = f"{phrases.counted(watch.rows, 'row')} in {watch.batches:,} batch{'es' * (watch.batches != 1)}"
    raised = sorted((one for one in claims if one.alarm_at is not None), key=lambda one: one.alarm_at or 0)
    opening = [
        f"ALARM at batch {one.alarm_at}: the {phrases.quantity(one.claim)} "
        f"{phrases.population(one.claim, sampling, group)} is no longer {phrases.limits([one.claim])}."
        for one in raised[:_MOST_SENTENCES]
    ]
    opening.append(
        f"{len(raised):,} of {phrases.counted(len(claims), 'watched claim')} stopped holding, in {seen}. "
        "Certify the model again on new rows."
        if raised
        else f"No alarm after {seen}. That does not prove that the claims still hold."
    )
    missing = sorted((one for one in claims if one.missing and not one.alarm_at), key=lambda one: -one.log_evidence)
    opening += [
        f"The recent rows miss a claim: the {phrases.quantity(one.claim)} "
        f"{phrases.population(one.claim, sampling, group)} is certified {phrases.limits([one.claim])}, and the last "
        f"{phrases.counted(one.recent_units, unit)} that count give {_amount(one, one.recent)}"
        f". Its evidence is {_evidence(one)}, which is {math.floor(100 * one.nearness)}% of the way to an alarm."
        for one in missing[:_MOST_SENTENCES]
    ]
    header = ["Metric", "Where", "Certified", f"{unit.title()}s", "Measured", "Recent", "Evidence", ""]
    table = TextTable("", header, [_cells(one) for one in claims]).without_blank_columns()
    closing = [
        f"A claim alarms when its evidence reaches {watch.alarm_level:,.6g}. "
        "While the claims hold, the chance that any "
        f"ever does is at most {phrases.as_typed(watch.alpha, True)}.",
        *(f"Not watched: the {_named(claim)}, since {reason}." for claim, reason in watch.unwatched),
    ]
    return "\n".join([*(wrapped("", s) for s in opening), "", *table.lines(), "", *(wrapped("", s) for s in closing)])


def _cells(one: WatchedClaim) -> list[str]:
    claim = one.claim
    return [
        phrases.quantity(claim), phrases.subgroup(claim), phrases.limits([claim]), f"{one.units:,}",
        _amount(one, one.measured), _amount(one, one.recent), _evidence(one),
        "missing" * one.missing if one.alarm_at is None else f"ALARM at batch {one.alarm_at}",
    ]  # fmt: skip


def _amount(one: WatchedClaim, value: float | None) -> str:
    beyond = one.claim.metric == "quantile"
    return "no rows" if value is None else phrases.amount(value, one.claim.is_rate or beyond) + " beyond it" * beyond


def _evidence(one: WatchedClaim) -> str:
    power = one.log_evidence / math.log(10)
    return f"1e{int(power)}" if power >= 6 else phrases.amount(float(f"{10**power:.2g}"), False)


def _named(claim: Claim) -> str:
    named = phrases.subgroup(claim)
    return f"{phrases.quantity(claim)} of {claim.predictor}{' where ' * bool(named)}{named}"


def monitor_json(watch: Monitor) -> dict[str, Any]:
    def about(claim: Claim) -> dict[str, Any]:
        return {name: getattr(claim, name) for name in ("predictor", "quantity", "metric", "where", "side", "bound")}

    own = ("units", "measured", "log_evidence", "alarm_at", "recent_units", "recent", "missing", "nearness")
    return {
        **{name: getattr(watch, name) for name in ("alarm", "alpha", "alarm_level", "batches", "rows")},
        "claims": [
            {**about(one.claim), "alarm": one.alarm_at is not None, **{name: getattr(one, name) for name in own}}
            for one in watch.claims
        ],
        "unwatched": [{**about(claim), "reason": reason} for claim, reason in watch.unwatched],
    }
