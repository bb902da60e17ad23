"""A finished model in a recipe: what it is, how it is pinned, and how its outputs are read."""

import contextlib
import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from riskcert.data.digest import digest_arrays
from riskcert.data.rows import Rows, count_rows, private_copy
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, CodeNeededError, RiskcertError
from riskcert.learners import stored
from riskcert.learners.finished.adapters import Adapter, Answers, Estimator, Function, adapter_for
from riskcert.learners.finished.answers import AnswerReader, best_class, class_scores
from riskcert.learners.finished.boosters import LightGBMModel, XGBoostModel
from riskcert.learners.finished.columns import position_of, source_of
from riskcert.learners.finished.formats import format_of, read_model
from riskcert.learners.fitted import predicted_labels
from riskcert.learners.pinning import local_digest, state_digest
from riskcert.learners.scikit import as_learner
from riskcert.protocol.learner import Learner, Outputs, Predictor, Setup

OBJECT, FILE, FUNCTION, PREDICTIONS, LEARNT = "object", "file", "function", "predictions", "learnt"
SURROGATE = "surrogate.riskcert"  # the name of the array that holds a surrogate's archive


class FinishedModel(Learner, BaseEstimator):
    """How a recipe names a model that riskcert did not train. `certify` makes it, and users need not.

    Parameters
    ----------
    kind : {"object", "file", "function", "predictions", "learnt"}
    name, digest, file_format : str
        What it is called, and the SHA-256 of its file or of its state.
    output : {"labels", "probabilities", "logits", "margins"}
        What its output is. With "labels", `scores` says what comes beside them, if anything.
    classes : list
        The label of each of its scores. With `numbered`, it also predicts a position in this list for a label.
    learner : Learner
        For "learnt": what restores its stored weights.
    digest_after : str
        For a function that asking changed: the digest of its state afterwards.
    """

    deterministic = pretrained = True
    _adapter: Adapter | None = None
    _weights: Mapping[str, np.ndarray] | None = None  # what an archive keeps of it
    _attachments: Mapping[str, np.ndarray] | None = None

    def __init__(
        self,
        kind: str = OBJECT,
        name: str = "",
        digest: str = "",
        file_format: str | None = None,
        output: str = "labels",
        scores: str | None = None,
        classes: Sequence[Any] = (),
        numbered: bool = False,
        learner: Any = None,
        digest_after: str | None = None,
    ) -> None:
        self.digest_after = digest_after
        self.kind, self.name, self.digest, self.file_format = kind, name, digest, file_format
        self.output, self.scores, self.classes, self.numbered, self.learner = output, scores, classes, numbered, learner

    @classmethod
    def of(cls, model: Any) -> "FinishedModel":
        if isinstance(model, FinishedModel):
            return model
        adapter = adapter_for(model)
        name = getattr(model, "__qualname__", None) or type(model).__qualname__
        finished = cls(FUNCTION if isinstance(adapter, Function) else OBJECT, name, state_digest(model))
        if finished.kind == OBJECT:
            try:  # what ships is a copy, which later training of the user's own object cannot change
                finished._weights = stored.to_arrays(model)
                adapter = adapter_for(stored.from_arrays(finished._weights))
                finished.digest = digest_arrays(finished._weights)
            except stored.NotStorableError:
                with contextlib.suppress(Exception):
                    adapter = adapter_for(copy.deepcopy(model))
        finished._adapter = adapter
        return finished

    @classmethod
    def of_file(cls, content: bytes, name: str, *, allow_pickle: bool = False) -> Self:
        finished = cls(FILE, name, hashlib.sha256(content).hexdigest(), format_of(content))
        finished._adapter = adapter_for(read_model(content, allow_pickle=allow_pickle), from_file=True)
        if finished.file_format != "pickle":
            finished._weights = {"file": np.frombuffer(content, dtype=np.uint8)}
        return finished

    def attach(self, model: Any) -> None:
        """Take the model that a user passes in again, if it is the certified one."""
        if self.kind in (PREDICTIONS, LEARNT):
            raise RiskcertError("This certificate takes no model. Leave it out.")
        given = FinishedModel.of(model)
        if given.kind != self.kind or given.digest not in (self.digest, self.digest_after):
            raise CodeNeededError(
                f"The model passed in is not the certified one, which is the {self.kind} {self.name!r} with the digest "
                f"{self.digest[:12]}, not {given.digest[:12]}. Pass in that very model."
            )
        self._adapter, self._weights = given._adapter, given._weights

    def present_digest(self) -> str:
        return state_digest(None if self._adapter is None else self._adapter.model)

    def local_digest(self) -> str:
        return local_digest(None if self._adapter is None else self._adapter.model)

    @property
    def is_attached(self) -> bool:
        return self._adapter is not None

    @property
    def input_names(self) -> list[str] | None:
        return None if self._adapter is None else self._adapter.names

    def columns_among(self, columns: list[str]) -> list[str]:
        """Those of a table's columns that it reads."""
        names = self.input_names
        return list(dict.fromkeys(columns[source_of(name, columns)[0]] for name in names)) if names else columns

    def levels_of(self, columns: list[str]) -> dict[str, list[Any]]:
        """The categories that it is known to have in a table's columns."""
        found: dict[str, list[Any]] = {}
        for key, levels in ({} if self._adapter is None else self._adapter.levels).items():
            at = position_of(key, columns) if isinstance(key, str) else key
            if at is not None and at < len(columns):
                found[columns[at]] = list(levels)
        for at, value in (source_of(name, columns) for name in self.input_names or ()):
            if value not in (None, "nan"):
                spaced = isinstance(self._adapter and self._adapter.model, LightGBMModel)
                found.setdefault(columns[at], []).append(str(value).replace("_", " ") if spaced else value)
        return found

    @property
    def has_predict(self) -> bool:
        return isinstance(self._adapter, Estimator)

    @property
    def score_kind(self) -> str | None:
        """What scores it gives beside its labels, if any."""
        return None if self._adapter is None else self._adapter.score_kind

    @property
    def usual_output(self) -> str:
        return "probabilities" if self._adapter is None else self._adapter.output

    def own_labels(self) -> list[Any] | None:
        """The labels that it says it can predict."""
        model = None if self._adapter is None else self._adapter.model
        labels = predicted_labels(model.booster if isinstance(model, XGBoostModel | LightGBMModel) else model)
        return None if labels is None else list(labels.tolist())

    @property
    def probabilistic(self) -> bool:
        return (self.scores if self.output == "labels" else self.output) in ("probabilities", "logits")

    def ask(self, X: Any) -> Answers:
        if self._adapter is None:
            how = (
                "--model FILE --allow-pickle"
                if self.kind == FILE
                else "load(path, estimator=...) or verify(path, X, y, estimator=...)"
            )
            raise CodeNeededError(f"The archive does not hold the {self.kind} {self.name!r}. Pass it in: {how}.")
        try:
            answers = self._adapter.ask(private_copy(X))
        except RiskcertError:
            raise
        except Exception as error:
            raise RiskcertError(
                f"{self.name} could not predict ({type(error).__name__}: {str(error).strip():.400})."
            ) from error
        if answers.values.shape[:1] != (count_rows(X),):
            raise RiskcertError(
                f"{self.name} gave answers of shape {answers.values.shape} for {count_rows(X)} rows. "
                "It must give one for each."
            )
        return answers

    def matrix(self, answers: Answers, task: Task) -> np.ndarray:
        """The answers in the task's terms."""
        values = answers.values
        if task.classes is None:
            if values.ndim != 1 or values.dtype.kind not in "biuf":
                raise RiskcertError(
                    f"A regressor must give one number for each row, not {values.tolist()[0]!r:.60}. "
                    "Intervals and target ranges are not for classes."
                )
            return values.astype(np.float64)[:, None]
        order = [task.classes.index(label) for label in self.classes]
        if self.output != "labels":
            scores = class_scores(values, self.output, order, len(task.classes))
            return np.column_stack([best_class(scores, order), scores])
        if self.numbered and not np.isin(values, np.arange(len(order)).astype(values.dtype)).all():
            raise RiskcertError(
                f"{self.name} predicts something other than the class numbers 0 to {len(order) - 1}. "
                "Spell the data's labels as the model does."
            )
        labels = np.asarray(order)[values.astype(np.int64)] if self.numbered else task.encode(values)
        if answers.scores is None or self.scores is None:
            return labels.astype(np.uint8 if len(task.classes) < 256 else np.int64, copy=False)[:, None]
        return np.column_stack([labels, class_scores(answers.scores, self.scores, order, len(task.classes))])

    def reader(self, task: Task) -> AnswerReader:
        return AnswerReader(None if task.classes is None else len(task.classes), self.probabilistic)

    def start(self, setup: Setup) -> Predictor:
        if self.kind == PREDICTIONS:
            return self.reader(setup.task)
        weights = {**(self._weights or {}), **(self._attachments or {})}
        if self.kind == LEARNT:
            return _Restored(
                as_learner(self.learner).restore(setup, setup.prior, {}, dict(self._weights or {})), weights
            )
        return FinishedPredictor(self, setup.task, weights)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        raise RiskcertError("A finished model learns nothing. Use certify.")

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        own = {name: array for name, array in arrays.items() if name != SURROGATE}
        self._attachments = {name: arrays[name] for name in arrays.keys() - own.keys()}
        if self.kind == FILE and own and hashlib.sha256(own["file"].tobytes()).hexdigest() != self.digest:
            raise ArchiveError(
                "The model file in the archive is not the one that the certificate names. Get the original."
            )
        if (self.kind == LEARNT or (self.kind == OBJECT and own)) and digest_arrays(own) != self.digest:
            raise ArchiveError("The model in the archive is not the one that the certificate names. Get the original.")
        if self.kind == OBJECT and self.is_attached and digest_arrays(own) != digest_arrays(self._weights or {}):
            raise ArchiveError("The model in the archive is not the one passed in. Get the original.")
        restored = copy.copy(self)
        restored._weights = own
        if own and not self.is_attached and self.kind in (FILE, OBJECT):
            model = read_model(own["file"].tobytes()) if self.kind == FILE else stored.from_arrays(own)
            restored._adapter = adapter_for(model, from_file=self.kind == FILE)
        return restored.start(setup)

    def prepare(self, X: Any) -> Any:
        return X if self.learner is None else as_learner(self.learner).prepare(X)

    def environment(self) -> dict[str, Any]:
        return {} if self.learner is None else as_learner(self.learner).environment()

    def session(self, environment: Mapping[str, Any]) -> Any:
        return super().session(environment) if self.learner is None else as_learner(self.learner).session(environment)

    def probe(self, predictor: Predictor, X: Any, positions: np.ndarray | None = None) -> np.ndarray:
        if self.kind == PREDICTIONS:
            return np.empty((0, 0))
        if self.kind == FUNCTION and positions is not None:  # it is asked about no row twice
            return np.take(predictor.arrays()["answers"], positions, axis=0, mode="wrap").astype(np.float64)
        return super().probe(predictor, X)

    def assumptions(self) -> tuple[Any, ...]:
        subject = "Whatever produced the predictions" if self.kind == PREDICTIONS else "The model"
        unseen = f"{subject} never saw these rows: it was neither trained, tuned nor chosen on them."
        said = [unseen, *(() if self.learner is None else as_learner(self.learner).assumptions())]
        if self.kind == PREDICTIONS:
            said.append("The predictions are its own, and each was made from its row alone.")
        if self.kind == FUNCTION:
            said.append(
                "The answers in the archive are the function's own. Each depends on its row and on fresh chance alone, "
                "and the function will go on behaving as it did."
            )
        if (self.numbered or self.output != "labels") and list(self.classes) != list(range(len(self.classes))):
            said.append(f"Its classes are read as {list(self.classes)}, in that order, wherever it is used.")
        return tuple(said)


class FinishedPredictor(Predictor):
    def __init__(self, finished: FinishedModel, task: Task, weights: dict[str, np.ndarray]) -> None:
        self.finished, self.task, self.weights, self.probabilistic = finished, task, weights, finished.probabilistic

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        return self.finished.reader(self.task).outputs(self.finished.matrix(self.finished.ask(X), self.task))

    def arrays(self) -> dict[str, np.ndarray]:
        return self.weights

    def derived_from_rows(self) -> tuple[str, ...]:
        return ("the function's answer for each row",) if self.finished.kind == FUNCTION else ("the model itself",)


class _Restored(Predictor):
    def __init__(self, inner: Predictor, weights: dict[str, np.ndarray]) -> None:
        self.inner, self.weights, self.probabilistic = inner, weights, inner.probabilistic

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        return self.inner.outputs(X)

    def scores(self, X: Any) -> np.ndarray | None:
        return self.inner.scores(X)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.weights

    def derived_from_rows(self) -> tuple[str, ...]:
        return self.inner.derived_from_rows()
