"""From a plan and data to a predictor and its certificate: split, method, evidence, accountant, claims."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.data.observations import Observations
from riskcert.errors import NotReproducibleError, RiskcertWarning
from riskcert.protocol import guards
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import SUM, Claim
from riskcert.protocol.decision import Decision
from riskcert.protocol.fingerprint import Fingerprint, probe_outputs
from riskcert.protocol.learner import Outputs, Predictor, Runtime
from riskcert.protocol.losses import Loss
from riskcert.protocol.machine import describe_machine
from riskcert.protocol.method import Controls, Method, Outcome
from riskcert.protocol.plan import Plan, Procedure
from riskcert.protocol.sample import KeptRows, Sample
from riskcert.protocol.scoring import in_session


@dataclass(frozen=True, eq=False)
class Shipped:
    """What a fitted estimator predicts with, and what its archive is made from."""

    runtime: Runtime
    predictor: Predictor
    decision: Decision
    loss: Loss
    kept: KeptRows
    fingerprint: Fingerprint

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
    sample = method.settle(prepared)
    return (sample if prepared is raw else sample.with_features(raw.X)), sample


def issue(
    plan: Plan,
    procedure: Procedure,
    data: Observations,
    controls: Controls,
    notes: Sequence[str],
    versions: Mapping[str, str],
) -> tuple[Certificate, Shipped]:
    method, runtime = procedure.method, procedure.method.runtime
    environment = runtime.environment()
    controls = replace(controls, chunk_map=in_session(controls.chunk_map, runtime, environment))
    with runtime.session(environment):
        raw, sample = settled(method, procedure.split(data))
        outcome = method.fit(sample, controls)
        fallback_note = _check_fallback(outcome)
        kept = raw.keep(outcome.units)
        fingerprint = Fingerprint.of(outcome.predictor, runtime, kept)
        _check_restores(runtime, kept, outcome, fingerprint)
    shipped = Shipped.of(method, outcome.predictor, outcome.claims, kept, fingerprint)
    certificate = Certificate(
        delta=procedure.delta,
        claims=outcome.claims,
        assumptions=procedure.assumptions(sample),
        recipe=plan.recipe,
        task=data.task,
        rows=len(data.y),
        groups=None if data.groups is None else sample.units,
        data_digest=data.digest,
        picks=tuple(kept.picked.positions.tolist()),
        message=outcome.message,
        predictor_digest=fingerprint.digest_with(model_of(plan.recipe), sample.version),
        history=outcome.history,
        chosen_step=outcome.chosen_step,
        stop_reason=outcome.stop_reason,
        notes=(*notes, *outcome.notes, *fallback_note, *_range_note(data.y, shipped.decision.limits)),
        environment=environment,
        versions=versions,
        reading=plan.reading,
        protocol_version=sample.version,
        requirements=plan.requirements,
        declarations=plan.declarations,
        lodged=plan.lodged,
        side_digest=data.side_digest,
        overview={} if outcome.claims[0].method == SUM else overview(sample, shipped.loss),  # its targets are no labels
        machine=describe_machine(),
    )
    return certificate, shipped


def model_of(recipe: Mapping[str, Any]) -> Any:
    return recipe.get("parameters", {}).get("estimator")


def overview(sample: Sample, loss: Loss) -> dict[str, Any]:
    """Figures for the reader: the rows of each class, and the loss of predicting the commonest one, or the mean."""
    y, found = sample.y, {"prior_rows": len(sample.setup.prior)}
    if sample.task.classes is not None:
        counts = np.bincount(y, minlength=len(sample.task.classes))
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


def _check_fallback(outcome: Outcome) -> tuple[str, ...]:
    predictor = outcome.predictor
    if predictor.fallback is None:
        return ()
    note = f"The certified predictor is a constant that stands in for the model, because {predictor.fallback}"
    if predictor.failure is not None:
        # Unless the user cut the run short, it has had all the rows that it will get. No row mends a wrong type.
        cut_short = outcome.stop_reason in ("max_steps", "max_time", "interrupted") and len(outcome.units)
        if not cut_short or isinstance(predictor.failure.__cause__, TypeError):
            raise predictor.failure
        warnings.warn(note, RiskcertWarning, stacklevel=4)
    return (note,)


def _range_note(y: np.ndarray, limits: tuple[float, float] | None) -> tuple[str, ...]:
    outside = 0 if limits is None else np.count_nonzero((y < limits[0]) | (y > limits[1]))
    if not outside:
        return ()
    note = f"{outside:,} of the {len(y):,} targets lie outside the target range, so the unclipped loss may be larger."
    if outside > len(y) / 20:
        warnings.warn(f"{note} Declare a range that holds them.", RiskcertWarning, stacklevel=4)
    return (note,)
