"""`riskcert demo`: certify, choose a threshold and verify, on the breast cancer data that ships with scikit-learn."""

import argparse
import tempfile
from pathlib import Path

from riskcert.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="S", type=int, default=0, help="the seed of the split (default 0)")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np
    from sklearn.datasets import load_breast_cancer

    from riskcert.estimators.p2l import P2LClassifier
    from riskcert.io.archive import save
    from riskcert.report.terminal import summary
    from riskcert.report.wording import limit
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
    say("\nOn your own file: riskcert fit DATA --target COL, or riskcert certify DATA --target COL --model FILE")
    return 0 if verification.ok else 1
