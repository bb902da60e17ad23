"""Turns scores into class probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riskcert.learners.kernel.arithmetic import PORTABLE, Arithmetic
from riskcert.learners.kernel.stored import ArrayReader

_SHARPNESSES = np.geomspace(1, 32, 21)


def softmax(scores: np.ndarray, sharpness: float, arithmetic: Arithmetic) -> np.ndarray:
    exponents = sharpness * (scores - scores.max(axis=1, keepdims=True))
    weights = arithmetic.exp(np.maximum(exponents, -700) if arithmetic.portable else exponents)
    return weights / weights.sum(axis=1, keepdims=True)


def calibrated_sharpness(scores: np.ndarray, y: np.ndarray, arithmetic: Arithmetic) -> float:
    """The factor on scores whose softmax has the least held-out cross-entropy, against slightly smoothed labels."""
    doubt = 1 / (len(scores) + 2)

    def loss(sharpness: float) -> float:
        surprise = -np.log(np.maximum(softmax(scores, sharpness, arithmetic), 1e-12))
        return (1 - doubt) * surprise[np.arange(len(scores)), y[: len(scores)]].mean() + doubt * surprise.mean()

    return float(arithmetic.settled(_SHARPNESSES[arithmetic.least([loss(value) for value in _SHARPNESSES])]))


@dataclass(frozen=True)
class Calibration:
    """Makes a kernel's scores its share of a blend of probabilities."""

    sharpness: float
    weight: float = 1.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.weight * softmax(scores, self.sharpness, PORTABLE)

    def array(self) -> np.ndarray:
        return np.array([self.sharpness, self.weight])

    @classmethod
    def read(cls, stored: ArrayReader, name: str) -> Self:
        values = stored.read(name, 2)
        stored.require((values > 0).all(), name)
        return cls(*values.tolist())
