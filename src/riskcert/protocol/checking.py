"""Checks a certificate's claims against those found afresh from the data, and proves their arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from riskcert.errors import NotReproducibleError, RiskcertError, RoundingError
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import Claim
from riskcert.protocol.remarks import Remark
from riskcert.protocol.rules import Rules

PASSED, NOT_NEEDED, FAILED, NOT_REPRODUCED, NOT_CHECKED, NOT_REPEATED = (
    "passed", "not needed", "failed", "not reproduced", "not checked", "not repeated",
)  # fmt: skip
_ROUNDING = 1e-6
# Rounding on another machine can move a row to the next cell, so the means and the bounds are compared instead.
_HISTOGRAM = ("losses", "counts", "row_weights")


@dataclass(frozen=True)
class Level:
    name: str  # archive, data, picks, predictor, loss or arithmetic
    status: str
    detail: str

    @property
    def ok(self) -> bool:
        return self.status in (PASSED, NOT_NEEDED, NOT_REPEATED)


def check_claims(
    certificate: Certificate, found: Sequence[Claim], delta: float, assumptions: Sequence[Remark], overview: Any
) -> str:
    """The other arguments are what the recipe and the data give here."""
    if certificate.delta != delta or len(found) != len(certificate.claims):
        raise RiskcertError("The certificate's δ or its list of claims is not that of its recipe.")
    if "better_than" in certificate.message and not certificate.is_about_values:
        raise RiskcertError("The certificate ranks models, which its recipe does not do.")
    if any(one not in certificate.assumption_codes for one in assumptions):
        raise RiskcertError("The certificate leaves out an assumption that its recipe makes.")
    for own, stated in zip(found, certificate.claims, strict=True):
        _compare(own, _with_unrecorded(stated, own, certificate.rules))
    if certificate.overview and not _alike(overview, dict(certificate.overview)):
        raise RiskcertError("The class counts or the baseline are not those of the data.")
    return "Scoring it again gives the evidence stated, at the share of δ that the recipe allows."


def check_arithmetic(certificate: Certificate) -> str:
    for claim in certificate.claims:
        if not claim.is_proved():
            raise RiskcertError(f"The bound {claim.bound!r} on the {claim.quantity} does not follow from its evidence.")
    return "Each bound is proved from its evidence in ball arithmetic."


def _with_unrecorded(stated: Claim, found: Claim, rules: Rules) -> Claim:
    """The stated claim, with the figures for the reader that its rules did not record."""
    if not rules.named_metrics:
        if stated.details:
            raise RiskcertError("A claim has fields that its format did not have. Get the original file.")
        return replace(stated, details=found.details)
    if rules.plain_means:
        return stated
    recorded = {name: value for name, value in stated.details.items() if name != "clipped"}
    pairs = zip(stated.parts, found.parts, strict=False)
    parts = (*(_with_unrecorded(*pair, rules) for pair in pairs), *stated.parts[len(found.parts) :])
    return replace(stated, details={**found.details, **recorded}, parts=parts)


def _compare(found: Claim, stated: Claim) -> None:
    # Validity rests on this test, and it has no tolerance: the stated limit is proved from the evidence found here.
    as_stated = replace(found, value=stated.value, bound=stated.bound)
    if found.decision:  # what is certified is the target, not that threshold's own limit
        supported = found.decision == stated.decision and found.bound == stated.bound
    else:
        supported = not stated.decision and (found.implies(stated.bound) or as_stated.is_proved())
    if not supported:
        near = _alike([found.bound, dict(found.decision)], [stated.bound, dict(stated.decision)])
        raise (RoundingError if near else NotReproducibleError)(
            f"The data support a bound of {found.bound!r} on the {found.quantity}{_at(found)}, "
            f"but {stated.bound!r}{_at(stated)} is claimed."
        )
    # This one only keeps the other figures honest.
    fields = asdict(stated)
    for name, value in asdict(found).items():
        if not _alike(value, fields[name], _HISTOGRAM if name in ("arguments", "parts") else ()):
            raise NotReproducibleError(f"The claim's {name} should be {value!s:.200}, but something else is stated.")


def _at(claim: Claim) -> str:
    return "".join(f" at the {name.replace('_', ' ')} {value!r}" for name, value in claim.decision.items())


def _alike(found: Any, stated: Any, skipped: tuple[str, ...] = ()) -> bool:
    if isinstance(found, dict) and isinstance(stated, dict):
        # JSON turns a key into text, such as the position of a subgroup's column in an array.
        found, stated = ({str(key): value for key, value in one.items()} for one in (found, stated))
        return found.keys() == stated.keys() and all(
            _alike(found[key], stated[key], skipped) for key in found if key not in skipped
        )
    if isinstance(found, list | tuple) and isinstance(stated, list | tuple):
        return len(found) == len(stated) and all(_alike(a, b, skipped) for a, b in zip(found, stated, strict=True))
    if isinstance(found, float) and isinstance(stated, int | float):
        return math.isclose(found, stated, rel_tol=_ROUNDING, abs_tol=1e-12)
    return bool(found == stated)
