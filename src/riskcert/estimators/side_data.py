"""The old model that a new one is compared with, whose predictions are a column that claims read and no model sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.data.coded import counts_of
from riskcert.data.results import AGAINST
from riskcert.errors import RiskcertError
from riskcert.estimators.finished_recipe import LEARNT
from riskcert.methods.intake import Observations
from riskcert.methods.seen_rows import check_unseen_by
from riskcert.models.answers import Answers
from riskcert.models.calls import Call, Recorded, call_for
from riskcert.models.meaning import Declared, Meaning, meaning_of
from riskcert.models.scoring import ModelError, ask, shuffled
from riskcert.protocol.remarks import Remark, remark


@dataclass(frozen=True, eq=False)
class OldModel:
    """An old model for `against=`, with answers to what riskcert would otherwise ask about it.

    A misread old model would flatter the new one, so nothing about it is guessed.

    Parameters
    ----------
    model : fitted model, function or array of predictions
    classes : sequence, optional
        The label of each of its class numbers or scores.
    output : {"auto", "labels", "probabilities", "logits", "margins"}
        What it returns, as for `certify`.
    weak : bool
        It really does worse than a constant, and may be the mark for a requirement all the same.
    rows : array or data frame, optional
        Its own form of the same rows, if it does not take the new model's.

    Examples
    --------
    >>> from riskcert import OldModel, certify_predictions
    >>> y = ["repaid", "default"] * 200
    >>> old = OldModel([0, 1] * 200, classes=["repaid", "default"])
    >>> abs(certify_predictions(y, y, against=old).claims[1].measured) < 0.001
    True
    """

    model: Any
    classes: Sequence[Any] | None = None
    output: str = "auto"
    weak: bool = False
    rows: Any = None


def as_old_model(against: Any) -> OldModel:
    return against if isinstance(against, OldModel) else OldModel(against)


def with_old_model(data: Observations, X: Any, against: Any, *, asks: bool = True) -> Observations:
    """`asks` is False for `verify`, where the certificate's digest of these predictions shows a wrong reading."""
    if against is None:
        return data
    return replace(data, side={**data.side, AGAINST: _old_predictions(as_old_model(against), X, data, asks)})


def _old_predictions(old: OldModel, X: Any, data: Observations, asks: bool) -> np.ndarray:
    task, model, rows = data.task, old.model, X if old.rows is None else old.rows
    check_untrained_on(model, rows)
    if hasattr(model, "certificate_"):
        model = model.predict
    if isinstance(model, Call) or callable(getattr(model, "predict", model)) or hasattr(model, "get_inputs"):
        try:
            call = model if isinstance(model, Call) else call_for(model)
            order = shuffled(rows, data.y)
            call.expression_for(rows, order)
            answers, recorded = ask(call, rows, order), call.recorded
        except ModelError as error:
            raise RiskcertError(
                f"The old model could not predict: {error} Pass a fitted model of these columns, or its predictions."
            ) from error.__cause__
    else:
        answers, recorded = Answers.of(model), Recorded(output="labels", is_default=False)
    if len(answers) != len(data.y):
        raise RiskcertError(f"The old model's predictions are for {len(answers):,} rows, and not {len(data.y):,}.")
    if task.classes is None:
        predictions = Meaning().outputs(answers).prediction
        _check_complete(np.isnan(predictions))
        return predictions
    meaning = meaning_of(answers, task.classes, recorded, Declared(old.output, old.classes, is_old_model=asks))
    if meaning.output == "labels":
        _check_complete(np.array([one is None for one in answers.distinct[0]])[answers.distinct[1]])
    # A label that the data lack is wrong on every row. The last entry is for -1, which no label has.
    positions = [task.classes.index(label) if label in task.classes else -1 for label in meaning.labels or ()]
    return np.array([*positions, -1], dtype=np.int64)[meaning.outputs(answers).prediction]


def check_untrained_on(model: Any, rows: Any) -> None:
    """For one of riskcert's own models, or a method of one such as its `predict`. Any other model passes.

    A finished model learnt nothing from its rows, unless they chose a threshold.
    """
    model = getattr(model, "__self__", model)
    record = getattr(getattr(model, "predictor_", None), "record", None)
    if record is None or record.kind == LEARNT or any(claim.decision for claim in model.certificate_.claims):
        check_unseen_by(model, rows)


def _check_complete(missing: np.ndarray) -> None:
    if missing.any():
        raise RiskcertError(
            f"The old model's predictions are missing on {missing.sum():,} rows, the first being row "
            f"{missing.argmax()} (counting from 0). Counting them as its errors would flatter the new model, so fill "
            "them in."
        )


def check_against(claims: Sequence[Any] | None, data: Observations, name: str) -> None:
    claimed = "difference" in (claims or ())
    if claimed and AGAINST not in data.side:
        raise RiskcertError("A claim about the difference needs the old model: against= or --against.")
    if AGAINST in data.side and not claimed:
        raise RiskcertError(f"No theorem here sets {name} against an old model. Use Pick-to-Learn, or certify.")


def weak_old_model_notes(
    data: Observations, against: Any, requirements: Mapping[str, float], claims: Sequence[Any]
) -> tuple[Remark, ...]:
    """An old model that does worse than a constant has most likely been misread, and any model would beat it."""
    if against is None or as_old_model(against).weak:
        return ()
    old, y = data.side[AGAINST], data.y
    if data.task.is_classification:
        own, constant = np.mean(old != y), 1 - counts_of(y).max() / len(y)
    else:
        own, constant = np.abs(old - y).mean(), np.abs(y.mean() - y).mean()
    if own <= constant + 1e-12:
        return ()
    if "difference" in requirements or ("bound" in requirements and list(claims[:1]) == ["difference"]):
        raise RiskcertError(
            f"The old model's mean error, {own:.3g}, is worse than that of a constant, {constant:.3g}, so it may have "
            "been misread. Check its columns, and the order of its classes (--against-classes). If it really is that "
            "weak, give --against-is-weak, or OldModel(model, weak=True)."
        )
    return (remark("old_model_weak"),)
