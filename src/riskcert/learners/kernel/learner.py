"""The learners: for tables, for tables with trees blended in, and for images."""

import contextlib
import math
import numbers
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from riskcert.data.rows import Rows, take
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.constant import Constant
from riskcert.learners.kernel import prior
from riskcert.learners.kernel.arithmetic import NATIVE, PORTABLE, Arithmetic, arithmetic_of
from riskcert.learners.kernel.calibration import calibrated_sharpness
from riskcert.learners.kernel.expansion import SHAPES, Kernel
from riskcert.learners.kernel.geometry import Geometry, Style
from riskcert.learners.kernel.image_features import as_images, image_features
from riskcert.learners.kernel.model import Base, KernelModel, Lesson
from riskcert.learners.kernel.ridge import GAMMAS, RIDGES, Settings
from riskcert.learners.kernel.stored import ArrayReader
from riskcert.learners.table_encoder import TableEncoder
from riskcert.protocol.learner import Learner, Predictor, Setup
from riskcert.protocol.seeds import derive_seed

_FEWEST_PRIOR_ROWS = 2
_CACHE_BYTES = 1 << 29  # for the kernel columns of all certified rows
_UNTUNED_SHARPNESS = 6.0
_PUSH = 3.0
_RESTART_GROWTH, _LAST_RESTART = 1.25, 1024
# `prepare` is not given the rules, so this entry in a certificate's environment says that its features are portable.
_PORTABLE_FEATURES = {"image_features": 2}
_feature_arithmetic: ContextVar[Arithmetic] = ContextVar("feature_arithmetic", default=PORTABLE)


class _KernelModelLearner(Learner, BaseEstimator):
    order_dependent = True
    deterministic = True
    exact_memo = True
    probabilistic = True

    gamma: float | None
    ridge: float | None
    max_centres: int

    @abstractmethod
    def _fit(self, rows: Rows, setup: Setup, *, trees: bool) -> prior.PriorFit: ...

    @abstractmethod
    def _blank(self, picked: Rows, classes: int, arithmetic: Arithmetic) -> tuple[Base, Lesson]:
        """A classifier's base and lesson when there are no prior rows. Picks are too unlike other rows to tune on."""

    @abstractmethod
    def _space_is_fixed(self, task: Task) -> bool: ...

    def start(self, setup: Setup) -> Predictor:
        self._check_parameters()
        if len(setup.prior) < _FEWEST_PRIOR_ROWS:
            return Constant(setup.task, setup.prior.y)
        classes, fitted = _count_classes(setup.task), self._fit(setup.prior, setup, trees=True)
        sharpness = (
            calibrated_sharpness(fitted.held_out, setup.prior.y, arithmetic_of(setup.rules)) if classes else None
        )
        return _model(setup, fitted.base, prior.local_lesson(fitted, setup.prior.y, classes), sharpness)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        known = len(picked) - added
        if not isinstance(previous, KernelModel):
            if len(np.unique(picked.y)) < 2:
                return Constant(setup.task, picked.y, "its picks all have the same target")
            known, previous = 0, self._from_picks(setup, picked)
        elif self._restart_is_due(setup, known, len(picked)):
            fresh, old = self._from_picks(setup, picked), picked.take(np.arange(known))
            asked = previous.system.right if setup.task.is_classification else old.y[:, None] - fresh.base.offset
            previous = fresh.grown(fresh.base(old.X)[0], asked)
        return previous.taught(take(picked.X, np.arange(known, len(picked))), picked.y[known:], self.max_centres)

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        # The worst-missed rows of a regression are its outliers, which mislead a smooth fit.
        return {} if task.is_classification else {"ranking": "tag"}

    def _restart_is_due(self, setup: Setup, known: int, now: int) -> bool:
        """Without prior rows, scales come from the picks, and are measured again whenever those have grown enough."""
        if len(setup.prior) >= _FEWEST_PRIOR_ROWS or self._space_is_fixed(setup.task):
            return False
        rounds = [math.floor(math.log(count, _RESTART_GROWTH)) for count in (known, now)]
        return rounds[0] < rounds[1] and known <= min(_LAST_RESTART, self.max_centres)

    def _from_picks(self, setup: Setup, picked: Rows) -> KernelModel:
        if classes := _count_classes(setup.task):
            return _model(setup, *self._blank(picked, classes, arithmetic_of(setup.rules)), _UNTUNED_SHARPNESS)
        fitted = self._fit(picked, setup, trees=False)
        return _model(setup, replace(fitted.base, expansions=()), Lesson(fitted.best.kernel, fitted.best.ridge), None)

    def _search(
        self, setup: Setup, shapes: tuple[str, ...], gammas: tuple[float, ...], ridges: tuple[float, ...]
    ) -> Settings:
        gammas = gammas if self.gamma is None else (float(self.gamma),)
        kernels = tuple(Kernel(shape, gamma, arithmetic_of(setup.rules)) for shape in shapes for gamma in gammas)
        return Settings(kernels, ridges if self.ridge is None else (float(self.ridge),), int(self.max_centres))

    def _check_parameters(self) -> None:
        for name in ("gamma", "ridge"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 1e-6 <= float(value) <= 1e6):
                raise RiskcertError(
                    f"{name} must be a number from 1e-6 to 1e6, or None to have it chosen; not {value!r}."
                )
        if not isinstance(self.max_centres, numbers.Integral) or not 1 <= self.max_centres <= 20_000:
            raise RiskcertError(f"max_centres must be a whole number from 1 to 20000, not {self.max_centres!r}.")


class KernelLearner(_KernelModelLearner):
    """A radial-kernel model for tables, arrays and sparse matrices; for any number of classes, or a real target.

    The prior rows choose the columns' scales, the kernel and the ridge, and train it. Each pick then adds one kernel
    column and one row of a Cholesky factor.

    Parameters
    ----------
    kernel : {"auto", "rbf", "matern"}, default="auto"
        Gaussian, or Matérn with ν = 3/2. With "auto" the prior rows choose.
    gamma : float, optional
        The kernel's γ, where the mean squared distance between rows is 1. By default it is chosen.
    ridge : float, optional
        The ridge penalty. By default it is chosen.
    max_centres : int, default=3000
        The largest linear system that is solved, which bounds the memory.

    Raises
    ------
    RiskcertError
        On fitting, if a parameter is out of range.

    Examples
    --------
    >>> from riskcert import KernelLearner, P2LClassifier
    >>> X = [[size] for size in range(80)]
    >>> model = P2LClassifier(KernelLearner()).fit(X, [size >= 40 for (size,) in X])
    >>> model.predict([[10], [70]]).tolist()
    [False, True]
    """

    _blends_trees = False
    _grid: tuple[tuple[float, ...], tuple[float, ...]] = GAMMAS, RIDGES

    def __init__(
        self, *, kernel: str = "auto", gamma: float | None = None, ridge: float | None = None, max_centres: int = 3000
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.ridge = ridge
        self.max_centres = max_centres

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.kernel not in ("auto", *SHAPES):
            raise RiskcertError(f"kernel must be one of 'auto', 'rbf', 'matern', not {self.kernel!r}.")

    def _fit(self, rows: Rows, setup: Setup, *, trees: bool) -> prior.PriorFit:
        search = self._search(setup, SHAPES if self.kernel == "auto" else (self.kernel,), *self._grid)
        search = replace(search, trees=trees and self._blends_trees, economical=setup.rules.economical_blend)
        return prior.fit_table(rows, _count_classes(setup.task), search, derive_seed(setup.seed, "kernel"))

    def _blank(self, picked: Rows, classes: int, arithmetic: Arithmetic) -> tuple[Base, Lesson]:
        encoder = TableEncoder().fit(picked.X)
        base = Base(np.zeros(classes), encoder, Geometry.fit(encoder.transform(picked.X), Style(), arithmetic))
        kernel = Kernel("rbf" if self.kernel == "auto" else self.kernel, self.gamma or 0.6, arithmetic)
        return base, Lesson(kernel, self.ridge or 0.25, margin=1.0, push=_PUSH)

    def _space_is_fixed(self, task: Task) -> bool:
        return False

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        return KernelModel.of_table(ArrayReader(arrays), setup.task.layout.width, _count_classes(setup.task))


class BlendLearner(KernelLearner):
    """`KernelLearner`, with extra trees and gradient boosting blended into the model of the prior rows.

    Held-out prior rows set the weights. The trees are fitted once, and picks only add kernel columns.

    Parameters
    ----------
    kernel, gamma, ridge, max_centres
        As for `KernelLearner`.

    Examples
    --------
    >>> from riskcert import BlendLearner, P2LClassifier
    >>> X = [[size] for size in range(120)]
    >>> model = P2LClassifier(BlendLearner()).fit(X, [size >= 60 for (size,) in X])
    >>> model.predict([[10], [110]]).tolist()
    [False, True]
    """

    _blends_trees = True


class ImageKernelLearner(_KernelModelLearner):
    """A Gaussian-kernel model on fixed features of each image: edge directions and coarse colours.

    Parameters not listed here are those of `KernelLearner`.

    Parameters
    ----------
    image_shape : tuple of int, optional
        (height, width) or (height, width, channels), for rows that are flat and not square.
    align : bool, default=True
        Centre, straighten and scale a figure that stands on a plain ground. Turn it off where position matters.

    Raises
    ------
    RiskcertError
        On fitting, if the rows are not images of that shape, or a pixel is not finite.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskcert import ImageKernelLearner, P2LClassifier
    >>> digits = load_digits(n_class=2)
    >>> model = P2LClassifier(ImageKernelLearner()).fit(digits.images[:80], digits.target[:80])
    >>> model.score(digits.images[80:], digits.target[80:]) > 0.95
    True
    """

    def __init__(
        self,
        *,
        image_shape: tuple[int, ...] | None = None,
        align: bool = True,
        gamma: float | None = None,
        ridge: float | None = None,
        max_centres: int = 3000,
    ) -> None:
        self.image_shape = image_shape
        self.align = align
        self.gamma = gamma
        self.ridge = ridge
        self.max_centres = max_centres

    def environment(self) -> dict[str, Any]:
        return super().environment() | (_PORTABLE_FEATURES if _feature_arithmetic.get().portable else {})

    @contextlib.contextmanager
    def session(self, environment: Mapping[str, Any]) -> Iterator[None]:
        token = _feature_arithmetic.set(PORTABLE if _PORTABLE_FEATURES.items() <= environment.items() else NATIVE)
        try:
            with super().session(environment):
                yield
        finally:
            _feature_arithmetic.reset(token)

    def prepare(self, X: Any) -> np.ndarray:
        images = as_images(X, self.image_shape)
        return image_features(images, align=bool(self.align), arithmetic=_feature_arithmetic.get())

    def _fit(self, rows: Rows, setup: Setup, *, trees: bool) -> prior.PriorFit:
        # The few rows that tune favour wider kernels and smaller ridges than suit the many that train.
        search = self._search(setup, ("rbf",), (1.0, 2.0), tuple(ridge for ridge in RIDGES if ridge >= 0.01))
        return prior.fit_points(rows, _count_classes(setup.task), search)

    def _blank(self, picked: Rows, classes: int, arithmetic: Arithmetic) -> tuple[Base, Lesson]:
        return Base(np.zeros(classes)), Lesson(
            Kernel("rbf", self.gamma or 1.0, arithmetic), self.ridge or 0.4, margin=1.0, push=_PUSH
        )

    def _space_is_fixed(self, task: Task) -> bool:
        return task.is_classification

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        width = self.prepare(np.empty((0, *setup.task.layout.shape))).shape[1]
        return KernelModel.of_points(ArrayReader(arrays), width, _count_classes(setup.task), arithmetic_of(setup.rules))


def _model(setup: Setup, base: Base, lesson: Lesson, sharpness: float | None) -> KernelModel:
    return KernelModel.without_picks(base, lesson, sharpness, _CACHE_BYTES // (4 * setup.n))


def _count_classes(task: Task) -> int | None:
    return None if task.classes is None else len(task.classes)
