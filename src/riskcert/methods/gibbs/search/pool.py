"""Fits and scores every voter of a pool."""

import math
from collections.abc import Callable

import numpy as np

from riskcert.methods.gibbs.pool import VoterPool
from riskcert.methods.gibbs.search.candidates import Candidates
from riskcert.methods.gibbs.voters import MOST_PAIRED_VOTERS, Name, pair_counts, pair_rates
from riskcert.methods.method import Step
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import checked_outputs


def pool_candidates(pool: VoterPool, sample: Sample, progress: Callable[[Step], None]) -> Candidates:
    certified, left_out = sample.certified_units(), pool.left_out(sample)
    wrong, sizes, failures = left_out.copy(), sample.n - left_out.sum(axis=1), []
    for voter, (mistakes, failure) in enumerate(pool.each(_mistakes, range(pool.count), pool, sample)):
        wrong[voter] &= mistakes
        failures.append(failure)
        progress(Step(voter, int(sizes[voter]), rows_scored=sample.n))
    if all(failures):
        raise failures[int(sizes.argmax())]

    def name(voters: np.ndarray) -> tuple[np.ndarray, list[Name]]:
        units = certified[~left_out[voters].all(axis=0)]
        return units[np.argsort(sample.tags(units))], [(voter,) for voter in voters.tolist()]

    paired = pool.count <= MOST_PAIRED_VOTERS
    losses = pair_rates(pair_counts(wrong), pair_counts(left_out)) if paired else None
    return Candidates(sizes, wrong.sum(axis=1), np.full(pool.count, -math.log(pool.count)), name, losses)


def _mistakes(voter: int, pool: VoterPool, sample: Sample) -> tuple[np.ndarray, Exception | None]:
    """Which certified rows the voter gets wrong, and why a constant stands in for it, if one does."""
    predictor = pool.fit(voter, sample.setup, sample.rows(pool.own_units(sample, np.empty(0), (voter,))))
    wrong = np.zeros(sample.units, dtype=bool)
    for chunk in (chunk for chunk in sample.chunks() if len(chunk.y)):
        wrong[chunk.units] = checked_outputs(predictor, chunk.features()).prediction != chunk.y
    return wrong[sample.certified_units()], predictor.failure
