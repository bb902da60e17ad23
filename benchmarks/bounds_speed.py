"""Time for one call of each bound, beside SciPy's Clopper-Pearson limit.

With --margins, compare gaffke with stable and the t-interval. With --grids, compare λ grids for betting. With --stakes,
compare ways to place the stakes of stable.
"""

import itertools
import sys
import time

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import beta, gmean, t

from riskcert import bounds


def milliseconds(function, repeats=10, **arguments):
    function(**arguments)
    start = time.process_time()
    for _ in range(repeats):
        function(**arguments)
    return 1e3 * (time.process_time() - start) / repeats


def cases():
    for n, errors in (10**4, 100), (10**9, 100), (10**9, 10**9 // 2):
        label = f"n = {n:.0e}, count {errors:g}"
        yield label, bounds.holdout, {"n": n, "errors": errors}
        yield label, bounds.p2l, {"n": n, "k": errors}
        yield label, bounds.binomial_tail, {"n": n, "k": 100, "errors": errors}
        yield label, bounds.kl, {"n": n, "k": 100, "mean_loss": errors / n}
    for values in 3000, 10**5:
        losses = np.random.default_rng(0).beta(1, 20, values)
        label, arguments = f"{values} distinct losses", {"n": values + 20, "k": 20, "losses": losses}
        stakes, weights = bounds.stakes_for(**arguments, delta=0.01)
        yield label, bounds.betting, arguments
        yield label, bounds.stable, arguments
        yield f"{label}, placed stakes", bounds.stable, {**arguments, "stakes": stakes, "weights": weights}
        yield label, bounds.stakes_for, arguments
    random = np.random.default_rng(0)
    losses, weights, counts = random.beta(1, 20, 10**6), random.random(10**6), random.integers(0, 10**6, 4000)
    for values in 30, 3000, 10**6:
        yield f"{values} distinct losses", bounds.gaffke, {"losses": losses[:values]}
    yield "1e6 losses that hardly vary", bounds.gaffke, {"losses": 0.3 + 1e-7 * losses}
    yield "1e9 equal losses and one other", bounds.gaffke, {"losses": [0.3, 0.9], "counts": [10**9, 1]}
    tally = {"losses": losses[:4000], "row_weights": np.outer(weights[:4000], [0.999, 1]), "counts": counts}
    for function in bounds.gaffke, bounds.stratified:
        yield "1e6 distinct losses and weights", function, {"losses": losses, "row_weights": weights}
        yield "2e9 rows in 4000 weighted cells", function, tally


def print_times():
    baseline = milliseconds(beta.isf, repeats=200, q=0.01, a=101, b=9900)
    print(f"scipy.stats.beta.isf at n = 1e4: {baseline:.2f} CPU ms\n")
    print("| Bound | Input | Bound, CPU ms | Ratio to SciPy | Proof, CPU ms |\n|---|---|---|---|---|")
    for label, function, arguments in cases():
        name, given, proof = function.__name__, {**arguments, "delta": 0.01}, ""
        cpu = milliseconds(function, **given)
        if name in bounds.BOUNDS:
            proof = f"{milliseconds(bounds.proves, method=name, value=function(**given), arguments=given):.2f}"
        print(f"| `{name}` | {label} | {cpu:.2f} | {cpu / baseline:.1f} | {proof} |")


def print_margins():
    random = np.random.default_rng(0)

    def ratings(size):
        return random.choice(5, size, p=[0.45, 0.3, 0.12, 0.08, 0.05]) / 4

    def paired_errors(size, disagreement):
        return random.choice(3, size, p=[0.6 * disagreement, 1 - disagreement, 0.4 * disagreement]) / 2

    laws = {
        "Ratings from 1 to 5": ratings,
        "Pass rates over 5 repeats": lambda size: random.binomial(5, random.beta(0.4, 0.9, size)) / 5,
        "Dice scores": lambda size: random.beta(2, 14, size),
        "Clipped absolute errors": lambda size: np.minimum(np.abs(random.standard_t(4, size)) / 8, 1),
        "Paired ratings": lambda size: (1 + ratings(size) - ratings(size)) / 2,
        "Paired errors, 20% disagree": lambda size: paired_errors(size, 0.2),
        "Paired errors, 10% disagree": lambda size: paired_errors(size, 0.1),
        "Paired errors, 3% disagree": lambda size: paired_errors(size, 0.03),
    }
    sizes, to_stable = (100, 500, 2000, 10_000), []
    print("| Losses |", " | ".join(f"{size:,} rows" for size in sizes), "|\n|---|---|---|---|---|")
    for name, draw in laws.items():
        cells = []
        for size in sizes:
            margins = np.zeros(3)
            for losses in (draw(size) for _ in range(20)):
                limits = bounds.gaffke(losses=losses, delta=0.01), bounds.stable(n=size, k=0, losses=losses, delta=0.01)
                margins += *(limits - losses.mean()), t.isf(0.01, size - 1) * losses.std(ddof=1) / np.sqrt(size)
            to_stable.append(margins[0] / margins[1])
            cells.append(f"{margins[0] / margins[1]:.2f}; {margins[0] / margins[2]:.2f}")
        print(f"| {name} |", " | ".join(cells), "|")
    print(f"\nGeometric mean of the ratios to stable: {gmean(to_stable):.2f}")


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
    if "--margins" in sys.argv:
        print_margins()
    elif "--grids" in sys.argv:
        print_grids()
    elif "--stakes" in sys.argv:
        print_stakes()
    else:
        print_times()
