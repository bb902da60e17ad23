"""`riskcert fit --learner image` on 6,000 CIFAR-10 images: bounds, and CPU time against the bare forward passes.

RISKCERT_DATA=data python benchmarks/images.py [SEED ...]
The first run encodes the images, which takes minutes and gives the ratio; later ones read the cache.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from rounding import up

from riskcert import P2LClassifier
from riskcert.learners.neural import image, pretrained, runtime
from riskcert.workflows.holdout import holdout_of

LEARNER = image.ImageLearner(device="cpu")
RECIPES = {
    "default": P2LClassifier(LEARNER),
    "--prior 0": P2LClassifier(LEARNER, prior_fraction=0),
    "80/20 hold-out": holdout_of(P2LClassifier(LEARNER)),
}


def encode(X: np.ndarray) -> tuple[float, float]:
    """CPU seconds of the forward passes alone, and of everything from loading the encoder to a full cache."""
    began, starts, ends = time.process_time(), [], []
    with LEARNER.session(LEARNER.environment()):
        network = image._embedder(pretrained.find(LEARNER.encoder), runtime.CPU)._model
        network.register_forward_pre_hook(lambda *_: starts.append(time.thread_time()))
        network.register_forward_hook(lambda *_: ends.append(time.thread_time()))
        LEARNER.prepare(X)
    return sum(ends) - sum(starts), time.process_time() - began


def main(seeds: list[int]) -> None:
    data = np.load(Path(os.environ["RISKCERT_DATA"]) / "images" / "cifar10.npz")
    X, y = data["X_train"], data["y_train"]
    bare, encoding = encode(X)
    print(f"Forward passes {bare:.0f} s, encoding in all {encoding:.0f} s" if bare else "All images were in the cache")
    for name, recipe in RECIPES.items():
        began = time.process_time()
        certificates = [recipe.set_params(random_state=seed).fit(X, y).certificate_ for seed in seeds]
        seconds, bounds = (time.process_time() - began) / len(seeds), [one.bound for one in certificates]
        print(
            f"{name}: mean bound {up(np.mean(bounds), '.2%')} ({' '.join(up(bound, '.2%') for bound in bounds)}), "
            f"measured {np.mean([one.empirical_loss for one in certificates]):.2%}, "
            f"n {[one.n for one in certificates]}, k {[one.k for one in certificates]}, {seconds:.1f} CPU s a fit"
            + (f", {(encoding + seconds) / bare:.3f} times the forward passes" if bare else ""),
            flush=True,
        )


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0, 1, 2])
