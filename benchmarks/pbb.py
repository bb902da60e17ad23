"""PAC-Bayes with Backprop on MNIST 0-vs-8, beside a hold-out of its own prior network.

Usage: python benchmarks/pbb.py [cnn|mlp] [PRIOR_FRACTION] [SEED]
With no arguments it fits what `riskcert fit mnist --classes 0 8 --learner pbb` does.
"""

import sys
import time

import numpy as np
from rounding import up

from riskcert import PBBClassifier, bounds
from riskcert.workflows.reproduce.paper import split


def main(module: str = "cnn", prior_fraction: str = "0.5", seed: str = "0") -> None:
    data = split("mnist08", 0)
    cpu, wall = time.process_time(), time.monotonic()
    model = PBBClassifier(module, prior_fraction=float(prior_fraction), random_state=int(seed)).fit(data.X, data.y)
    certificate, evidence = model.certificate_, model.certificate_.claims[0].arguments
    print(f"Fit: {time.process_time() - cpu:.0f} CPU s, {time.monotonic() - wall:.0f} wall s")
    print(
        f"Bound {up(certificate.bound, '.2%')}, cross-entropy bound {up(certificate.claims[1].bound, '.3f')}, "
        f"measured {certificate.empirical_loss:.2%}, test {model.measured_loss(data.test_X, data.test_y):.2%}, "
        f"n {certificate.n}, KL {evidence['kl_divergence']:.1f}, draws {evidence['draws']}"
    )
    certified = np.setdiff1d(np.arange(len(data.y)), model.fitted_.kept.setup.prior.positions)
    X, y = data.X[certified], certificate.task.encode(data.y[certified])
    with model.fitted_.runtime.session(certificate.environment):
        began = time.process_time()
        errors = int((model.predictor_.base.outputs(X).prediction != y).sum())
        plain, began = time.process_time() - began, time.process_time()
        model.predictor_.outputs(X)
        per_row = time.process_time() - began
    print(f"A pass with weights for each row takes {per_row / plain:.1f} plain passes, and gives {len(y)} draws")
    if float(prior_fraction):
        print("Hold-out of the prior's mean network:", up(bounds.holdout(n=len(y), errors=errors, delta=0.01), ".2%"))


if __name__ == "__main__":
    main(*sys.argv[1:])
