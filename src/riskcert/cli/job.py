"""What fit and certify share: from flags and a file to an estimator's arguments, and from its certificate to output."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from riskcert.cli.claims import declarations_of
from riskcert.cli.data import TrainingData, read_training_data
from riskcert.cli.gate import certificate_json, check_requirement, passes_gate, requirements_of
from riskcert.cli.model_reading import columns_behind
from riskcert.cli.old_model import OldModel
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import read_options
from riskcert.io.archive import save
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
        flags = vars(arguments)
        requirements = requirements_of(arguments)
        old = OldModel.named(flags.get("against"), flags.get("against_classes") or flags.get("model_classes"))
        first = model.goal().names()[0] if hasattr(model, "claims") else getattr(model, "loss", "zero_one")
        check_requirement(requirements, is_rate=metric_name(first) in METRICS and METRICS[metric_name(first)].is_rate)
        others = {"against_file": old and not old.is_column and old.name, "unlabelled_file": flags.get("unlabelled")}
        others |= {"unlabelled_file": arguments.data} if flags.get("surrogate") else {}
        files = {key: Path(name).name for key, name in others.items() if name}  # for the report's verify command
        plan = Plan(
            requirements,
            declarations_of(arguments),
            data.reading and data.reading | files,
            getattr(arguments, "lodged", None),
        )
        options = {**data.sampling, "subgroups": data.side, "against": None, "plan": plan}
        if old is not None:
            options["against"] = old.predictions(arguments.data, data.reading, data.y, data.side, arguments)
            model.set_params(**({"old_model": old.label} if hasattr(model, "old_model") else {}))
        return cls(model, data, options)

    def fit(self, **controls: Any) -> None:
        self.model.fit(self.data.X, self.data.y, **self.options, notes=self.data.warnings, **controls)


def read_with_side_columns(
    arguments: argparse.Namespace, inputs: list[str] | None = None, **options: Any
) -> TrainingData:
    """`inputs` are the names by which a finished model asks for its columns."""
    old = OldModel.named(arguments.against)
    column = [old.name] if old is not None and old.is_column else []
    options = {"side": (*(arguments.by or ()), *column), **options}
    options["label_features"] = (*options.get("label_features", ()), *column)
    if "features" not in options:
        options["drop"] = (*(arguments.drop or ()), *column)
    if inputs:
        options["features"] = columns_behind(
            inputs, arguments.data, replace(read_options(arguments), drop=options.pop("drop"))
        )
    return read_training_data(arguments, **options)


def keep(arguments: argparse.Namespace, model: Any) -> None:
    if arguments.out:
        save(model, arguments.out, rows=vars(arguments).get("keep_rows") or None)
    note(
        f"Saved {arguments.out}."
        if arguments.out
        else "Nothing is saved; --out FILE keeps the model and its certificate."
    )


def conclude(
    arguments: argparse.Namespace,
    model: Any,
    extra: dict[str, Any],
    lines: list[tuple[str, str]],
    holdout: Certificate | None = None,
) -> int:
    """Print the result, and give the exit status."""
    certificate = model.certificate_
    if arguments.json:
        rules = {"rules": found} if (found := rules_of(model)) else {}
        print_json(certificate_json(certificate.requirements, certificate) | extra | rules)
    else:
        say(summary(model, lines, holdout))
    return 0 if passes_gate(certificate.requirements, certificate) else 1
