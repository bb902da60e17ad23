"""The only code that turns evidence and a share of δ into a claim. What it has no theorem for, it refuses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from riskcert import bounds
from riskcert.errors import RiskcertError
from riskcert.protocol.budget import Budget, sum_up
from riskcert.protocol.claim import MEAN, NO_ROWS, Claim, combined
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.evidence import (
    Compressed,
    Evidence,
    GibbsPosterior,
    HoldOut,
    Pairs,
    PosteriorEvidence,
    SampledPosterior,
    StablePicks,
    Tandem,
)
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import VERSION, Forecast, Stakes
from riskcert.protocol.sample import Sample
from riskcert.protocol.tally import Tally, rounded_up

SHARE_NAMES = ("holdout", "end", "checkpoints", "steps", "compression")
_ERROR_BOUNDS = ("binomial_tail", "binomial_approximation", "binomial_point")
COMPRESSION_BOUNDS = (*_ERROR_BOUNDS, "kl", "chernoff", "betting")
SAMPLING_WEIGHTS = {"delta": 9, "delta_draws": 1}

Bound = tuple[str, dict[str, Any]]  # a function of `riskcert.bounds`, and its arguments


@dataclass(frozen=True)
class Accountant:
    """`shares` splits each estimand's δ among the kinds of evidence that the method may end with.

    "holdout" is for a predictor fixed beforehand; "end", "checkpoints" and "steps" for stable picks at the run's own
    end, at one of a fixed list of stops, or anywhere; "compression" holds for all picks and messages at once.
    """

    n: int
    shares: Mapping[str, float] = field(default_factory=lambda: {"compression": 1.0})
    bound: str = "auto"
    grouped: bool = False
    forecast: Forecast = field(default_factory=Forecast)
    version: int = VERSION
    may_pick: bool = True

    @classmethod
    def of(cls, sample: Sample, shares: Mapping[str, float] | None = None, bound: str = "auto") -> "Accountant":
        if bound not in ("auto", "stable", *COMPRESSION_BOUNDS):
            raise RiskcertError(f"There is no bound {bound!r}. Use auto, stable, {', '.join(COMPRESSION_BOUNDS)}.")
        if bound == "stable" and shares is None:
            raise RiskcertError(
                "The stable bound is false for a set of rows that was searched for or found by a solver. "
                "Leave bound at 'auto', or use Pick-to-Learn, whose picks are stable."
            )
        shares = {"compression": 1.0} if shares is None or bound in COMPRESSION_BOUNDS else shares
        if not set(shares) <= set(SHARE_NAMES):
            raise RiskcertError(f"shares may only name {', '.join(SHARE_NAMES)}; got {dict(shares)}.")
        return cls(sample.n, shares, bound, sample.groups is not None, sample.forecast, sample.version)

    def counts_errors(self, estimand: Estimand) -> bool:
        # A group's loss is the mean over its rows, so it is no longer just 0 or 1.
        return estimand.is_binary and not self.grouped

    def uses_stability(self, estimand: Estimand) -> bool:
        return bool(self._shares(estimand).keys() & {"end", "checkpoints", "steps"})

    def check(self, criteria: Criteria, *, with_picks: bool) -> None:
        """Refuse, before any work, what no theorem covers."""
        for estimand in criteria.estimands:
            if self.grouped and (estimand.is_conditional or estimand.metric == "auc" or criteria.target):
                raise RiskcertError(
                    f"With groups only mean losses can be certified, and the {estimand.words} here needs independent "
                    "rows. Keep one row of each group, or drop that claim. For subgroups, use by= or --by, not groups."
                )
            if with_picks and estimand.metric == "auc":
                raise RiskcertError(
                    "No theorem covers the AUC after picks, since it is a mean over pairs of rows. "
                    "Certify a hold-out: set prior rows aside, and leave select and max_steps at their defaults."
                )
            if estimand.complement and estimand.loss.sigma is not None:
                raise RiskcertError("A sub-Gaussian loss has only an upper limit here. Declare a range instead.")

    def claim(self, estimand: Estimand, tally: Tally, evidence: Evidence) -> Claim:
        k = self._picks(estimand, tally, evidence)
        details = {"clipped": tally.clipped / tally.units} if tally.clipped else {}
        claims = (
            _claim(estimand, bound, tally.mean, tally.units + k, k, details)
            for bound in self._bounds(estimand, tally, evidence)
        )
        return min(claims, key=lambda claim: claim.value)

    def proves(self, estimand: Estimand, tally: Tally, evidence: Evidence, limit: float) -> bool:
        """Whether `claim` would put the mean loss at or below `limit`. It costs far less."""
        found = self._bounds(estimand, tally, evidence)
        return any(name != NO_ROWS and bounds.proves(name, limit, arguments) for name, arguments in found)

    def _picks(self, estimand: Estimand, tally: Tally, evidence: Evidence) -> int:
        # Where a condition reads the prediction, leaving out any pick could change which rows meet it.
        return tally.picked if estimand.is_conditional and not estimand.reads_prediction else evidence.k

    def _shares(self, estimand: Estimand) -> dict[str, Budget]:
        if estimand.loss.sigma is not None or (self.version == 1 and not self.counts_errors(estimand)):
            return {"compression": estimand.budget}
        if self.may_pick and "compression" not in self.shares and not self.counts_errors(estimand):
            return {"compression": estimand.budget}
        return estimand.budget.split(self.shares)

    def _bounds(self, estimand: Estimand, tally: Tally, evidence: Evidence) -> list[Bound]:
        shares, k = self._shares(estimand), self._picks(estimand, tally, evidence)
        if not tally.units + k or (estimand.reads_prediction and not tally.units):
            return [(NO_ROWS, {})]
        if isinstance(evidence, HoldOut) and "holdout" in shares:
            if self.counts_errors(estimand):
                return [("holdout", {"n": tally.units, "errors": tally.errors, "delta": shares["holdout"].delta})]
            return [_stable(tally, 0, shares["holdout"], self.forecast.holdout_stakes if estimand.steers else None)]
        if "compression" not in shares:
            raise RiskcertError(
                "A run with picks needs a 'compression' share of delta, in case they cannot be replayed."
            )
        nats = 0.0 if isinstance(evidence, HoldOut) else evidence.message_nats
        found = [self._compression(estimand, tally, Compressed(evidence.k, nats), shares["compression"])]
        if isinstance(evidence, StablePicks) and (share := _share_of_stop(shares, evidence)):
            stakes = self.forecast.pick_stakes if estimand.steers else None
            plain = not estimand.is_conditional and stakes is None and self.bound == "auto"
            if self.counts_errors(estimand) and (plain or self.version == 1):
                # Errors left count as picks (Campi and Garatti 2023, Theorem 17).
                return [("p2l", {"n": tally.units + k, "k": k + tally.errors, "delta": share.delta}), *found]
            # A threshold's choice reads the kind of stop, which the compression bound of its cost has not paid for.
            return [_stable(tally, k, share, stakes), *([] if estimand.is_conditional else found)]
        return found

    def _compression(self, estimand: Estimand, tally: Tally, evidence: Compressed, budget: Budget) -> Bound:
        # Given which rows meet a condition, they are i.i.d., and the picks among the others are a message.
        k = 0 if estimand.reads_prediction else self._picks(estimand, tally, evidence)
        n, nats = tally.units + k, evidence.message_nats
        if estimand.is_conditional:
            among, others = self.n if estimand.reads_prediction else self.n - n, evidence.k - k
            nats = sum_up(nats, bounds.log_choose(among, others), -bounds.log_zeta(others))
        common = {"n": n, "k": k, "delta": budget.delta, "message_nats": nats}
        if (sigma := estimand.loss.sigma) is not None:
            if k == n:
                raise RiskcertError("Every row is picked, so an unbounded loss has no bound. Limit the picks.")
            # The best λ depends on the subset's size and message alone, so choosing it costs no share of δ.
            cost = bounds.log_choose(n, k) - bounds.log_zeta(k) + nats - math.log(budget.delta)
            lam = float(f"{math.sqrt(2 * cost / (n - k)) / sigma:.6g}")
            return "sub_gaussian", {**common, "mean_loss": tally.mean, "sigma": sigma, "lam": lam}
        method = self.bound
        if method not in COMPRESSION_BOUNDS or (method in _ERROR_BOUNDS and not self.counts_errors(estimand)):
            method = "binomial_tail" if self.counts_errors(estimand) else "betting"
        if method in _ERROR_BOUNDS:
            return method, {**common, "errors": tally.errors}
        if method == "betting":
            losses, counts = tally.distribution()
            return method, {**common, "losses": losses, "counts": counts}
        return method, {**common, "mean_loss": tally.mean}

    def ranking_claim(self, estimand: Estimand, pairs: Pairs, evidence: Evidence) -> Claim:
        """The AUC, by Hoeffding's inequality for two-sample U-statistics."""
        if not isinstance(evidence, HoldOut):
            raise RiskcertError("No theorem covers the AUC after picks. Certify a hold-out.")
        rows, fewer = pairs.positives + pairs.negatives, min(pairs.positives, pairs.negatives)
        if not fewer:
            return _claim(estimand, (NO_ROWS, {}), 0.5, rows, 0, {})
        mean = rounded_up(1 - pairs.misordered if estimand.complement else pairs.misordered)
        bound = "u_statistic", {"n": fewer, "mean_loss": mean, "delta": estimand.budget.delta}
        return _claim(estimand, bound, mean, rows, 0, {})

    def posterior_claim(self, estimand: Estimand, evidence: PosteriorEvidence, measured: float, k: int = 0) -> Claim:
        """For a randomised predictor or a vote. `measured` is in the metric's terms, and enters no bound."""
        claims = (_claim(estimand, bound, 0.0, self.n, k, {}) for bound in self._posterior(estimand.budget, evidence))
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


def combine(method: str, parts: Sequence[Claim]) -> Claim:
    """The mean or the sum of claims on one scale, which hold together since each has its own share."""
    first, value = parts[0], rounded_up(combined(method, tuple(parts)))
    measured = math.fsum(part.measured for part in parts) / (len(parts) if method == MEAN else 1)
    return replace(
        first, method=method, arguments={}, value=value, bound=first.scale.limit(value), empirical_loss=measured,
        n=sum(part.n for part in parts), k=sum(part.k for part in parts), parts=tuple(parts), details={},
    )  # fmt: skip


def _share_of_stop(shares: Mapping[str, Budget], picks: StablePicks) -> Budget | None:
    allowed = [shares["steps"].at_step(picks.step)] if "steps" in shares else []
    allowed += [shares["end"]] if picks.at_end and "end" in shares else []
    if picks.one_of_checkpoints and "checkpoints" in shares:
        allowed.append(shares["checkpoints"].one_of(picks.one_of_checkpoints))
    return max(allowed, key=lambda share: share.amount, default=None)


def _stable(tally: Tally, k: int, budget: Budget, stakes: Stakes | None) -> Bound:
    losses, counts = tally.distribution()
    placed = {"stakes": list(stakes[0]), "weights": list(stakes[1])} if stakes else {}
    return "stable", {"n": tally.units + k, "k": k, "losses": losses, "counts": counts, "delta": budget.delta, **placed}


def _claim(estimand: Estimand, bound: Bound, mean: float, n: int, k: int, details: dict[str, Any]) -> Claim:
    return Claim.compute(
        *bound, n=n, k=k, empirical_loss=estimand.scale.plain(mean), predictor=estimand.predictor,
        loss=estimand.loss.name, quantity=estimand.words, is_rate=estimand.is_rate, scale=estimand.scale,
        metric=estimand.metric, where=dict(estimand.where), details=details,
    )  # fmt: skip
