"""What searching for a compression set gains over Pick-to-Learn's best checkpoint, with the kl bound and no prior rows.

RISKCERT_DATA=data python benchmarks/search.py [RUN ...]
"""

import sys
import time

import numpy as np
from sklearn.base import is_regressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import SVC

from riskcert import P2LClassifier, P2LRegressor, search_subset
from riskcert.io.downloads import fetch

SEEDS = (1, 2, 3, 4, 42)
CONCRETE = {"loss": "mae", "target_range": (0.0, 90.63)}  # the range of Bazinet, Zantedeschi and Germain (2024)
RUNS = {
    "svm": ("banknote", SVC(), {}),
    "hard-svm": ("banknote", SVC(C=100), {}),
    "forest": ("concrete", RandomForestRegressor(n_estimators=50), CONCRETE),
}


def main(names: list[str]) -> None:
    print("| Set | Model | Pick-to-Learn | Picks | CPU s | Search | Picks | CPU s | Lower by |\n" + "|---" * 9 + "|")
    for name in names:
        source, estimator, loss = RUNS[name]
        data, runs = fetch(source), []
        X, picker = data.X.to_numpy(), P2LRegressor if is_regressor(estimator) else P2LClassifier
        for seed in SEEDS:
            settings, began = {"prior_fraction": 0.0, "bound": "kl", "random_state": seed, **loss}, time.process_time()
            picked = picker(estimator, **settings).fit(X, data.y).certificate_
            between = time.process_time()
            found = search_subset(estimator, X, data.y, **settings).certificate_
            runs.append(
                [[picked.bound, picked.k, between - began], [found.bound, found.k, time.process_time() - between]]
            )
        means = np.mean(runs, axis=0)
        figures = " | ".join(f"{bound:.4g} | {k:.1f} | {seconds:.1f}" for bound, k, seconds in means)
        print(f"| {source} | `{estimator}` | {figures} | {1 - means[1, 0] / means[0, 0]:.1%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(RUNS))
