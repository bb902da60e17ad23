"""Certifies and verifies a table of outputs that something else has filled: a finished model, predictions or values.

    data = observe(task, X, y, by=..., **sampling)      # X is whatever the data's digest should cover
    request = TableRequest(goal, delta, grid_size, seed, assumptions)
    request.criteria(data)                              # refuses a bad request before any model is called
    certificate = certify_table(plan, request, data, outputs, ...)
    levels, claims = verify_table(certificate, request, lambda: data_again, lambda data: outputs_again)

`outputs` has a row for each row of the data, in the data's order. No model is called here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from riskcert.data.passes import with_progress
from riskcert.data.results import Outputs, Results
from riskcert.errors import CodeNeededError, MissingExtraError, RiskcertError, RoundingError, malformed
from riskcert.methods.intake import Observations
from riskcert.methods.issuing import COLUMN_ROWS, certificate_of, overview, range_note, standard_assumptions
from riskcert.methods.left_out import stated_claims
from riskcert.methods.sample import Chunk, Sample
from riskcert.methods.scoring import needs_probabilities
from riskcert.methods.verifier import check_same_data
from riskcert.protocol import checking, claiming
from riskcert.protocol.budget import Budget
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.checking import Level
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import HoldOut
from riskcert.protocol.goal import Criteria, Goal
from riskcert.protocol.losses import Loss
from riskcert.protocol.parameters import check_between, check_whole
from riskcert.protocol.plan import Plan
from riskcert.protocol.remarks import Remark
from riskcert.protocol.targets import ScoreKind
from riskcert.protocol.values import ValueGoal


@dataclass(frozen=True)
class TableRequest:
    """What is asked of a table. It follows from the recipe alone, so the verifier can make it again."""

    goal: Goal
    delta: float = 0.01
    grid_size: int = 1
    seed: int = 0
    assumptions: Sequence[Remark | str] = ()  # about whatever filled the table
    scores: ScoreKind = field(default_factory=ScoreKind)

    def __post_init__(self) -> None:
        check_between("delta", self.delta, 0, 1, with_low=False)
        check_whole("grid_size", self.grid_size, 1)
        check_whole("random_state", self.seed, 0)

    def sample(self, data: Observations) -> Sample:
        # The outputs are only read here, so no model can learn anything from the order of a chunk.
        return data.sample(int(self.seed), in_file_order=True, chunk_rows=COLUMN_ROWS)

    def criteria(self, data: Observations) -> Criteria:
        sample = self.sample(data)
        criteria = self.goal.criteria(sample.setup, Budget.of(float(self.delta)).one_of(int(self.grid_size)))
        sample.holdout_accountant().check(criteria.metrics, with_picks=False)
        return criteria

    def claims(self, data: Observations, outputs: Outputs) -> tuple[Claim, ...]:
        sample, criteria = self.sample(data), self.criteria(data)
        accountant, whole = sample.holdout_accountant(), criteria.needs_table
        needs_probabilities(criteria.metrics, available=self.scores.probabilistic and outputs.scores is not None)
        if criteria.needs_scores and outputs.scores is None:
            raise RiskcertError("A threshold, abstention, sets and the AUC need scores. Give scores, or use --scores.")
        sample = sample.with_features(np.empty((len(data.y), 0)))

        def outputs_of(chunk: Chunk) -> Outputs:
            return criteria.decision.applied(outputs.take(chunk.positions))

        def claimed(asked: Criteria) -> tuple[Claim, ...]:
            chunks = with_progress(sample.chunks(), sample.chunk_count(1), "Counting")
            tables = (chunk.results(outputs_of(chunk), tagged=whole) for chunk in chunks if len(chunk.y))
            if whole:
                table = Results.joined(list(tables))
                return claiming.claims_from_table(asked, accountant, HoldOut(), table, self.scores)
            tallier = claiming.Tallier.of(asked, sample.sampling)
            return claiming.claims_from_tallies(asked, accountant, HoldOut(), tallier.total(map(tallier, tables)))

        return stated_claims(claimed, criteria, sample, outputs_of)

    def all_assumptions(self, data: Observations) -> tuple[Remark, ...]:
        own = [*self.criteria(data).assumptions, *self.assumptions]
        return standard_assumptions(self.sample(data), int(self.grid_size), (), own)

    def baseline_loss(self, data: Observations) -> Loss | None:
        return None if isinstance(self.goal, ValueGoal) else self.criteria(data).steering.loss


def certify_table(
    plan: Plan,
    request: TableRequest,
    data: Observations,
    outputs: Outputs,
    *,
    predictor_digest: str,
    versions: Mapping[str, str],
    notes: Sequence[Remark | str] = (),
) -> Certificate:
    """`plan.recipe` must hold all that `request` is made from."""
    criteria = request.criteria(data)
    notes = (*notes, *range_note(data.y, criteria.decision.limits))
    if any(metric.name == "gap" or metric.judged for metric in criteria.metrics):  # these pair rows by a shuffle
        data = data.with_safe_key()
    return certificate_of(
        plan, data, request.sample(data), float(request.delta), request.claims(data, outputs),
        request.all_assumptions(data), request.baseline_loss(data), notes=notes, predictor_digest=predictor_digest,
        versions=versions,
    )  # fmt: skip


def verify_table(
    certificate: Certificate,
    request: TableRequest,
    data: Callable[[], Observations],
    outputs: Callable[[Observations], Outputs],
) -> tuple[dict[str, Level], tuple[Claim, ...]]:
    """The levels "data", "loss" and "arithmetic", and the claims as found here. A callback's error fails its level."""
    found: list[Claim] = []
    observed: list[Observations] = []

    def check_data() -> str:
        if certificate.picks:
            raise RiskcertError("A hold-out has no picks, but the certificate lists some. Get the original.")
        observed.append(data())
        return check_same_data(certificate, observed[0])

    def check_loss() -> str:
        rows = observed[0]
        found.extend(request.claims(rows, outputs(rows)))
        figures = overview(request.sample(rows), request.baseline_loss(rows))
        return checking.check_claims(certificate, found, float(request.delta), request.all_assumptions(rows), figures)

    levels = {"data": checked_level("data", check_data)}
    unchecked = Level("loss", checking.NOT_CHECKED, "It needs the right data.")
    levels["loss"] = checked_level("loss", check_loss) if levels["data"].ok else unchecked
    levels["arithmetic"] = checked_level("arithmetic", lambda: checking.check_arithmetic(certificate))
    return levels, tuple(found)


def checked_level(name: str, check: Callable[[], str]) -> Level:
    try:
        with malformed("recipe"):
            return Level(name, checking.PASSED, check())
    except (MissingExtraError, CodeNeededError):
        raise
    except RiskcertError as error:
        return Level(name, checking.NOT_REPRODUCED if isinstance(error, RoundingError) else checking.FAILED, str(error))
