"""`--require`, the release gate of every command that certifies or verifies; and a certificate's JSON form."""

import argparse
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from riskcert.cli.flags import JSON, Purpose, flag, under
from riskcert.cli.output import note
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

_PLAINER = ("over_rows", "uncapped", "bound_on_distinct_rows", "over_time", "test")
_FIRST_CLAIM = "bound"  # as in protocol.plan, which --help should not have to import
_COUNTS = ("unanswered", "set_sizes", "reliability")


def named_number(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        if math.isfinite(value := float(number)):
            return name.strip() or _FIRST_CLAIM, value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a number, or a name with one such as recall=0.8; write 2% as 0.02"
    )


_REQUIRE = "exit with status 1 unless this is certified, such as 0.02 or recall=0.8; may be repeated"
RESULT_FLAGS = [
    *under(Purpose.GATE, flag("--require [METRIC=]LIMIT", _REQUIRE, type=named_number, action="append")),
    JSON,
]


def requirements_of(arguments: argparse.Namespace) -> dict[str, float]:
    from riskcert.protocol.catalogue import metric_name
    from riskcert.protocol.plan import Plan

    given = [(metric_name(name), limit) for name, limit in arguments.require or ()]
    if len({pair for pair in given if pair[0] != _FIRST_CLAIM}) > len({name for name, _ in given} - {_FIRST_CLAIM}):
        raise RiskcertError("--require gives one metric two limits. Keep one.")
    return dict(Plan(dict(given)).checked().requirements)


def check_requirement(requirements: Mapping[str, float], *, is_rate: bool) -> None:
    if is_rate and (limit := requirements.get(_FIRST_CLAIM, 0)) > 1:
        raise RiskcertError(
            f"--require {limit:g} would pass any error rate. It is a fraction: write {limit:g}% as {limit / 100:g}."
        )


def passes_gate(requirements: Mapping[str, float], certificate: "Certificate") -> bool:
    """Say on stderr what is not met."""
    from riskcert.protocol.plan import required_of
    from riskcert.report.phrases import doubt, population

    for name in certificate.unclaimed(requirements):
        note(f"The certificate makes no claim about {name}, which is required.")
    for claim, limit in zip(certificate.claims, required_of(certificate.claims, requirements), strict=True):
        if limit is not None and not claim.implies(limit):
            relation = "below" if claim.scale.flipped else "above"
            note(
                f"The bound {claim.bound:.6g} is {relation} the required {limit:g}, for the {claim.quantity} "
                f"{population(claim)}."
            )
        elif limit is not None and claim.doubts(limit):
            note(f"The bound on the {claim.quantity} is within {limit:g}, but {doubt(claim, limit)}. It is not met.")
    return not requirements or certificate.meets_requirements(requirements)


def certificate_json(requirements: Mapping[str, float], certificate: "Certificate") -> dict[str, Any]:
    from riskcert.protocol.plan import required_of

    if certificate.void:
        return {"void": certificate.void, "claims": []} | ({"meets_requirement": False} if requirements else {})
    layout = certificate.task.layout
    shown = ("predictor", "quantity", "loss", "method", "bound", "empirical_loss", "n", "k")
    claims = [
        {name: getattr(claim, name) for name in (*shown, "metric", "where", "side", "measured", "delta")}
        | ({"of": claim.of, "by": claim.details["column"]} if claim.of else {})
        | {name: claim.details[name] for name in _PLAINER if name in claim.details}
        | ({} if limit is None else {"required": limit, "met": claim.meets(limit)})
        for claim, limit in zip(certificate.claims, required_of(certificate.claims, requirements), strict=True)
    ]
    fields = ("assumptions", "rows", "groups", "threshold", "chosen_step", "stop_reason", "notes", "declarations")
    result = {
        **certificate.headline(),
        **{name: getattr(certificate, name) for name in (*fields, "data_digest", "recipe_digest", "predictor_digest")},
        **{name: value for claim in certificate.claims for name, value in claim.decision.items()},
        **certificate.overview,
        "labels": certificate.task.classes,
        "confusion": certificate.claims[0].details.get("confusion"),
        **{
            name: claim.details[name] for claim in certificate.claims[::-1] for name in _COUNTS if name in claim.details
        },
        **({"better_than": certificate.better_than} if "better_than" in certificate.message else {}),
        "sampling": certificate.sampling.to_json(),
        "features": [one.name for at, one in enumerate(layout.columns) if at not in layout.blank] or None,
        "scope": certificate.scope(),
        "claims": claims,
        "plan_digest": certificate.plan_digest,
    }
    return result | ({"meets_requirement": certificate.meets_requirements(requirements)} if requirements else {})
