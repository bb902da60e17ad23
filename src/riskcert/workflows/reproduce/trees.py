"""The paper's regression runs: trees and forests that take one pick at a time until their validation loss stalls."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from riskcert import bounds
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows, take
from riskcert.data.task import Task
from riskcert.estimators.p2l import P2LRegressor
from riskcert.learners.scikit import ScikitLearner
from riskcert.learners.table_encoder import TableEncoder
from riskcert.methods.method import Step
from riskcert.methods.sample import Sample
from riskcert.protocol.learner import Predictor, Setup
from riskcert.workflows.reproduce.paper import DELTA, VALIDATION_FRACTION, Split, published
from riskcert.workflows.reproduce.runs import GridRun, RunResult

# The run is ended from outside the loop, so it takes the share of δ that pays for any step.
_SHARES = {"steps": 0.99, "compression": 0.01}


class _ValidationStop(ScikitLearner, BaseEstimator):
    """With `watch` as a run's `progress`, ends it after `patience` steps without a lower validation loss."""

    def __init__(self, estimator: Any, patience: int) -> None:
        super().__init__(estimator)
        self.patience = patience
        self.losses: list[float] = []
        self.stalled = False

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        predictor = super().update(setup, previous, picked, added)
        self._latest = predictor, setup.validation
        return predictor

    def watch(self, step: Step) -> None:
        if step.step:
            predictor, rows = self._latest
            self.losses.append(float(np.mean(np.square(predictor.outputs(rows.X).prediction - rows.y))))
            self.stalled = len(self.losses) - 1 - int(np.argmin(self.losses)) >= self.patience
            if self.stalled:
                raise KeyboardInterrupt  # the loop's way to be stopped: it certifies the last finished step


def certified(run: GridRun, data: Split) -> RunResult:
    low, high = published()["target_ranges"][run.dataset]
    learner = _ValidationStop(_model(run, data), run.settings["patience"])
    model = P2LRegressor(
        learner, loss="rmse", target_range={"assumed": (low, high)},  # type: ignore[arg-type]
        delta=DELTA, grid_size=run.grid_size, prior_fraction=0, validation_fraction=VALIDATION_FRACTION,
        select="final", patience=None, ranking="worst", batch_size=1, batch_growth=0.0, blocks=1, max_picks=None,
        also=(), shares=_SHARES, independent=True, random_state=run.seed,
    ).fit(data.X, data.y, progress=learner.watch)  # fmt: skip
    certificate, validation = model.certificate_, model.fitted_.kept.setup.validation
    if certificate.stop_reason == "interrupted" and not learner.stalled:
        raise KeyboardInterrupt
    n, k, loss = certificate.n, certificate.k, certificate.empirical_loss
    # The paper puts the RMSE where its theorems want a mean of per-row losses, so neither of these bounds it.
    sigma = float(data.y.max() - data.y.min()) / 2
    cost = bounds.log_choose(n, k) - bounds.log_zeta(k) - math.log(DELTA)
    lam = math.sqrt(2 * cost / (n - k)) / sigma
    final = {
        "train_loss": loss,
        "validation_loss": _rmse(model, validation.X, validation.y),
        "test_loss": _rmse(model, data.test_X, data.test_y),
        "kl_bound": (high - low) * bounds.kl(n=n, k=k, mean_loss=min(1.0, loss / (high - low)), delta=DELTA),
        "linear_bound": bounds.sub_gaussian(n=n, k=k, mean_loss=loss, delta=DELTA, sigma=sigma, lam=lam),
        "k": k,
        "certificate": certificate.bound,
    }
    return {"n": n, "final": final}


def baseline(run: GridRun, data: Split) -> RunResult:
    task = Task(Layout.of(data.X))
    sample = Sample(data.X, data.y, task, seed=run.seed, validation_fraction=VALIDATION_FRACTION)
    training, validation = sample.certified_units(), sample.setup.validation
    model = _model(run, data).fit(take(data.X, training), data.y[training])
    losses = _rmse(model, validation.X, validation.y), _rmse(model, data.test_X, data.test_y)
    return {"final": dict(zip(("validation_loss", "test_loss"), losses, strict=True))}


def _model(run: GridRun, data: Split) -> Any:
    settings = {name: value for name, value in run.settings.items() if name != "patience"}
    model = (RandomForestRegressor if run.model == "forest" else DecisionTreeRegressor)(
        random_state=run.seed, **settings
    )
    return model if isinstance(data.X, np.ndarray) else make_pipeline(TableEncoder(), model)


def _rmse(model: Any, X: Any, y: np.ndarray) -> float:
    return math.sqrt(np.mean(np.square(model.predict(X) - y)))
