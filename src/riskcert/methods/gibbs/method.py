"""Certifies a posterior over sample-compressed voters: as a Gibbs classifier, as a vote, and by its best voter.

The message lists voters and whole-number weights. It may be chosen from all the rows, since the divergence from the
prior pays for it, and that is worked out here from the message itself.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betainccinv

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.methods.compression import messages
from riskcert.methods.compression.row_messages import refuse_groups
from riskcert.methods.gibbs.posterior import Posterior
from riskcert.methods.gibbs.scores import Scores
from riskcert.methods.gibbs.voters import Candidates, Committee, Family, Name, SamplingCommittee
from riskcert.methods.gibbs.weights import LARGEST_WEIGHT, tandem_weights, whole_weights
from riskcert.protocol import guards
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.evidence import GibbsPosterior, HoldOut, Tandem
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.method import Controls, Method, Outcome, Step
from riskcert.protocol.sample import Sample
from riskcert.protocol.tally import Tally

# Weights of δ for each way of predicting. They are part of the archive format.
SHARES = {
    "sample": {"gibbs": 17, "twice_gibbs": 1, "tandem": 1, "best": 1},
    "vote": {"gibbs": 1, "twice_gibbs": 9, "tandem": 9, "best": 1},
    "best": {"gibbs": 1, "twice_gibbs": 1, "tandem": 1, "best": 17},
}
PREDICTORS = {"sample": "the Gibbs classifier", "vote": "the majority vote", "best": "the best single voter"}
_REFITTED_VOTERS = 2  # besides this, every voter's errors are compared between its two fits


@dataclass
class Gibbs(Method):
    family: Family
    budget: Budget
    prediction: str = "sample"
    version_space: bool = False

    def __post_init__(self) -> None:
        self.runtime = self.family.runtime
        self.deltas = self.budget.split(SHARES[self.prediction])

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        refuse_groups(sample)
        found = self.family.candidates(sample, controls.progress)
        weights = whole_weights(self._weights(sample, found))
        best = self._best(sample.n, found)
        weights[best] = max(weights[best], 1)
        used = np.flatnonzero(weights)
        units, names = found.name(used)
        message: dict[str, Any] = {
            "voters": [list(name) for name in names],
            "weights": weights[used].tolist(),
            "best": int(np.searchsorted(used, best)),
        }
        picked = sample.rows(units)
        predictor = self.rebuild(sample.setup, picked, message)
        again = self.family.build(sample.setup, picked, names[:_REFITTED_VOTERS]).fitted_models()
        for first, second in zip(predictor.voters.fitted_models(), again, strict=False):
            guards.check_same_refit(first, second, sample.probe(guards.PROBE_ROWS).X)
        posterior, claims = self._assess(sample, predictor, units, message)
        if not np.array_equal(posterior.errors, found.errors[used]):
            raise NotReproducibleError(
                "A voter does not refit identically, so nobody could verify the certificate. "
                "Give the model a random_state parameter and let it use no other randomness."
            )
        step = Step(0, claims[0].k, claims[0].empirical_loss, None, claims[0].bound, claims[0].method, sample.n)
        controls.progress(step)
        note = (
            f"The posterior weighs {len(used):,} voter(s), built from {len(units):,} certified rows in all and "
            f"{posterior.mean_size:,.1f} each on average; KL(Q̄‖P) is {posterior.rescaled_kl:.2f}. Each voter is "
            f"scored on the rows that it left out. Predictions come from {PREDICTORS[self.prediction]}"
            f"{', which draws a voter afresh for every row' if self.prediction == 'sample' else ''}."
        )
        return Outcome(predictor, units, message, claims, (step,), 0, notes=(note,))

    def _weights(self, sample: Sample, found: Candidates) -> np.ndarray:
        voters: dict[str, Any] = {"sizes": found.sizes, "errors": found.errors, "log_prior": found.log_prior}
        if self.version_space:
            return Posterior.version_space(n=sample.n, **voters).weights
        delta = self.deltas["twice_gibbs" if self.prediction == "vote" else "gibbs"].delta
        optimal = Posterior.optimal(n=sample.n, delta=delta, **voters)
        if self.prediction != "vote" or found.tandem_losses is None:
            return optimal.weights
        rows, share = max(1, self.family.rows_left_by_two(sample)), self.deltas["tandem"].delta
        spread = optimal.reweighted(tandem_weights(found.tandem_losses, found.log_prior, rows, share))
        loss = min(1.0, spread.q @ found.tandem_losses @ spread.q)
        tandem = bounds.tandem(n=rows, tandem_loss=loss, kl_divergence=spread.kl, delta=share)
        return (spread if tandem < 2 * optimal.theorem_4(delta) else optimal).weights

    def _best(self, n: int, found: Candidates) -> int:
        """The voter whose exact binomial bound is least."""
        right, levels = n - found.sizes - found.errors, self.deltas["best"].delta * np.exp(found.log_prior)
        limits = np.where(right > 0, betainccinv(found.errors + 1, np.maximum(right, 1), levels), 1.0)
        return int(np.argmin(np.where(self.version_space & (found.errors > 0), np.inf, limits)))

    def _read(self, setup: Setup, picks: int, message: Mapping[str, Any]) -> tuple[list[Name], np.ndarray, int]:
        voters, weights, best = messages.fields(message, "voters", "weights", "best")
        names = [self.family.read_name(setup, picks, name) for name in messages.items(voters)]
        # A voter listed twice would count its prior mass twice.
        messages.check_distinct(names)
        whole = np.array(messages.choices(weights, [LARGEST_WEIGHT + 1] * len(names)), dtype=np.int64)
        if not whole.all():
            raise messages.refusal("a voter has no weight")
        return names, whole, messages.choice(best, len(names))

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Committee:
        names, weights, best = self._read(setup, len(picked), message)
        voters, classes = self.family.build(setup, picked.in_tag_order(), names), len(setup.task.labels)
        if self.prediction == "best":
            return Committee(voters, (np.arange(len(names)) == best).astype(np.int64), classes)
        return (SamplingCommittee if self.prediction == "sample" else Committee)(voters, weights, classes)

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        return self._assess(sample, predictor, units, message)[1]

    def _assess(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Posterior, tuple[Claim, ...]]:
        refuse_groups(sample)
        assert isinstance(predictor, Committee)
        setup, n = sample.setup, sample.n
        names, weights, best = self._read(setup, len(units), message)
        units = units[np.argsort(sample.tags(units))]
        sets = [self.family.own_units(sample, units, name) for name in names]
        # With a row missing from the picks, a voter would have been built on a set that the prior does not cover.
        if not np.array_equal(np.unique(np.concatenate(sets)), np.sort(units)):
            raise RiskcertError("The picks are not the rows of the voters that the message names. Get the original.")
        # Whether a model depends on its batch can follow from what it learnt, so none stands for the others.
        criteria = Goal().criteria(setup, self.budget)
        for model in predictor.voters.fitted_models():
            guards.check_row_by_row(model, criteria, sample)
        rows_left = self.family.rows_left_by_two(sample)
        scores = Scores.of(sample, predictor.voters, sets, weights, rows_left)
        log_prior = [self.family.log_prior(setup, name) for name in names]
        posterior = Posterior(
            n=n, sizes=[len(own) for own in sets], errors=scores.errors, log_prior=log_prior, weights=weights
        )
        accountant = Accountant.of(sample)

        def about(prediction: str, budget: Budget, **fields: Any) -> Estimand:
            return replace(criteria.steering, predictor=PREDICTORS[prediction], budget=budget, **fields)

        gibbs = GibbsPosterior(posterior.gibbs_risk, posterior.rescaled_kl, posterior.mean_size, self.version_space)
        k, size = math.ceil(posterior.mean_size), len(sets[best])
        # Where the vote errs, at least half of the weight errs, with any number of classes.
        votes = [
            (about("vote", self.deltas["twice_gibbs"], scale=Scale(width=2.0)), gibbs),
            (about("vote", self.deltas["tandem"]), Tandem(rows_left, scores.tandem_loss, posterior.kl)),
        ]
        single, share = self.family.single_evidence(setup, size, self.deltas["best"])
        alone = Accountant.of(sample, {"holdout" if isinstance(single, HoldOut) else "compression": 1.0})
        tally = Tally.of_errors(int(scores.errors[best]), n - size)
        claims = {
            "sample": accountant.posterior_claim(about("sample", self.deltas["gibbs"]), gibbs, posterior.gibbs_risk, k),
            "vote": min(
                (accountant.posterior_claim(*vote, scores.vote_loss, k) for vote in votes),
                key=lambda claim: claim.bound,
            ),
            "best": replace(alone.claim(about("best", share), tally, single), n=n, k=size),
        }
        return posterior, (claims.pop(self.prediction), *claims.values())
