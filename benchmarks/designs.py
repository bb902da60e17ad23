"""`pick_to_learn` and `pick_region` beside the hold-out at its best fixed split for each problem.

python benchmarks/designs.py [results.jsonl]

Each finished seed is appended to the file, and a second run goes on from there.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.optimize import linprog

from riskcert import bounds, pick_region, pick_to_learn

SEEDS, DELTA, EXAMPLES, TEST_EXAMPLES = 30, 0.01, 1000, 200_000
SPLITS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
TRAJECTORIES, COVERAGE, DEGREE = 2000, 0.97, 10


@dataclass(frozen=True)
class Problem:
    draw: Callable[[np.random.Generator, int], np.ndarray]
    fit: Callable[[np.ndarray], Any]
    violation: Callable[[Any, np.ndarray], np.ndarray]
    cost: Callable[[Any], float]
    variables: int


def programme(dimensions: int) -> Problem:
    """Maximise the sum of x in the unit cube, with a·x ≤ 1 for each example a."""
    return Problem(
        lambda rng, n: np.exp(0.25 * rng.normal(size=(n, dimensions)) + 0.15 * rng.normal(size=(n, 1))),
        lambda a: linprog(-np.ones(dimensions), A_ub=a, b_ub=np.ones(len(a)), bounds=(0, 1)).x,
        lambda x, a: a @ x - 1,
        lambda x: -x.sum(),
        dimensions,
    )


def draw_curve(rng: np.random.Generator, n: int) -> np.ndarray:
    x = rng.uniform(-1, 1, n)
    return np.column_stack([x, np.abs(x - 0.2) ** 1.5 + np.sin(5 * x) + rng.uniform(-0.05, 0.05, n)])


def narrowest_band(points: np.ndarray) -> np.ndarray:
    """The coefficients of a polynomial of degree 7, and then the band's half-width."""
    basis, y, ones = chebvander(points[:, 0], 7), points[:, 1], np.ones((len(points), 1))
    rows, limits = np.block([[basis, -ones], [-basis, -ones]]), [(None, None)] * 8 + [(0, None)]
    return linprog(np.eye(9)[8], A_ub=rows, b_ub=np.concatenate([y, -y]), bounds=limits).x


PROBLEMS = {
    "Linear programme, 5 variables": programme(5),
    "Linear programme, 20 variables": programme(20),
    "Box in 6 dimensions": Problem(
        lambda rng, n: rng.normal(size=(n, 6)),
        lambda points: (points.min(axis=0), points.max(axis=0)),
        lambda box, points: np.maximum(box[0] - points, points - box[1]).max(axis=1),
        lambda box: (box[1] - box[0]).sum(),
        12,
    ),
    "Band around a polynomial": Problem(
        draw_curve,
        narrowest_band,
        lambda band, points: np.abs(chebvander(points[:, 0], 7) @ band[:8] - points[:, 1]) - band[8],
        lambda band: band[8],
        9,
    ),
}


def by_picks(problem: Problem, examples: np.ndarray, *, exact: bool) -> tuple[Any, dict[str, float]]:
    inside = [0.0]

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.thread_time()
            try:
                return function(*arguments)
            finally:
                inside[0] += time.thread_time() - began

        return call

    began = time.thread_time()
    found = pick_to_learn(examples, timed(problem.fit), timed(problem.violation), delta=DELTA, exact_solver=exact)
    seconds = time.thread_time() - began
    return found.model, {"bound": found.certificate.bound, "k": len(found.picks), "time": seconds / inside[0]}


def design_trial(problem: Problem, seed: int) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(seed)
    examples, test = problem.draw(rng, EXAMPLES), problem.draw(rng, TEST_EXAMPLES)
    runs = {"picks": by_picks(problem, examples, exact=False), "exact": by_picks(problem, examples, exact=True)}
    for split in SPLITS:
        trained, held_out = np.split(examples, [round(split * EXAMPLES)])
        errors = int((problem.violation(model := problem.fit(trained), held_out) > 0).sum())
        runs[f"split {split}"] = model, {"bound": bounds.holdout(n=len(held_out), errors=errors, delta=DELTA)}
    return {
        name: {**figures, "risk": np.mean(problem.violation(model, test) > 0), "cost": problem.cost(model)}
        for name, (model, figures) in runs.items()
    }


def duffing(rng: np.random.Generator, n: int, step: float = 0.05) -> np.ndarray:
    """The state of x'' = -0.05x' + x - x³ + 0.4 cos 1.3t at t = 100, by the Runge-Kutta method."""

    def slope(t: float, state: np.ndarray) -> np.ndarray:
        x, speed = state
        return np.array([speed, -0.05 * speed + x - x * x * x + 0.4 * np.cos(1.3 * t)])

    state = np.array([rng.uniform(0.95, 1.05, n), rng.uniform(-0.05, 0.05, n)])
    for t in np.arange(0, 100, step):
        first = slope(t, state)
        second = slope(t + step / 2, state + step / 2 * first)
        third = slope(t + step / 2, state + step / 2 * second)
        state = state + step / 6 * (first + 2 * second + 2 * third + slope(t + step, state + step * third))
    return state.T


def polynomials(states: np.ndarray) -> np.ndarray:
    first, second = np.nonzero(np.add.outer(range(DEGREE + 1), range(DEGREE + 1)) <= DEGREE)
    return chebvander(states[:, 0] / 2, DEGREE)[:, first] * chebvander(states[:, 1] / 2, DEGREE)[:, second]


def christoffel(states: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.qr(polynomials(states) / np.sqrt(len(states)), mode="r"))


def outlying(model: np.ndarray, states: np.ndarray) -> np.ndarray:
    return np.square(polynomials(states) @ model).sum(axis=1)


def region_trial(seed: int, test: np.ndarray) -> dict[str, dict[str, float]]:
    states, axis = duffing(np.random.default_rng(seed), TRAJECTORIES), np.linspace(-3.5, 3.5, 176)
    grid, tested = polynomials(np.reshape(np.meshgrid(axis, axis), (2, -1)).T), polynomials(test)
    recipes = {"picks": {}} | {f"split {split}": {"prior_fraction": split, "max_picks": 0} for split in SPLITS}
    figures = {}
    for name, recipe in recipes.items():
        region = pick_region(states, christoffel, outlying, coverage=COVERAGE, delta=DELTA, **recipe)
        inside, held = (np.square(rows @ region.model).sum(axis=1) <= region.level for rows in (grid, tested))
        figures[name] = {"area": inside.sum() * (axis[1] - axis[0]) ** 2, "risk": 1 - held.mean()}
    return figures


def means(trials: list[dict[str, dict[str, float]]], judged_by: str) -> tuple[dict[str, dict[str, float]], str]:
    """Each run's mean figures, and the name of the split that does best."""
    found = {
        name: {key: np.mean([one[name][key] for one in trials]) for key in figures}
        for name, figures in trials[0].items()
    }
    return found, min((name for name in found if name.startswith("split")), key=lambda name: found[name][judged_by])


def report(results: dict[str, list[Any]]) -> None:
    ratios = []
    for name, problem in PROBLEMS.items():
        found, best = means(results[name], "bound")
        # Campi and Garatti (2008): a convex programme in d variables, solved exactly for all the examples.
        scenario = bounds.holdout(n=EXAMPLES, errors=problem.variables - 1, delta=DELTA)
        print(f"\n{name}; the classical scenario bound is {scenario:.2%}")
        for run in (best, "picks", "exact"):
            print(f"  {run:<10}", "  ".join(f"{key} {value:.4g}" for key, value in found[run].items()))
        ratios.append([found[run][key] / found[best][key] for key in ("bound", "risk") for run in ("picks", "exact")])
        print("  over the hold-out's: bound {:.3f} (exact {:.3f}), risk {:.3f} (exact {:.3f})".format(*ratios[-1]))
    geometric = np.exp(np.log(ratios).mean(axis=0))
    print("\nGeometric means: bound {:.3f} (exact {:.3f}), risk {:.3f} (exact {:.3f})".format(*geometric))
    found, best = means(results["Duffing"], "area")
    print(f"\nDuffing oscillator: area {found['picks']['area'] / found[best]['area']:.3f} of the best split's")
    for run in (best, "picks"):
        print(f"  {run:<10} area {found[run]['area']:.2f}, missing {found[run]['risk']:.2%}")


def main(path: Path) -> None:
    results: dict[str, list[Any]] = {name: [] for name in (*PROBLEMS, "Duffing")}
    for name, trial in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        results[name].append(trial)
    test = duffing(np.random.default_rng(SEEDS), 20_000) if len(results["Duffing"]) < SEEDS else None
    for name, trials in results.items():
        for seed in range(len(trials), SEEDS):
            trials.append(design_trial(PROBLEMS[name], seed) if name in PROBLEMS else region_trial(seed, test))
            with path.open("a") as file:
                print(json.dumps([name, trials[-1]]), file=file)
    report(results)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "designs.jsonl"))
