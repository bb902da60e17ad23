"""From a plan and data to a predictor and its certificate: split, method, evidence, accountant, claims."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.data.coded import counts_of
from riskcert.data.rows import RowSource
from riskcert.data.text_columns import text_columns_of
from riskcert.errors import NotReproducibleError, RiskcertWarning
from riskcert.machine import describe_machine
from riskcert.methods import guards
from riskcert.methods.fingerprint import Fingerprint, probe_outputs
from riskcert.methods.intake import Observations
from riskcert.methods.left_out import posterior_with_copies
from riskcert.methods.method import Controls, Method, Outcome
from riskcert.methods.sample import KeptRows, Sample
from riskcert.methods.scoring import in_session
from riskcert.methods.seen_rows import SeenRows
from riskcert.protocol.catalogue import METRICS
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import SUM, Claim
from riskcert.protocol.decision import Decision
from riskcert.protocol.learner import Outputs, Predictor, Runtime
from riskcert.protocol.losses import Loss
from riskcert.protocol.plan import FIRST_CLAIM, Plan, required_of
from riskcert.protocol.remarks import Remark, as_remarks, remark

# How rows are put into batches: by tag; or in file order where they stay on disk, for the libraries' own row-by-row
# models. A table of outputs is read in long runs, since no model could see a batch.
BY_TAG, WINDOWS = "by tag", "windows"
COLUMN_ROWS = 1 << 18


@dataclass(frozen=True)
class Procedure:
    """A recipe made ready to run, the same for whoever issues a certificate and whoever verifies it."""

    method: Method
    delta: float
    seed: int
    prior_fraction: float = 0.0  # where the method goes on to choose the split, the least
    validation_fraction: float = 0.0
    grid_size: int = 1
    user_code: bool = False
    chunks: str = BY_TAG
    spare_labels: tuple[Any, ...] = ()  # classes that the data need not have, since a finished model predicts them

    def split(self, data: Observations, key: int | None = None) -> Sample:
        on_disk = isinstance(data.X, RowSource) and data.X.stays_on_disk
        return data.sample(
            self.seed, key, prior_fraction=self.prior_fraction, validation_fraction=self.validation_fraction,
            in_file_order=on_disk and self.chunks == WINDOWS,
        )  # fmt: skip

    def assumptions(self, sample: Sample) -> tuple[Remark, ...]:
        own = self.method.assumptions(sample.setup)
        return standard_assumptions(sample, self.grid_size, [*[remark("user_code")] * self.user_code], own)


def standard_assumptions(
    sample: Sample, grid_size: int, of_code: Sequence[Remark], own: Sequence[Remark | str]
) -> tuple[Remark, ...]:
    """What every certificate assumes, and then what its method does."""
    recipe = remark("recipe_fixed") if grid_size == 1 else remark("one_of_recipes", count=grid_size)
    subgroups = [remark("subgroups_fixed")] * bool(sample.task.subgroups)
    return as_remarks([*sample.sampling.assumptions(), recipe, remark("task_fixed"), *of_code, *subgroups, *own])


@dataclass(frozen=True, eq=False)
class Shipped:
    """What a fitted estimator predicts with, and what its archive is made from."""

    runtime: Runtime
    predictor: Predictor
    decision: Decision
    loss: Loss
    kept: KeptRows
    fingerprint: Fingerprint
    seen: SeenRows | None = None
    reveals: tuple[str, ...] = ()  # what its archive said that it gives away of rows which are no longer at hand

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.decision.limits

    @classmethod
    def of(
        cls, method: Method, predictor: Predictor, claims: Sequence[Claim], kept: KeptRows, fingerprint: Fingerprint
    ) -> "Shipped":
        chosen: dict[str, Any] = {name: value for claim in claims for name, value in claim.decision.items()}
        decision = replace(method.decision(kept.setup), **chosen)
        return cls(method.runtime, predictor, decision, method.headline_loss(kept.setup), kept, fingerprint)


def settled(method: Method, raw: Sample) -> tuple[Sample, Sample]:
    """The final split, as the rows came and as the runtime prepares them."""
    prepared = raw.prepared(method.runtime)
    guards.check_prepares_row_by_row(method.runtime, raw, prepared)
    sample = method.settle(prepared) if raw.sampling.since is None else prepared  # the times alone fix that split
    return (sample if prepared is raw else sample.with_features(raw.X)), sample


def issue(
    plan: Plan,
    procedure: Procedure,
    data: Observations,
    controls: Controls,
    notes: Sequence[Remark | str],
    versions: Mapping[str, str],
) -> tuple[Certificate, Shipped]:
    method, runtime = procedure.method, procedure.method.runtime
    environment = runtime.environment()
    controls = replace(controls, chunk_map=in_session(controls.chunk_map, runtime, environment))
    with runtime.session(environment):
        raw, sample = settled(method, procedure.split(data))
        outcome = method.fit(sample, controls)
        outcome = replace(outcome, claims=posterior_with_copies(outcome.claims, sample, outcome.predictor))
        fallback_note = _check_fallback(outcome)
        kept = raw.keep(outcome.units)
        fingerprint = Fingerprint.of(outcome.predictor, runtime, kept)
        _check_restores(runtime, kept, outcome, fingerprint)
    shipped = Shipped.of(method, outcome.predictor, outcome.claims, kept, fingerprint)
    shipped = replace(shipped, seen=SeenRows.of(data.X, copied=data.copies is not None))
    texts = text_columns_of(data.X, data.task.layout, (plan.reading or {}).get("missing") or ())
    certificate = certificate_of(
        plan, data, sample, procedure.delta, outcome.claims, procedure.assumptions(sample), shipped.loss,
        notes=(*notes, *outcome.notes, *fallback_note, *range_note(data.y, shipped.decision.limits)),
        predictor_digest=fingerprint.digest_with(model_of(plan.recipe), sample.rules), versions=versions,
    )  # fmt: skip
    run = {name: getattr(outcome, name) for name in ("message", "history", "chosen_step", "stop_reason")}
    run["task"] = replace(data.task, text_columns=texts)
    return replace(certificate, picks=tuple(kept.picked.positions.tolist()), environment=environment, **run), shipped


def certificate_of(
    plan: Plan,
    data: Observations,
    sample: Sample,
    delta: float,
    claims: Sequence[Claim],
    assumptions: tuple[Remark, ...],
    loss: Loss | None,
    *,
    notes: Sequence[Remark | str],
    predictor_digest: str,
    versions: Mapping[str, str],
) -> Certificate:
    """The certificate of a predictor with no picks. `loss` is that of the baseline, if there is one to show."""
    required_of(claims, plan.requirements)  # only the claims tell whether a limit on a gap makes sense
    if FIRST_CLAIM in plan.requirements and claims[0].metric in METRICS:  # and what the first claim is about
        Plan({claims[0].metric: plan.requirements[FIRST_CLAIM]}).checked()
    return Certificate(
        delta=delta,
        claims=tuple(claims),
        assumption_codes=(*assumptions, *data.assumptions),
        recipe=plan.recipe,
        task=data.task,
        rows=len(data.y),
        groups=None if data.groups is None else sample.units,
        data_digest=data.digest,
        picks=(),
        message={},
        predictor_digest=predictor_digest,
        history=(),
        chosen_step=None,
        stop_reason=None,
        note_codes=as_remarks([*data.notes, *notes]),
        environment={},
        versions=versions,
        reading=plan.reading and (plan.reading if data.task.is_classification else _without_spellings(plan.reading)),
        rules=sample.rules,
        sampling=sample.sampling,
        requirements=plan.requirements,
        declarations=plan.declarations,
        lodged=plan.lodged,
        side_digest=data.side_digest,
        overview={} if claims[0].method == SUM else overview(sample, loss),
        machine=describe_machine(),
    )


def _without_spellings(reading: Mapping[str, Any]) -> dict[str, Any]:
    """The reader notes how each label was typed. For a real target such as "$52,000", that would list the targets."""
    return {name: value for name, value in reading.items() if name != "spelling"}


def model_of(recipe: Mapping[str, Any]) -> Any:
    return recipe.get("parameters", {}).get("estimator")


def overview(sample: Sample, loss: Loss | None) -> dict[str, Any]:
    """Figures for the reader: the rows of each class, and the loss of predicting the commonest one, or the mean."""
    y, found = sample.y, dict[str, Any]({"left_out": sample.left_out} if sample.left_out else {})
    if loss is None:
        return found
    found["prior_rows"] = len(sample.setup.prior)
    if sample.groups is not None and sample.rules.checks_sample:
        found["prior_groups"] = len(np.unique(sample.setup.prior.tags))
    if sample.sampling.is_weighted:  # the rows as they stand say nothing of how a constant would do in the population
        return {**found, "baseline": None}
    if sample.task.classes is not None:
        counts = counts_of(y, len(sample.task.classes))
        return {**found, "class_counts": counts.tolist(), "baseline": float(1 - counts.max() / len(y))}
    with np.errstate(all="ignore"):
        mean = float(np.mean(loss.function(Outputs(np.full(len(y), y.mean())), y)))
    return {**found, "baseline": (mean**0.5 if loss.scale.root else mean) if np.isfinite(mean) else None}


def _check_restores(runtime: Runtime, kept: KeptRows, outcome: Outcome, fingerprint: Fingerprint) -> None:
    if fingerprint.weights:
        restored = runtime.restore(kept.setup, kept.picked, outcome.message, fingerprint.weights)
        if not replace(fingerprint, outputs=probe_outputs(restored, runtime, kept, True)).matches(fingerprint):
            raise NotReproducibleError(
                "The model's weights alone do not give its predictions, so a saved copy would not be the certified "
                "predictor. Keep all that a module learns in its parameters and registered buffers."
            )


def _check_fallback(outcome: Outcome) -> tuple[Remark, ...]:
    predictor = outcome.predictor
    if predictor.fallback is None:
        return ()
    note = remark("constant_stands_in", reason=predictor.fallback.partition(":")[0])  # an error may quote a cell
    if predictor.failure is not None:
        # Unless the user cut the run short, it has had all the rows that it will get. No row mends a wrong type.
        cut_short = outcome.stop_reason in ("max_steps", "max_time", "interrupted") and len(outcome.units)
        if not cut_short or isinstance(predictor.failure.__cause__, TypeError):
            raise predictor.failure
        warnings.warn(f"A constant stands in for the model, because {predictor.fallback}", RiskcertWarning, 4)
    return (note,)


def range_note(y: np.ndarray, limits: tuple[float, float] | None) -> tuple[Remark, ...]:
    outside = 0 if limits is None else np.count_nonzero((y < limits[0]) | (y > limits[1]))
    if outside > len(y) / 20:
        message = (
            f"{outside:,} of the {len(y):,} targets lie outside the target range. Declare a range that holds them."
        )
        warnings.warn(message, RiskcertWarning, stacklevel=4)
    return (remark("outside_range", outside=f"{outside:,}", rows=f"{len(y):,}"),) * bool(outside)
