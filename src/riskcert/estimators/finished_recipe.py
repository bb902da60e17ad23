"""The recipe of a finished model's certificate: which model it is, how its outputs are read, and what is claimed.

Nothing here imports scikit-learn, so that a column of predictions is certified without waiting for it.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from riskcert.data.results import Outputs
from riskcert.errors import CodeNeededError, RiskcertError
from riskcert.models.answers import Answers
from riskcert.models.calls import Call
from riskcert.models.meaning import Declared, Meaning
from riskcert.models.scoring import score
from riskcert.protocol.catalogue import metric_name
from riskcert.protocol.goal import OWN_LOSS, Goal
from riskcert.protocol.learner import Predictor, Revealing
from riskcert.protocol.plan import FIRST_CLAIM
from riskcert.protocol.ranges import widened
from riskcert.protocol.remarks import Remark, remark

OBJECT, FILE, FUNCTION, PREDICTIONS, LEARNT = "object", "file", "function", "predictions", "learnt"
CLASSIFIER, REGRESSOR = "riskcert.FinishedClassifier", "riskcert.FinishedRegressor"
ANSWERS, SURROGATE = "answers", "surrogate.riskcert"  # the arrays that an archive holds beside a model
FOR_CLASSES = ("per_class", "positive", "threshold", "abstain", "sets")
FOR_NUMBERS = ("target_range", "tolerance", "sigma", "interval")
_MEANT = {"claim": "Use claims=.", "require": "Use plan=Plan(requirements=...).", "seed": "Use random_state=."}


def is_finished(recipe: Mapping[str, Any]) -> bool:
    """Whether the model was given as it is, and not trained for this certificate."""
    return recipe.get("class") in (CLASSIFIER, REGRESSOR)


def listed(names: Any) -> tuple[Any, ...]:
    return (names,) if isinstance(names, str | int) else () if names is None else tuple(names)


@dataclass(frozen=True)
class ModelRecord:
    """How a certificate names a model that riskcert did not train."""

    kind: str
    name: str
    digest: str = ""  # of its file, its stored copy or its state
    file_format: str | None = None
    call: str | None = None  # the expression that was evaluated on the rows
    meaning: Meaning = field(default_factory=Meaning)
    digest_after: str | None = None  # of a function that being asked has changed
    answers_digest: str | None = None  # of a function's answers
    learner: Any = None  # what restores a model of all rows from its weights

    def assumptions(self) -> list[Remark]:
        meaning, is_column = self.meaning, self.kind == PREDICTIONS
        said = [remark("predictions_unseen"), remark("predictions_own")] if is_column else [remark("model_unseen")]
        said += [remark("answers_own")] * (self.kind == FUNCTION)
        classes, codes, numbers = list(meaning.classes), list(meaning.codes), list(range(len(meaning.classes)))
        if codes not in ([], numbers):
            said.append(remark("class_codes", codes=codes, classes=classes))
        elif (codes or meaning.output != "labels") and classes != numbers:
            said.append(remark("class_order", classes=classes))
        if self.call is not None and self.kind in (FILE, OBJECT):
            said.append(remark("called_as", call=self.call))
        if self.call is not None and self.kind != LEARNT and meaning.output != "labels":
            said.append(remark("outputs_are", kind=meaning.output))
        return said


@dataclass(frozen=True)
class Settings:
    """The parameters of `certify` that say what is claimed. They are those of `P2LClassifier` and `P2LRegressor`."""

    delta: float = 0.01
    loss: Any = "zero_one"
    also: Sequence[Any] = ()
    claims: Sequence[Any] = ()
    by: Sequence[Any] = ()
    gap: bool = False
    two_sided: bool = False
    per_class: bool = False
    positive: Any = None
    threshold: Any = None
    abstain: float | None = None
    sets: float | None = None
    target_range: Any = None
    tolerance: float | None = None
    sigma: Any = None
    interval: float | None = None
    old_model: str | None = None
    surrogate: str | None = None  # what is taken over from a surrogate's certificate, as JSON
    grid_size: int = 1
    random_state: Any = 0

    @classmethod
    def of(cls, parameters: Mapping[str, Any], *, classification: bool) -> Self:
        kind, other = ("classifier", FOR_NUMBERS) if classification else ("regressor", FOR_CLASSES)
        if unknown := parameters.keys() - (SETTINGS - set(other)):
            name = min(unknown)
            remedy = f"If it is no {kind}, say so with task= or --task." if name in other else _MEANT.get(name)
            raise RiskcertError(f"certify takes no {name}= for a {kind}. {remedy or 'See help(certify).'}")
        given = {"loss": "zero_one" if classification else "mae", **parameters}
        given |= {name: listed(given.get(name)) for name in ("also", "claims", "by")}
        return cls(**given)

    def resolved(self, y: np.ndarray, required: Sequence[str]) -> Self:
        """With a seed, with what the user asked to have read off the targets, and with a claim for each requirement."""
        seed, changes = self.random_state, dict[str, Any]()
        if seed is None or isinstance(seed, np.random.RandomState):
            changes["random_state"] = secrets.randbits(31) if seed is None else int(seed.randint(2**31))
        if isinstance(self.target_range, str) and self.target_range == "data":
            changes["target_range"] = {"assumed": widened(y)}
        if isinstance(self.sigma, str) and self.sigma == "data":
            spread = float(y.max()) - float(y.min())
            changes["sigma"] = (spread**2 if self.loss in ("mse", "rmse") else spread) / 2
        # There are no prior rows to give a range, and intervals need none.
        only_intervals = self.interval is not None and self.target_range is None and self.loss == "mae"
        goal = replace(self, claims=self.claims or ["coverage"] * only_intervals).goal()
        claimed = [OWN_LOSS if name is goal.loss and not isinstance(name, str) else name for name in goal.names()]
        known = [*claimed, *(metric_name(name) for name in self.also if isinstance(name, str)), FIRST_CLAIM]
        claimed += ["gap"] * ("gap" in self.claims)
        more = [name for name in dict.fromkeys(required) if name not in [*known, *claimed]]
        return replace(self, claims=(*claimed, *more), **changes)

    def goal(self, kind: str = OBJECT) -> Goal:
        shared = {one.name: getattr(self, one.name) for one in fields(Goal) if one.name in SETTINGS}
        predictor = "whatever produced the predictions" if kind == PREDICTIONS else "the model"
        return Goal(**shared, predictor=predictor, clips_predictions=kind == LEARNT)

    def declared(self, output: str, classes: Sequence[Any] | None, *, is_column: bool = False) -> Declared:
        """The AUC, a given threshold and an order statistic need only the order of the scores, and not their scale."""
        names = {*self.claims, *self.also, self.loss} if isinstance(self.loss, str) else {*self.claims, *self.also}
        chosen_by_scale = isinstance(self.threshold, Mapping) and bool(set(self.threshold) & {"precision", "npv"})
        return Declared(
            output, classes, self.positive,
            threshold=float(self.threshold) if isinstance(self.threshold, Real) else None,
            needs_probabilities=bool(names & {"cross_entropy", "brier", "calibration"}) or chosen_by_scale
            or self.abstain is not None,
            needs_cut=self.threshold is None and set(self.claims) != {"auc"},
            is_column=is_column,
        )  # fmt: skip

    def stated_surrogate(self) -> dict[str, Any]:
        return dict(json.loads(self.surrogate or "{}"))


SETTINGS = frozenset(one.name for one in fields(Settings))


def recipe_of(settings: Settings, record: ModelRecord) -> dict[str, Any]:
    model = {one.name: getattr(record, one.name) for one in fields(record) if one.name != "meaning"}
    model |= {one.name: getattr(record.meaning, one.name) for one in fields(Meaning)}
    parameters = {name: _described(getattr(settings, name)) for name in sorted(SETTINGS)}
    estimator = {
        "class": "riskcert.FinishedModel",
        "parameters": {name: _described(one) for name, one in model.items()},
    }
    kind = REGRESSOR if record.meaning.labels is None else CLASSIFIER
    return {"class": kind, "parameters": {**parameters, "estimator": estimator}}


def _described(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, Mapping):
        return {"dict": [[_described(key), _described(item)] for key, item in value.items()]}
    from riskcert.learners import recipes

    return recipes.describe(value)


class FinishedPredictor(Predictor):
    """A finished model as its certificate names it. `call` is None where the model is not at hand."""

    def __init__(self, record: ModelRecord, call: Call | None, stored: Mapping[str, np.ndarray]) -> None:
        self.record, self.call, self.stored = record, call, dict(stored)
        self.probabilistic = record.meaning.probabilistic
        self.reveals: tuple[str, ...] = ()  # what a surrogate's archive among the arrays gives away
        self.is_pinned = True  # if not, no digest shows that `call` is the certified model
        self.exact = record.kind in (PREDICTIONS, FUNCTION) or getattr(call, "exact", False)

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None, order: np.ndarray | None = None) -> Outputs:
        """For a certificate of predictions, X holds the predictions."""
        record = self.record
        if record.kind == PREDICTIONS:
            return record.meaning.outputs(given_answers(X, record.meaning))
        if self.call is None:
            how = "load(path, estimator=...) or verify(path, X, y, estimator=...)"
            how = "--model FILE, with --allow-pickle if it holds a pickle or code" if record.kind == FILE else how
            raise CodeNeededError(f"The archive does not hold the {record.kind} {record.name!r}. Pass it in: {how}.")
        return score(self.call, X, record.meaning, order)

    def check_answers(self, X: Any, positions: np.ndarray) -> None:
        """That the function gives the stored answers again on these of the certified rows."""
        stored, found = from_matrix(self.stored[ANSWERS][positions], self.record.meaning), self.outputs(X)
        if (first := as_matrix(stored)).shape != (second := as_matrix(found)).shape or not np.allclose(
            first, second, rtol=1e-6, equal_nan=True
        ):
            raise CodeNeededError(
                "The function passed in gives other answers than the certified one did. Pass in that one."
            )

    def arrays(self) -> dict[str, np.ndarray]:
        return self.stored

    def derived_from_rows(self) -> tuple[str, ...]:
        if self.record.kind == LEARNT:
            return tuple(self.call.model.derived_from_rows()) if self.call else ()
        if ANSWERS in self.stored:
            return (Revealing("the function's answer for each row"),)
        if self.call is None or not self.stored.keys() - {SURROGATE}:
            return ()
        from riskcert.learners import stored

        return ("the model itself", *stored.derived_from_rows(self.call.model))


def given_answers(X: Any, meaning: Meaning) -> Answers:
    """Predictions or scores as users hold them. With both, a pair, or a table whose first column is the predictions."""
    if isinstance(X, tuple) and len(X) == 2 and np.ndim(X[0]):
        return Answers.of(*X)
    if meaning.output != "labels" or meaning.scores is None or np.ndim(X) < 2 or np.shape(X)[1] < 2:
        return Answers.of(X)
    names = list(getattr(X, "columns", ()))
    return Answers.of(X[names[0]], X[names[1:]]) if names else Answers.of(np.asarray(X)[:, 0], np.asarray(X)[:, 1:])


def as_matrix(outputs: Outputs, *, with_ranking: bool = False) -> np.ndarray:
    """The outputs as one array, for a digest or an archive: the prediction, and then any scores."""
    columns = [one for one in (outputs.scores, outputs.ranking if with_ranking else None) if one is not None]
    if columns or outputs.prediction.dtype.kind == "f":
        return np.column_stack([outputs.prediction, *columns])
    return outputs.prediction.astype(np.int8 if outputs.prediction.max() < 128 else np.int64, copy=False)[:, None]


def from_matrix(matrix: np.ndarray, meaning: Meaning) -> Outputs:
    if meaning.labels is None:
        return Outputs(matrix[:, 0].astype(np.float64))
    classes = len(meaning.labels)
    if not np.isin(matrix[:, 0], range(-1, classes)).all() or (matrix.shape[1] - 1) % classes:
        raise RiskcertError("The archive does not hold one answer for each row. Get the original.")
    scores, ranking, *_ = *(matrix[:, at : at + classes] for at in range(1, matrix.shape[1], classes)), None, None
    return Outputs(matrix[:, 0].astype(np.int64), scores, ranking=ranking)
