"""Measures width and coverage for each way of sampling, beside the intervals that people use now.

    python benchmarks/sampling.py [TRIALS]

All data are simulated, so the truth is known. Every limit is one-sided, at the same δ.
"""

import sys

import numpy as np
from scipy import stats

from riskcert import bounds, certify_values

DELTA, RESAMPLES = 0.05, 1000


def groups(rng, count, sizes, chances, shares, **sampling):
    """Each group is of one of a few kinds, which sets its size and its rows' chance of an error."""
    kind, sizes, chances, shares = rng.choice(len(shares), count, p=shares), *map(np.array, (sizes, chances, shares))
    group = np.repeat(np.arange(count), sizes[kind])
    loss = (rng.random(len(group)) < chances[kind][group]).astype(float)
    means, weight = np.bincount(group, loss) / sizes[kind], sizes if sampling else np.ones(len(sizes))
    truth = np.average(chances, weights=shares * weight)
    return loss, {"groups": group, **sampling}, (means, weight[kind], np.zeros(count)), truth


def weighted(rng, rows, share, weight, chances):
    heavy = rng.random(rows) < share
    loss, weights = (rng.random(rows) < np.where(heavy, *chances)).astype(float), np.where(heavy, weight, 1.0)
    truth = np.average(chances, weights=[share * weight, 1 - share])
    return loss, {"weights": weights, "max_weight": weight}, (loss, weights, np.zeros(rows)), truth


def strata(rng, sizes, shares, chances):
    stratum = np.repeat(np.arange(len(sizes)), sizes)
    loss = (rng.random(len(stratum)) < np.array(chances)[stratum]).astype(float)
    sampling = {"strata": stratum, "stratum_shares": dict(enumerate(shares))}
    return loss, sampling, (loss, (np.array(shares) / sizes)[stratum], stratum), np.dot(shares, chances)


def skewed(rng, rows):
    loss = rng.beta(0.3, 6, rows)
    return loss, {}, (loss, np.ones(rows), np.zeros(rows)), 0.3 / 6.3


CASES = {
    "200 plain rows, skewed losses": lambda rng: skewed(rng, 200),
    "40 groups of 30 rows": lambda rng: groups(rng, 40, [30, 30], [0.02, 0.6], [0.9, 0.1]),
    "400 groups of 10 rows": lambda rng: groups(rng, 400, [10, 10], [0.1, 0.5], [0.7, 0.3]),
    "200 groups, pooled; 2% are large and hard": lambda rng: groups(
        rng, 200, [3, 40], [0.05, 0.7], [0.98, 0.02], max_group_size=40
    ),
    "2,000 rows; 70% weigh 20": lambda rng: weighted(rng, 2000, 0.7, 20, [0.05, 0.2]),
    "500 rows; 1% weigh 50": lambda rng: weighted(rng, 500, 0.01, 50, [0.3, 0.05]),
    "Strata of 300 and 700 rows": lambda rng: strata(rng, [300, 700], [0.01, 0.99], [0.3, 0.1]),
    "Strata of 500 and 60 rows, few errors": lambda rng: strata(rng, [500, 60], [0.2, 0.8], [0.05, 0.03]),
}


def t_interval(loss):
    """As if the rows were plain."""
    return loss.mean() + stats.t.isf(DELTA, len(loss) - 1) * stats.sem(loss)


def linearised(means, weights, stratum):
    """The survey interval for a ratio. With groups as the units, it is the cluster-robust one."""
    mean = np.average(means, weights=weights)
    scores, kinds = weights * (means - mean) / weights.sum(), np.unique(stratum)
    variance = sum(np.sum(stratum == kind) * scores[stratum == kind].var(ddof=1) for kind in kinds)
    return mean + stats.t.isf(DELTA, len(means) - len(kinds)) * variance**0.5


def bootstrap(rng, means, weights, stratum):
    """The percentile bootstrap, which resamples whole units within each stratum."""
    members = [np.flatnonzero(stratum == kind) for kind in np.unique(stratum)]
    drawn = np.hstack([rng.choice(own, (RESAMPLES, len(own))) for own in members])
    return np.quantile((weights * means)[drawn].sum(axis=1) / weights[drawn].sum(axis=1), 1 - DELTA)


def beside_usual_intervals(trials):
    print("| Sample | riskcert | t-interval on rows | Bootstrap | Cluster-robust or survey |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        rng, limits = np.random.default_rng(0), []
        for _ in range(trials):
            loss, sampling, units, truth = case(rng)
            own = certify_values(loss, value_range=(0, 1), lower_is_better=True, delta=DELTA, **sampling).bound
            limits.append([own, t_interval(loss), bootstrap(rng, *units), linearised(*units)])
        cells = (f"{np.mean(one >= truth):.1%}, {100 * np.mean(one - truth):+.2f}" for one in np.array(limits).T)
        print(f"| {name} | {' | '.join(cells)} |")


def beside_the_betting_bound(trials=20):
    """The betting bound with no picks is what earlier releases gave plain rows and groups."""
    print("\n| Sample | Margin, over the betting bound's |\n|---|---|")
    for name in list(CASES)[:3]:
        rng, ratios = np.random.default_rng(0), []
        for _ in range(trials):
            loss, sampling, (means, _, _), _ = CASES[name](rng)
            own = certify_values(loss, value_range=(0, 1), lower_is_better=True, **sampling).bound
            betting = bounds.stable(n=len(means), k=0, losses=means, delta=0.01)
            ratios.append((own - means.mean()) / (betting - means.mean()))
        print(f"| {name} | {stats.gmean(ratios):.2f} |")


if __name__ == "__main__":
    beside_usual_intervals(int(sys.argv[1]) if sys.argv[1:] else 300)
    beside_the_betting_bound()
