"""The only code that turns a tally, evidence and a share of δ into a claim. What it has no theorem for, it refuses.

| How the predictor was made | How the rows were drawn | Bound | Proof |
|---|---|---|---|
| Without the certified rows | Independently, with losses of 0 or 1 | `holdout` | Clopper and Pearson (1934) |
| | Independently, in groups, or with weights | `gaffke` | Vlassis and Thomas, arXiv 2607.08415 |
| | In strata | `stratified` | docs/explanations/bounds.md |
| | One at a time, until a requirement is met | `stable`, with no picks | Ville's inequality |
| From picks, found in any way | Independently, or in groups | a compression bound | Bazinet et al. (2024) |
| From picks, by a stable scheme | Independently, with losses of 0 or 1 | `p2l` | Campi and Garatti (2023) |
| | The same, for a target fixed beforehand | `target` | docs/explanations/bounds.md |
| | Independently, or in groups | `stable` | docs/explanations/stable.md |
| As a posterior | Independently | a PAC-Bayes bound | docs/explanations/gibbs.md, docs/explanations/pbb.md |

Each method below says why its theorem applies. Where several bounds are computed and the least is stated, each has a
share of δ of its own, so that all of them hold together.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from riskcert import bounds
from riskcert.errors import RiskcertError
from riskcert.protocol.budget import Budget, sum_up
from riskcert.protocol.claim import MEAN, NO_ROWS, Claim, combine
from riskcert.protocol.evidence import (
    Compressed,
    Evidence,
    Forecast,
    GibbsPosterior,
    HoldOut,
    PosteriorEvidence,
    SampledPosterior,
    StablePicks,
    Stakes,
    StoppedEarly,
    Tandem,
)
from riskcert.protocol.figures import measured_figures
from riskcert.protocol.metrics import Metric
from riskcert.protocol.rules import CURRENT, Rules
from riskcert.protocol.sampling import PLAIN, Sampling
from riskcert.protocol.tally import Tally, rounded_up

SHARE_NAMES = ("holdout", "end", "checkpoints", "steps", "compression")
_ERROR_BOUNDS = ("binomial_tail", "binomial_approximation", "binomial_point")
COMPRESSION_BOUNDS = (*_ERROR_BOUNDS, "kl", "chernoff", "betting")
SAMPLING_WEIGHTS = {"delta": 9, "delta_draws": 1}
NEEDS_HOLDOUT = (
    "Weights, strata, a prevalence, a largest group size and a time have a theorem only for a hold-out, and none after "
    "picks. Use the default learner or P2LClassifier with prior rows, and leave select and max_steps at their "
    "defaults."
)

Bound = tuple[str, dict[str, Any]]  # a function of `riskcert.bounds`, and its arguments


@dataclass(frozen=True)
class Accountant:
    """`n` is the number of certified units. `shares` splits each metric's δ among the ways that a run may end.

    "holdout" is for a predictor that has no picks. "end", "checkpoints" and "steps" are for stable picks: at the run's
    own end, at one of a fixed list of stops, or at any step. "compression" holds for all picks and messages at once.
    """

    n: int
    shares: Mapping[str, float] = field(default_factory=lambda: {"holdout": 1.0})
    bound: str = "auto"
    sampling: Sampling = PLAIN
    forecast: Forecast = field(default_factory=Forecast)
    rules: Rules = CURRENT

    def __post_init__(self) -> None:
        if self.bound not in ("auto", "stable", *COMPRESSION_BOUNDS):
            raise RiskcertError(f"There is no bound {self.bound!r}. Use auto, stable, {', '.join(COMPRESSION_BOUNDS)}.")
        if not set(self.shares) <= set(SHARE_NAMES):
            raise RiskcertError(f"shares may only name {', '.join(SHARE_NAMES)}; got {dict(self.shares)}.")
        if self.sampling.needs_holdout and set(self.shares) != {"holdout"}:
            raise RiskcertError(NEEDS_HOLDOUT)

    def counts_errors(self, metric: Metric) -> bool:
        """Whether units weigh the same and lose 0 or 1. A group's loss is the mean over its rows, so it does not."""
        return metric.is_binary and not self.sampling.grouped and not metric.is_weighted(self.sampling)

    def uses_stability(self, metric: Metric) -> bool:
        return bool(self._shares(metric).keys() & {"end", "checkpoints", "steps"})

    def check(self, metrics: Sequence[Metric], *, with_picks: bool) -> None:
        """Refuse what no theorem covers. It reads no result, so it can be called before any work."""
        sampling, holdout = self.sampling, "Set prior rows aside, and leave select and max_steps at their defaults."
        unequal = sampling.is_weighted
        # The AUC sets one class against the rest. If the rest are several strata, they are not mixed in their shares.
        two_classes = sampling.strata_are_classes and len(sampling.stratum_shares) == 2
        for metric in metrics:
            if with_picks and sampling.grouped and (metric.is_conditional or metric.target or metric.parts):
                raise RiskcertError(
                    f"With groups and picks, only a mean loss over all rows has a theorem, and the {metric.words} is "
                    f"not one. Certify a hold-out. {holdout}"
                )
            if metric.name == "auc" and with_picks:
                raise RiskcertError(
                    f"No theorem covers the AUC after picks, since it is a mean over pairs of rows. {holdout}"
                )
            if metric.name == "auc" and (sampling.grouped or (unequal and not two_classes)):
                raise RiskcertError(
                    "The AUC needs independent rows of equal weight on each side, so it has no theorem with groups, "
                    "weights, or strata other than two classes. Claim recall and false_alarms instead."
                )
            if (metric.name == "gap" or metric.judged) and unequal:
                raise RiskcertError(
                    "A gap and a judge's correction pair up rows of two samples, which needs rows of equal weight. "
                    "Leave out the gap or the judge: each subgroup, or the labelled rows, can be certified as they are."
                )
            if metric.loss.sigma is not None and (metric.complement or metric.is_weighted(sampling)):
                raise RiskcertError(
                    "A sub-Gaussian loss has only an upper limit, on units of equal weight. Declare a range instead."
                )

    def claim(self, metric: Metric, tally: Tally, evidence: Evidence) -> Claim:
        if metric.name == "balanced_error" and metric.parts:
            return self._balanced(metric, tally, evidence)
        if metric.name == "calibration" and metric.parts:
            return self._calibration(metric, tally, evidence)
        k, (mean, details) = self._picks(metric, tally, evidence), measured_figures(metric, tally, self.sampling)
        found = self._bounds(metric, tally, evidence)
        return min((_claim(metric, one, mean, tally.units + k, k, details) for one in found), key=lambda c: c.value)

    def proves(self, metric: Metric, tally: Tally, evidence: Evidence, limit: float) -> bool:
        """Whether `claim` would put the mean loss at or below `limit`. It costs far less."""
        found = self._bounds(metric, tally, evidence)
        return any(name != NO_ROWS and bounds.proves(name, limit, arguments) for name, arguments in found)

    def measured(self, metric: Metric, tally: Tally) -> float:
        """The weighted mean loss of the tally."""
        return measured_figures(metric, tally, self.sampling)[0]

    def _picks(self, metric: Metric, tally: Tally, evidence: Evidence) -> int:
        """The picks that count against this metric.

        For recall, only the picks labelled positive count, since the label alone says which rows are in the sample.
        For precision all of them do, since leaving out any pick could change which rows are predicted positive.
        """
        return tally.picked if metric.is_conditional and not metric.reads_prediction else evidence.k

    def _shares(self, metric: Metric) -> dict[str, Budget]:
        may_be_stable = self.rules.stable_bound and (self.rules.needs_fallback_share or "compression" in self.shares)
        if metric.loss.sigma is not None or not (may_be_stable or self.counts_errors(metric)):
            return {"compression": metric.budget}
        return metric.budget.split(self.shares)

    def _bounds(self, metric: Metric, tally: Tally, evidence: Evidence) -> list[Bound]:
        shares, k = self._shares(metric), self._picks(metric, tally, evidence)
        self._check_strata(metric, tally)
        if not tally.units + k or (metric.reads_prediction and not tally.units):
            if metric.loss.sigma is not None:
                raise RiskcertError(
                    f"No certified row counts for the {metric.words} where {dict(metric.where)}, and a loss with no "
                    "range has no worst case to state. Merge the small subgroups, or declare a range."
                )
            return [(NO_ROWS, {})]
        if isinstance(evidence, StoppedEarly):
            return [self._stopped_early(metric, tally, evidence)]
        if isinstance(evidence, HoldOut) and "holdout" in shares:
            return [self._holdout(metric, tally, shares["holdout"])]
        if metric.is_weighted(self.sampling):
            raise RiskcertError(NEEDS_HOLDOUT)
        found = []
        if "compression" in shares:
            nats = 0.0 if isinstance(evidence, HoldOut) else evidence.message_nats
            found = [self._compression(metric, tally, Compressed(evidence.k, nats), shares["compression"])]
        if isinstance(evidence, StablePicks) and (share := _share_of_stop(shares, evidence)):
            # A conditional claim may be the cost of a threshold, such as the false alarms at a chosen recall. That
            # threshold depends on the share of δ at this stop. The compression bound pays only for predictors that
            # follow from the picks and the message, and the stop is in neither, so here it may not compete.
            return [self._stable(metric, tally, k, share), *([] if metric.is_conditional else found)]
        if not found:
            raise RiskcertError(
                "A run with picks needs a 'compression' share of delta, in case they cannot be replayed."
            )
        return found

    def _holdout(self, metric: Metric, tally: Tally, budget: Budget) -> Bound:
        """The predictor is fixed, so the units' losses are independent.

        Gaffke's bound needs a number of units that was fixed beforehand, each with the same expected weighted loss, and
        a limit on the weights that did not come from them. A unit of weight 0 drops out of it, so a condition costs
        nothing. On losses of 0 or 1 with equal weights it is the Clopper-Pearson limit, which is quicker to compute.
        """
        if len(strata := metric.strata(self.sampling)) > 1:
            shares = [self.sampling.stratum_shares[stratum][1] for stratum in strata]
            return _stratified(tally.parts, shares, [part.drawn for part in tally.parts], budget)
        if self.counts_errors(metric):
            return "holdout", {"n": tally.units, "errors": tally.errors, "delta": budget.delta}
        if not self.rules.exact_mean_bound:
            return _betting(tally, 0, budget, self.forecast.holdout_stakes if metric.steers else None)
        return "gaffke", {**tally.arguments(metric.max_weight(self.sampling)), "delta": budget.delta}

    def _check_strata(self, metric: Metric, tally: Tally) -> None:
        for stratum, part in zip(metric.strata(self.sampling), tally.parts, strict=False):
            if not part.drawn:
                raise RiskcertError(
                    f"No certified row is in the stratum {self.sampling.stratum_shares[stratum][0]!r}, so nothing "
                    "limits the loss there. Add rows of it, or merge it with another stratum."
                )

    def _stopped_early(self, metric: Metric, tally: Tally, evidence: StoppedEarly) -> Bound:
        """The rows were asked in a shuffled order, and the losses decided when to stop.

        With stakes fixed beforehand, the wealth behind `stable` is a martingale, so by Ville's inequality its limit
        holds after every row at once. The exact bounds need a fixed number of rows, and would be false here.
        """
        if metric.is_weighted(self.sampling):
            raise RiskcertError("Stopping early needs units of equal weight. Ask about all of them instead.")
        return _betting(tally, 0, metric.budget, evidence.stakes)

    def _stable(self, metric: Metric, tally: Tally, k: int, budget: Budget) -> Bound:
        """Any set of rows between the picks and the whole sample gives this same predictor, as a replay has shown.

        Then the bound need not pay for which rows were picked, only for how many. Each pick counts as one row with the
        largest loss. The three theorems differ in what else they need.
        """
        n, stakes = tally.units + k, self.forecast.pick_stakes if metric.steers else None
        if self.counts_errors(metric):
            # The pick loop sweeps the space of rows in an order that depends only on the rows found so far. So against
            # a target fixed beforehand, a pick costs just what an error costs a hold-out. Rows that a prediction
            # selects, as for precision, are no fixed part of that space.
            if metric.target is not None and not metric.reads_prediction and self.rules.target_theorem:
                return "target", {"n": n, "found": k + tally.errors, "delta": budget.delta, "risk": metric.target}
            # Errors that are left count as picks (Campi and Garatti 2023, Theorem 17).
            if not self.rules.stable_bound or (not metric.is_conditional and stakes is None and self.bound == "auto"):
                return "p2l", {"n": n, "k": k + tally.errors, "delta": budget.delta}
        return _betting(tally, k, budget, stakes)

    def _compression(self, metric: Metric, tally: Tally, evidence: Compressed, budget: Budget) -> Bound:
        """The predictor is rebuilt from k units and a message, so it is one of countably many.

        Each of those is a hold-out on the units that it left out, and a union bound pays for all of them at once. So it
        does not matter how the picks were found. Under a condition, the units that meet it are the sample, and naming
        the other picks is part of the message.
        """
        k = 0 if metric.reads_prediction else self._picks(metric, tally, evidence)
        n, nats = tally.units + k, evidence.message_nats
        if metric.is_conditional:
            among, others = self.n if metric.reads_prediction else self.n - n, evidence.k - k
            nats = sum_up(nats, bounds.log_choose(among, others), -bounds.log_zeta(others))
        common = {"n": n, "k": k, "delta": budget.delta, "message_nats": nats}
        if (sigma := metric.loss.sigma) is not None:
            if k == n:
                raise RiskcertError("Every row is picked, so an unbounded loss has no bound. Limit the picks.")
            # The best λ depends on the subset's size and message alone, so choosing it costs no share of δ.
            cost = bounds.log_choose(n, k) - bounds.log_zeta(k) + nats - math.log(budget.delta)
            lam = float(f"{math.sqrt(2 * cost / (n - k)) / sigma:.6g}")
            return "sub_gaussian", {**common, "mean_loss": tally.mean, "sigma": sigma, "lam": lam}
        method = self.bound
        if method not in COMPRESSION_BOUNDS or (method in _ERROR_BOUNDS and not self.counts_errors(metric)):
            method = "binomial_tail" if self.counts_errors(metric) else "betting"
        if method in _ERROR_BOUNDS:
            return method, {**common, "errors": tally.errors}
        if method == "betting":
            losses, counts = tally.distribution()
            return method, {**common, "losses": losses, "counts": counts}
        return method, {**common, "mean_loss": tally.mean}

    def _balanced(self, metric: Metric, tally: Tally, evidence: Evidence) -> Claim:
        """Given the labels of a hold-out, each class is a stratum of independent rows, and all have equal shares.

        That gives one limit, in which the classes' errors average out. After picks, with groups or weights, or where a
        class has no rows, each class takes a limit of its own at a share of δ, and their mean is stated. That is also
        tighter where one class is very rare. The sizes of the classes alone decide, so the choice costs no share.
        """
        pairs, sizes = list(zip(metric.parts, tally.parts, strict=True)), [part.units for part in tally.parts]
        plain = all(self.counts_errors(part) for part in metric.parts) and "holdout" in self._shares(metric)
        if self.rules.balanced_as_strata and isinstance(evidence, HoldOut) and plain and all(sizes):
            each = Budget(min(self._shares(part)["holdout"].amount for part in metric.parts))
            if _strata_are_tighter(sizes, each):
                bound = _stratified(tally.parts, [1.0] * len(sizes), sizes, Budget(each.amount * len(sizes)))
                mean = math.fsum(part.mean for part in tally.parts) / len(sizes)
                return _claim(metric, bound, mean, sum(sizes), 0, {})
        return combine(MEAN, [self.claim(part, own, evidence) for part, own in pairs])

    def _calibration(self, metric: Metric, tally: Tally, evidence: Evidence) -> Claim:
        """The calibration error is the largest mean of sign × (outcome - probability), over all signs for the bins.

        One choice of signs attains it in truth, and only the limit at that choice has to hold. We do not know which it
        is, so we state the largest limit, and all the choices stand on one share of δ.
        """
        pairs = list(zip(metric.parts, tally.parts, strict=True))
        measured = metric.scale.plain(max(self.measured(*pair) for pair in pairs))
        return replace(self.largest(pairs, evidence), empirical_loss=measured, details={})

    def largest(self, candidates: Sequence[tuple[Metric, Tally]], evidence: Evidence) -> Claim:
        """The claim with the largest limit. Those proved to lie below the largest so far are not worked out."""
        first, *others = sorted(candidates, key=lambda pair: -self.measured(*pair))
        found = self.claim(*first, evidence)
        for other in others:
            if found.value < 1 and not self.proves(*other, evidence, found.value):
                found = max(found, self.claim(*other, evidence), key=lambda claim: claim.value)
        return found

    def ranking_claim(self, metric: Metric, positives: int, negatives: int, misordered: Fraction) -> Claim:
        """The AUC of a fixed predictor is a two-sample U-statistic.

        It concentrates as well as a mean of as many independent pairs as the smaller class has rows (Hoeffding 1963,
        section 5). `misordered` is the share of pairs in which the negative row scores higher, with a tie as half.
        """
        if not min(positives, negatives):
            return _claim(metric, (NO_ROWS, {}), 0.5, positives + negatives, 0, {})
        mean = rounded_up(1 - misordered if metric.complement else misordered)
        bound = "u_statistic", {"n": min(positives, negatives), "mean_loss": mean, "delta": metric.budget.delta}
        return _claim(metric, bound, mean, positives + negatives, 0, {})

    def posterior_claim(self, metric: Metric, evidence: PosteriorEvidence, measured: float, k: int = 0) -> Claim:
        """For a randomised predictor or a vote. `measured` is in the metric's terms, and enters no bound.

        A PAC-Bayes bound holds for all posteriors at once, and pays for each by its divergence from a prior that no
        certified row has shaped. So the posterior may be chosen from all the rows.
        """
        claims = (_claim(metric, bound, 0.0, self.n, k, {}) for bound in self._posterior(metric.budget, evidence))
        return replace(min(claims, key=lambda claim: claim.value), empirical_loss=measured)

    def _posterior(self, budget: Budget, evidence: PosteriorEvidence) -> list[Bound]:
        match evidence:
            case SampledPosterior():
                shares = {name: share.delta for name, share in budget.split(SAMPLING_WEIGHTS).items()}
                return [("pac_bayes_monte_carlo", {"n": self.n, **vars(evidence), **shares})]
            case Tandem(rows, loss, divergence):
                figures = {"tandem_loss": loss if rows > 0 else 1.0, "kl_divergence": divergence}
                return [("tandem", {"n": max(rows, 1), **figures, "delta": budget.delta})]
            case GibbsPosterior(risk, divergence, size, consistent, catoni):
                common = {"n": self.n, "mean_size": size, "delta": budget.one_of(len(catoni) or 1).delta}
                if consistent and risk:
                    raise RiskcertError("Corollary 11 needs voters that make no error. Use the optimal posterior.")
                if consistent and not catoni:
                    return [("gibbs_consistent", {**common, "log_prior_mass": -divergence})]
                common |= {"gibbs_risk": risk, "kl_divergence": divergence}
                return [("gibbs_catoni", {**common, "c": c}) for c in catoni] or [("gibbs", common)]


def _share_of_stop(shares: Mapping[str, Budget], picks: StablePicks) -> Budget | None:
    """The largest share that covers this stop. A stop that looked at the losses pays for every place it could be."""
    allowed = [shares["steps"].at_step(picks.step)] if "steps" in shares else []
    allowed += [shares["end"]] if picks.at_end and "end" in shares else []
    if picks.one_of_checkpoints and "checkpoints" in shares:
        allowed.append(shares["checkpoints"].one_of(picks.one_of_checkpoints))
    return max(allowed, key=lambda share: share.amount, default=None)


def _betting(tally: Tally, k: int, budget: Budget, stakes: Stakes | None) -> Bound:
    losses, counts = tally.distribution()
    placed = {"stakes": list(stakes[0]), "weights": list(stakes[1])} if stakes else {}
    return "stable", {"n": tally.units + k, "k": k, "losses": losses, "counts": counts, "delta": budget.delta, **placed}


def _stratified(parts: Sequence[Tally], shares: Sequence[float], sizes: Sequence[int], budget: Budget) -> Bound:
    """Each row weighs its stratum's share of the population, over the stratum's number of rows.

    Gaffke's bound does not apply, since the strata have different means. A bet on each row does: the factors' means
    average 1, so by the inequality of arithmetic and geometric means their product has a mean of at most 1.
    """
    weights = [share / size for share, size in zip(shares, sizes, strict=True)]
    arguments: dict[str, Any] = {"losses": [], "counts": [], "row_weights": []}
    for part, weight in zip(parts, weights, strict=True):
        losses, counts = part.distribution()
        arguments["losses"] += losses
        arguments["counts"] += counts
        arguments["row_weights"] += [weight] * len(losses)
    return "stratified", {**arguments, "max_weight": max(weights), "delta": budget.delta}


def _strata_are_tighter(sizes: Sequence[int], each: Budget) -> bool:
    """Whether one limit would beat the mean of the classes' own, if a tenth of every class were wrong."""
    own = {size: bounds.holdout(n=size, errors=size // 10, delta=each.delta) for size in set(sizes)}
    supposed = [Tally.of_errors(size // 10, size) for size in sizes]
    name, arguments = _stratified(supposed, [1.0] * len(sizes), sizes, Budget(each.amount * len(sizes)))
    return bounds.proves(name, math.fsum(own[size] for size in sizes) / len(sizes), arguments)


def _claim(metric: Metric, bound: Bound, mean: float, n: int, k: int, details: dict[str, Any]) -> Claim:
    return Claim.compute(
        *bound, n=n, k=k, empirical_loss=metric.scale.plain(mean), predictor=metric.predictor, loss=metric.loss.name,
        quantity=metric.words, is_rate=metric.is_rate, scale=metric.scale, metric=metric.name,
        where=dict(metric.where), details=details, answered_only=metric.answered_only,
    )  # fmt: skip
