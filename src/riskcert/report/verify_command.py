"""The command, or else the Python, that checks a certificate."""

import shlex
from dataclasses import dataclass

from riskcert.estimators.finished_recipe import SURROGATE
from riskcert.learners.recipes import needs_code
from riskcert.methods.fingerprint import Fingerprint
from riskcert.models.files import RUNS_CODE
from riskcert.protocol.certificate import Certificate
from riskcert.report.models import compares_with_column, design_functions, finished_model
from riskcert.report.sampling import sampling_keywords
from riskcert.report.values import value_verify_command


@dataclass(frozen=True)
class FileNames:
    """What the reader's copies are called. None stands for a name that is not known."""

    archive: str = "model.riskcert"
    data: str | None = None
    against: str | None = None
    unlabelled: str | None = None
    holds_model: bool = True  # whether the archive stores the model


@dataclass(frozen=True)
class VerifyCommand:
    text: str
    language: str = "sh"
    remarks: tuple[str, ...] = ()  # what the reader must fill in


def stores_model(fingerprint: Fingerprint) -> bool:
    return bool(fingerprint.weights.keys() - {SURROGATE})


def verify_command(certificate: Certificate, names: FileNames) -> VerifyCommand:
    if certificate.is_about_values:
        return VerifyCommand(*value_verify_command(certificate, names.archive, names.data))
    parameters, finished = certificate.recipe["parameters"], finished_model(certificate.recipe)
    code = [*design_functions(certificate.recipe), *(name for name, value in parameters.items() if needs_code(value))]
    code += ["scheme"] * ("external" in certificate.recipe)
    code += ["estimator"] * (finished.get("kind") == "object" and not names.holds_model)
    compared = any(claim.metric == "difference" for claim in certificate.claims)
    only_python = bool(sampling_keywords(certificate)) or finished.get("kind") in ("predictions", "function")
    if code or (only_python and not certificate.reading):
        return _in_python(certificate, names.archive, [*code, *["against"] * compared])
    recorded = {key: str(name) for key, name in (certificate.reading or {}).items() if key.endswith("file")}
    files = {"data": (names.data or recorded.get("file"), "DATA", "the data file")}
    if parameters.get("surrogate") is not None:
        files["unlabelled"] = (
            names.unlabelled or recorded.get("unlabelled_file"),
            "UNLABELLED",
            "the file of unlabelled rows",
        )
    if compared and not compares_with_column(certificate.recipe):
        files["against"] = (names.against or recorded.get("against_file"), "OLD", "the old model's file")
    flags = [f"--{flag} {_quoted(name) if name else blank}" for flag, (name, blank, _) in files.items()]
    said = [f"{blank} stands for {meaning}." for name, blank, meaning in files.values() if not name]
    if finished.get("file_format") in RUNS_CODE:
        flags.append(f"--model {_quoted(finished['name'])} --allow-pickle")
        said.append("The model holds a pickle or code, and opening it runs that code.")
    elif finished.get("kind") == "file" and not names.holds_model:
        flags.append(f"--model {_quoted(finished['name'])}")
    return VerifyCommand(" ".join(["riskcert verify", _quoted(names.archive), *flags]), remarks=tuple(said))


def _in_python(certificate: Certificate, archive: str, given: list[str]) -> VerifyCommand:
    features = {column.name for column in certificate.task.layout.columns}
    apart = any(isinstance(name, str) and name not in features for name, _ in certificate.task.subgroups)
    by_surrogate = certificate.recipe["parameters"].get("surrogate") is not None
    given = [*given, *sampling_keywords(certificate), *["subgroups"] * apart, *["labelled"] * by_surrogate]
    rows = "predicted" if finished_model(certificate.recipe).get("kind") == "predictions" else "X"
    data = ["examples"] if design_functions(certificate.recipe) else [rows] if by_surrogate else [rows, "y"]
    call = f"riskcert.verify({', '.join([repr(archive), *data, *(f'{name}=...' for name in given)])})"
    remark = f"Give {', '.join([*data, *given])} as they were given when the certificate was issued."
    remark += " X holds the unlabelled rows, and labelled is the surrogate's (X, y)." * by_surrogate
    return VerifyCommand(f"import riskcert\nprint({call})", "python", (remark,))


def _quoted(name: str) -> str:
    return shlex.quote(f"./{name}" if name.startswith("-") else name)
