"""Certifies a posterior over sample-compressed voters: as a Gibbs classifier, as a vote, and by its best voter.

The message lists voters and whole-number weights. It may be chosen from all the rows, since the divergence from the
prior pays for it, and that is worked out here from the message itself.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.methods import guards
from riskcert.methods.compression import messages, stored
from riskcert.methods.compression.method import Delegating
from riskcert.methods.compression.row_messages import C_FOR_NO_ERRORS, catoni_grid, refuse_groups
from riskcert.methods.gibbs.figures import PosteriorFigures
from riskcert.methods.gibbs.voters import LARGEST_WEIGHT, Committee, Family, Name, SamplingCommittee, Scores
from riskcert.methods.method import Controls, Method, Outcome, Step
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.evidence import GibbsPosterior, HoldOut, Tandem
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.metrics import Metric
from riskcert.protocol.remarks import remark
from riskcert.protocol.tally import Tally

# Weights of δ for each way of predicting. They are part of the archive format.
SHARES = {
    "sample": {"gibbs": 18, "tandem": 1, "best": 1},
    "vote": {"gibbs": 10, "tandem": 9, "best": 1},
    "best": {"gibbs": 2, "tandem": 1, "best": 17},
}
_THEOREM_4_SHARES = {
    "sample": {"gibbs": 17, "twice_gibbs": 1, "tandem": 1, "best": 1},
    "vote": {"gibbs": 1, "twice_gibbs": 9, "tandem": 9, "best": 1},
    "best": {"gibbs": 1, "twice_gibbs": 1, "tandem": 1, "best": 17},
}
PREDICTORS = {"sample": "the Gibbs classifier", "vote": "the majority vote", "best": "the best single voter"}
_REFITTED_VOTERS = 2  # besides this, every voter's errors are compared between its two fits


@dataclass(frozen=True, eq=False)
class FoundPosterior:
    """What a search returns."""

    units: np.ndarray  # the voters' rows, in tag order
    message: dict[str, Any]
    errors: np.ndarray  # of each voter, as the search counted them


class CommitteeRuntime(Delegating):
    """The voters' own runtime, which also restores them as one predictor."""

    def __init__(self, family: Family, prediction: str) -> None:
        self.inner, self.family = family.runtime, family
        self.committee = SamplingCommittee if prediction == "sample" else Committee

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        weights = stored.table(arrays, "weights", range(LARGEST_WEIGHT + 1))[:, 0]
        if not weights.any():
            raise stored.damaged("weights")
        return self.committee(self.family.restore(setup, picked.in_tag_order(), len(weights), arrays), weights, setup)


@dataclass
class Gibbs(Method):
    family: Family
    search: Callable[["Gibbs", Sample, Callable[[Step], None]], FoundPosterior]
    budget: Budget
    prediction: str = "sample"
    version_space: bool = False
    theorem_4: bool = False  # in place of Catoni's bound

    def __post_init__(self) -> None:
        self.runtime: CommitteeRuntime = CommitteeRuntime(self.family, self.prediction)

    def shares(self, setup: Setup) -> dict[str, Budget]:
        shares = self.budget.split((SHARES if setup.rules.catoni_for_gibbs else _THEOREM_4_SHARES)[self.prediction])
        # "Twice Gibbs" holds whenever the Gibbs claim does, so the two stand on one share.
        return {"twice_gibbs": shares["gibbs"], **shares}

    def catoni(self, setup: Setup) -> tuple[float, ...]:
        """The values of c, or none for Theorem 4."""
        if self.theorem_4 or not setup.rules.catoni_for_gibbs:
            return ()
        if self.version_space:
            return C_FOR_NO_ERRORS
        return catoni_grid(setup.n, self.shares(setup)["gibbs"].delta, self.family.usual_divergence(setup))

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        refuse_groups(sample)
        found = self.search(self, sample, controls.progress)
        units, message = found.units, found.message
        names = self._read(sample.setup, len(units), message)[0]
        picked = sample.rows(units)
        predictor = self.rebuild(sample.setup, picked, message)
        again = self.family.build(sample.setup, picked, names[:_REFITTED_VOTERS]).fitted_models()
        for first, second in zip(predictor.voters.fitted_models(), again, strict=False):
            guards.check_same_refit(first, second, sample.probe(guards.PROBE_ROWS).X)
        posterior, claims = self._assess(sample, predictor, units, message)
        if not np.array_equal(posterior.errors, found.errors):
            raise NotReproducibleError(
                "A voter does not refit identically, so nobody could verify the certificate. "
                "Give the model a random_state parameter and let it use no other randomness."
            )
        step = Step(0, claims[0].k, claims[0].empirical_loss, None, claims[0].bound, claims[0].method, sample.n)
        controls.progress(step)
        note = remark(
            "posterior", voters=f"{len(names):,}", rows=f"{len(units):,}", size=f"{posterior.mean_size:,.1f}",
            kl=f"{posterior.rescaled_kl:.2f}", predictor=PREDICTORS[self.prediction],
        )  # fmt: skip
        return Outcome(
            predictor,
            units,
            message,
            claims,
            (step,),
            0,
            notes=(note, *[remark("draws_voters")] * (self.prediction == "sample")),
        )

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
        if self.prediction == "best":
            weights = (np.arange(len(names)) == best).astype(np.int64)
        return self.runtime.committee(self.family.build(setup, picked.in_tag_order(), names), weights, setup)

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        return self._assess(sample, predictor, units, message)[1]

    def _assess(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[PosteriorFigures, tuple[Claim, ...]]:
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
        posterior = PosteriorFigures(
            n=n, sizes=[len(own) for own in sets], errors=scores.errors, log_prior=log_prior, weights=weights
        )
        accountant, shares = sample.accountant(), self.shares(setup)

        def about(prediction: str, budget: Budget, **fields: Any) -> Metric:
            return replace(criteria.steering, predictor=PREDICTORS[prediction], budget=budget, **fields)

        gibbs = GibbsPosterior(
            posterior.gibbs_risk, posterior.rescaled_kl, posterior.mean_size, self.version_space, self.catoni(setup)
        )
        k, size = math.ceil(posterior.mean_size), len(sets[best])
        # Where the vote errs, at least half of the weight errs, with any number of classes.
        votes: list[tuple[Metric, GibbsPosterior | Tandem]] = [
            (about("vote", shares["twice_gibbs"], scale=Scale(width=2.0)), gibbs),
            (about("vote", shares["tandem"]), Tandem(rows_left, scores.tandem_loss, posterior.kl)),
        ]
        single, share = self.family.single_evidence(setup, size, shares["best"])
        alone = sample.accountant({"holdout" if isinstance(single, HoldOut) else "compression": 1.0})
        tally = Tally.of_errors(int(scores.errors[best]), n - size)
        claims = {
            "sample": accountant.posterior_claim(about("sample", shares["gibbs"]), gibbs, posterior.gibbs_risk, k),
            "vote": min(
                (accountant.posterior_claim(*vote, scores.vote_loss, k) for vote in votes),
                key=lambda claim: claim.bound,
            ),
            "best": replace(alone.claim(about("best", share), tally, single), n=n, k=size),
        }
        return posterior, (claims.pop(self.prediction), *claims.values())
