"""What fit and certify share: from flags and a file to an estimator's arguments, and from its certificate to output."""

import argparse
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskcert.cli.claims import declarations_of
from riskcert.cli.data import TrainingData, read_training_data
from riskcert.cli.gate import certificate_json, check_requirement, passes_gate, requirements_of
from riskcert.cli.old_model import NamedOldModel
from riskcert.cli.output import note, print_json, say
from riskcert.data.inputs import distinct_labels
from riskcert.errors import RiskcertError
from riskcert.io.archive import save
from riskcert.models.files import RUNS_CODE
from riskcert.protocol.catalogue import METRICS, metric_name
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.plan import Plan
from riskcert.report.terminal import rules_of, summary


@dataclass(frozen=True, eq=False)
class Job:
    """An unfitted estimator with its data. `options` are the arguments of `fit` that shape the certificate."""

    model: Any
    data: TrainingData
    options: dict[str, Any]

    @classmethod
    def of(cls, arguments: argparse.Namespace, model: Any, data: TrainingData) -> "Job":
        first = model.goal().names()[0] if hasattr(model, "claims") else getattr(model, "loss", "zero_one")
        is_rate = metric_name(first) in METRICS and METRICS[metric_name(first)].is_rate
        check_requirement(requirements_of(arguments), is_rate=is_rate)
        options, old_model = job_options(arguments, data)
        if old_model is not None and hasattr(model, "old_model"):
            model.set_params(old_model=old_model)
        return cls(model, data, options)

    def fit(self, **controls: Any) -> None:
        self.model.fit(self.data.X, self.data.y, **self.options, **controls)


def job_options(arguments: argparse.Namespace, data: TrainingData) -> tuple[dict[str, Any], str | None]:
    """The arguments that `fit` and `certify` share, and how the certificate names any old model."""
    flags = vars(arguments)
    is_itself = flags.get("against") == flags.get("model")  # another model may number its classes otherwise
    old = NamedOldModel.named(
        flags.get("against"), flags.get("against_classes") or (flags.get("model_classes") if is_itself else None)
    )
    unlabelled = arguments.data if flags.get("surrogate") else flags.get("unlabelled")
    # The files' names are for the report's verify command.
    reading = data.reading and data.reading | ({"unlabelled_file": Path(unlabelled).name} if unlabelled else {})
    if old is not None and not old.is_column:
        reading |= old.record(arguments)
    plan = Plan(requirements_of(arguments), declarations_of(arguments), reading, flags.get("lodged"))
    options = {**data.sampling, "subgroups": data.side, "against": None, "plan": plan}
    if old is not None and data.y is not None:
        labels = distinct_labels(data.y) if old.classes else []
        options["against"] = old.opened(arguments.data, reading, labels, data.side, arguments, flags.get("cells"))
    elif old is not None:
        raise RiskcertError("Unlabelled rows cannot compare two models' losses. Leave out --against.")
    return options, None if old is None else old.label


def read_with_side_columns(arguments: argparse.Namespace, **options: Any) -> TrainingData:
    old = NamedOldModel.named(arguments.against)
    column = [old.name] if old is not None and old.is_column else []
    options = {"side": (*(arguments.by or ()), *column), **options}
    options["label_features"] = (*options.get("label_features", ()), *column)
    if "features" not in options:
        options["drop"] = (*(arguments.drop or ()), *column)
    return read_training_data(arguments, **options)


def keep(arguments: argparse.Namespace, model: Any) -> None:
    if arguments.out:
        save(model, arguments.out, rows=arguments.keep_rows or None)
    record = getattr(getattr(model, "predictor_", None), "record", None)
    holds_code = getattr(record, "file_format", None) in RUNS_CODE
    kept = "the certificate" if isinstance(model, Certificate) or holds_code else "the model and its certificate"
    said = f"Saved {arguments.out}." if arguments.out else f"Nothing is saved; --out FILE keeps {kept}."
    if holds_code:
        said += (
            " An archive never holds a pickle or code, so keep the model too: verify, predict and monitor will need "
            f"--model {shlex.quote(arguments.model)} --allow-pickle."
        )
    note(said)


def conclude(
    arguments: argparse.Namespace,
    model: Any,
    extra: dict[str, Any],
    lines: list[tuple[str, str]],
    holdout: Certificate | None = None,
) -> int:
    """Print the result, and give the exit status."""
    certificate = getattr(model, "certificate_", model)
    if arguments.json:
        rules = {"rules": found} if (found := rules_of(model)) else {}
        print_json(certificate_json(certificate.requirements, certificate) | extra | rules)
    else:
        say(summary(model, lines, holdout))
    return 0 if passes_gate(certificate.requirements, certificate) else 1
