"""Measures `certify_values` beside the intervals and tests that people use now: python benchmarks/values.py [PART...]

All data are simulated, so the truth is known. The part "judge" needs ppi-python.
"""

import sys
from itertools import permutations

import numpy as np
from scipy import stats

from riskcert import Plan, certify_values

DELTA = 0.01


def margin(claim):
    return abs(claim.bound - claim.measured)


def ratings(rng, n):
    values = rng.choice([1, 2, 3, 4, 5], n, p=[0.05, 0.1, 0.2, 0.35, 0.3])
    return certify_values(values, value_range=(1, 5)), values


def repeats(rng, n):
    passed = rng.random((n, 5)) < rng.beta(2, 1, (n, 1))
    return certify_values(passed.ravel(), groups=np.repeat(np.arange(n), 5)), passed.mean(axis=1)


def paired(rng, n):
    new, old = rng.random((2, n)) < rng.beta(2, 1, n) + np.array([[0.05], [0]])
    return certify_values(new, against=old, claims=["gain"]), new.astype(float) - old


def dice(rng, n):
    values = rng.beta(17, 3, n)
    return certify_values(values), values


def margins(rng, trials=20):
    print("| Values | Units | Mean ratio to the t-interval's margin | Largest |\n|---|---|---|---|")
    for case in ratings, repeats, paired, dice:
        for n in 100, 500, 5000:
            runs = (case(rng, n) for _ in range(trials))
            ratios = [margin(one.claims[0]) / (stats.t.isf(DELTA, n - 1) * stats.sem(units)) for one, units in runs]
            print(f"| {case.__name__} | {n:,} | {np.mean(ratios):.3f} | {max(ratios):.3f} |")


def ranks(rng, trials=20):
    print(
        "| Models | Questions | Pairs shown | By McNemar with Bonferroni | Runs that lack one of those |\n"
        + "|---" * 5
        + "|"
    )
    for count, n in (3, 1000), (6, 500), (10, 2000):
        ours = theirs = lacking = 0
        for _ in range(trials):
            right = rng.random((count, n)) < rng.beta(2, 1, n) + np.linspace(-0.1, 0.1, count)[:, None]
            found = certify_values({str(at): row for at, row in enumerate(right)}).better_than
            wins = (right[:, None] > right).sum(axis=2)
            p = stats.binom.sf(wins - 1, wins + wins.T, 0.5) * count * (count - 1)
            rival = {(str(a), str(b)) for a, b in permutations(range(count), 2) if p[a, b] <= DELTA / 2}
            ours, theirs, lacking = ours + len(found), theirs + len(rival), lacking + bool(rival - set(found))
        print(f"| {count} | {n:,} | {ours / trials:.2f} | {theirs / trials:.2f} | {lacking} |")


def judge(rng, trials=50, rows=10_000, labels=300, trials_of_ppi=4000):
    from ppi_py import ppi_mean_ci

    def draw(mean, on_good, on_bad):
        truth = rng.random(rows) < mean
        return truth.astype(float), np.where(rng.random(rows) < np.where(truth, on_good, on_bad), truth, ~truth) * 1.0

    def ppi(truth, judged):
        low, high = ppi_mean_ci(truth[:labels], judged[:labels], judged[labels:], alpha=2 * DELTA)
        return low.item(), (high - low).item() / 2

    print(
        "| True mean | The judge is right on good, bad | Our margin | ppi-python's | Its limit is false |\n"
        + "|---" * 5
        + "|"
    )
    for case in (0.5, 0.9, 0.9), (0.7, 0.9, 0.9), (0.8, 0.9, 0.9), (0.9, 0.9, 0.9), (0.7, 1, 0.67), (0.7, 0.5, 0.5):
        found = []
        for _ in range(trials):
            truth, judged = draw(*case)
            ours = certify_values(np.where(np.arange(rows) < labels, truth, np.nan), judge=judged)
            found.append(
                [margin(ours.claims[0]), ppi(truth, judged)[1], margin(certify_values(truth[:labels]).claims[0])]
            )
        ours, theirs, alone = np.mean(found, axis=0)
        false = np.mean([ppi(*draw(*case))[0] > case[0] for _ in range(trials_of_ppi)])
        print(f"| {case[0]} | {case[1]:.0%}, {case[2]:.0%} | {ours / alone:.3f} | {theirs / alone:.3f} | {false:.1%} |")


def early(rng, trials=100, questions=5000):
    print("| True mean | Required | Median asked | 90th percentile | Met |\n" + "|---" * 5 + "|")
    for mean, required in (0.9, 0.8), (0.95, 0.8), (0.85, 0.8):
        options = {"examples": range(questions), "plan": Plan({"mean": required}), "stop_early": True}
        runs = [certify_values((rng.random(questions) < mean).__getitem__, **options) for _ in range(trials)]
        median, most = np.percentile([one.n for one in runs], [50, 90])
        print(
            f"| {mean} | {required} | {median:,.0f} | {most:,.0f} | "
            f"{np.mean([one.meets_requirements() for one in runs]):.0%} |"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (margins, ranks, judge, early)}
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(0))
        print()
