"""`riskcert demo`: Pick-to-Learn beside a hold-out, on the breast cancer data that ships with scikit-learn."""

import argparse

from riskcert.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="S", type=int, default=0, help="the seed of the split (default 0)")


def run(arguments: argparse.Namespace) -> int:
    from sklearn.datasets import load_breast_cancer

    from riskcert.estimators.p2l import P2LClassifier
    from riskcert.report.progress import progress_bar
    from riskcert.report.terminal import summary
    from riskcert.workflows.holdout import holdout_of

    X, y = load_breast_cancer(return_X_y=True)
    say(f"Diagnosing {len(y)} breast tumours (Wisconsin data, by Wolberg, Street and Mangasarian).\n")
    model = P2LClassifier(select="final", random_state=arguments.seed)
    with progress_bar() as show:
        model.fit(X, y, progress=show)
    say(summary(model, [], holdout_of(model).fit(X, y).certificate_))
    return 0
