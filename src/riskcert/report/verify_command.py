"""The command, or else the Python, that checks a certificate."""

import shlex
from dataclasses import dataclass

from riskcert.learners.recipes import needs_code
from riskcert.protocol.certificate import Certificate

_AGAINST_COLUMN = "the column "


@dataclass(frozen=True)
class FileNames:
    """What the reader's copies are called. None stands for a name that is not known."""

    archive: str = "model.riskcert"
    data: str | None = None
    against: str | None = None


@dataclass(frozen=True)
class VerifyCommand:
    text: str
    language: str = "sh"
    blanks: tuple[str, ...] = ()  # what the reader must fill in


def verify_command(certificate: Certificate, names: FileNames) -> VerifyCommand:
    parameters = certificate.recipe["parameters"]
    code = [name for name, value in parameters.items() if needs_code(value)]
    compared = any(claim.metric == "difference" for claim in certificate.claims)
    if code or (certificate.groups is not None and not certificate.reading):
        features = {column.name for column in certificate.task.layout.columns}
        apart = any(isinstance(name, str) and name not in features for name, _ in certificate.task.subgroups)
        given = [*code, *["groups"] * bool(certificate.groups), *["subgroups"] * apart, *["against"] * compared]
        call = f"riskcert.verify({names.archive!r}, X, y{''.join(f', {name}=...' for name in given)})"
        blank = f"Give X, y and {', '.join(given)} as they were given when the certificate was issued."
        return VerifyCommand(f"import riskcert\nprint({call})", "python", (blank,))
    files = {"data": (names.data or (certificate.reading or {}).get("file"), "DATA", "the data file")}
    if compared and not str(parameters.get("old_model")).startswith(_AGAINST_COLUMN):
        files["against"] = (names.against, "OLD", "the old model's file")
    flags = [f"--{flag} {_quoted(name) if name else blank}" for flag, (name, blank, _) in files.items()]
    blanks = tuple(f"{blank} stands for {meaning}." for name, blank, meaning in files.values() if not name)
    return VerifyCommand(" ".join(["riskcert verify", _quoted(names.archive), *flags]), blanks=blanks)


def _quoted(name: str) -> str:
    return shlex.quote(f"./{name}" if name.startswith("-") else name)
