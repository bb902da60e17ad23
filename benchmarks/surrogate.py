"""The certificate of a model of every labelled row, beside the default certificate of the same rows.

RISKCERT_DATA=data python benchmarks/surrogate.py

Each seed labels some rows. The others serve as the unlabelled rows, and their hidden labels measure both models.
"""

import numpy as np
from rounding import up

from riskcert import P2LClassifier, P2LRegressor, fit_on_all_rows
from riskcert.data.rows import take
from riskcert.io.downloads import fetch

SEEDS = (1, 2, 3)
LABELLED = 500
SETS = {"spambase": P2LClassifier, "adult": P2LClassifier, "powerplant": P2LRegressor}


def measured(name: str) -> tuple[int, np.ndarray]:
    """The number of unlabelled rows; and the two bounds, the second's parts and the two losses, as means."""
    data, found = fetch(name), []
    for seed in SEEDS:
        own, others = np.split(np.random.default_rng(seed).permutation(len(data.y)), [LABELLED])
        X, y, unlabelled = take(data.X, own), data.y[own], take(data.X, others)
        default = SETS[name](random_state=seed).fit(X, y)
        models = (default, fit_on_all_rows(SETS[name](random_state=seed), X, y, unlabelled))
        claims = [*(model.certificate_.claims[0] for model in models), *models[1].certificate_.claims[0].parts]
        found.append(
            [*(one.bound for one in claims), *(one.measured_loss(unlabelled, data.y[others]) for one in models)]
        )
    return len(others), np.mean(found, axis=0)


if __name__ == "__main__":
    print(
        "| Set | Unlabelled | Default bound | All rows | Ratio | Surrogate + disagreement | Loss: default, all rows |"
    )
    print("|---" * 7 + "|")
    for name, estimator in SETS.items():
        rows, figures = measured(name)
        spec = ".1%" if estimator is P2LClassifier else ".2f"
        shown = [*(up(bound, spec) for bound in figures[:4]), *(format(loss, spec) for loss in figures[4:])]
        ratio, parts, losses = f"{figures[1] / figures[0]:.2f}", " + ".join(shown[2:4]), ", ".join(shown[4:])
        print(f"| {' | '.join([name, f'{rows:,}', *shown[:2], ratio, parts, losses])} |", flush=True)
