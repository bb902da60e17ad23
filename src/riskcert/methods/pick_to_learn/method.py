"""Pick-to-Learn (Paccagnan, Campi and Garatti 2023; Bazinet, Zantedeschi and Germain 2024) as a certifying method."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.methods import guards
from riskcert.methods.fixed import GoalMethod
from riskcert.methods.holdout import Holdout, check_start
from riskcert.methods.method import Controls, Outcome, Step
from riskcert.methods.pick_to_learn.loop import PickLoop, PickRules, Stage, checkpoints, replay
from riskcert.methods.pick_to_learn.run import Checkpoint, PickRun, StopRules
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import ChunkMap, Scorer, refit, tally_unpicked
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget, sum_up
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import Compressed, Evidence, HoldOut, StablePicks
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Learner, Predictor, Setup
from riskcert.protocol.remarks import Remark, remark

_LN_2 = math.nextafter(math.log(2), 1.0)


@dataclass(frozen=True)
class RunMessage:
    batches: list[int]  # units added by each step
    replayed: bool  # the picks are claimed to follow from the loop, rather than paid for
    at_end: bool

    @classmethod
    def read(cls, message: Mapping[str, Any], k: int) -> "RunMessage":
        batches, flags = message.get("batches"), (message.get("replayed"), message.get("at_end"))
        sizes_valid = isinstance(batches, list) and all(type(size) is int and size > 0 for size in batches)
        if not (sizes_valid and batches is not None and sum(batches) == k and all(type(f) is bool for f in flags)):
            raise RiskcertError("The record of the run does not match the list of picks.")
        return cls(batches, bool(flags[0]), bool(flags[1]))


@dataclass
class PickToLearn(GoalMethod):
    runtime: Learner
    goal: Goal
    budget: Budget
    rules: PickRules
    stops: StopRules
    shares: Mapping[str, float]
    bound: str = "auto"
    split: Callable[[Sample], Sample] | None = None  # the rule that takes more prior rows, if there is one

    def settle(self, sample: Sample) -> Sample:
        return sample if self.split is None else self.split(sample)

    def _holdout(self, sample: Sample) -> Holdout | None:
        """The plain hold-out, with all of δ, where it is settled beforehand that there will be no picks."""
        alone = self.rules.max_steps == 0 and set(self.shares) == {"holdout"} and self.bound in ("auto", "stable")
        planned = sample.rules.adaptive_split and (alone or not sample.forecast.picks_pay)
        return Holdout(self.runtime, self.goal, self.budget) if planned else None

    def accountant(self, sample: Sample) -> Accountant:
        return sample.accountant(self.shares, self.bound)

    def evidence(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Evidence:
        return self._evidence(sample.n, RunMessage.read(message, len(units)))

    def _evidence(self, n: int, message: RunMessage) -> Evidence:
        k, nats = sum(message.batches), 0.0
        if not k and self.shares.get("holdout") and self.bound in ("auto", "stable"):
            return HoldOut()
        if self.runtime.order_dependent and k:
            # Half the message prior is for "the loop on the picks gives their order", half for spelling it out:
            # one of k! orders and, with batches, one of 2^(k-1) ways to cut it.
            nats = _LN_2
            if not message.replayed:
                cuts = (k - 1) * _LN_2 if self._batched() else 0.0
                nats = sum_up(_LN_2, math.lgamma(k + 1) * (1 + 1e-12), cuts)
        if not message.replayed:
            return Compressed(k, nats)
        sizes = checkpoints(n)
        listed = bool(k) and any(k - message.batches[-1] < size <= k for size in sizes)
        return StablePicks(k, nats, len(message.batches), message.at_end, len(sizes) * listed)

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        if (holdout := self._holdout(sample)) is not None:
            return _as_step_zero(holdout.fit(sample, controls), sample, controls)
        accountant, criteria = self.accountant(sample), self.criteria(sample.setup)
        accountant.check(criteria.metrics, with_picks=self.rules.max_steps != 0)
        loop = self._loop(sample, controls.chunk_map)

        def if_replayed(stage: Stage, at_end: bool) -> Evidence:
            return self._evidence(sample.n, RunMessage(list(stage.batches), True, at_end))

        run = PickRun(loop, accountant, if_replayed, self.stops, controls)
        reason = run.run()
        chosen = run.best if self.stops.select == "tightest" and run.best else run.last
        if chosen.stage.predictor.fallback and len(sample.task.classes or ()) == 1:
            raise RiskcertError(
                "All the rows are of one class, so a constant is never wrong and the model was never fitted. To learn "
                "what ordinary rows look like, as an anomaly detector does, use riskcert.pick_region."
            )
        self._check_promises(loop, chosen)

        notes: tuple[Remark, ...] = ()
        replayed = self.runtime.order_dependent or any(map(accountant.uses_stability, criteria.metrics))
        if replayed and not self._picks_alone_agree(loop, chosen, run.cache):
            replayed = False
            notes = (remark("picks_not_replayed"),)
        outcome, start = self._certify(run, chosen, replayed), run.first
        rival = start.record.bound if self.stops.select == "tightest" and not start.stage.predictor.fallback else None
        reached = next(step.bound for step in outcome.history if step.step == outcome.chosen_step)
        if chosen is not start and rival is not None and reached is not None and rival < reached:
            self._check_promises(loop, start)
            outcome = self._certify(run, start, True)
        return replace(outcome, stop_reason=reason, notes=notes)

    def _loop(self, sample: Sample, chunk_map: ChunkMap = map) -> PickLoop:
        criteria = self.criteria(sample.setup)
        return PickLoop(self.runtime, sample, self.rules, criteria, self.runtime.start(sample.setup), chunk_map)

    def _check_promises(self, loop: PickLoop, chosen: Checkpoint) -> None:
        predictor = chosen.stage.predictor
        if chosen.parent is None:
            check_start(self.runtime, predictor, loop.sample)
        elif not self.runtime.deterministic:
            again = loop.advance(chosen.parent, chosen.stage.units[len(chosen.parent.units) :]).predictor
            guards.check_same_refit(predictor, again, loop.sample.probe(guards.PROBE_ROWS).X)
        guards.check_row_by_row(predictor, loop.criteria, loop.sample)

    def _picks_alone_agree(self, loop: PickLoop, chosen: Checkpoint, cache: dict[int, Predictor]) -> bool:
        stage = chosen.stage
        known = {**cache, stage.step: stage.predictor}
        return replay([loop.on_picks_alone(stage.units)], stage.units, stage.batches, known).step == stage.step

    def _certify(self, run: PickRun, chosen: Checkpoint, replayed: bool) -> Outcome:
        loop, stage, tally = run.loop, chosen.stage, chosen.tally
        sample, criteria, blocks = loop.sample, loop.criteria, self.rules.blocks
        if tally is None or not self.runtime.exact_memo:
            scorer = Scorer.of(sample, stage.predictor, criteria.decision, [criteria.steering], stage.units)
            (tally,) = tally_unpicked(sample, scorer, blocks, loop.chunk_map)
        message = RunMessage(list(stage.batches), replayed, replayed and chosen.end is not None)
        evidence = self._evidence(sample.n, message)
        history = {record.step: record for record in run.history}
        history[stage.step] = run.bounded(chosen.record, tally, evidence)
        # A scan skips chunks that are all picks, and the uncapped mean of a loss must count those too.
        reusable = len(criteria.metrics) == 1 and criteria.metrics[0].steers and not criteria.steering.loss.has_cap
        known = (tally,) if reusable else None
        claims = self.claims(
            sample, stage.predictor, stage.units, evidence, blocks=blocks, chunk_map=loop.chunk_map, tallies=known
        )
        return Outcome(stage.predictor, stage.units, asdict(message), claims, tuple(history.values()), stage.step)

    def _batched(self) -> bool:
        return self.rules.batch_size > 1 or self.rules.batch_growth > 0

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        # The rows of a group are adjacent and share a tag.
        unit_ends = np.flatnonzero(np.append(picked.tags[1:] != picked.tags[:-1], True))[: len(picked)] + 1
        batches = RunMessage.read(message, len(unit_ends)).batches
        if not self._batched() and any(size > 1 for size in batches):
            raise RiskcertError("The record of the run has batches, but the recipe picks one row at a time.")
        predictor = self.runtime.start(setup)
        if not self.runtime.order_dependent:
            return refit(self.runtime, setup, predictor, picked)
        seen = 0
        for end in unit_ends[np.cumsum(batches, dtype=np.int64) - 1].tolist():
            predictor = self.runtime.update(setup, predictor, picked.take(np.arange(end)), end - seen)
            seen = end
        return predictor

    def replay(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Predictor | None:
        claimed = RunMessage.read(message, len(units))
        if not claimed.replayed or self._holdout(sample) is not None:
            return None
        loop = self._loop(sample)
        stage = replay([loop, loop.on_picks_alone(units)], units, tuple(claimed.batches), {})
        if stage.step < len(claimed.batches):
            raise NotReproducibleError(
                f"At step {stage.step + 1} the loop picks other rows than the certificate lists."
            )
        if claimed.at_end and len(loop.scan(stage).batch):
            raise NotReproducibleError(f"The certificate says that the run ends at step {stage.step}, but it goes on.")
        return stage.predictor

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        if (holdout := self._holdout(sample)) is not None:
            return holdout.measure(sample, predictor, units, message)
        guards.check_row_by_row(predictor, self.criteria(sample.setup), sample)
        return self.claims(sample, predictor, units, self.evidence(sample, units, message), blocks=self.rules.blocks)


def _as_step_zero(outcome: Outcome, sample: Sample, controls: Controls) -> Outcome:
    claim = outcome.claims[0]
    errors = claim.arguments.get("errors") if claim.metric in ("error", "tolerance") else None
    step = Step(0, 0, claim.measured, errors, claim.bound, claim.method, sample.n)
    controls.progress(step)
    reason = "max_steps" if sample.forecast.picks_pay else "no_picks"
    message = asdict(RunMessage([], False, False))
    return replace(outcome, message=message, history=(step,), chosen_step=0, stop_reason=reason)
