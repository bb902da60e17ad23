"""What the rows that are not certified add to the claims: a precaution for copies, and the loss over time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from riskcert.data import times
from riskcert.data.results import TIME, Outputs
from riskcert.errors import TargetNotMetError
from riskcert.methods.sample import Chunk, Sample
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.claiming import Tallier, allowing_for_copies, without_empty_classes
from riskcert.protocol.figures import measured_figures
from riskcert.protocol.goal import Criteria, most_loss
from riskcert.protocol.learner import Predictor
from riskcert.protocol.losses import classification_loss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.tally import Tally

OutputsOf = Callable[[Chunk], Outputs]  # with the decision that the recipe fixes already applied

_PERIODS = 12
_ATTEMPTS = 6
_POSTERIOR_BOUNDS = ("gibbs", "gibbs_catoni", "gibbs_consistent", "tandem", "pac_bayes_monte_carlo")


def stated_claims(
    claimed: Callable[[Criteria], tuple[Claim, ...]], criteria: Criteria, sample: Sample, outputs_of: OutputsOf
) -> tuple[Claim, ...]:
    """The claims as a certificate states them. `claimed` gives one for each metric, from the certified rows alone."""
    claims = claimed(criteria)
    if sample.sampling.distinct_rows:
        claims = _with_copies(claims, claimed, criteria, sample, outputs_of)
    if sample.sampling.since is not None and (periods := _over_time(claims, criteria, sample, outputs_of)):
        claims = (replace(claims[0], details={**claims[0].details, "over_time": periods}), *claims[1:])
    return without_empty_classes(claims)


def _decided(claims: Sequence[Claim], criteria: Criteria, outputs_of: OutputsOf) -> OutputsOf:
    chosen = {name: value for claim in claims for name, value in claim.decision.items()}
    decision = replace(criteria.decision, **chosen)  # type: ignore[arg-type]
    return lambda chunk: decision.applied(outputs_of(chunk))


def _loosened(
    claims: Sequence[Claim], metrics: Sequence[Metric], sample: Sample, outputs_of: OutputsOf
) -> tuple[Claim, ...]:
    tallier, (chunks, distinct) = Tallier(tuple(metrics), sample.sampling), sample.spare_copies()
    tallies = [tallier(chunk.results(outputs_of(chunk))) for chunk in chunks]
    if not tallies:
        return tuple(claims)
    own = zip(claims, metrics, tallier.total(tallies), strict=True)
    return tuple(allowing_for_copies(claim, metric, tally, sample.sampling, distinct) for claim, metric, tally in own)


def _with_copies(
    claims: tuple[Claim, ...],
    claimed: Callable[[Criteria], tuple[Claim, ...]],
    criteria: Criteria,
    sample: Sample,
    outputs_of: OutputsOf,
) -> tuple[Claim, ...]:
    """Each limit is loosened in case the copies were true repeats. A target cannot be, so the choice is made safer.

    A candidate that passes a stricter target would have passed the one asked for, by the same tests. So choosing it
    costs no share of δ, however the copies led to it.
    """
    for _ in range(_ATTEMPTS):
        loosened = _loosened(claims, criteria.metrics, sample, _decided(claims, criteria, outputs_of))
        if criteria.target is None:
            return loosened
        (metric, target), at = criteria.target, next(at for at, one in enumerate(claims) if one.decision)
        allowed = most_loss(metric, target)
        if loosened[at].value <= allowed:
            return (*loosened[:at], replace(claims[at], value=allowed, bound=target), *loosened[at + 1 :])
        stricter = claims[at].value - 1.25 * (loosened[at].value - allowed)
        try:
            claims = claimed(replace(criteria, target=(metric, metric.scale.plain(max(stricter, allowed / 100)))))
        except TargetNotMetError:
            break
    raise TargetNotMetError(
        "The target is met on the distinct rows, but not if their copies are true repeats. If they are, say so with "
        "independent=True (--independent). If they are not, remove them from the data."
    )


def posterior_with_copies(claims: tuple[Claim, ...], sample: Sample, predictor: Predictor) -> tuple[Claim, ...]:
    """The same precaution for the first claim about a posterior: the error of a randomised predictor, or of a vote."""
    first = claims[0]
    if not sample.sampling.distinct_rows or first.method not in _POSTERIOR_BOUNDS:
        return claims
    is_vote, (chunks, distinct) = first.method == "tandem" or first.scale != Scale(), sample.spare_copies()
    copies = Tally()
    for chunk in chunks:
        # Its outputs are drawn afresh, which no verifier could repeat. Its fingerprint is each class's probability.
        chances = predictor.fingerprint(chunk.features())
        right = chances.argmax(axis=1) == chunk.y if is_vote else chances[np.arange(len(chunk.y)), chunk.y]
        copies += Tally.of_losses(np.clip(1.0 - right, 0.0, 1.0))
    metric = Metric.of(classification_loss("zero_one"), Budget.of(first.delta))
    plain = replace(first, value=min(first.bound, 1.0), scale=Scale())
    if (loosened := allowing_for_copies(plain, metric, copies, sample.sampling, distinct)) is plain:
        return claims
    value = loosened.value / first.scale.width
    return replace(first, value=value, bound=first.scale.limit(value), details=loosened.details), *claims[1:]


def _over_time(
    claims: Sequence[Claim], criteria: Criteria, sample: Sample, outputs_of: OutputsOf
) -> list[list[float | str]]:
    """For each period: its first time, its rows, and the first claim's measure on them. Training rows are left out."""
    metric, time, sampling = criteria.metrics[0], sample.side[TIME], sample.sampling
    if metric.needs_table or metric.parts:
        return []
    dated, outputs_of = isinstance(sampling.since, str), _decided(claims, criteria, outputs_of)
    rows = sample.positions_of(sample.certified_units()) if len(sample.setup.prior) else np.arange(len(time))
    starts = np.quantile(time[rows], np.arange(_PERIODS) / _PERIODS, method="higher")
    starts = np.unique([*starts, max(time[rows].min(), times.as_time(sampling.since, dated=dated))])
    tallier, periods = Tallier((metric,), replace(sampling, grouped=False, max_group_size=None)), []
    for start, stop in pairwise([*starts, np.inf]):
        chunks = sample.chunks_of(rows[(time[rows] >= start) & (time[rows] < stop)])
        (tally,) = tallier.total(tallier(chunk.results(outputs_of(chunk))) for chunk in chunks)
        if tally.units:
            mean = measured_figures(metric, tally, tallier.sampling)[0]
            periods.append([times.stated(start, dated=dated), tally.units, metric.scale.plain(mean)])
    return periods
