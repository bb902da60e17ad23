"""What a model's answers mean: whether they are labels or scores, and which label each class stands for.

This follows from what the user declares, what the model records, the form of the answers and the set of labels. It
never depends on which answers are right, since choosing the reading that scores best would make the certificate false.
"""

import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # it loads scipy.special, which is slow to import, only when that is used

from riskcert.data.coded import recoded
from riskcert.data.labels import label_key, positions_among
from riskcert.data.results import Outputs
from riskcert.errors import RiskcertError, RiskcertWarning
from riskcert.models.answers import Answers
from riskcert.models.calls import Recorded

SCORE_KINDS = ("probabilities", "logits", "margins")
OUTPUTS = ("auto", "labels", *SCORE_KINDS)
_HUGE, _ROUNDING = 1e30, 1e-6
_SAY_WHICH = "Say what they are with output='logits' or 'margins' (--output), or give a threshold."
_AS_CERTIFIED = "The certified scores were. Give these on the same scale, from 0 to 1."


@dataclass(frozen=True)
class Meaning:
    """How answers become the table of results. The default is that of a regressor."""

    labels: tuple[Any, ...] | None = None  # the task's classes, sorted
    output: str = "labels"  # what the main output is
    scores: str | None = None  # what comes beside labels
    classes: tuple[Any, ...] = ()  # the label of each of the model's classes, in the model's order
    codes: tuple[Any, ...] = ()  # what the model answers for each of these classes, if that is not their label
    bounded: bool = False  # whether its probabilities must lie between 0 and 1, as the certified ones did

    @property
    def score_kind(self) -> str | None:
        return self.scores if self.output == "labels" else self.output

    @property
    def probabilistic(self) -> bool:
        return self.score_kind in ("probabilities", "logits")

    def outputs(self, answers: Answers) -> Outputs:
        """An answer that is missing or is no label becomes -1, or NaN for a regressor, and counts as wrong."""
        if self.labels is None:
            return Outputs(_real_numbers(answers))
        order = np.array([self.labels.index(label) for label in self.classes], dtype=np.int64)
        raw = answers.values if self.output != "labels" and answers.scores is None else answers.scores
        if self.score_kind is None:
            return Outputs(self._predictions(answers, order))
        if raw is None:
            raise RiskcertError("The certificate is about predictions with their scores. Give both.")
        own = _checked_scores(raw, len(order), answers)
        if named := _order_of_names(answers.names, self.codes or self.classes):
            own = own[:, np.argsort(named)]
        missing = np.isnan(own.reshape(len(own), -1)).any(axis=1)
        own = np.nan_to_num(own, nan=0.0, posinf=_HUGE, neginf=-_HUGE)
        if self.bounded:
            _check_range(own, _AS_CERTIFIED)
        scores, ranking = self._class_scores(own, order)
        # As in the libraries, the first class of the model's own order wins a tie.
        best = self._predictions(answers, order) if self.output == "labels" else order[scores[:, order].argmax(axis=1)]
        return Outputs(np.where(missing, -1, best), scores, ranking=ranking)

    def check(self, answers: Answers) -> None:
        """Refuse later answers that would have been refused when the meaning was worked out."""
        self.outputs(answers)
        if self.labels is not None and self.output == "labels" and answers.values.ndim == 1:
            seen = [one for one in answers.distinct[0] if one is not None]
            _labels_of(self.codes or self.labels, (), seen, Declared())

    def _predictions(self, answers: Answers, order: np.ndarray) -> np.ndarray:
        if answers.values.ndim != 1:
            raise RiskcertError(
                f"Predictions must be one label for each row, not an array of shape {answers.values.shape}."
            )
        distinct, codes = answers.distinct
        found = positions_among(distinct, self.codes or self.labels or ())
        return recoded([order[at] if self.codes and at >= 0 else at for at in found], codes)

    def _class_scores(self, own: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """A column for each label. Large logits all give a probability of 1, so their log-odds rank the rows."""

        def placed(columns: np.ndarray, absent: float) -> np.ndarray:
            scores = np.full((len(own), len(self.labels or ())), absent)
            scores[:, order] = columns
            return scores

        if self.score_kind == "margins":
            return placed(np.column_stack([-own, own]) if own.ndim == 1 else own, -_HUGE), None
        if self.score_kind == "probabilities":
            return placed(np.column_stack([1 - own, own]) if own.ndim == 1 else own, 0.0), None
        if own.ndim == 1:
            return placed(np.column_stack([1 - scipy.special.expit(own), scipy.special.expit(own)]), 0.0), placed(
                np.column_stack([-own, own]), -_HUGE
            )
        return placed(scipy.special.softmax(own, axis=1), 0.0), placed(_log_odds(own), -_HUGE)


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Each class against all others. Only a row's likeliest class can have a probability too near 1 to subtract."""
    rows, best = np.arange(len(logits)), logits.argmax(axis=1)
    log_shares, others = logits - scipy.special.logsumexp(logits, axis=1, keepdims=True), logits.copy()
    log_shares[rows, best] = others[rows, best] = -np.inf
    odds = log_shares - np.log1p(-np.exp(log_shares))
    odds[rows, best] = logits[rows, best] - scipy.special.logsumexp(others, axis=1)
    return odds


def _real_numbers(answers: Answers) -> np.ndarray:
    values = answers.values
    if values.ndim == 1 and (answers.texts is not None or values.dtype.kind not in "biuf"):
        distinct, codes = answers.distinct
        numbers = np.array([key if isinstance(key := label_key(one), float) else np.nan for one in distinct])
        values = numbers[codes] if not np.isnan(numbers).all() else answers.plain()
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise RiskcertError(
            f"A regressor must give one number for each row, not {values[:1].tolist()[0]!r:.60}. "
            "Intervals and target ranges are not for classes."
        )
    return np.where(np.isfinite(values), values.astype(np.float64), np.nan)


def _checked_scores(raw: np.ndarray, classes: int, answers: Answers) -> np.ndarray:
    if raw.dtype.kind not in "biuf" or (raw is answers.values and answers.texts is not None):
        example = next(
            (one for one in (answers.plain() if raw is answers.values else raw).flat if isinstance(one, str)), ""
        )
        raise RiskcertError(f"Scores must be numbers, not texts such as {example!s:.40}. Pass labels as predictions.")
    if classes and _width(raw) != classes:
        raise RiskcertError(
            f"The model scores {_width(raw)} classes, but there are {classes} labels. "
            "List the label of each score, in order, with classes= or --model-classes."
        )
    return raw.astype(np.float64)


def _width(scores: np.ndarray) -> int:
    """One column is the score of the second of two classes."""
    return 2 if scores.ndim == 1 else int(scores.shape[1])


def _are_probabilities(scores: np.ndarray) -> bool:
    return not ((scores < -_ROUNDING) | (scores > 1 + _ROUNDING)).any()


def _check_range(scores: np.ndarray, remedy: str = _SAY_WHICH) -> None:
    if not _are_probabilities(scores):
        raise RiskcertError(
            f"The scores run from {np.nanmin(scores):g} to {np.nanmax(scores):g}, so they are no probabilities. "
            f"{remedy}"
        )


def _order_of_names(names: Sequence[Any], labels: Sequence[Any]) -> list[int]:
    """Each column's position among the labels, if the columns are named after them, such as "low" or "p_low"."""
    texts = [str(name) for name in names]
    spellings = [list(names)]
    for size in range(1, min(map(len, texts), default=0)):
        if len({text[:size] for text in texts}) == 1:
            spellings.append([text[size:] for text in texts])
        if len({text[-size:] for text in texts}) == 1:
            spellings.append([text[:-size] for text in texts])
    orders = (positions_among(spelling, labels) for spelling in spellings)
    return next((order for order in orders if sorted(order) == list(range(len(labels)))), [])


@dataclass(frozen=True)
class Declared:
    """What the user says of the outputs, and what the claims need of them."""

    output: str = "auto"
    classes: Sequence[Any] | None = None
    positive: Any = None
    threshold: float | None = None
    needs_probabilities: bool = False  # for a Brier score, say
    needs_cut: bool = True  # whether one column of scores is turned into labels at the usual cut
    is_column: bool = False  # whether the answers were given in place of a model
    is_old_model: bool = False  # then a wrong guess would flatter the new model, so none is made

    @property
    def subject(self) -> str:
        return "The old model" if self.is_old_model else "The model"

    @property
    def flag(self) -> str:
        return "--against-classes, or OldModel(classes=)" if self.is_old_model else "classes= or --model-classes"


def meaning_of(answers: Answers, found: Sequence[Any], recorded: Recorded, declared: Declared) -> Meaning:
    """The meaning of a classifier's answers for all the rows. `found` holds the data's labels, sorted."""
    if declared.output not in OUTPUTS:
        raise RiskcertError(f"output must be one of {', '.join(OUTPUTS)}, not {declared.output!r}.")
    # Single letters, such as "a" and "A", may well be two labels.
    _check_one_spelling([one for one in found if len(str(one)) > 1], found, declared, "Some rows are labelled")
    output = _output_of(answers, found, recorded, declared)
    raw = answers.scores if output == "labels" or answers.scores is not None else answers.values
    kind = None if raw is None else output if output != "labels" else _kind_beside_labels(recorded, declared)
    seen = (
        [one for one in answers.distinct[0] if one is not None]
        if output == "labels" and answers.values.ndim == 1
        else []
    )
    if raw is not None:
        raw = _checked_scores(raw, 0, answers)
        if output == "labels" and recorded.classes and _width(raw) != len(recorded.classes):
            raw = kind = None  # such as a margin for each pair of classes
    classes, codes = _classes_of(answers.names, raw, seen, found, recorded, declared)
    labels = _labels_of(found, classes, [] if codes else seen, declared)
    bounded = raw is not None and kind == "probabilities" and _are_probabilities(raw)
    if raw is not None and kind == "probabilities" and not bounded:
        if declared.needs_probabilities or (declared.needs_cut and output != "labels" and raw.ndim == 1):
            _check_range(raw)
        kind = "margins" if raw.ndim == 2 else kind
    if kind == "logits" and declared.threshold is not None and not 0 < declared.threshold < 1:
        raise RiskcertError(
            f"Logits are turned into probabilities, so the threshold must lie between 0 and 1, not at "
            f"{declared.threshold}. For a threshold on the scores as they are, use output='margins' (--output)."
        )
    if output != "labels":
        return Meaning(labels, str(kind), None, classes, codes, bounded)
    meaning = Meaning(labels, output, kind, classes, codes, bounded)
    if kind is not None and not declared.is_column and not _scores_follow_labels(meaning.outputs(answers)):
        return Meaning(labels, output, None, classes, codes)
    return meaning


def _kind_beside_labels(recorded: Recorded, declared: Declared) -> str:
    return declared.output if declared.output in SCORE_KINDS else recorded.scores or "probabilities"


def _output_of(answers: Answers, found: Sequence[Any], recorded: Recorded, declared: Declared) -> str:
    values = answers.values
    if answers.scores is not None and values.ndim == 1 and (declared.is_column or not answers.are_fractional):
        return "labels"
    if declared.output != "auto":
        return declared.output
    if values.ndim == 1 and (not answers.are_real or recorded.output == "labels"):
        return "labels"
    could_be_a_score = len(found) <= 2 and (isinstance(found[0], str) or set(found) <= {0, 1})
    is_plain_function = recorded.is_default and recorded.output == "probabilities"
    if values.ndim == 1 and is_plain_function and not (could_be_a_score or answers.are_fractional):
        return "labels"
    if recorded.output is None:
        raise RiskcertError(
            f"{declared.subject}'s objective does not say what its outputs are. Say so with output='probabilities', "
            "'logits' or 'margins' (--output); or certify a column of its predictions."
        )
    if recorded.is_default and recorded.output == "logits" and answers.are_real and _are_probabilities(values):
        if values.ndim == 1:  # read as a logit, a sigmoid's output would always be positive
            raise RiskcertError(
                f"{declared.subject}'s outputs lie between 0 and 1, so they may be probabilities or logits. "
                "Say which with output='probabilities' or 'logits' (--output)."
            )
        if np.allclose(values.sum(axis=1), 1, atol=1e-2):
            return "probabilities"
    return recorded.output


def _classes_of(
    names: Sequence[Any],
    scores: np.ndarray | None,
    seen: list[Any],
    found: Sequence[Any],
    recorded: Recorded,
    declared: Declared,
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The label of each of the model's classes, and what the model calls them if that is something else."""
    width = 0 if scores is None else _width(scores)
    own = list(recorded.classes or ())
    if not own and not declared.is_column and seen and len(names) == width and _are_among(seen, names):
        own = list(names)  # an ONNX graph names its scores by its labels
    if not own and set(seen) == {-1, 1} and not _are_among(seen, declared.classes or found):
        own = [-1, 1]
    if declared.classes is not None:
        return _declared_classes(names, own, width, seen, found, declared)
    if not own and (named := _order_of_names(names, found)):
        own = [found[at] for at in named]
    if not own and declared.is_column and scores is not None and scores.ndim == 1:
        if declared.positive is not None:
            return (_other_class(declared.positive, [*found, *seen]), declared.positive), ()
        if isinstance(found[0], str):
            raise RiskcertError(
                f"Say which of the labels {list(found[:5])} the scores are for, with --positive or positive=."
            )
    if not own and width:
        # A model that names no classes may number them from 0, or predict the data's own labels, such as 1 and 2.
        predicts_labels = seen and (
            not _are_among(seen, range(width)) or (len(found) == width and _are_among(seen, found))
        )
        others = _in_the_datas_spelling([one for one in seen if _is_alike(one, found)], found)
        every = sorted({*found, *others}) if len(found) != width else list(found)
        own = every if predicts_labels or (seen and declared.is_column) else list(range(width))
    if not own or _are_among(found, own):
        return tuple(_in_the_datas_spelling(own, found)), ()
    if own == list(range(len(own))) and len(own) == len(found) and not declared.is_old_model:
        return tuple(found), tuple(own) if seen else ()
    if (
        max(positions_among(found, own)) < 0
        or own == [-1, 1]
        or (declared.is_old_model and own == list(range(len(own))))
    ):
        raise RiskcertError(
            f"{declared.subject}'s classes are {own[:10]}, and the data have the labels {list(found[:10])}. "
            f"List the label of each class, in that order, with {declared.flag}."
        )
    return tuple(_in_the_datas_spelling(own, found)), ()


def _declared_classes(
    names: Sequence[Any], own: list[Any], width: int, seen: list[Any], found: Sequence[Any], declared: Declared
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    listed = np.asarray(declared.classes, dtype=object).tolist()
    listed = [one.item() if isinstance(one, np.generic) else one for one in listed]
    numbers = list(range(len(listed)))
    if len(set(listed)) != len(listed) or len(listed) != (len(own) or width or len(listed)):
        raise RiskcertError(f"{declared.flag} must name each of the model's classes once, not {listed}.")
    if not own and _order_of_names(names, listed) not in ([], numbers):
        raise RiskcertError(
            f"The scores are named {list(names)}, in another order than {declared.flag}. Leave that out."
        )
    if own != numbers and set(own) == set(listed):  # the model names these very labels, in an order of its own
        return tuple(_in_the_datas_spelling(own, found)), ()
    if max(positions_among(listed, found)) < 0 and _are_among(found, numbers):
        # The data number the classes, and the list gives the model's word for each number.
        in_order = own or listed
        if not _are_among(in_order, listed):
            raise RiskcertError(
                f"{declared.flag} lists {listed}, which are neither the labels nor the model's classes."
            )
        return tuple(_in_the_datas_spelling(positions_among(in_order, listed), found)), tuple(in_order)
    if not own and seen and not _are_among(seen, listed):
        unmatched = [one for one, at in zip(seen, positions_among(seen, listed), strict=True) if at < 0]
        if max(positions_among(unmatched, numbers)) >= 0:
            own = numbers
        elif len(unmatched) == len(seen) == len(listed):
            own = sorted(seen, key=lambda one: (isinstance(one, str), one))
    elif not own and seen and width and not declared.is_column and _are_among(seen, numbers):
        own = numbers
    classes = _in_the_datas_spelling(listed, found)
    return tuple(classes), tuple(own) if seen and own != classes else ()


def _are_among(labels: Sequence[Any], known: Sequence[Any]) -> bool:
    return min(positions_among(labels, known), default=0) >= 0


def _is_alike(label: Any, found: Sequence[Any]) -> bool:
    """Whether it could be another label of these data: a text among texts, or a whole number among numbers."""
    key = label_key(label)
    return isinstance(label, str) if isinstance(found[0], str) else isinstance(key, float) and key.is_integer()


def _in_the_datas_spelling(labels: Sequence[Any], found: Sequence[Any]) -> list[Any]:
    kind = type(found[0])

    def unseen(label: Any) -> Any:
        key = label_key(label)
        if kind is not str and (isinstance(key, str) or kind(key) != key):
            raise RiskcertError(
                f"The model's class {label!r:.40} is not of the kind of the labels {list(found[:5])}. "
                "Spell them the same way, or list the label of each class with classes= or --model-classes."
            )
        return str(label) if kind is str else kind(key)

    return [
        found[at] if at >= 0 else unseen(one) for one, at in zip(labels, positions_among(labels, found), strict=True)
    ]


def _other_class(positive: Any, labels: list[Any]) -> Any:
    others = {one for one in labels if _is_alike(one, labels) and label_key(one) != label_key(positive)}
    others = set(_in_the_datas_spelling(list(others or ({0} if positive == 1 else ())), labels))
    if len(others) == 2 and positive not in labels:
        raise RiskcertError(f"The positive class {positive!r} is not one of the labels {sorted(others)}.")
    if len(others) != 1:
        raise RiskcertError(
            f"One column of scores sets {positive!r} against one other class, but the labels are {labels[:10]}. "
            "Give a column for each class, or name both with classes= or --model-classes, the scored one last."
        )
    return others.pop()


def _labels_of(found: Sequence[Any], classes: Sequence[Any], seen: list[Any], declared: Declared) -> tuple[Any, ...]:
    """The data's labels and the model's classes. Any other prediction, such as "timeout", is no class but a failure."""
    labels = [*dict.fromkeys([*found, *classes])]
    strange = [one for one, at in zip(seen, positions_among(seen, labels), strict=True) if at < 0]
    _check_one_spelling([*{*classes, *strange} - {*found}], found, declared, f"{declared.subject} predicts")
    if fractions := [one for one in strange if isinstance(key := label_key(one), float) and not key.is_integer()]:
        raise RiskcertError(
            f"The predictions, such as {fractions[0]!r:.40}, are no labels. "
            "Pass probabilities as scores (--scores), or use task='regression' (--task)."
        )
    if len(labels) == 1:  # a sample may lack the class that matters
        alike = [one for one in (declared.positive, *strange) if one is not None and _is_alike(one, found)]
        others = [one for one in _in_the_datas_spelling(alike, found) if one != found[0]]
        others = others or _in_the_datas_spelling([1 - found[0]] if found[0] in (0, 1) else [], found)
        labels += others[:1] if len(set(others)) == 1 or others[:1] == [declared.positive] else []
    never_predicted = not _are_among(found, seen)
    if strange and (max(positions_among(seen, labels)) < 0 or (declared.is_old_model and never_predicted)):
        raise RiskcertError(
            f"{declared.subject} predicts {strange[:5]!s:.200}, which are not labels of the target: those are "
            f"{list(found[:5])}. Spell them the same way, with --label-map OLD NEW for each; or list the label that "
            f"each stands for, in their sorted order, with {declared.flag}."
        )
    if strange and never_predicted:
        warnings.warn(
            f"The model predicts {strange[:5]!s:.200}, which counts as wrong, and never predicts some of the labels "
            f"{list(found[:5])}. If it only spells one otherwise, give --label-map OLD NEW.",
            RiskcertWarning,
            stacklevel=6,
        )
    return tuple(sorted(labels))


def _check_one_spelling(labels: Sequence[Any], found: Sequence[Any], declared: Declared, where: str) -> None:
    """Labels such as ">50K" and ">50K." are most likely one, unless the user lists them both."""
    known = {label.casefold().strip(" ."): label for label in found[::-1] if isinstance(label, str)}
    texts = {label for label in labels if isinstance(label, str)} - set(
        () if declared.classes is None else declared.classes
    )
    pairs = [(one, known.get(one.casefold().strip(" ."), one)) for one in sorted(texts)]
    if pairs := [(label, other) for label, other in pairs if label != other][:10]:
        flags = " ".join(f"--label-map {shlex.quote(label)} {shlex.quote(other)}" for label, other in pairs)
        raise RiskcertError(
            f"{where} {pairs[0][0]!r}, where the data have {pairs[0][1]!r}. Spell them the same way, or give {flags}. "
            f"If they differ, list all the labels with {declared.flag}."
        )


def _scores_follow_labels(outputs: Outputs) -> bool:
    """A class's score is higher where the model predicts that class. If not, these are other scores."""
    assert outputs.scores is not None
    for label in np.unique(outputs.prediction[outputs.prediction >= 0]):
        chosen, column = outputs.prediction == label, outputs.scores[:, label]
        if not chosen.all() and column[chosen].mean() < column[~chosen].mean() - _ROUNDING:
            return False
    return True
