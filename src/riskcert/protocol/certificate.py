"""The certificate: recipe, digest of the data, picks, claims with their evidence, assumptions and library versions."""

import html
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from riskcert.data.digest import digest_json
from riskcert.data.layout import Column, Layout
from riskcert.data.task import Task
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.method import Step
from riskcert.report import wording as statement
from riskcert.report.scope import scope_sentences

HEADLINE_FIELDS = ("bound", "delta", "loss", "method", "n", "k", "empirical_loss")


@dataclass(frozen=True, repr=False)
class Certificate:
    """With probability at least 1 - `delta` over the draw of the data, all of `claims` hold together.

    `bound`, `loss`, `method`, `n`, `k` and `empirical_loss` are those of the first claim, which is always about the
    way that the model's `predict` works. It holds no data rows.
    """

    delta: float
    claims: tuple[Claim, ...]
    assumptions: tuple[str, ...]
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
    notes: tuple[str, ...]
    environment: Mapping[str, Any]
    versions: Mapping[str, str]
    reading: Mapping[str, Any] | None = None  # how the data file was read
    protocol_version: int = 1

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
    def recipe_digest(self) -> str:
        """Publish this before collecting the data, and an auditor can see that the recipe came first."""
        return digest_json(self.recipe)

    @property
    def model_name(self) -> str:
        """The certified model in a few words, such as "SVC, by P2LClassifier"."""
        return statement.model_name(self.recipe)

    def headline(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in HEADLINE_FIELDS}

    def sentences(self) -> list[str]:
        """Each claim in plain words."""
        return [statement.sentence(claim, self.delta, grouped=self.groups is not None) for claim in self.claims]

    def scope(self) -> list[str]:
        """Which rows, labels and columns of the file the claims are about."""
        return scope_sentences(self.task, self.reading)

    def facts(self) -> list[tuple[str, str]]:
        """Labelled lines that say which predictor is meant and what the first claim rests on."""
        unit = "rows" if self.groups is None else "groups"
        lines = [
            ("Model", f"{self.model_name}; predictor digest {self.predictor_digest[:12]}"),
            *statement.evidence(self.claims[0], self.groups or self.rows, unit),
        ]
        if self.scope():
            lines.append(("Scope", " ".join(self.scope())))
        if self.stop_reason is not None and self.history:
            chosen = f"Step {self.chosen_step} of {self.history[-1].step} is certified."
            lines.append(("Run", f"{chosen} {statement.STOP_REASONS[self.stop_reason]}"))
        return lines + [("Note", note) for note in self.notes]

    def summary(self) -> str:
        facts = [f"{label + ':':<10}{text}" for label, text in self.facts()]
        return "\n".join([*self.sentences(), "", *facts, "", "Assumptions:", *(f"- {a}" for a in self.assumptions)])

    __str__ = summary

    def __repr__(self) -> str:
        return f"Certificate({', '.join(f'{name}={value!r}' for name, value in self.headline().items())})"

    def _repr_html_(self) -> str:
        escape = html.escape
        claims = "".join(f"<p><strong>{escape(sentence)}</strong></p>" for sentence in self.sentences())
        cell = 'style="text-align:left"'
        facts = "".join(
            f"<tr><th {cell}>{label}</th><td {cell}>{escape(text)}</td></tr>" for label, text in self.facts()
        )
        assumptions = "".join(f"<li>{escape(assumption)}</li>" for assumption in self.assumptions)
        return f"<div>{claims}<table>{facts}</table><p>Assumptions:</p><ul>{assumptions}</ul></div>"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The certificate that `to_json` gave, from a document already checked against the format's schema."""
        task, layout = document["task"], document["task"]["layout"]
        columns = tuple(Column(**{**column, "levels": _tuple(column["levels"])}) for column in layout["columns"])
        rebuilt: dict[str, Any] = {
            "claims": tuple(Claim(**{**claim, "scale": Scale(**claim["scale"])}) for claim in document["claims"]),
            "task": Task(
                Layout(layout["container"], tuple(layout["shape"]), layout["dtype"], columns),
                _tuple(task["classes"]),
                task["label_dtype"],
            ),
            "history": tuple(Step(**step) for step in document["history"]),
            **{name: tuple(document[name]) for name in ("assumptions", "picks", "notes")},
        }
        return cls(**{field.name: rebuilt.get(field.name, document.get(field.name, 1)) for field in fields(cls)})


def _tuple(values: list[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(values)
