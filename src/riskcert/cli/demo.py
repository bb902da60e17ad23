"""`riskcert demo`: Pick-to-Learn beside a hold-out, on scikit-learn's own handwritten digits."""

import argparse

from riskcert.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="S", type=int, default=0, help="the seed of the split (default 0)")


def run(arguments: argparse.Namespace) -> int:
    from sklearn.datasets import load_digits
    from sklearn.svm import SVC

    from riskcert.estimators.p2l import P2LClassifier
    from riskcert.report.progress import progress_bar
    from riskcert.report.terminal import summary
    from riskcert.workflows.holdout import holdout_of

    X, y = load_digits(return_X_y=True)
    say(f"Certifying an SVM on {len(y):,} handwritten digits (UCI; E. Alpaydin and C. Kaynak).\n")
    model = P2LClassifier(SVC(C=10), select="final", random_state=arguments.seed)
    with progress_bar() as show:
        model.fit(X, y, progress=show)
    say(summary(model, [], holdout_of(model).fit(X, y).certificate_))
    return 0
