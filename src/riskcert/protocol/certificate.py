"""The certificate: plan, digests of the data and the predictor, claims with their evidence, and assumptions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np

from riskcert.data.digest import digest_json
from riskcert.data.layout import Column, Layout
from riskcert.data.task import Task
from riskcert.data.text_columns import TextColumn
from riskcert.protocol.catalogue import CUSTOM, metric_name
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.plan import FIRST_CLAIM, Plan, required_of
from riskcert.protocol.remarks import VOIDING, Remark
from riskcert.protocol.rules import CURRENT, Rules
from riskcert.protocol.sampling import PLAIN, Sampling

HEADLINE_FIELDS = ("bound", "delta", "loss", "method", "n", "k", "empirical_loss")
VALUES_RECIPE = "riskcert.certify_values"


def _wording() -> Any:
    """A certificate prints itself, but no claim rests on the words, so they live with the reports."""
    from riskcert.report import wording

    return wording


@dataclass(frozen=True)
class Step:
    """One record of a run. The loss and bound are None at a step that scored only some of the rows."""

    step: int
    k: int
    empirical_loss: float | None = None
    errors: int | None = None
    bound: float | None = None
    method: str | None = None
    rows_scored: int = 0


@dataclass(frozen=True, repr=False)
class Certificate:
    """With probability at least 1 - `delta` over the draw of the data, all of `claims` hold together.

    It holds no data rows, and is never edited once made. Printing it gives the claims in words.

    Attributes
    ----------
    claims : tuple of Claim
        Each with its `metric`, `where`, `side`, `bound`, `measured` and share `delta`.
    bound, loss, method, n, k, empirical_loss
        Those of the first claim, which is always about the way that the model's `predict` works.
    threshold : float or None
        The score from which the positive class is predicted, if one was set or chosen.
    better_than : list of (str, str)
        For the values of several models, the pairs in which the first is shown to be the better.
    assumptions : tuple of str
        What must be true, and no replay can show.

    Examples
    --------
    >>> from riskcert import certify_predictions
    >>> certify_predictions([0, 1] * 500, [0, 1] * 500).sentences()
    ['With 99% confidence, the error rate of whatever produced the predictions on new data is at most 0.46%.']
    """

    delta: float
    claims: tuple[Claim, ...]
    assumption_codes: tuple[Remark, ...]
    recipe: Mapping[str, Any]
    task: Task
    rows: int  # all rows given, prior and validation rows included
    groups: int | None  # their number, when groups are the unit of the bound
    data_digest: str
    picks: tuple[int, ...]  # positions in the data
    message: Mapping[str, Any]
    predictor_digest: str
    history: tuple[Step, ...]
    chosen_step: int | None
    stop_reason: str | None
    note_codes: tuple[Remark, ...]
    environment: Mapping[str, Any]
    versions: Mapping[str, str]
    reading: Mapping[str, Any] | None = None  # how the data file was read
    rules: Rules = CURRENT
    sampling: Sampling = PLAIN
    requirements: Mapping[str, float] = field(default_factory=dict)
    declarations: Mapping[str, str] = field(default_factory=dict)
    lodged: Mapping[str, Any] | None = None  # the settings of the plan file
    side_digest: str | None = None  # of the columns that claims read and no model sees, such as subgroups
    overview: Mapping[str, Any] = field(default_factory=dict)  # "prior_rows", "class_counts" and "baseline"
    machine: Mapping[str, str] = field(default_factory=dict)

    @property
    def bound(self) -> float:
        return self.claims[0].bound

    @property
    def loss(self) -> str:
        return self.claims[0].loss

    @property
    def method(self) -> str:
        return self.claims[0].method

    @property
    def n(self) -> int:
        return self.claims[0].n

    @property
    def k(self) -> int:
        return self.claims[0].k

    @property
    def empirical_loss(self) -> float:
        return self.claims[0].empirical_loss

    @property
    def threshold(self) -> float | None:
        fixed = self.recipe["parameters"].get("threshold")
        chosen = (claim.decision["threshold"] for claim in self.claims if "threshold" in claim.decision)
        value = fixed if isinstance(fixed, int | float) else next(chosen, None)
        # NumPy would round a Python float to the precision of the scores that it is compared with.
        return None if value is None else np.float64(value)

    @property
    def is_about_values(self) -> bool:
        return self.recipe.get("class") == VALUES_RECIPE

    @property
    def better_than(self) -> list[tuple[str, str]]:
        return [(better, worse) for better, worse in self.message.get("better_than", ())]

    @property
    def plan(self) -> Plan:
        return Plan(self.requirements, self.declarations, self.reading, self.lodged, self.recipe, self.sampling)

    @property
    def plan_digest(self) -> str:
        """That of the plan file, as `riskcert plan` prints it, if there was one; or else of the plan as resolved."""
        return self.plan.digest if self.lodged is None else digest_json(self.lodged)

    @property
    def recipe_digest(self) -> str:
        return digest_json(self.recipe)

    @property
    def void(self) -> tuple[str, ...]:
        """The notes which say that it does not hold."""
        return tuple(_wording().remark_words(note) for note in self.note_codes if note.code in VOIDING)

    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(map(_wording().remark_words, self.assumption_codes))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(map(_wording().remark_words, self.note_codes))

    def unclaimed(self, requirements: Mapping[str, float]) -> list[str]:
        return [name for name in requirements if name != FIRST_CLAIM and all(c.metric != name for c in self.claims)]

    def meets_requirements(self, requirements: Mapping[str, float] | None = None) -> bool:
        """Whether the claims meet these limits, or else those of its own plan."""
        requirements = self.requirements if requirements is None else requirements
        pairs = zip(self.claims, required_of(self.claims, requirements), strict=True)
        met = all(claim.meets(limit) for claim, limit in pairs if limit is not None)
        return met and not self.unclaimed(requirements) and not self.void

    def headline(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in HEADLINE_FIELDS}

    @property
    def model_name(self) -> str:
        """The certified model in a few words, such as "SVC, by P2LClassifier"."""
        return str(_wording().model_name(self.recipe))

    def sentences(self) -> list[str]:
        """Each claim in plain words."""
        return list(_wording().sentences(self))

    def scope(self) -> list[str]:
        """Which rows, labels and columns of the file the claims are about."""
        return list(_wording().scope_sentences(self.task, self.reading))

    def facts(self) -> list[tuple[str, str]]:
        """Labelled lines that say which predictor is meant and what the first claim rests on."""
        return list(_wording().facts(self))

    def summary(self) -> str:
        return str(_wording().summary(self))

    __str__ = summary

    def __repr__(self) -> str:
        if self.void:
            return f"Certificate(void={self.void[0]!r})"
        return f"Certificate({', '.join(f'{name}={value!r}' for name, value in self.headline().items())})"

    def _repr_html_(self) -> str:
        return str(_wording().notebook_html(self))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"sampling": self.sampling.to_json()}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The certificate that `to_json` gave, from a document already checked against the format's schema."""
        task, layout = document["task"], document["task"]["layout"]
        texts = task.get("text_columns")
        columns = tuple(Column(**{**column, "levels": _tuple(column["levels"])}) for column in layout["columns"])
        blank = tuple(layout.get("blank", ()))
        rebuilt: dict[str, Any] = {
            "claims": tuple(map(claim_from_json, document["claims"])),
            "task": Task(
                Layout(layout["container"], tuple(layout["shape"]), layout["dtype"], columns, blank),
                _tuple(task["classes"]),
                task["label_dtype"],
                tuple((name, tuple(values)) for name, values in task.get("subgroups", ())),
                None if texts is None else tuple(TextColumn(**{**one, "words": tuple(one["words"])}) for one in texts),
            ),
            "history": tuple(Step(**step) for step in document["history"]),
            "picks": tuple(document["picks"]),
            "rules": Rules(**document["rules"]),
            "sampling": Sampling.from_json(document["sampling"]),
            **{name: tuple(Remark(**one) for one in document[name]) for name in ("assumption_codes", "note_codes")},
        }
        return cls(**{field.name: document[field.name] for field in fields(cls) if field.name in document} | rebuilt)


def claim_from_json(document: Mapping[str, Any]) -> Claim:
    # Format 1 named no metric. There a user's loss could take any name, but its words gave it away.
    custom = document["quantity"].startswith(f"mean {document['loss']} loss")
    stated = {"metric": CUSTOM if custom else metric_name(document["loss"]), **document}
    return Claim(
        **{**stated, "scale": Scale(**stated["scale"]), "parts": tuple(map(claim_from_json, stated.get("parts", ())))}
    )


def _tuple(values: list[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(values)
