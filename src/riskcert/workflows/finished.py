"""Fills the table of results for a finished model or a column of predictions, and certifies it."""

import contextlib
import copy
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.digest import digest_arrays, digest_json
from riskcert.data.results import Outputs
from riskcert.errors import RiskcertError
from riskcert.estimators import side_data
from riskcert.estimators.cautions import label_notes
from riskcert.estimators.finished_recipe import (
    ANSWERS,
    FILE,
    FOR_CLASSES,
    FOR_NUMBERS,
    FUNCTION,
    LEARNT,
    OBJECT,
    PREDICTIONS,
    SETTINGS,
    FinishedPredictor,
    ModelRecord,
    Settings,
    as_matrix,
    listed,
    recipe_of,
)
from riskcert.estimators.versions import versions_of
from riskcert.methods.disagreement import through_surrogate
from riskcert.methods.intake import FEATURES, KEYWORDS, RESULTS, Observations, observe
from riskcert.methods.issuing import model_of, standard_assumptions
from riskcert.methods.seen_rows import SeenRows
from riskcert.models.answers import Answers
from riskcert.models.calls import CLASSIFICATION, REGRESSION, Call, Recorded, call_for
from riskcert.models.identity import model_digest
from riskcert.models.meaning import Meaning, meaning_of
from riskcert.models.scoring import ModelError, ask, check_row_by_row, shuffled
from riskcert.protocol.catalogue import CLASSES, METRICS, NUMBERS, metric_name
from riskcert.protocol.certificate import Certificate, claim_from_json
from riskcert.protocol.claim import Claim
from riskcert.protocol.parameters import check_choice, check_whole
from riskcert.protocol.plan import Plan
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.tally import rounded_up
from riskcert.protocol.targets import ScoreKind
from riskcert.workflows.table import TableRequest, certify_table

if TYPE_CHECKING:
    from riskcert.estimators.finished import Finished


@dataclass(frozen=True)
class Asked:
    """The arguments of `certify` and `certify_predictions`, apart from the model and its rows."""

    subgroups: Any = None
    against: Any = None
    plan: Plan | None = None
    task: str = "auto"
    output: str = "auto"
    classes: Sequence[Any] | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)  # what is claimed, and how the rows were drawn
    notes: Sequence[Remark | str] = ()

    def checked_plan(self) -> Plan:
        if not isinstance(plan := self.plan or Plan(), Plan):
            raise RiskcertError(f"plan must be a Plan, such as Plan(requirements={{'error': 0.05}}), not {plan!r:.60}.")
        return plan.checked()

    def check_same_order(self, *columns: Any) -> None:
        old = vars(side_data.as_old_model(self.against))
        inputs.check_same_order(*columns, self.subgroups, self.parameters, self.parameters.get("by"), old)

    def is_classification(self, y: np.ndarray, recorded: Recorded, *, from_file: bool = False) -> bool:
        """What the user says comes first, then what the model records, and then the kind of the targets."""
        check_choice("task", self.task, ("auto", CLASSIFICATION, REGRESSION))
        given = {name for name, value in self.parameters.items() if value is not None and value is not False}
        names = [*listed(self.parameters.get("claims")), self.parameters.get("loss")]
        tasks = {METRICS[key].task for name in names if isinstance(name, str) and (key := metric_name(name)) in METRICS}
        if self.task != "auto" or recorded.task == CLASSIFICATION:
            return self.task != REGRESSION
        if given & set(FOR_NUMBERS) or NUMBERS in tasks:
            return False
        if given & set(FOR_CLASSES) or CLASSES in tasks or self.classes is not None or y.dtype.kind not in "iuf":
            return True
        if recorded.task == REGRESSION:  # a booster's default objective is often left in place for labels of 0 and 1
            return self.output != "auto" or (from_file and bool(np.isin(y, (0, 1)).all()))
        return y.dtype.kind != "f" or bool((y == np.round(y)).all())

    def settings(self, y: np.ndarray, classification: bool) -> Settings:
        own = {name: value for name, value in self.parameters.items() if name not in _sampling_arguments()}
        if _brings_its_values(by := own.get("by")):
            own["by"] = list(by.columns if hasattr(by, "columns") else by)  # type: ignore[union-attr, arg-type]
        required = [*self.checked_plan().requirements, *["difference"] * (self.against is not None)]
        return Settings.of(own, classification=classification).resolved(y, required)

    def observed(
        self, settings: Settings, X: Any, y: np.ndarray, labels: Sequence[Any] | None, role: str
    ) -> Observations:
        subgroups = by if _brings_its_values(by := self.parameters.get("by")) else self.subgroups
        if subgroups is not None and len(subgroups) and not settings.by and self.against is None:
            raise RiskcertError("subgroups= only brings the columns' values. Name those to certify with by=[...] too.")
        task = inputs.task_of(X, y, classification=labels is not None, labels=labels or ())
        sampling = {name: value for name, value in self.parameters.items() if name in _sampling_arguments()}
        return observe(
            task, X, y, by=settings.by, subgroups=subgroups, positive=settings.positive, role=role, **sampling
        )


def _sampling_arguments() -> set[str]:
    return set(KEYWORDS) - SETTINGS


def _brings_its_values(by: Any) -> bool:
    """The values are data, and no part of the recipe."""
    return isinstance(by, Mapping) or hasattr(by, "columns")


@dataclass(frozen=True, eq=False)
class Table:
    """A filled table of results, with all else that its certificate will state."""

    asked: Asked
    settings: Settings
    predictor: FinishedPredictor
    data: Observations
    outputs: Outputs
    notes: Sequence[Remark | str] = ()

    def plan(self) -> Plan:
        recipe = recipe_of(self.settings, self.predictor.record)
        return replace(self.asked.checked_plan(), recipe=recipe, sampling=self.data.sampling)

    def certificate(self) -> Certificate:
        plan, settings, call = self.plan(), self.settings, self.predictor.call
        side_data.check_against(settings.claims, self.data, "this")
        of_one_class = [name for name in settings.claims if name in METRICS and METRICS[name].of_one_class]
        if of_one_class and len(self.data.task.classes or ()) == 1 and settings.positive is None:
            raise RiskcertError(
                f"Every row has the same label, so say which class the {of_one_class[0]} is about, with positive= or "
                "--positive."
            )
        weak = side_data.weak_old_model_notes(self.data, self.asked.against, plan.requirements, settings.claims)
        certificate = certify_table(
            plan, request_for(settings, self.predictor), self.data, self.outputs,
            predictor_digest=digest_json(model_of(plan.recipe)), versions=versions_of(_libraries(call)),
            notes=(*self.asked.notes, *self.notes, *label_notes(self.data), *weak),
        )  # fmt: skip
        return replace(certificate, environment=getattr(call, "environment", {}))

    def certified(self) -> "Finished":
        from riskcert.estimators.finished import Finished

        certificate, sample = self.certificate(), request_for(self.settings, self.predictor).sample(self.data)
        kept = sample.keep(np.empty(0, dtype=np.int64))
        return Finished.of(certificate, self.settings, self.predictor, kept, SeenRows.of(self.data.X))


def _libraries(call: Call | None) -> set[str]:
    if call is None:
        return set()
    known = ("xgboost", "lightgbm", "catboost", "onnxruntime", "skops", "mlflow", "torch", "transformers", "pandas")
    return {"sklearn", *(name for name in known if name in sys.modules)}


@dataclass(frozen=True)
class _ThroughSurrogate(TableRequest):
    """Its `delta` is the sum of the surrogate's and that of the hold-out, which `disagreement` asks for."""

    disagreement: Any = None
    surrogate: Any = None

    def claims(self, data: Observations, outputs: Outputs) -> tuple[Claim, ...]:
        if data.sampling.grouped or data.sampling.needs_holdout:
            raise RiskcertError("A surrogate needs independent unlabelled rows, without groups, weights or strata.")
        return (through_surrogate(self.surrogate, self.disagreement.claims(data, outputs)),)

    def all_assumptions(self, data: Observations) -> tuple[Remark, ...]:
        return standard_assumptions(self.sample(data), int(self.grid_size), (), self.assumptions)


def request_for(settings: Settings, predictor: FinishedPredictor) -> TableRequest:
    """It follows from the recipe alone, so `verify` makes the same one."""
    record, learner = predictor.record, getattr(predictor.call, "learner", None)
    unseen, *others = record.assumptions()
    assumptions = [unseen, *(() if learner is None else learner.assumptions()), *others]
    request = TableRequest(
        settings.goal(record.kind), settings.delta, settings.grid_size, settings.random_state, assumptions,
        ScoreKind(predictor.probabilistic, predictor.exact),
    )  # fmt: skip
    if settings.surrogate is None:
        return request
    stated = settings.stated_surrogate()
    inherited = [remark("for_surrogate", assumption=sentence) for sentence in stated["assumptions"]]
    changes: dict[str, Any] = {
        "delta": _total(settings.delta, stated["delta"]),
        "assumptions": [remark("unlabelled_rows"), *inherited, *assumptions],
    }
    return _ThroughSurrogate(
        **vars(request) | changes, disagreement=request, surrogate=claim_from_json(stated["claim"])
    )


def _total(first: float, second: float) -> float:
    """The sum, rounded up to as few digits as make no difference."""
    delta = rounded_up(Fraction(first) + Fraction(second))
    shorter = (float(f"{delta:.{digits}g}") for digits in range(1, 17))
    return next((short for short in shorter if short >= delta and math.isclose(short, delta)), delta)


def predictions_table(y: Any, predicted: Any, scores: Any, asked: Asked) -> Table:
    if predicted is None and scores is None:
        raise RiskcertError("There is nothing to certify. Pass predicted, scores or both.")
    asked.check_same_order(y, predicted, scores)
    answers = Answers.of(scores) if predicted is None else Answers.of(predicted, scores)
    if not len(answers):
        raise RiskcertError("There are no predictions. Pass one for each row.")
    y = inputs.as_targets(y, answers.values, classification=False if asked.task == REGRESSION else None)
    recorded = Recorded(output="labels", is_default=False)
    if scores is not None:
        output = "probabilities" if asked.output == "auto" else asked.output
        check_choice("output", output, ("probabilities", "logits", "margins"))
        recorded = Recorded(CLASSIFICATION)
    classification = asked.is_classification(y, recorded)
    y = inputs.as_targets(y, answers.values, classification=classification)
    settings, meaning = asked.settings(y, classification), Meaning()
    if classification:
        declared = settings.declared("labels" if scores is None else output, asked.classes, is_column=True)
        meaning = meaning_of(answers, inputs.distinct_labels(y), recorded, declared)
    outputs = meaning.outputs(answers)
    data = asked.observed(settings, as_matrix(outputs), y, meaning.labels, RESULTS)
    record = ModelRecord(PREDICTIONS, "scores" if predicted is None else "predictions", meaning=meaning)
    data = side_data.with_old_model(data, data.X, asked.against)
    return Table(asked, settings, FinishedPredictor(record, None, {}), data, outputs)


def call_of(model: Any, *, allow_pickle: bool = False) -> Call:
    """The call for whatever the user passed as the model."""
    if isinstance(model, str | os.PathLike):
        from riskcert.io.model_files import open_model_file

        return open_model_file(model, allow_pickle=allow_pickle)
    if type(model).__module__.startswith(("sklearn", "xgboost", "lightgbm", "catboost", "riskcert.estimators")):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            if hasattr(model, "is_fitted") and not model.is_fitted():  # CatBoost
                raise NotFittedError
            if hasattr(model, "fit") and not hasattr(model, "is_fitted"):
                check_is_fitted(model)
        except NotFittedError:
            raise RiskcertError(
                f"The {type(model).__name__} is not fitted. "
                "Fit it on other rows, or let P2LClassifier or P2LRegressor train it."
            ) from None
    return model if isinstance(model, Call) else call_for(model)


def model_table(
    call: Call,
    X: Any,
    y: Any,
    asked: Asked,
    *,
    labels: Sequence[Any] | None = None,
    batch_size: int = 64,
    journal: str | os.PathLike[str] | None = None,
) -> Table:
    """`labels` are the task's, where `y` holds a surrogate's predictions and may lack some."""
    asked.check_same_order(X, y)
    X = inputs.as_features(X)
    side_data.check_untrained_on(call.model, X)
    y = inputs.as_targets(y, X, classification=False if asked.task == REGRESSION else None)
    classification = asked.is_classification(y, call.recorded, from_file=call.from_file)
    y = inputs.as_targets(y, X, classification=classification)
    found = list(labels or inputs.distinct_labels(y)) if classification else None
    kind = FILE if call.file else FUNCTION if type(call) is Call else getattr(call, "kind", OBJECT)
    settings, order = asked.settings(y, classification), shuffled(X, y)
    record = ModelRecord(
        kind, call.name, file_format=call.file.format if call.file else None, call=call.expression_for(X, order)
    )

    # Calls may cost money, so whatever is wrong with the request is found before any is made. The answers may yet bring
    # a class that the rows lack, and then it is too early to tell.
    data = None
    if found is None or (len(found) > 1 and settings.positive in (None, *found)):
        data = asked.observed(settings, X, y, found, FEATURES)
        request_for(settings, FinishedPredictor(record, call, {})).criteria(data)
    if kind == FUNCTION:
        record = replace(record, digest=model_digest(call.model))
        answers, notes = _asked_once(call, X, order, batch_size, journal)
    else:
        answers, notes = ask(call, X, order), []
    declared = settings.declared(asked.output, asked.classes)
    meaning = Meaning() if found is None else meaning_of(answers, found, call.recorded, declared)
    record, outputs = replace(record, meaning=meaning), meaning.outputs(answers)
    if data is None or data.task.classes != meaning.labels:
        data = asked.observed(settings, X, y, meaning.labels, FEATURES)
    predictor = _predictor(record, call, outputs, lambda other: ask(other, X, order).differ_from(answers).any())
    check_is_one_predictor(settings, predictor, call, data, X, outputs, order)
    return Table(asked, settings, predictor, side_data.with_old_model(data, X, asked.against), outputs, notes)


def check_is_one_predictor(
    settings: Settings,
    predictor: FinishedPredictor,
    call: Call,
    data: Observations,
    X: Any,
    outputs: Outputs,
    order: np.ndarray,
) -> None:
    """A function may answer at random, since each of its answers is one draw with its row. No other model may."""
    if predictor.record.kind != FUNCTION:
        criteria = request_for(settings, predictor).criteria(data)
        soft = criteria.needs_scores or any(metric.loss.needs_probabilities for metric in criteria.metrics)
        check_row_by_row(call, X, predictor.record.meaning, outputs, order, soft=soft)


def _asked_once(
    call: Call, X: Any, order: np.ndarray, batch_size: int, journal: str | os.PathLike[str] | None
) -> tuple[Answers, list[Remark]]:
    check_whole("batch_size", batch_size, 1)
    if journal is None:
        try:
            return ask(call, X, order, batch_size), []
        except ModelError as error:
            raise ModelError(f"{error} With journal=FILE, no answer is lost.") from error.__cause__
    from riskcert.io.archive.old_formats.code_digests import journal_digest
    from riskcert.models.journal import ask_with_journal

    answers, reused = ask_with_journal(call, X, order, batch_size, journal, journal_digest)
    # No digest shows a change in a hosted model or an installed package, so the reader is told in any case.
    return answers, [remark("answers_from_journal", reused=f"{reused:,}", rows=f"{len(order):,}")] * bool(reused)


def _predictor(record: ModelRecord, call: Call, outputs: Outputs, differs: Callable[[Call], Any]) -> FinishedPredictor:
    """The model with its digest, and with what an archive will keep of it."""
    if call.file is not None:
        return FinishedPredictor(replace(record, digest=call.file.digest), call, call.file.to_arrays())
    if record.kind == LEARNT:
        learnt: Any = call
        return FinishedPredictor(
            replace(record, digest=digest_arrays(learnt.weights), learner=learnt.described), call, learnt.weights
        )
    if record.kind == FUNCTION:
        kept, after = {ANSWERS: as_matrix(outputs, with_ranking=True)}, model_digest(call.model)
        record = replace(
            record, answers_digest=digest_arrays(kept), digest_after=None if after == record.digest else after
        )
        return FinishedPredictor(record, call, kept)
    from riskcert.learners import stored

    # What predicts from here on is a copy, which later training of the user's own object cannot change. A copy is only
    # a convenience, and is dropped unless it gives the same answer on every row.
    with contextlib.suppress(stored.NotStorableError, ModelError):
        arrays = stored.to_arrays(call.model)
        if not differs(restored := call_for(stored.from_arrays(arrays))):
            return FinishedPredictor(replace(record, digest=digest_arrays(arrays)), restored, arrays)
    record = replace(record, digest=model_digest(call.model))
    with contextlib.suppress(Exception):  # user code may refuse to be copied in any way
        if not differs(copied := call_for(copy.deepcopy(call.model))):
            return FinishedPredictor(record, copied, {})
    return FinishedPredictor(record, call, {})
