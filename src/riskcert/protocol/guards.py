"""Checks of what a learner and a loss promise, where a broken promise would make the certificate false."""

from typing import Any

import numpy as np

from riskcert.data.rows import Rows, take
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Outputs, Predictor
from riskcert.protocol.sample import Sample
from riskcert.protocol.scan import Scorer

_PROBE_ROWS = 256
_SINGLE_ROWS = 6
_BATCHES = 3


def probe_rows(sample: Sample) -> Rows:
    """A few certified rows to try predictors on. What they show can refuse a fit, and can change nothing else."""
    units = np.arange(min(sample.units, 64 * _PROBE_ROWS))
    units = units[sample.is_certified(units)]
    rows = sample.rows(units[np.argsort(sample.tags(units))[:_PROBE_ROWS]])
    return rows.take(np.arange(min(len(rows), _PROBE_ROWS)))


def check_same_refit(first: Predictor, second: Predictor, X: Any) -> None:
    if not np.array_equal(first.fingerprint(X), second.fingerprint(X), equal_nan=True):
        raise NotReproducibleError(
            "The model does not refit identically: two fits on the same rows with the same seed predict differently, "
            "so nobody could verify its certificate. It draws on randomness that no random_state parameter controls "
            "(a global generator, the clock, thread timing). Give it a random_state parameter and use only that."
        )


def check_row_by_row(predictor: Predictor, criteria: Criteria, rows: Rows) -> None:
    """Refuse a predictor or loss whose value on a row depends on the other rows that it is given."""
    scorer = Scorer(predictor, criteria, rows.positions[:0])
    together = scorer.outputs(rows.X)
    losses = [quantity.loss.scaled(together, rows.y) for quantity in criteria.quantities]
    soft = any(quantity.loss.needs_probabilities for quantity in criteria.quantities)

    def changes(part: np.ndarray) -> int:
        return _count_changes(scorer.outputs(take(rows.X, part)), together, part, soft)

    singles = _spread(together.prediction, losses[0])[:, None]
    # Batches of like predictions have other statistics than the whole, and try every row in a few calls.
    alike = np.array_split(np.argsort(together.prediction, kind="stable"), min(len(rows), _BATCHES))
    loss_changes = 0
    for one in singles:
        kept = Outputs(together.prediction[one], None if together.scores is None else together.scores[one])
        alone = [quantity.loss.scaled(kept, rows.y[one]) for quantity in criteria.quantities]
        loss_changes += not np.allclose(alone, [values[one] for values in losses], rtol=1e-6, atol=1e-9)
    # A few changes may be ties that rounding broke the other way.
    if sum(map(changes, singles)) > 1 or sum(map(changes, alike)) > 1 + len(rows) // 32:
        raise RiskcertError(
            "The model's prediction for a row changes with the other rows in the batch, or from call to call, so it is "
            "not one fixed predictor. Move batch statistics and random draws from predict into fit."
        )
    if loss_changes:
        raise RiskcertError("The loss of a row changes with the other rows. Compute it from that row alone.")


def _spread(prediction: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Rows with the lowest and highest predictions and the highest losses, where a dependence shows best."""
    ends, by_prediction = _SINGLE_ROWS // 3, np.argsort(prediction, kind="stable")
    return np.unique([*by_prediction[:ends], *by_prediction[-ends:], *np.argsort(losses, kind="stable")[-ends:]])


def _count_changes(part: Outputs, together: Outputs, rows: np.ndarray, soft: bool) -> int:
    if together.prediction.dtype.kind == "f":
        noise = 1e-3 * together.prediction.std() + 1e-12
        same = np.isclose(part.prediction, together.prediction[rows], rtol=1e-5, atol=noise)
    else:
        same = part.prediction == together.prediction[rows]
    if soft and part.scores is not None and together.scores is not None:
        same &= np.isclose(part.scores, together.scores[rows], rtol=1e-2, atol=1e-3).all(axis=1)
    return int(np.count_nonzero(~same))
