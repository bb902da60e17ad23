"""The predictor: a fixed base, plus one kernel bump for each pick, solved with a growing Cholesky factor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any, Self

import numpy as np

from riskcert.learners.kernel.arithmetic import Arithmetic
from riskcert.learners.kernel.calibration import Calibration, softmax
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.expansion import SHAPES, ColumnCache, Expansion, Kernel, Points, snap_weights
from riskcert.learners.kernel.geometry import Geometry
from riskcert.learners.kernel.stored import ArrayReader, encoder_arrays, prefixed, read_encoder
from riskcert.learners.kernel.systems import FactoredSystem, RefinedSystem
from riskcert.learners.table_encoder import TableEncoder
from riskcert.protocol.learner import Outputs, Predictor, Revealing

Term = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Base:
    """Where rows lie and what they score before the picks. Without an encoder, rows are points already."""

    offset: np.ndarray  # one number for each class, or one for a real target
    encoder: TableEncoder | None = None
    geometry: Geometry | None = None
    expansions: tuple[Expansion, ...] = ()
    terms: tuple[Term, ...] = ()  # further scores, from the encoded rows
    calibration: Calibration | None = None  # of the offset plus the first expansion

    def __call__(self, X: Any, *, locate: bool = True) -> tuple[Points, np.ndarray]:
        """The rows' points and scores. Without `locate`, points have no coordinates unless the scores need them."""
        matrix = X if self.encoder is None else self.encoder.transform(X)
        points = self.located(matrix) if locate or self.expansions else Points(matrix[:, :0], np.zeros(len(matrix)))
        scores = np.tile(self.offset, (len(points), 1))
        for index, expansion in enumerate(self.expansions):
            scores += expansion(points)
            if index == 0 and self.calibration is not None:
                scores = self.calibration(scores)
        for term in self.terms:
            scores += term(matrix)
        return points, scores

    def located(self, matrix: np.ndarray) -> Points:
        return Points.of(matrix) if self.geometry is None else self.geometry(matrix)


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
class KernelModel(Predictor):
    exact = reads_plain_columns = True

    base: Base
    lesson: Lesson
    bumps: Expansion
    sharpness: float | None  # turns scores into class probabilities; None for regression
    cached_columns: int
    system: RefinedSystem | FactoredSystem  # the bumps' kernel matrix plus the ridge, and what the picks ask for

    @classmethod
    def without_picks(cls, base: Base, lesson: Lesson, sharpness: float | None, cached_columns: int) -> Self:
        nothing = Expansion(lesson.kernel, Points.of(np.empty((0, 0))), np.empty((0, len(base.offset))))
        system = RefinedSystem() if lesson.kernel.arithmetic.portable else FactoredSystem()
        return cls(base, lesson, nothing, sharpness, cached_columns, system)

    @property
    def arithmetic(self) -> Arithmetic:
        return self.lesson.kernel.arithmetic

    @property
    def probabilistic(self) -> bool:  # type: ignore[override]
        return self.sharpness is not None

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self.bumps.nbytes + self.system.nbytes

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        scores = self.raw_scores(X, memo)
        if self.sharpness is None:
            return Outputs(scores[:, 0])
        prediction = scores.argmax(axis=1)
        return Outputs(prediction, softmax(scores, self.sharpness, self.arithmetic))

    def raw_scores(self, X: Any, memo: dict[Any, Any] | None = None) -> np.ndarray:
        if memo is None:
            points, scores = self.base(X, locate=len(self.bumps.centres) > 0)
            return scores + self.bumps(points)
        if memo.get("base") is not self.base:
            points, scores = self.base(X)
            memo.update(
                base=self.base, scores=scores, cache=ColumnCache(points, self.bumps.kernel, self.cached_columns)
            )
        return memo["scores"] + memo["cache"].evaluate(self.bumps)

    def taught(self, X: Any, y: np.ndarray, most_centres: int) -> Self:
        """The model that has also learnt these rows. A full factor is frozen into the base and a new one begun."""
        points, base_scores = self.base(X)
        scores = base_scores + self.bumps(points)
        model = self
        for start in range(0, len(y), most_centres):
            part = slice(start, start + most_centres)
            if len(model.bumps.centres) + len(y[part]) > most_centres:
                base_scores = base_scores + model.bumps(points)
                frozen = replace(model.base, expansions=(*model.base.expansions, model.bumps))
                model = self.without_picks(frozen, self.lesson, self.sharpness, self.cached_columns)
            model = model.grown(points[part], self.asked(scores[part], base_scores[part], y[part]))
        return model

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

    def grown(self, points: Points, asked: np.ndarray) -> Self:
        """Add a bump at each point, in time quadratic in the number of bumps."""
        kernel, centres = self.lesson.kernel, self.bumps.centres
        border = kernel.gram(centres, points) if len(centres) else np.empty((0, len(points)))
        system = self.system.grown(border, kernel.gram(points, points) + self.lesson.ridge * np.eye(len(points)), asked)
        return replace(self, bumps=Expansion(kernel, centres + points, snap_weights(system.solution())), system=system)

    def derived_from_rows(self) -> tuple[str, ...]:
        """What in `arrays` derives from the training rows, in short phrases."""
        base, phrases = self.base, list[str]()
        if centres := sum(len(part.centres) for part in (*base.expansions, self.bumps)):
            kind = "features of training images" if base.encoder is None else "encoded training rows"
            phrases.append(
                Revealing(f"{centres:,} kernel centre{'s' * (centres > 1)}, which are {kind}, with their weights")
            )
        if trees := sum(table.count for term in base.terms if isinstance(term, Ensemble) for table in term.tables):
            phrases.append(f"the thresholds and leaves of {trees:,} trees, where a leaf may hold a single row's target")
        if base.encoder is not None:
            phrases += ["category names"] * any(base.encoder.categories_.values()) + ["column medians and scales"]
        if any(isinstance(term, Ensemble) and term.ranks is not None for term in base.terms):
            phrases.append("the order of the categories by their mean target")
        return tuple(phrases)

    def known_values(self) -> dict[int, set[Any]]:
        """The values that training saw in each text column, by position; None is a missing value.

        A column with more values than the encoder keeps is left out, since what it saw there is not stored.
        """
        if (encoder := self.base.encoder) is None:
            return {}
        return {at: set(values) for at, values in encoder.categories_.items() if at not in encoder.crowded_}

    def arrays(self) -> dict[str, np.ndarray]:
        base, portable = self.base, self.arithmetic.portable
        if base.encoder is not None and not portable:
            return {}  # format 1 refits a table's model on loading
        arrays = {"offset": base.offset, "sharpness": np.array([self.sharpness] if self.probabilistic else [])}
        parts = {str(index): part for index, part in enumerate(base.expansions)}
        if len(self.bumps.centres):
            parts["picks" if portable else str(len(parts))] = self.bumps
        for name, part in parts.items():
            arrays[f"kernel.{name}"] = np.array([SHAPES.index(part.kernel.shape), part.kernel.gamma])
            # Adding zero turns -0.0 into 0.0. Which of them a tiny number rounds to depends on the processor.
            for field, values in (("centres", part.centres.coordinates), ("weights", part.weights)):
                arrays[f"{field}.{name}"] = np.ascontiguousarray(values + 0.0 if portable else values)
        if base.encoder is not None and base.geometry is not None:
            arrays |= prefixed("encoder.", encoder_arrays(base.encoder)) | prefixed("geometry.", base.geometry.arrays())
        if base.calibration is not None:
            arrays["calibration"] = base.calibration.array()
        for index, term in enumerate(term for term in base.terms if isinstance(term, Ensemble)):
            arrays |= prefixed(f"trees.{index}.", term.arrays())
        return arrays

    @classmethod
    def of_table(cls, stored: ArrayReader, columns: int, classes: int | None) -> Self:
        """A model that predicts as the one that gave these arrays did. It is not meant to learn further."""
        encoder = read_encoder(stored.within("encoder."), columns)
        geometry = Geometry.read(stored.within("geometry."), encoder.width_)
        terms = tuple(Ensemble.read(part, encoder.width_, classes or 1) for part in stored.series("trees.", "link"))
        model = cls.of_points(stored, encoder.width_, classes, geometry.arithmetic)
        return replace(model, base=replace(model.base, encoder=encoder, geometry=geometry, terms=terms))

    @classmethod
    def of_points(cls, stored: ArrayReader, width: int, classes: int | None, arithmetic: Arithmetic) -> Self:
        """The same, for rows that are points already."""

        def expansion(name: object) -> Expansion:
            shape, gamma = stored.read(f"kernel.{name}", 2).tolist()
            stored.require(shape in range(len(SHAPES)) and gamma > 0, f"kernel.{name}")
            centres = stored.read(f"centres.{name}", None, width, types=(np.float32, np.float64))
            weights = stored.read(f"weights.{name}", len(centres), classes or 1)
            return Expansion(Kernel(SHAPES[int(shape)], gamma, arithmetic), Points.of(centres), weights)

        expansions = tuple(map(expansion, takewhile(lambda index: f"kernel.{index}" in stored, count())))
        calibration = Calibration.read(stored, "calibration") if "calibration" in stored else None
        base = Base(stored.read("offset", classes or 1), expansions=expansions, calibration=calibration)
        sharpness = float(stored.read("sharpness", 1)[0]) if classes else None
        stored.require(sharpness is None or sharpness > 0, "sharpness")
        model = cls.without_picks(base, Lesson(Kernel("rbf", 1.0, arithmetic), 1.0), sharpness, 0)
        return replace(model, bumps=expansion("picks")) if "kernel.picks" in stored else model
