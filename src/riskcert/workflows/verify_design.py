"""Verifies a design or a region. It makes the whole run again, and takes nothing from the certificate on trust."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from riskcert.errors import NotReproducibleError
from riskcert.estimators import designs
from riskcert.methods.method import Controls
from riskcert.methods.pick_to_learn.designs import Solution, Solver
from riskcert.protocol import checking
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.checking import Level
from riskcert.protocol.claim import Claim
from riskcert.workflows.table import checked_level


def design_levels(
    certificate: Certificate, examples: Callable[[], Any], code: Mapping[str, Any]
) -> tuple[tuple[Level, ...], tuple[Claim, ...]]:
    """The levels after "archive", and the claim as found here."""
    designs.check_code(certificate.recipe, code)
    solvers: list[Solver] = []
    found: list[Solution] = []

    def check_data() -> str:
        solvers.append(designs.solver_for(certificate, examples(), code))
        return f"The {certificate.rows:,} examples match the digest."

    def check_picks() -> str:
        cut_short = certificate.chosen_step if certificate.stop_reason == "interrupted" else None
        found.append(solvers[0].solve(Controls(), cut_short))
        if tuple(found[0].picks.tolist()) != certificate.picks:
            raise NotReproducibleError(
                "With these functions, the loop picks other examples than the certificate lists."
            )
        return f"The loop makes the same {len(certificate.picks):,} picks in the same order."

    def check_predictor() -> str:
        designs.check_same_model(certificate, found[0].values)
        return "Fitted on the prior examples and the picks, the model gives the certified values."

    def check_loss() -> str:
        claim, stated = found[0].claim, certificate.claims[0].decision.get("level")
        # Another machine rounds a region's level otherwise. Any level that leaves out no more examples is as good.
        if stated is not None and abs(stated - found[0].level) <= found[0].room / 2:
            claim = replace(claim, decision={"level": stated})
        assumptions = designs.assumptions_of(certificate.recipe, certificate.message["key"])
        overview = {"prior_rows": len(solvers[0].sample.setup.prior)}
        return checking.check_claims(
            certificate, [claim], certificate.recipe["parameters"]["delta"], assumptions, overview
        )

    levels: list[Level] = []
    checks = {"data": check_data, "picks": check_picks, "predictor": check_predictor, "loss": check_loss}
    for name, check in checks.items():
        unchecked = Level(name, checking.NOT_CHECKED, "It needs the levels above.")
        levels.append(checked_level(name, check) if all(level.ok for level in levels) else unchecked)
    arithmetic = checked_level("arithmetic", lambda: checking.check_arithmetic(certificate))
    return (*levels, arithmetic), tuple(one.claim for one in found)
