"""Turns tallies into claims: which bounds apply to a piece of evidence, and at which share of δ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.errors import RiskcertError
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.goal import Quantity
from riskcert.protocol.sample import Sample
from riskcert.protocol.tally import Tally

SHARE_NAMES = ("holdout", "end", "steps", "compression")
_ERROR_BOUNDS = ("binomial_tail", "binomial_approximation", "binomial_point")
COMPRESSION_BOUNDS = (*_ERROR_BOUNDS, "kl", "chernoff", "betting")


@dataclass(frozen=True)
class Evidence:
    """How a predictor came about, which decides the bounds that it may take."""

    k: int  # picked units
    message_nats: float = 0.0
    step: int | None = None  # its step in a pick run; None for a subset found any other way
    replayed: bool = False  # the loop on the picks alone gives the picks again
    at_end: bool = False  # the run ends here by a rule that never looks at which unpicked rows are wrong


class Pricing:
    """Prices the quantities of one sample.

    For a loss of 0 or 1, δ is split by `shares` between the hold-out bound at step 0, the p2l bound at the run's own
    end, the p2l bound at any step, and the compression bound; the least is claimed. Other losses, and a named
    `bound`, put all of δ on one compression bound, which holds for every step at once.
    """

    def __init__(self, sample: Sample, shares: Mapping[str, float] | None = None, bound: str = "auto") -> None:
        self.shares = {"compression": 1.0} if shares is None or bound != "auto" else shares
        if not set(self.shares) <= set(SHARE_NAMES):
            raise RiskcertError(f"shares may only name {', '.join(SHARE_NAMES)}; got {dict(self.shares)}.")
        if bound != "auto" and bound not in COMPRESSION_BOUNDS:
            raise RiskcertError(f"There is no bound {bound!r}. Use 'auto' or one of {', '.join(COMPRESSION_BOUNDS)}.")
        self.sample, self.bound = sample, bound

    def counts_errors(self, quantity: Quantity) -> bool:
        # A group's loss is the mean over its rows, so it is no longer just 0 or 1.
        return quantity.loss.binary and self.sample.groups is None

    def may_use_p2l(self, quantity: Quantity) -> bool:
        return self.counts_errors(quantity) and bool(self.shares.get("end") or self.shares.get("steps"))

    def claims(
        self, quantities: tuple[Quantity, ...], tallies: tuple[Tally, ...], evidence: Evidence
    ) -> tuple[Claim, ...]:
        """A claim for each quantity, but for a class with no certified row."""
        pairs = zip(quantities, tallies, strict=True)
        return tuple(self.claim(quantity, tally, evidence) for quantity, tally in pairs if self._n(quantity))

    def claim(self, quantity: Quantity, tally: Tally, evidence: Evidence) -> Claim:
        n = self._n(quantity)
        k = n - tally.units
        loss = quantity.loss
        candidates = [
            Claim.compute(
                method, arguments, n=n, k=k, empirical_loss=loss.scale.plain(tally.mean), loss=loss.name,
                quantity=quantity.words, is_rate=loss.binary, scale=loss.scale,
            )
            for method, arguments in self._candidates(quantity, tally, evidence, n, k)
        ]  # fmt: skip
        return min(candidates, key=lambda claim: claim.bound)

    def _n(self, quantity: Quantity) -> int:
        if quantity.only_class is None:
            return self.sample.n
        if self.sample.groups is not None:
            raise RiskcertError("Per-class certificates count rows, so they cannot be used with groups. Drop one.")
        return int(self.sample.is_certified(np.flatnonzero(self.sample.y == quantity.only_class)).sum())

    def _candidates(
        self, quantity: Quantity, tally: Tally, evidence: Evidence, n: int, k: int
    ) -> list[tuple[str, dict[str, Any]]]:
        nats = evidence.message_nats
        if quantity.only_class is not None:
            # Given all labels, one class's rows are i.i.d.; the picks from other classes are then a message.
            others = evidence.k - k
            nats = sum_up(nats, bounds.log_choose(self.sample.n - n, others), -bounds.log_zeta(others))
        if not self.counts_errors(quantity):
            return [self._compression(quantity, tally, n, k, nats, quantity.budget)]
        shares = quantity.budget.split(self.shares)
        if evidence.step == 0 and "holdout" in shares:
            return [("holdout", {"n": n, "errors": tally.errors, "delta": shares["holdout"].delta})]
        if "compression" not in shares:
            raise RiskcertError(
                "A run with picks needs a 'compression' share of delta, in case they cannot be replayed."
            )
        candidates = [self._compression(quantity, tally, n, k, nats, shares["compression"])]
        if evidence.step is not None and evidence.replayed:
            allowed = [shares["steps"].at_step(evidence.step)] if "steps" in shares else []
            allowed += [shares["end"]] if evidence.at_end and "end" in shares else []
            if allowed:
                # Errors left count as picks (Campi and Garatti 2023, Theorem 17).
                delta = max(share.delta for share in allowed)
                candidates.insert(0, ("p2l", {"n": n, "k": k + tally.errors, "delta": delta}))
        return candidates

    def _compression(
        self, quantity: Quantity, tally: Tally, n: int, k: int, nats: float, budget: Budget
    ) -> tuple[str, dict[str, Any]]:
        common = {"n": n, "k": k, "delta": budget.delta, "message_nats": nats}
        sigma = quantity.loss.sigma
        if sigma is not None:
            if k == n:
                raise RiskcertError("Every row is picked, so an unbounded loss has no bound. Limit the picks.")
            # The best λ depends on the subset's size and message alone, so choosing it costs no share of δ.
            cost = bounds.log_choose(n, k) - bounds.log_zeta(k) + nats - math.log(budget.delta)
            lam = float(f"{math.sqrt(2 * cost / (n - k)) / sigma:.6g}")
            return "sub_gaussian", {**common, "mean_loss": tally.mean, "sigma": sigma, "lam": lam}
        method = self.bound
        if method == "auto" or (method in _ERROR_BOUNDS and not self.counts_errors(quantity)):
            method = "binomial_tail" if self.counts_errors(quantity) else "betting"
        if method in _ERROR_BOUNDS:
            return method, {**common, "errors": tally.errors}
        if method == "betting":
            losses, counts = tally.distribution()
            return method, {**common, "losses": losses, "counts": counts}
        return method, {**common, "mean_loss": tally.mean}


def sum_up(*nats: float) -> float:
    """A sum of costs, rounded up."""
    total = math.fsum(nats)
    return math.nextafter(total, math.inf) if total else 0.0
