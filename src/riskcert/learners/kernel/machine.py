"""The predictor: a fixed base, plus one kernel bump for each pick, solved with a growing Cholesky factor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.linalg

from riskcert.errors import ArchiveError
from riskcert.learners.kernel.expansion import SHAPES, ColumnCache, Expansion, Kernel, Points, snap_weights
from riskcert.learners.kernel.geometry import Geometry
from riskcert.learners.table_encoder import TableEncoder
from riskcert.protocol.learner import Outputs, Predictor

Term = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Base:
    """Where rows lie and what they score before the picks. Without an encoder, rows are points already."""

    offset: np.ndarray  # one number for each class, or one for a real target
    encoder: TableEncoder | None = None
    geometry: Geometry | None = None
    expansions: tuple[Expansion, ...] = ()
    terms: tuple[Term, ...] = ()  # further scores, from the encoded rows

    def __call__(self, X: Any) -> tuple[Points, np.ndarray]:
        matrix = X if self.encoder is None else self.encoder.transform(X)
        points = Points.of(matrix) if self.geometry is None else self.geometry(matrix)
        scores = np.tile(self.offset, (len(points), 1))
        for expansion in self.expansions:
            scores += expansion(points)
        for term in self.terms:
            scores += term(matrix)
        return points, scores


@dataclass(frozen=True)
class Lesson:
    """What a pick asks for. In classification: to lead by `margin`, and its rival by `push` times its deficit more.

    A row that was badly wrong lies deep in its class, so asking more of it places the boundary better.
    """

    kernel: Kernel
    ridge: float
    margin: float = 0.0
    push: float = 0.0


@dataclass(frozen=True, eq=False)
class Machine(Predictor):
    base: Base
    lesson: Lesson
    bumps: Expansion
    sharpness: float | None  # turns scores into class probabilities; None for regression
    cached_columns: int = 0
    factor: np.ndarray | None = None  # lower Cholesky factor of the bumps' kernel matrix plus the ridge
    solved: np.ndarray | None = None  # the factor's inverse times what the picks ask for

    @classmethod
    def without_picks(cls, base: Base, lesson: Lesson, sharpness: float | None, cached_columns: int) -> Self:
        nothing = Expansion(lesson.kernel, Points.of(np.empty((0, 0))), np.empty((0, len(base.offset))))
        return cls(base, lesson, nothing, sharpness, cached_columns)

    @property
    def probabilistic(self) -> bool:  # type: ignore[override]
        return self.sharpness is not None

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self.bumps.nbytes + (0 if self.factor is None else self.factor.nbytes)

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        scores = self.raw_scores(X, memo)
        if self.sharpness is None:
            return Outputs(scores[:, 0])
        prediction = scores.argmax(axis=1)
        return Outputs(prediction, softmax(scores, self.sharpness, prediction))

    def raw_scores(self, X: Any, memo: dict[Any, Any] | None = None) -> np.ndarray:
        if memo is None:
            points, scores = self.base(X)
            return scores + self.bumps(points)
        if memo.get("base") is not self.base:
            points, scores = self.base(X)
            memo.update(
                base=self.base, scores=scores, cache=ColumnCache(points, self.bumps.kernel, self.cached_columns)
            )
        return memo["scores"] + memo["cache"].evaluate(self.bumps)

    def taught(self, X: Any, y: np.ndarray, most_centres: int) -> Self:
        """The machine that has also learnt these rows. A full factor is frozen into the base and a new one begun."""
        points, base_scores = self.base(X)
        scores = base_scores + self.bumps(points)
        machine = self
        for start in range(0, len(y), most_centres):
            part = slice(start, start + most_centres)
            if len(machine.bumps.centres) + len(y[part]) > most_centres:
                base_scores = base_scores + machine.bumps(points)
                frozen = replace(machine.base, expansions=(*machine.base.expansions, machine.bumps))
                machine = self.without_picks(frozen, self.lesson, self.sharpness, self.cached_columns)
            machine = machine.grown(points[part], self.asked(scores[part], base_scores[part], y[part]))
        return machine

    def asked(self, scores: np.ndarray, base_scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """What the bumps should add up to at these rows, given what the rows score now."""
        if self.sharpness is None:
            return y[:, None] - base_scores
        rows, others = np.arange(len(y)), scores.copy()
        others[rows, y] = -np.inf
        rival = others.argmax(axis=1)
        deficit = np.clip(scores[rows, rival] - scores[rows, y], 0, 1)
        against_rival = np.maximum(self.lesson.push * deficit + base_scores[rows, rival] - base_scores[rows, y], 0)
        asked = np.full_like(scores, -self.lesson.margin / scores.shape[1])
        asked[rows, y] += self.lesson.margin + against_rival / 2
        asked[rows, rival] -= against_rival / 2
        return asked

    def all_asked(self) -> np.ndarray:
        assert self.factor is not None and self.solved is not None
        return self.factor @ self.solved

    def grown(self, points: Points, asked: np.ndarray) -> Self:
        """Add a bump at each point, in time quadratic in the number of bumps."""
        kernel, known = self.lesson.kernel, len(self.bumps.centres)
        factor = np.zeros((known + len(points),) * 2, order="F")
        block, solved = kernel.gram(points, points) + self.lesson.ridge * np.eye(len(points)), asked[:0]
        if self.factor is not None and self.solved is not None:
            cross = _divide(self.factor, kernel.gram(self.bumps.centres, points)).T
            factor[:known, :known], factor[known:, :known], solved = self.factor, cross, self.solved
            block, asked = block - cross @ cross.T, asked - cross @ solved
        factor[known:, known:] = scipy.linalg.cholesky(block, lower=True, check_finite=False)
        solved = np.vstack([solved, _divide(factor[known:, known:], asked)])
        bumps = Expansion(kernel, self.bumps.centres + points, snap_weights(_divide(factor, solved, "T")))
        return replace(self, bumps=bumps, factor=factor, solved=solved)

    def arrays(self) -> dict[str, np.ndarray]:
        if self.base.encoder is not None:
            return {}  # an encoder holds words, so a table's machine is refitted on loading
        arrays = {"offset": self.base.offset, "sharpness": np.array([self.sharpness] if self.probabilistic else [])}
        for index, part in enumerate(part for part in (*self.base.expansions, self.bumps) if len(part.centres)):
            arrays[f"kernel.{index}"] = np.array([SHAPES.index(part.kernel.shape), part.kernel.gamma])
            arrays[f"centres.{index}"] = np.ascontiguousarray(part.centres.coordinates)
            arrays[f"weights.{index}"] = np.ascontiguousarray(part.weights)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], width: int, classes: int | None) -> Self:
        """A machine that predicts as the one that gave `arrays` did. It is not meant to learn further."""

        def read(name: str, *shape: int) -> np.ndarray:
            array = arrays.get(name)
            if array is None or array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
                raise ArchiveError(
                    f"The kernel machine's array {name!r} is missing or damaged. Use an unaltered archive."
                )
            return array

        expansions = []
        for index in range((len(arrays) - 2) // 3):
            (shape, gamma), count = read(f"kernel.{index}", 2), np.size(arrays.get(f"centres.{index}", ())) // width
            centres, weights = read(f"centres.{index}", count, width), read(f"weights.{index}", count, classes or 1)
            expansions.append(Expansion(Kernel(SHAPES[bool(shape)], abs(float(gamma))), Points.of(centres), weights))
        base = Base(read("offset", classes or 1).astype(np.float64), expansions=tuple(expansions))
        sharpness = float(read("sharpness", 1)[0]) if classes else None
        return cls.without_picks(base, Lesson(Kernel("rbf", 1.0), 1.0), sharpness, 0)


def softmax(scores: np.ndarray, sharpness: float, best: np.ndarray) -> np.ndarray:
    weights = np.exp(sharpness * (scores - scores[np.arange(len(scores)), best, None]))
    return weights / weights.sum(axis=1, keepdims=True)


def _divide(lower: np.ndarray, right: np.ndarray, transposed: str = "N") -> np.ndarray:
    return scipy.linalg.solve_triangular(lower, right, trans=transposed, lower=True, check_finite=False)
