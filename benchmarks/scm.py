"""The set covering machine and the other self-compressing learners: bounds, and speed against pyscm-ml.

RISKCERT_DATA=data python benchmarks/scm.py mushroom
RISKCERT_DATA=data python benchmarks/scm.py learners [LABEL ...]
python benchmarks/scm.py speed PYTHON

PYTHON is an interpreter that has pyscm-ml, which needs numpy < 2 and so an environment of its own.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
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
PYSCM = """
import sys, time, numpy, pyscm
X, y = numpy.load(sys.argv[1]).values()
cpu, wall = time.process_time(), time.perf_counter()
pyscm.SetCoveringMachineClassifier(model_type="conjunction", p=1.0, max_rules=10, random_state=0).fit(X, y)
print(time.process_time() - cpu, time.perf_counter() - wall)
"""


def mushroom() -> None:
    data = fetch("mushroom")
    print("| Seed | Bound | Measured | Rules | Picks | CPU s |\n|---|---|---|---|---|---|")
    for seed in SEEDS:
        cpu = time.process_time()
        model = SetCoveringMachine(random_state=seed).fit(data.X, data.y)
        found, cpu = model.certificate_, time.process_time() - cpu
        figures = f"{found.bound:.3%} | {found.empirical_loss:.2%} | {len(model.rules())} | {found.k} | {cpu:.1f}"
        print(f"| {seed} | {figures} |")
    print("", *model.rules(), sep="\n")


def learners(labels: list[str]) -> None:
    """Each cell has the certificate, then that of the same learner trained on one half and tested on the other."""
    sets = {name: fetch(name) for name in ("mushroom", "banknote", "spambase")}
    print(f"| Learner | {' | '.join(sets)} | CPU s, all three |\n|---|---|---|---|---|")
    for label in labels:
        cells, seconds = [], 0.0
        for data in sets.values():
            model, cpu = clone(LEARNERS[label]).set_params(random_state=SEEDS[0]), time.process_time()
            bound = model.fit(data.X, data.y).certificate_.bound
            seconds += time.process_time() - cpu
            train, test = np.array_split(np.random.default_rng(SEEDS[0]).permutation(len(data.y)), 2)
            errors = np.count_nonzero(model.fit(data.X[train], data.y[train]).predict(data.X[test]) != data.y[test])
            cells.append(f"{bound:.2%} ({bounds.holdout(n=len(test), errors=errors, delta=0.01):.2%})")
        print(f"| {label} | {' | '.join(cells)} | {seconds:.1f} |", flush=True)


def speed(python: str) -> None:
    print("| Rows | CPU s | Wall s | pyscm CPU s | pyscm wall s | CPU ratio |\n|---|---|---|---|---|---|")
    for rows in (25_000, 50_000, 100_000, 200_000):
        generator = np.random.default_rng(0)
        X = generator.normal(size=(rows, 100))
        y = ((X[:, :6] > -1.2).all(axis=1) ^ (generator.random(rows) < 0.05)).astype(int)
        cpu, wall = time.process_time(), time.perf_counter()
        SetCoveringMachine().fit(X, y)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "rows.npz"), X=X, y=y)
            other = [float(word) for word in subprocess.check_output([python, "-c", PYSCM, path]).split()]
        print(
            f"| {rows:,} | {cpu:.2f} | {wall:.2f} | {other[0]:.2f} | {other[1]:.2f} | {cpu / other[0]:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["mushroom"]:
            mushroom()
        case ["learners", *labels]:
            learners(labels or list(LEARNERS))
        case ["speed", python]:
            speed(python)
        case _:
            sys.exit(__doc__)
