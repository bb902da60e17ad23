"""Sets a test set beside a certificate. It can only make a requirement fail, so it costs no share of δ."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.results import Results
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import HoldOut
from riskcert.protocol.goal import Goal
from riskcert.protocol.metrics import Metric
from riskcert.protocol.sampling import Sampling

_RATES = ("error", "accuracy", "recall", "false_alarms", "specificity", "precision", "npv", "f1", "balanced_error")
_FALSE_ALARM = Budget.of(0.01)


def with_test_set(model: Any, X: Any, y: Any, groups: Any = None) -> Certificate:
    """The model's certificate, where each claim that these rows contradict has their measure as `details["test"]`.

    A claim is contradicted if the rows' own 99% limit on the other side lies beyond its bound. With weights or strata
    nothing says how the test rows were drawn, so nothing is concluded.
    """
    certificate: Certificate = model.certificate_
    if certificate.sampling.is_weighted:
        return certificate
    task, numbered = certificate.task, inputs.as_groups(groups, len(y))
    order = np.arange(len(y)) if numbered is None else np.argsort(numbered, kind="stable")
    starts = None if numbered is None else np.flatnonzero(np.diff(numbered[order], prepend=-1))
    outputs = model._outputs(X, scored=model.fitted_.loss.needs_probabilities).take(order)
    results = Results(task.encode(np.asarray(y))[order], outputs, starts=starts)
    pooled = certificate.sampling.max_group_size and starts is not None
    largest = max(certificate.sampling.max_group_size or 0, int(results.sizes.max())) if pooled else None
    accountant = Accountant(len(results.sizes), sampling=Sampling(starts is not None, largest))
    metrics = _metrics(model)

    def judged(claim: Claim) -> Claim:
        same = (one for one in metrics if (one.words, dict(one.where)) == (claim.quantity, dict(claim.where)))
        if (metric := next(same, None)) is None or claim.predictor != certificate.claims[0].predictor:
            return claim
        other = (metric.other_side() if metric.scale.flipped == claim.scale.flipped else metric).funded(_FALSE_ALARM)
        found = accountant.claim(other, other.tally(results, accountant.sampling), HoldOut())
        beyond = found.bound < claim.bound if claim.scale.flipped else found.bound > claim.bound
        return replace(claim, details={**claim.details, "test": found.measured}) if beyond else claim

    return replace(certificate, claims=tuple(map(judged, certificate.claims)))


def _metrics(model: Any) -> list[Metric]:
    """The model's loss, and each rate that it claims on all rows."""
    certificate, setup, loss = model.certificate_, model.fitted_.kept.setup, model.fitted_.loss
    metrics = [Metric.of(loss, _FALSE_ALARM)] if loss.sigma is None else []
    if rates := [name for name in _RATES if any(claim.metric == name for claim in certificate.claims)]:
        goal = Goal(claims=rates, positive=certificate.recipe["parameters"].get("positive"))
        goal = replace(goal, abstain=certificate.recipe["parameters"].get("abstain"))
        metrics += goal.criteria(replace(setup, task=replace(setup.task, subgroups=())), _FALSE_ALARM).metrics
    return metrics
