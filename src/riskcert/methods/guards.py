"""Checks of what a learner and a loss promise, where a broken promise would make the certificate false."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import count_rows, join, take
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import Scorer
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Outputs, Predictor, Runtime

PROBE_ROWS = 256
_SINGLE_ROWS = 6
_BATCHES = 3
_MIXED_ROWS = 1024
_DEPENDS_ON_BATCH = (
    "The model's prediction for a row changes with the other rows in the batch, or from call to call, so it is "
    "not one fixed predictor. Move batch statistics and random draws from predict into fit. "
    "To certify a model that draws at random, pass certify its predict function."
)
NOT_REPEATABLE = (
    "A second run on the picks alone gave another result, so no bound applies. Make both functions repeatable: seed "
    "any random generator inside them, set no time limit, keep nothing from one call to the next, and compute each "
    "example's value without the others. If examples repeat, subtract the solver's tolerance from the violation."
)


def check_same_refit(first: Predictor, second: Predictor, X: Any) -> None:
    if not np.array_equal(first.fingerprint(X), second.fingerprint(X), equal_nan=True):
        raise NotReproducibleError(
            "The model does not refit identically: two fits on the same rows with the same seed predict differently, "
            "so nobody could verify its certificate. It draws on randomness that no random_state parameter controls "
            "(a global generator, the clock, thread timing). Give it a random_state parameter and use only that."
        )


def check_row_by_row(predictor: Predictor, criteria: Criteria, sample: Sample) -> None:
    """Refuse a predictor or loss whose value on a row depends on the other rows that it is given."""
    scorer, rows = Scorer.of(sample, predictor, criteria.decision, criteria.metrics), sample.probe(PROBE_ROWS)
    own = {one.loss.name: one.loss for one in (criteria.steering, *criteria.metrics) if one.loss.is_custom}
    reads_scores = criteria.needs_scores
    soft = sample.task.is_classification and (
        reads_scores or any(one.loss.needs_probabilities for one in criteria.metrics)
    )
    together = scorer.outputs(rows.X, scored=soft)

    def changes(part: np.ndarray) -> int:
        return _count_changes(scorer.outputs(take(rows.X, part), scored=soft), together.take(part), together, soft)

    singles = np.union1d(
        _spread(together.prediction, np.abs(together.prediction - rows.y)), _with_missing_values(rows.X)
    )[:, None]
    # Batches of like predictions have other statistics than the whole, and try every row in a few calls.
    alike = np.array_split(np.argsort(together.prediction, kind="stable"), min(len(rows), _BATCHES))
    # A few changes may be ties that rounding broke the other way.
    if sum(map(changes, singles)) > 1 or sum(map(changes, alike)) > 1 + len(rows) // 32:
        raise RiskcertError(_DEPENDS_ON_BATCH)
    for loss in own.values():
        if together.scores is not None or not loss.needs_probabilities:
            alone = [loss.scaled(together.take(one), rows.y[one]) for one in singles]
            if not np.allclose(alone, loss.scaled(together, rows.y)[singles], rtol=1e-6, atol=1e-9):
                raise RiskcertError("The loss of a row changes with the other rows. Compute it from that row alone.")
    if sample.in_file_order and not predictor.exact:
        _check_in_their_batches(Scorer.of(sample, predictor, criteria.decision, ()), sample)
    elif sample.n > PROBE_ROWS and not predictor.exact and _some_class_is_rare(together, sample):
        _check_rarest_prediction(Scorer.of(sample, predictor, criteria.decision, ()), sample)


def _some_class_is_rare(outputs: Outputs, sample: Sample) -> bool:
    classes = len(sample.task.classes or ())
    return bool(classes and np.bincount(outputs.prediction, minlength=classes).min() < 2 * _SINGLE_ROWS)


def _check_rarest_prediction(scorer: Scorer, sample: Sample) -> None:
    """A rule such as "flag each batch's top 0.3%" changes too few of the probe's rows to show."""
    if len((chunk := sample.chunk(0)).y):
        X = chunk.features()
        in_batch = scorer.outputs(X).prediction
        labels, counts = np.unique(in_batch, return_counts=True)
        rows = np.flatnonzero(in_batch == labels[counts.argmin()])[: 2 * _SINGLE_ROWS]
        if sum(scorer.outputs(take(X, row)).prediction[0] != in_batch[row[0]] for row in rows[:, None]) > 2:
            raise RiskcertError(_DEPENDS_ON_BATCH)


def _check_in_their_batches(scorer: Scorer, sample: Sample) -> None:
    """Batches in file order may each hold one class. So rows must fare the same in a batch from the other end."""
    ends = [chunk for chunk in map(sample.chunk, {0, sample.chunk_count(1) - 1}) if len(chunk.y)]
    for own, other in permutations([chunk.features() for chunk in ends], 2):
        some = np.arange(min(count_rows(own), _MIXED_ROWS, 1 + count_rows(other) // 4))
        in_batch, mixed = scorer.outputs(own), scorer.outputs(join(take(own, some), other))
        if _count_changes(mixed.take(some), in_batch.take(some), in_batch, False) > 2:
            raise RiskcertError(_DEPENDS_ON_BATCH)


def check_prepares_row_by_row(runtime: Runtime, raw: Sample, prepared: Sample) -> None:
    """A user's `prepare` is handed all rows at once, in file order."""
    while hasattr(runtime, "inner"):  # a subset's or a pool's runtime hands the rows on to the user's learner
        runtime = runtime.inner
    if prepared is raw or type(runtime).prepare.__module__.startswith("riskcert."):
        return
    rows = raw.probe(_SINGLE_ROWS)
    for row, position in enumerate(rows.positions):
        alone, among = runtime.prepare(take(rows.X, np.array([row]))), take(prepared.X, np.array([position]))
        numeric = isinstance(alone, np.ndarray) and alone.dtype.kind in "biuf"
        if numeric and (alone.shape != among.shape or not np.allclose(alone, among, 1e-3, 1e-4, equal_nan=True)):
            raise RiskcertError(
                "The learner's prepare gives a row other values alone than among the rest. Use that row alone."
            )


def _with_missing_values(X: Any) -> np.ndarray:
    """Some rows with missing values, which are what a batch's statistics most often fill in."""
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        missing = np.isnan(X.reshape(len(X), -1)).any(axis=1)
    else:
        columns = [plain_column(X, at) for at in range(len(Layout.of(X).columns))]
        missing = np.any([np.isnan(c) if c.dtype.kind == "f" else np.equal(c, None) for c in columns] or [[]], axis=0)  # type: ignore[call-overload]
    return np.flatnonzero(missing)[: 2 * _SINGLE_ROWS]


def _spread(prediction: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Rows with the lowest and highest predictions and the highest losses, where a dependence shows best."""
    ends, by_prediction = _SINGLE_ROWS // 3, np.argsort(prediction, kind="stable")
    return np.unique([*by_prediction[:ends], *by_prediction[-ends:], *np.argsort(losses, kind="stable")[-ends:]])


def _count_changes(found: Outputs, expected: Outputs, whole: Outputs, soft: bool) -> int:
    if whole.prediction.dtype.kind == "f":
        same = np.isclose(found.prediction, expected.prediction, rtol=1e-5, atol=1e-3 * whole.prediction.std() + 1e-12)
    else:
        same = found.prediction == expected.prediction
    if found.spread is not None and expected.spread is not None:
        same &= np.isclose(found.spread, expected.spread, rtol=1e-2)
    if soft and found.scores is not None and expected.scores is not None:
        same &= np.isclose(found.scores, expected.scores, rtol=1e-2, atol=1e-3).all(axis=1)
    return int(np.count_nonzero(~same))


def slack(values: np.ndarray) -> float:
    """How far a solver's tolerance may move a design's violations."""
    sizes = np.abs(values[np.isfinite(values)])
    return 1e-7 + 1e-4 * float(np.sort(sizes)[len(sizes) // 2]) if len(sizes) else 0.0


def agree(found: np.ndarray, expected: np.ndarray, noise: float) -> bool:
    differs = found != expected  # which equal infinities do not
    found, expected = found[differs], expected[differs]
    return bool((np.abs(found - expected) <= noise + 1e-4 * np.minimum(np.abs(found), np.abs(expected))).all())


def check_values_alone(
    values_of: Callable[[np.ndarray], np.ndarray], values: np.ndarray, unpicked: np.ndarray, level: float, noise: float
) -> None:
    """Refuse a design's violation, or a region's score, whose value for an example depends on the rest of its batch."""
    order = np.argsort(values)
    # Copies of a pick lie on the very edge, and carry real probability. There even the last bit must not decide.
    on_edge = np.flatnonzero(unpicked & (values <= level) & (values > level - noise))
    tried = list(dict(zip(values[on_edge].tolist(), on_edge, strict=True)).values())[: 2 * _SINGLE_ROWS]
    singles = np.array([order[0], order[len(order) // 2], order[-1], *tried])[:, None]
    for some in (*singles, order[-PROBE_ROWS // 4 :], order[: PROBE_ROWS // 4]):
        found = values_of(some)
        if not agree(found, values[some], 10 * noise):
            raise RiskcertError(
                "The value for an example changes with the other examples in its batch, or from call to call. Compute "
                "it from the model and that example alone, and make any random disturbance a part of the example."
            )
        if len(on_edge) > 1 and np.isin(some[found > level], on_edge).any():
            raise RiskcertError(
                "Some examples lie on the very edge, and rounding puts them inside in one batch and outside in "
                "another. Subtract the solver's tolerance, such as 1e-7, from a violation, or round a score."
            )
