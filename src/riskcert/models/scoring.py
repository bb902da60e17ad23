"""Fills the table of results: the one place where a user's model meets a user's rows."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from riskcert.data.coded import Coded, recoded
from riskcert.data.columns import plain_column
from riskcert.data.digest import digest_data
from riskcert.data.passes import mapped
from riskcert.data.results import Outputs
from riskcert.data.rows import count_rows, take_as_given
from riskcert.data.spill import in_batches
from riskcert.errors import RiskcertError
from riskcert.machine import one_thread
from riskcert.models.answers import Answers
from riskcert.models.calls import Call
from riskcert.models.columns import is_frame
from riskcert.models.meaning import Meaning
from riskcert.protocol.seeds import random_keys, run_key

BATCH_ROWS = 8192
_PROBE_ROWS, _SINGLE_ROWS = 256, 6


class ModelError(RiskcertError):
    """The model could not answer for some rows."""


def score(call: Call, rows: Any, meaning: Meaning, order: np.ndarray | None = None) -> Outputs:
    """The model's outputs for each row, in the rows' own order.

    `rows` is an array, a sparse matrix, a data frame or a lazy `RowSource`. They go to the model in `order`, which must
    come from `shuffled` wherever the outputs will be compared with labels.
    """
    return meaning.outputs(ask(call, rows, order))


def shuffled(rows: Any, y: np.ndarray) -> np.ndarray:
    """The rows' positions, shuffled by the data's own digest, so that a row's neighbours tell nothing of its label."""
    if isinstance(y, Coded):
        y = recoded(np.unique(y.values, return_inverse=True)[1], y.codes) if y.dtype.kind == "U" else np.asarray(y)
    numbers = y if y.dtype.kind in "biuf" else np.unique(y, return_inverse=True)[1]
    return np.argsort(random_keys(run_key(0, digest_data(rows, numbers)), "tag", np.arange(len(y))))


def ask(call: Call, rows: Any, order: np.ndarray | None = None, batch_size: int = BATCH_ROWS) -> Answers:
    """`score`, before it is known what the answers mean."""
    positions = np.arange(count_rows(rows)) if order is None else order
    answers = Answers.joined(list(batches(call, rows, positions, batch_size)))
    return answers if order is None else answers.take(np.argsort(order))


def batches(call: Call, rows: Any, positions: np.ndarray, batch_size: int) -> Iterable[Answers]:
    """The answers for these positions, a batch at a time, with a progress bar on a terminal."""
    count = math.ceil(len(positions) / batch_size)
    return mapped(partial(_answer, call), in_batches(rows, positions, batch_size), count, f"Asking {call.name}")


def answer_batch(call: Call, rows: Any, positions: np.ndarray) -> Answers:
    """The model gets a copy of these rows with the same types, so what it writes there reaches no other call."""
    return _answer(call, take_as_given(rows, positions))


def _answer(call: Call, batch: Any) -> Answers:
    size = count_rows(batch)
    try:
        with one_thread():
            answers = call.answer(batch)
    except RiskcertError as error:
        raise (ModelError(str(error)) if type(error) is RiskcertError else error) from error.__cause__
    except Exception as error:
        # XGBoost wraps its message in a time, a line of its own source and a stack trace.
        cause = " ".join(re.sub(r"(?s)^\[[\d:]+\] \S+ |Stack trace:.*", "", str(error)).split())
        raise ModelError(f"{call.name} could not predict ({type(error).__name__}: {cause:.400}).") from error
    if len(answers) != size:
        raise ModelError(f"{call.name} gave {len(answers)} answers for {size} rows. It must give one for each.")
    return answers


def check_row_by_row(
    call: Call, rows: Any, meaning: Meaning, outputs: Outputs, order: np.ndarray, *, soft: bool
) -> None:
    """Refuse a model whose answer for a row depends on the rest of its batch, since it is no fixed predictor.

    Some rows are asked about again: alone, and in batches of like predictions, whose statistics differ from those of
    the whole. A few changes are allowed, since rounding may break a tie the other way. `soft` compares the scores too.
    """

    def changes(positions: np.ndarray) -> int:
        again = meaning.outputs(answer_batch(call, rows, positions))
        return int(np.count_nonzero(~_alike(again, outputs.take(positions), outputs, soft)))

    def alone(positions: Sequence[int] | np.ndarray) -> int:
        return sum(map(changes, np.unique(positions).astype(np.int64)[:, None]))

    probe = order[:_PROBE_ROWS]
    ranked = probe[np.argsort(outputs.prediction[probe], kind="stable")]
    ends = [*ranked[: _SINGLE_ROWS // 2], *ranked[-_SINGLE_ROWS // 2 :], *probe[_with_missing_values(rows, probe)]]
    like_predictions = np.array_split(ranked, min(len(probe), 3))
    # A rule such as "flag each batch's top 0.3%" changes too few of those rows, so the rarest class is tried too.
    rarest = order[:0]
    if meaning.labels is not None:
        labels, counts = np.unique(outputs.prediction, return_counts=True)
        if counts.min() * _PROBE_ROWS < 2 * _SINGLE_ROWS * len(order):
            rarest = order[outputs.prediction[order] == labels[counts.argmin()]][: 2 * _SINGLE_ROWS]
    if alone(ends) > 1 or sum(map(changes, like_predictions)) > 1 + len(probe) // 32 or alone(rarest) > 2:
        raise RiskcertError(
            "The model's prediction for a row changes with the other rows in the batch, or from call to call, so it is "
            "not one fixed predictor. Move batch statistics and random draws from predict into fit. "
            "To certify a model that draws at random, pass certify its predict function."
        )


def _with_missing_values(rows: Any, positions: np.ndarray) -> np.ndarray:
    """Some rows with missing values, which are what a batch's statistics most often fill in."""
    batch = take_as_given(rows, positions)
    missing: Any = np.zeros(len(positions), dtype=bool)
    if is_frame(batch):
        for cells in (plain_column(batch, at) for at in range(batch.shape[1])):
            missing |= np.isnan(cells) if cells.dtype.kind == "f" else np.array([cell is None for cell in cells])
    elif isinstance(batch, np.ndarray) and batch.dtype.kind == "f":
        missing = np.isnan(batch.reshape(len(batch), -1)).any(axis=1)
    return np.flatnonzero(missing)[: 2 * _SINGLE_ROWS]


def _alike(found: Outputs, expected: Outputs, whole: Outputs, soft: bool) -> np.ndarray:
    if whole.prediction.dtype.kind == "f":
        slack = 1e-3 * np.nan_to_num(whole.prediction[:BATCH_ROWS]).std() + 1e-12
        return np.isclose(found.prediction, expected.prediction, rtol=1e-5, atol=slack, equal_nan=True)
    same = found.prediction == expected.prediction
    if soft and found.scores is not None and expected.scores is not None:
        same &= np.isclose(found.scores, expected.scores, rtol=1e-2, atol=1e-3).all(axis=1)
    return np.asarray(same)
