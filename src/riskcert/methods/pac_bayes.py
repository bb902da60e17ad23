"""PAC-Bayes for a predictor with Gaussian weights, its loss estimated by sampling (Pérez-Ortiz et al. 2021).

The prior is built from the `Setup` alone. The bound then holds for all posteriors at once, so training may use the
certified rows freely and need not be replayed. Only one posterior is ever sampled for the estimate.

What counts as a draw. The estimate needs independent terms in [0, 1] whose means average to the posterior's loss on
the n certified units. Hoeffding (1963, Theorem 1) gives the kl tail for such terms, equally distributed or not.

- "per_pass": a term is the mean loss of all units under one set of weights. There is one for each pass.
- "per_row": every row meets its own weights, so a term is one unit's loss, and there are n for each pass. Passes are
  whole, so that each unit has the same weight in the average. A group is one term however many rows it has.

The draws are seeded by the posterior's digest, so training cannot know them. A forger can still try many posteriors
until the draws are lucky. The verifier therefore also makes secret draws, and refuses a loss that they contradict.
"""

import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.digest import digest_arrays
from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.methods import guards
from riskcert.methods.method import Controls, Method, Outcome, Step
from riskcert.methods.sample import Sample
from riskcert.protocol.accountant import SAMPLING_WEIGHTS
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import SampledPosterior
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Outputs, Predictor, Runtime, Setup
from riskcert.protocol.losses import classification_loss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.seeds import derive_seed
from riskcert.protocol.tally import Tally

SAMPLINGS = ("per_row", "per_pass")
# Shares of δ between the two claims. They are part of the archive format.
_LOSS_WEIGHTS = {"zero_one": 19, "cross_entropy": 1}
_FALSE_ALARM = 1e-9  # the chance that the verifier's secret draws contradict a true claim
_LEAST_SIGMA = 1e-13  # far above where noise would underflow

Gaussians = Mapping[str, tuple[np.ndarray, np.ndarray]]  # the mean and the standard deviation of independent weights


def enough_row_draws(n: int) -> int:
    """With this many, the error of sampling is small beside the bound's other terms."""
    return min(50_000, 100 * n)


class Sampler(ABC):
    """One stream of random weights."""

    @abstractmethod
    def per_row(self, X: Any) -> Outputs:
        """Outputs distributed exactly as if each row had met its own, independent draw of all the weights."""

    @abstractmethod
    def network(self) -> Callable[[Any], Outputs]:
        """The fixed predictor that one draw of the weights gives."""


class RandomisedPredictor(Predictor):
    """Draws new weights for every row of every call."""

    probabilistic = True

    @abstractmethod
    def gaussians(self) -> Gaussians: ...

    @abstractmethod
    def fixed_arrays(self) -> dict[str, np.ndarray]:
        """All else that its outputs depend on, besides the `Setup`. A posterior must leave these as the prior's."""

    @abstractmethod
    def sampler(self, seed: int) -> Sampler: ...

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        return self.sampler(secrets.randbits(63)).per_row(X)

    def derived_from_rows(self) -> tuple[str, ...]:
        return (
            "the learnt weights of the prior and the posterior",
            "with prior rows, the inputs' means and spreads, and a table's medians and category names",
        )

    def fingerprint(self, X: Any) -> np.ndarray:
        return np.asarray(self.sampler(0).per_row(X).scores)


class PosteriorLearner(Runtime, ABC):
    @abstractmethod
    def prior(self, setup: Setup) -> RandomisedPredictor: ...

    @abstractmethod
    def posterior(
        self, setup: Setup, prior: RandomisedPredictor, rows: Rows, nats: float, progress: Callable[[Step], None]
    ) -> RandomisedPredictor:
        """Untrusted: any search for a posterior with a low loss on the certified `rows` and a low KL + `nats`."""


@dataclass
class PacBayes(Method):
    runtime: PosteriorLearner
    budget: Budget
    sampling: str
    draws: int  # at least this many

    takes_stored_weights = (
        "The bound holds for any posterior, so the stored one is used; the loss level rebuilds its prior."
    )

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        prior = self.runtime.prior(sample.setup)
        anchor = _Anchor.of(prior)
        rows = sample.rows(sample.certified_units())
        delta = self.budget.split(_LOSS_WEIGHTS)["zero_one"].split(SAMPLING_WEIGHTS)["delta"].delta
        nats = math.log(2 * math.sqrt(sample.n)) - math.log(delta)
        posterior = self.runtime.posterior(sample.setup, prior, rows, nats, controls.progress)
        return Outcome(posterior, np.empty(0, dtype=np.int64), {}, self._claims(sample, anchor, posterior))

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        raise RiskcertError("A posterior is stored and not rebuilt, but the archive holds none. Get the original.")

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        if len(units) or message or not isinstance(predictor, RandomisedPredictor):
            raise RiskcertError("A PAC-Bayes certificate has a posterior, and neither picks nor a message.")
        claims = self._claims(sample, _Anchor.of(self.runtime.prior(sample.setup)), predictor)
        self._check_by_secret_draws(sample, predictor, claims)
        return claims

    def _check_by_secret_draws(self, sample: Sample, posterior: RandomisedPredictor, claims: tuple[Claim, ...]) -> None:
        wanted = max(enough_row_draws(sample.n), self.draws if self.sampling == "per_row" else 0)
        passes = math.ceil(Fraction(wanted, sample.n))
        tallies = _sampled_losses(sample, posterior.sampler(secrets.randbits(63)), "per_row", passes)
        for claim in claims:
            stated, found = claim.arguments, tallies[claim.loss]
            sampling = (math.log(2) - math.log(stated["delta_draws"])) / stated["draws"]
            at_most = bounds.kl_inverse(mean=stated["mean_loss"], budget=sampling)
            at_least = 1 - bounds.kl_inverse(mean=1 - found.mean, budget=-math.log(_FALSE_ALARM) / found.units)
            if at_least > at_most:
                raise RiskcertError(
                    f"Fresh draws give a {claim.quantity} of {claim.scale.plain(found.mean):.4g} on the certified "
                    f"rows, which the {claim.empirical_loss:.4g} of the seeded draws cannot account for."
                )

    def assumptions(self, setup: Setup) -> tuple[Remark | str, ...]:
        return (remark("posterior_fixed"), *self.runtime.assumptions())

    def _claims(self, sample: Sample, prior: "_Anchor", posterior: RandomisedPredictor) -> tuple[Claim, ...]:
        if digest_arrays(posterior.fixed_arrays()) != prior.fixed_digest:
            raise NotReproducibleError("The posterior does not rest on the prior that the recipe and prior rows give.")
        divergence = gaussian_kl(posterior.gaussians(), prior.gaussians)
        one_draw = _OneDraw(posterior.sampler(0).network())
        guards.check_row_by_row(one_draw, Goal(also=["cross_entropy"]).criteria(sample.setup, self.budget), sample)
        passes = self.draws if self.sampling == "per_pass" else math.ceil(Fraction(self.draws, sample.n))
        draws = passes if self.sampling == "per_pass" else passes * sample.n
        sampler = posterior.sampler(derive_seed(sample.seed, "certifying draws", digest_arrays(posterior.arrays())))
        tallies, claims = _sampled_losses(sample, sampler, self.sampling, passes), []
        for name, share in self.budget.split(_LOSS_WEIGHTS).items():
            loss, evidence = classification_loss(name), SampledPosterior(tallies[name].mean, divergence, draws)
            metric = Metric.of(loss, share, predictor="the randomised network")
            claims.append(sample.accountant().posterior_claim(metric, evidence, loss.scale.plain(evidence.mean_loss)))
        return tuple(claims)


def _sampled_losses(sample: Sample, sampler: Sampler, sampling: str, passes: int) -> dict[str, Tally]:
    tallies = dict.fromkeys(_LOSS_WEIGHTS, Tally())
    for _ in range(passes):
        predict = sampler.per_row if sampling == "per_row" else sampler.network()
        for chunk in sample.chunks():
            if not len(chunk.units):
                continue
            outputs = predict(chunk.features())
            for name in tallies:
                values = classification_loss(name).scaled(outputs, chunk.y)
                if chunk.starts is not None:
                    values = np.add.reduceat(values, chunk.starts) / np.diff(chunk.starts, append=len(values))
                tallies[name] += Tally.of_losses(values, bounded=True)
    return tallies


@dataclass(frozen=True, eq=False)
class _OneDraw(Predictor):
    network: Callable[[Any], Outputs]
    probabilistic = True

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        return self.network(X)


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A copy of the prior, taken before any certified row is handed to the learner."""

    gaussians: Gaussians
    fixed_digest: str

    @classmethod
    def of(cls, prior: RandomisedPredictor) -> "_Anchor":
        copied = {name: (mean.copy(), sigma.copy()) for name, (mean, sigma) in prior.gaussians().items()}
        return cls(copied, digest_arrays(prior.fixed_arrays()))


def gaussian_kl(posterior: Gaussians, prior: Gaussians) -> float:
    """KL(posterior ‖ prior), rounded up."""
    if posterior.keys() != prior.keys():
        raise RiskcertError("The posterior and the prior are about different weights.")
    sums = []
    for name in prior:
        mean, sigma, centre, scale = parts = [np.asarray(part, np.float64) for part in (*posterior[name], *prior[name])]
        if not all(part.shape == centre.shape for part in parts):
            raise RiskcertError(f"The posterior and the prior differ in shape at {name!r}.")
        with np.errstate(all="ignore"):
            shift, ratio = np.square((mean - centre) / scale), sigma / scale
            terms = (shift, np.square(ratio), -np.ones(()), -2 * np.log(ratio))
            # A term is off by a few units in its last place, and numpy's pairwise sum adds a few dozen at most.
            sums.append(float(np.sum(sum(terms) + 2.0**-44 * sum(map(np.abs, terms)))) / 2)
        if not (math.isfinite(sums[-1]) and (sigma >= _LEAST_SIGMA).all()):
            raise RiskcertError(
                f"The posterior at {name!r} needs finite means and spreads of at least {_LEAST_SIGMA:g}. "
                "If training diverged, scale X or lower learning_rate."
            )
    return math.nextafter(math.fsum(sums), math.inf)
