"""`riskcert fit --learner text` on Amazon reviews, beside an 80/20 hold-out of the same head.

Usage: python benchmarks/text.py [SEED ...]
The first run embeds the 6,459 reviews, which takes minutes; later ones read the cache.
"""

import sys
import time

import numpy as np
from rounding import up

from riskcert import P2LClassifier, TextLearner
from riskcert.io.downloads import fetch
from riskcert.workflows.holdout import holdout_of

RECIPES = {
    "--prior 0": P2LClassifier(TextLearner(), prior_fraction=0),
    "default": P2LClassifier(TextLearner()),
    "80/20 hold-out": holdout_of(P2LClassifier(TextLearner())),
}


def main(seeds: list[int]) -> None:
    data, learner = fetch("amazon_polarity"), TextLearner(cache=False)
    with learner.session(learner.environment()):
        learner.prepare(data.X[:1])
        began = time.process_time()
        learner.prepare(data.X[:: len(data.X) // 50][:50])
        print(f"Embedding: {(time.process_time() - began) / 50 * 1000:.0f} CPU ms a review")
    for name, recipe in RECIPES.items():
        certificates, cpu, wall = [], time.process_time(), time.monotonic()
        for seed in seeds:
            certificates.append(recipe.set_params(random_state=seed).fit(data.X, data.y).certificate_)
        bounds = [certificate.bound for certificate in certificates]
        print(
            f"{name}: mean bound {up(np.mean(bounds), '.2%')} ({' '.join(up(bound, '.2%') for bound in bounds)}), "
            f"measured {np.mean([certificate.empirical_loss for certificate in certificates]):.2%}, "
            f"k {[certificate.k for certificate in certificates]}, "
            f"{(time.process_time() - cpu) / len(seeds):.1f} CPU s "
            f"and {(time.monotonic() - wall) / len(seeds):.1f} wall s a fit"
        )


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0, 1, 2, 3, 4, 42])
