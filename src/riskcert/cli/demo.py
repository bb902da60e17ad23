"""`riskcert demo`: certify, choose a threshold and verify on scikit-learn's breast cancer data, then solve a design."""

import argparse
import tempfile
from pathlib import Path

from riskcert.cli.flags import add_flags, flag
from riskcert.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, flag("--seed S", "the seed that splits the data (default 0)", type=int, default=0))


def run(arguments: argparse.Namespace) -> int:
    import numpy as np
    from sklearn.datasets import load_breast_cancer

    from riskcert.estimators.p2l import P2LClassifier
    from riskcert.io.archive import save
    from riskcert.report.phrases import limit
    from riskcert.report.terminal import summary
    from riskcert.workflows.holdout import holdout_of
    from riskcert.workflows.verify import verify

    X, numbered = load_breast_cancer(return_X_y=True)
    y = np.array(["malignant", "benign"])[numbered]
    say(f"Diagnosing {len(y)} breast tumours (Wisconsin data, by Wolberg, Street and Mangasarian).")
    say("Each part stands alone. In real use, choose one before you look at the data.")

    say("\n1. How often will it be wrong?\n")
    model = P2LClassifier(random_state=arguments.seed).fit(X, y)
    usual = holdout_of(model).fit(X, y).certificate_
    say(f"{model.certificate_.sentences()[0]}\nAn 80/20 hold-out of the same learner gives {limit(usual.claims[0])}.")

    say("\n2. Which threshold is sure to find 90% of the cancers, and what does it cost?\n")
    screen = P2LClassifier(
        positive="malignant", threshold={"recall": 0.9}, prior_fraction=0.3, random_state=arguments.seed
    )
    say(summary(screen.fit(X, y), []))

    say("\n3. Can an auditor check that, from the saved file and the data?\n")
    with tempfile.TemporaryDirectory() as folder:
        save(screen, path := Path(folder, "screen.riskcert"), certificate_only=True)
        verification = verify(path, X, y)
    say("\n".join(f"{level.name:<11}{level.status:<12}{level.detail}" for level in verification.levels))

    say("\n4. A design problem: what is the most that a plant can make of five products, if its machine times vary?\n")
    _design(arguments.seed)
    say("\nOn your own file: riskcert fit DATA --target COL, or riskcert certify DATA --target COL --model FILE")
    return 0 if verification.ok else 1


def _design(seed: int) -> None:
    import numpy as np
    from scipy.optimize import linprog

    from riskcert import bounds
    from riskcert.estimators.designs import pick_to_learn
    from riskcert.report.phrases import amount

    def best_plan(days: np.ndarray) -> np.ndarray:
        return np.asarray(linprog(-np.ones(5), A_ub=days, b_ub=np.ones(len(days)), bounds=(0, 1)).x)

    def overtime(plan: np.ndarray, days: np.ndarray) -> np.ndarray:
        return np.asarray(days @ plan - 1)

    days = np.random.default_rng(seed).lognormal(sigma=0.25, size=(1000, 5))
    found = pick_to_learn(days, best_plan, overtime, exact_solver=True, random_state=seed)
    late = int((overtime(best_plan(days[:500]), days[500:]) > 0).sum())
    usual = amount(bounds.holdout(n=500, errors=late, delta=0.01), True, up=True)
    say(f"Of 1,000 simulated days, {len(found.picks)} fix the plan. A day that it overruns is a violation.")
    say(f"{found.certificate.sentences()[0]}\nPlanning on half of the days and testing on the rest gives {usual}.")
