"""CPU seconds of a small fit with our call of the Adam kernel, and with torch.optim.Adam in its place."""

import time

import torch
from sklearn.datasets import load_digits

from riskcert import P2LClassifier, TorchLearner
from riskcert.learners.neural import training
from riskcert.learners.neural.adam import Adam


class LibraryAdam:
    def __init__(self, weights):
        self.momentum, self.optimiser = 0.9, torch.optim.Adam(weights, fused=True)

    def step(self, rate):
        self.optimiser.param_groups[0].update(lr=rate, betas=(self.momentum, 0.999))
        self.optimiser.step()
        self.optimiser.zero_grad()


def main():
    X, y = load_digits(return_X_y=True)
    learner = TorchLearner("mlp", module_params={"hidden_layer_sizes": (128, 128)})
    for turn in ("first", "second"):
        for optimiser in (Adam, LibraryAdam):
            training.Adam, start = optimiser, time.process_time()
            model = P2LClassifier(learner, prior_fraction=0, max_steps=25, select="final").fit(X, y)
            seconds, digest = time.process_time() - start, model.certificate_.predictor_digest
            print(f"{optimiser.__name__}, {turn} fit: {seconds:.2f} s, predictor {digest:.8}")


if __name__ == "__main__":
    main()
