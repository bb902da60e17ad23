"""Certified mean absolute error and RMSE on five public sets, with default settings and without prior rows.

RISKCERT_DATA=data python benchmarks/regression.py [SET ...] [--priors auto 0]

As in the paper, every row counts as an independent draw.
"""

import argparse
import time

import numpy as np
from rounding import up

from riskcert import P2LRegressor
from riskcert.io.downloads import fetch

SEEDS = (1, 2, 3, 4, 42)
PRIORS = {"auto": "auto", "0": 0}
# Table 11 of Bazinet, Zantedeschi and Germain (2024).
RANGES = {
    "powerplant": (412.71, 503.31),
    "infrared": (35.40, 39.66),
    "airfoil": (99.62, 144.75),
    "parkinson": (1.59, 42.96),
    "concrete": (0.0, 90.63),
}


def main(names: list[str], priors: list[str]) -> None:
    print("| Set | Loss | Prior | Bound | Measured | Picks | CPU s | Wall s |\n|---|---|---|---|---|---|---|---|")
    for name in names:
        data = fetch(name)
        for prior in priors:
            for loss in ("mae", "rmse"):
                runs = []
                for seed in SEEDS:
                    model = P2LRegressor(loss=loss, target_range=RANGES[name], independent=True, random_state=seed)
                    model.set_params(prior_fraction=PRIORS[prior])
                    cpu, wall = time.process_time(), time.perf_counter()
                    found = model.fit(data.X, data.y).certificate_
                    seconds = time.process_time() - cpu, time.perf_counter() - wall
                    runs.append((found.bound, found.empirical_loss, found.k, *seconds))
                bound, measured, k, cpu, wall = np.mean(runs, axis=0)
                figures = f"{up(bound, '.4g')} | {measured:.4g} | {k:.0f} | {cpu:.1f} | {wall:.1f}"
                print(f"| {name} | {loss} | {prior} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(RANGES))
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=list(PRIORS))
    asked = parser.parse_args()
    main(asked.sets, asked.priors)
