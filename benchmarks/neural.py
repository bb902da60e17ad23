"""Certificates and running times of the built-in networks on MNIST.

    python benchmarks/neural.py binary cnn --seeds 1 2 3     0 against 8, with no prior rows
    python benchmarks/neural.py digits cnn                   ten classes, with half the rows for pretraining
    python benchmarks/neural.py paper mlp --steps 20         the paper's recipe against a bare PyTorch loop

Baselines are timed between the steps of the same run, so that a change in the machine's load affects both alike.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch
from rounding import up
from torch.nn import functional

from riskcert import P2LClassifier, TorchLearner
from riskcert.data.inputs import task_of
from riskcert.estimators.presets import Request, preset
from riskcert.io.sources import ReadOptions, read_dataset
from riskcert.learners.neural.learner import BUILT_IN

# Large enough for the dense layers' matrix products, and small enough for the convolutions to stay in cache.
PLAIN_BATCH = {"mlp": 512, "cnn": 32}
TIMED_BATCHES = 3


def clocks():
    return np.array([time.process_time(), time.perf_counter()])


def forward(module, images, batch):
    with torch.no_grad():
        return torch.cat([module(part) for part in images.split(batch)])


class PlainPasses:
    """A progress callback that times plain forward passes of the same network on rows already scaled."""

    def __init__(self, name, data):
        self.module, self.batch = BUILT_IN[name]((1, 28, 28), len(set(data.y))).eval(), PLAIN_BATCH[name]
        self.images = torch.tensor(data.X[: TIMED_BATCHES * self.batch, None]) / 255
        self.spent, self.timed, self.rows = np.zeros(2), np.zeros(2), 0

    def __call__(self, step):
        began = clocks()
        forward(self.module, self.images[: self.batch], self.batch)
        warm = clocks()
        forward(self.module, self.images, self.batch)
        self.timed += clocks() - warm
        self.rows += len(self.images)
        self.spent += clocks() - began


class BareSteps:
    """A progress callback that redoes each step's epochs and scoring with nothing but PyTorch."""

    def __init__(self, name, data):
        self.module, self.batch = BUILT_IN[name]((1, 28, 28), 2, dropout=0.2), PLAIN_BATCH[name]
        self.images = (torch.tensor(data.X[:, None]) / 255 - 0.13) / 0.31
        self.labels = torch.tensor(data.y == data.y[0]).long()
        self.held = len(self.labels) // 10
        self.ours, self.bare, self.epochs, self.all_epochs, self.left_at = np.zeros(2), np.zeros(2), 0, 0, None

    def count_epoch(self, batch):
        """An augmentation that changes nothing. Up to 64 picks, an epoch is one batch."""
        self.epochs += 1
        return batch

    def __call__(self, step):
        if self.left_at is not None:
            began, epochs = clocks(), self.epochs
            self.ours += began - self.left_at
            self.bare_step(step.k, epochs)
            self.bare += clocks() - began
            self.all_epochs += epochs
        self.epochs, self.left_at = 0, clocks()

    def bare_step(self, k, epochs):
        optimiser = torch.optim.Adam(self.module.parameters(), 1e-3, fused=True)
        for _ in range(epochs):
            self.module.train()
            optimiser.zero_grad()
            functional.cross_entropy(self.module(self.images[-k:]), self.labels[-k:]).backward()
            optimiser.step()
            outputs = forward(self.module.eval(), self.images[: self.held], self.batch)
            functional.cross_entropy(outputs, self.labels[: self.held]).item()
        outputs = forward(self.module, self.images[self.held :], self.batch)
        functional.cross_entropy(outputs, self.labels[self.held :], reduction="none").argmax()


def certify(name, data, prior, seed):
    request = Request(task_of(data.X, data.y, classification=True), len(data.y), images=True)
    model = preset(name, request).set_params(prior_fraction=prior, select="final", random_state=seed)
    plain = PlainPasses(name, data)
    began = clocks()
    certificate = model.fit(data.X, data.y, progress=plain).certificate_
    seconds = clocks() - began - plain.spent
    one_pass = plain.timed / plain.rows * len(data.y)
    print(
        f"{name} seed {seed}: k {certificate.k} of {certificate.n}, "
        f"{certificate.method} bound {up(certificate.bound, '.3%')}, "
        f"test error {np.mean(model.predict(data.test.X) != data.test.y):.2%}, "
        f"cross-entropy bound {up(certificate.claims[1].bound, '.3f')}, {len(model.history_) - 1} steps; "
        f"CPU {seconds[0]:.1f} s = {seconds[0] / one_pass[0]:.1f} passes, "
        f"wall {seconds[1]:.1f} s = {seconds[1] / one_pass[1]:.1f} passes",
        flush=True,
    )
    if prior:
        start = model.history_[0]
        print(f"  before any pick: {start.errors} errors, {start.method} bound {up(start.bound, '.3%')}")


def time_paper_steps(name, data, steps, seed):
    bare = BareSteps(name, data)
    learner = TorchLearner.paper(name, augment=bare.count_epoch)
    model = P2LClassifier(learner, prior_fraction=0, select="final", max_steps=steps, random_state=seed)
    bare.bare_step(1, 1)  # PyTorch's first optimiser spends seconds on imports
    model.fit(data.X, data.y, progress=bare)
    ratios = bare.ours / bare.bare
    print(
        f"{name} seed {seed}: {steps} steps, {bare.all_epochs} epochs; "
        f"CPU {bare.ours[0]:.1f} s against {bare.bare[0]:.1f} s bare = {ratios[0]:.2f}, wall ratio {ratios[1]:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=("binary", "digits", "paper"))
    parser.add_argument("network", choices=tuple(BUILT_IN))
    parser.add_argument("--classes", nargs=2, default=("0", "8"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--steps", type=int, choices=range(1, 65), default=10, metavar="1..64")
    arguments = parser.parse_args()
    options = ReadOptions(classes=() if arguments.run == "digits" else arguments.classes)
    data = read_dataset(Path(os.environ["RISKCERT_DATA"]) / "mnist", options)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    for seed in arguments.seeds:
        if arguments.run == "paper":
            time_paper_steps(arguments.network, data, arguments.steps, seed)
        else:
            certify(arguments.network, data, 0.5 if arguments.run == "digits" else 0.0, seed)


if __name__ == "__main__":
    main()
