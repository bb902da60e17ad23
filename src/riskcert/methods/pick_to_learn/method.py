"""Pick-to-Learn (Paccagnan, Campi and Garatti 2023; Bazinet, Zantedeschi and Germain 2024) as a certifying method."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.methods.pick_to_learn.loop import PickLoop, PickRules, replay
from riskcert.methods.pick_to_learn.run import Checkpoint, PickRun, StopRules
from riskcert.protocol import guards
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Learner, Predictor, Setup, refit
from riskcert.protocol.method import Controls, GoalMethod, Outcome
from riskcert.protocol.pricing import Evidence, Pricing, sum_up
from riskcert.protocol.sample import Sample
from riskcert.protocol.scan import ChunkMap, tally_unpicked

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

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        pricing = Pricing(sample, self.shares, self.bound)
        loop = self._loop(sample, controls.chunk_map)
        run = PickRun(loop, pricing, self.stops, controls)
        reason = run.run()
        chosen = run.best if self.stops.select == "tightest" and run.best else run.last
        self._check_promises(loop, chosen)

        notes: tuple[str, ...] = ()
        replayed = self._needs_replay(loop, pricing)
        if replayed and not self._picks_alone_agree(loop, chosen, run.shelf):
            replayed = False
            notes = (
                "The loop on the picked rows alone ranked them differently, as rounding can cause. The p2l bound is "
                "withheld, and where the learner depends on the order of the picks, the bound pays for it.",
            )
        outcome = self._certify(run, chosen, replayed)
        start = run.first
        rival = start.record.bound if self.stops.select == "tightest" and not start.stage.predictor.fallback else None
        if chosen is not start and rival is not None and rival < outcome.claims[0].bound:
            self._check_promises(loop, start)
            outcome = self._certify(run, start, True)
        return replace(outcome, stop_reason=reason, notes=notes)

    def _loop(self, sample: Sample, chunk_map: ChunkMap = map) -> PickLoop:
        criteria = self.criteria(sample.setup)
        return PickLoop(self.runtime, sample, self.rules, criteria, self.runtime.start(sample.setup), chunk_map)

    def _needs_replay(self, loop: PickLoop, pricing: Pricing) -> bool:
        return self.runtime.order_dependent or any(map(pricing.may_use_p2l, loop.criteria.quantities))

    def _check_promises(self, loop: PickLoop, chosen: Checkpoint) -> None:
        probe, predictor = guards.probe_rows(loop.sample), chosen.stage.predictor
        if self.runtime.deterministic:
            again = predictor
        elif chosen.parent is not None:
            again = loop.advance(chosen.parent, chosen.stage.units[len(chosen.parent.units) :]).predictor
        else:
            # Stored weights need no refit to load, so pretraining is not done twice.
            again = predictor if predictor.arrays() else self.runtime.start(loop.sample.setup)
        guards.check_same_refit(predictor, again, probe.X)
        guards.check_row_by_row(predictor, loop.criteria, probe)

    def _picks_alone_agree(self, loop: PickLoop, chosen: Checkpoint, shelf: dict[int, Predictor]) -> bool:
        stage = chosen.stage
        known = {**shelf, stage.step: stage.predictor}
        return replay([loop.on_picks_alone(stage.units)], stage.units, stage.batches, known).step == stage.step

    def _certify(self, run: PickRun, chosen: Checkpoint, replayed: bool) -> Outcome:
        loop, stage, tallies = run.loop, chosen.stage, chosen.tallies
        if tallies is None or not self.runtime.exact_memo:
            tallies = tally_unpicked(
                loop.sample, stage.predictor, loop.criteria, stage.units, self.rules.blocks, loop.chunk_map
            )
        message = RunMessage(list(stage.batches), replayed, replayed and chosen.end is not None)
        evidence = self._evidence(message)
        history = {record.step: record for record in run.history}
        history[stage.step] = run.priced(chosen.record, tallies[0], evidence)
        claims = run.pricing.claims(loop.criteria.quantities, tallies, evidence)
        return Outcome(stage.predictor, stage.units, asdict(message), claims, tuple(history.values()), stage.step)

    def _evidence(self, message: RunMessage) -> Evidence:
        k, nats = sum(message.batches), 0.0
        if self.runtime.order_dependent and k:
            # Half the message prior is for "the loop on the picks gives their order", half for spelling it out:
            # one of k! orders and, with batches, one of 2^(k-1) ways to cut it.
            nats = _LN_2
            if not message.replayed:
                cuts = (k - 1) * _LN_2 if self._batched() else 0.0
                nats = sum_up(_LN_2, math.lgamma(k + 1) * (1 + 1e-12), cuts)
        return Evidence(k, nats, len(message.batches), message.replayed, message.at_end)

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
        if not claimed.replayed:
            return None
        loop = self._loop(sample)
        stage = replay([loop, loop.on_picks_alone(units)], units, tuple(claimed.batches), {})
        if stage.step < len(claimed.batches):
            raise NotReproducibleError(
                f"At step {stage.step + 1} the loop picks other rows than the certificate lists."
            )
        if claimed.at_end and len(loop.look(stage).batch):
            raise NotReproducibleError(f"The certificate says that the run ends at step {stage.step}, but it goes on.")
        return stage.predictor

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        criteria = self.criteria(sample.setup)
        guards.check_row_by_row(predictor, criteria, guards.probe_rows(sample))
        tallies = tally_unpicked(sample, predictor, criteria, units, self.rules.blocks)
        evidence = self._evidence(RunMessage.read(message, len(units)))
        return Pricing(sample, self.shares, self.bound).claims(criteria.quantities, tallies, evidence)
