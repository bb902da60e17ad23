"""Time for one call of each bound, beside SciPy's Clopper-Pearson limit.

With --grids, compare λ grids for betting. With --stakes, compare ways to place the stakes of stable.
"""

import itertools
import sys
import time

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import beta

from riskcert import bounds


def milliseconds(function, repeats=20, **arguments):
    function(**arguments)
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(repeats):
        function(**arguments)
    return 1e3 * (time.process_time() - cpu) / repeats, 1e3 * (time.perf_counter() - wall) / repeats


def cases():
    for n, errors in (10**4, 100), (10**9, 100), (10**9, 10**9 // 2):
        label = f"n = {n:.0e}, count {errors:g}"
        yield label, bounds.holdout, {"n": n, "errors": errors}
        yield label, bounds.p2l, {"n": n, "k": errors}
        yield label, bounds.binomial_tail, {"n": n, "k": 100, "errors": errors}
        yield label, bounds.kl, {"n": n, "k": 100, "mean_loss": errors / n}
    for values in 1000, 3000, 10**5:
        losses = np.random.default_rng(0).beta(1, 20, values)
        label, arguments = f"{values} distinct losses", {"n": values + 20, "k": 20, "losses": losses}
        stakes, weights = bounds.stakes_for(**arguments, delta=0.01)
        yield label, bounds.betting, arguments
        yield label, bounds.stable, arguments
        yield f"{label}, placed stakes", bounds.stable, {**arguments, "stakes": stakes, "weights": weights}
        yield label, bounds.stakes_for, arguments


def print_times():
    baseline, _ = milliseconds(beta.isf, repeats=200, q=0.01, a=101, b=9900)
    print(f"scipy.stats.beta.isf at n = 1e4: {baseline:.2f} CPU ms\n")
    print("| Bound | Input | CPU ms | Wall ms | CPU ratio to SciPy |\n|---|---|---|---|---|")
    for label, function, arguments in cases():
        cpu, wall = milliseconds(function, delta=0.01, **arguments)
        print(f"| `{function.__name__}` | {label} | {cpu:.2f} | {wall:.2f} | {cpu / baseline:.1f} |")


def loss_laws():
    """Values and probabilities: rare and common errors, then small, low-variance, uniform and heavy-tailed losses."""
    quantiles, even = (np.arange(200) + 0.5) / 200, np.full(200, 1 / 200)
    for rate in 0, 0.01, 0.1, 0.4:
        yield np.array([0.0, 1.0]), np.array([1 - rate, rate])
    for shape in (1, 40), (60, 240), (1, 1):
        yield beta.ppf(quantiles, *shape), even
    values = np.geomspace(1e-3, 1, 200)
    yield values, values**-1.2 / np.sum(values**-1.2)


def gap(values, counts, cost, stakes):
    """How far above the mean loss the betting bound lies, with these stakes."""

    def excess(mean):
        factors = np.maximum(1 + np.outer(stakes, (mean - values) / (1 - mean)), 1e-300)
        return np.logaddexp.reduce(np.log(factors) @ counts) - np.log(len(stakes)) - cost

    average, top = values @ counts / counts.sum(), 1 - 1e-12
    return (brentq(excess, average, top, rtol=1e-8) if excess(top) > 0 else 1) - average


def print_grids():
    def even_in_logit(low, high, size):
        return [*expit(np.linspace(logit(low), logit(high), size - 1)), 1]

    grids = {
        "`STAKES` (18)": bounds.STAKES,
        "1, 1/4, 1/16, ... (6)": 4.0 ** -np.arange(6),
        "1, 1/2, 1/4, ... (11)": 2.0 ** -np.arange(11),
        "0.1, 0.2, ..., 1 (10)": np.arange(1, 11) / 10,
        "even in logit (32)": even_in_logit(0.001, 0.98, 32),
    }
    settings = {
        "20 to 1000 rows": [(rows, 5) for rows in (20, 100, 1000)],
        "1e4 to 1e7 rows": [(10**power, 5) for power in range(4, 8)],
        "100 or 500 nats": [(10**power, cost) for power in range(3, 7) for cost in (100, 500)],
    }
    random, columns = np.random.default_rng(0), []
    for pairs in settings.values():
        ratios = []
        for rows, cost in pairs:
            for values, probabilities in loss_laws():
                sample = values, random.multinomial(rows, probabilities), cost
                best = min(gap(*sample, [stake]) for stake in even_in_logit(3e-4, 0.99, 24))
                ratios.append([gap(*sample, stakes) / best for stakes in grids.values()])
        columns.append([f"{column.mean():.2f} ({column.max():.2f})" for column in np.transpose(ratios)])
    print("| Grid (points) |", " | ".join(settings), "|\n|---|---|---|---|")
    for cells in zip(grids, *columns, strict=True):
        print("|", " | ".join(cells), "|")


def print_stakes():
    random, ratios = np.random.default_rng(0), {}
    singles = -np.expm1(-np.geomspace(1e-3, 8, 40))
    for rows, k in itertools.product((100, 1000, 10**4, 10**5), (0, 20)):
        for values, probabilities in loss_laws():
            sample = {"n": rows + k, "k": k, "losses": values, "delta": 0.01}
            counts, prior = random.multinomial(rows, probabilities, 2)
            placements = {
                "`STAKES`, equally weighted": (None, None),
                "`stakes_for`, from as many other rows": bounds.stakes_for(**sample, counts=prior),
                "from 50 other rows": bounds.stakes_for(**sample, counts=random.multinomial(50, probabilities)),
                "from as many other rows, expecting 3k + 10 picks": bounds.stakes_for(
                    **{**sample, "k": 3 * k + 10}, counts=prior
                ),
                "from a false forecast of no loss and no picks": bounds.stakes_for(n=rows, k=0, losses=[0], delta=0.01),
            }
            average = (values @ counts + k) / (rows + k)
            best = min(bounds.stable(**sample, counts=counts, stakes=[stake]) for stake in singles) - average
            for name, (stakes, weights) in placements.items():
                found = bounds.stable(**sample, counts=counts, stakes=stakes, weights=weights) - average
                ratios.setdefault(name, {0: [], 20: []})[k].append(found / best)
    print("| Stakes | k = 0 | k = 20 |\n|---|---|---|")
    for name, columns in ratios.items():
        print(f"| {name} |", " | ".join(f"{np.mean(cell):.2f} ({max(cell):.2f})" for cell in columns.values()), "|")


if __name__ == "__main__":
    if "--grids" in sys.argv:
        print_grids()
    elif "--stakes" in sys.argv:
        print_stakes()
    else:
        print_times()
