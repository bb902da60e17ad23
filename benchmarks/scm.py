"""The bounds of the set covering machine, and of the other learners that compress by themselves.

RISKCERT_DATA=data python benchmarks/scm.py mushroom
RISKCERT_DATA=data python benchmarks/scm.py learners [LABEL ...]

Every row counts as an independent draw, as it does for the hold-out beside it.
"""

import sys
import time

import numpy as np
from rounding import up
from sklearn.base import clone

from riskcert import CompressedPerceptron, CompressedSVC, CompressedTreeClassifier, SetCoveringMachine, bounds
from riskcert.io.downloads import fetch

SEEDS = (1, 2, 3, 4, 42)
LEARNERS = {
    "SCM": SetCoveringMachine(),
    "SCM, drawn thresholds": SetCoveringMachine(posterior=True),
    "SCM, balls": SetCoveringMachine(rule_type="balls"),
    "SCM, drawn radii": SetCoveringMachine(rule_type="balls", posterior=True),
    "Tree": CompressedTreeClassifier(),
    **{
        f"{name}, {form}{prior}": CompressedPerceptron(kernel, form=form, prior_fraction=fraction)
        for name, kernel in (("Perceptron", "linear"), ("Kernel perceptron", "rbf"))
        for prior, fraction in (("", 0.2), (", no prior rows", 0.0))
        for form in ("stable", "searched")
    },
    "SVM": CompressedSVC(),
}


def mushroom() -> None:
    data = fetch("mushroom")
    print("| Seed | Bound | Measured | Rules | Picks | CPU s |\n|---|---|---|---|---|---|")
    for seed in SEEDS:
        cpu = time.process_time()
        model = SetCoveringMachine(independent=True, random_state=seed).fit(data.X, data.y)
        found, cpu = model.certificate_, time.process_time() - cpu
        figures = f"{up(found.bound, '.3%')} | {found.empirical_loss:.2%} | {len(model.rules())} | {found.k}"
        print(f"| {seed} | {figures} | {cpu:.1f} |")
    print("", *model.rules(), sep="\n")


def learners(labels: list[str]) -> None:
    """Each cell has the certificate, then that of the same learner trained on one half and tested on the other."""
    sets = {name: fetch(name) for name in ("mushroom", "banknote", "spambase")}
    print(f"| Learner | {' | '.join(sets)} | CPU s, all three |\n|---|---|---|---|---|")
    for label in labels:
        cells, seconds = [], 0.0
        for data in sets.values():
            model = clone(LEARNERS[label]).set_params(independent=True, random_state=SEEDS[0])
            cpu = time.process_time()
            bound = model.fit(data.X, data.y).certificate_.bound
            seconds += time.process_time() - cpu
            train, test = np.array_split(np.random.default_rng(SEEDS[0]).permutation(len(data.y)), 2)
            errors = np.count_nonzero(model.fit(data.X[train], data.y[train]).predict(data.X[test]) != data.y[test])
            holdout = bounds.holdout(n=len(test), errors=errors, delta=0.01)
            cells.append(f"{up(bound, '.2%')} ({up(holdout, '.2%')})")
        print(f"| {label} | {' | '.join(cells)} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["mushroom"]:
            mushroom()
        case ["learners", *labels]:
            learners(labels or list(LEARNERS))
        case _:
            sys.exit(__doc__)
