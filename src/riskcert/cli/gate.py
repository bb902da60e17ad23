"""`--require`, the release gate of fit, sweep and verify; and the JSON form of a certificate that they print."""

import argparse
import math
from typing import TYPE_CHECKING, Any

from riskcert.cli.output import note
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate


def add_result_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--require", metavar="BOUND", type=_limit, help="exit with status 1 if the bound is above this, such as 0.02")
    add("--json", action="store_true", help="print one JSON object")


def _limit(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number; write 2% as 0.02")


def meets_requirement(arguments: argparse.Namespace, certificate: "Certificate") -> bool:
    if arguments.require is None or certificate.bound <= arguments.require:
        return True
    note(f"The bound {certificate.bound:.6g} is above the required {arguments.require:g}.")
    return False


def check_requirement(arguments: argparse.Namespace, *, is_rate: bool) -> None:
    if is_rate and arguments.require is not None and arguments.require > 1:
        raise RiskcertError(
            f"--require {arguments.require:g} would pass any error rate. It is a fraction: write "
            f"{arguments.require:g}% as {arguments.require / 100:g}."
        )


def certificate_json(arguments: argparse.Namespace, certificate: "Certificate") -> dict[str, Any]:
    shown = ("predictor", "quantity", "loss", "method", "bound", "empirical_loss", "n", "k")
    result = {
        **certificate.headline(),
        "assumptions": certificate.assumptions,
        "scope": certificate.scope(),
        "rows": certificate.rows,
        "groups": certificate.groups,
        "claims": [{name: getattr(claim, name) for name in shown} for claim in certificate.claims],
        "chosen_step": certificate.chosen_step,
        "stop_reason": certificate.stop_reason,
        "notes": certificate.notes,
        "data_digest": certificate.data_digest,
        "recipe_digest": certificate.recipe_digest,
    }
    if arguments.require is not None:
        result["meets_requirement"] = certificate.bound <= arguments.require
    return result
