"""Drives the pick loop during training: bounds each checkpoint, keeps the best, and decides when to stop.

This is the only place that reacts to the losses of unpicked rows. It can stop the loop and choose among its
checkpoints, which the shares of δ pay for; it cannot change what is picked.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from riskcert.methods.method import Controls, Step
from riskcert.methods.pick_to_learn.loop import PickLoop, Stage, checkpoints
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.evidence import Evidence, StablePicks
from riskcert.protocol.learner import Predictor
from riskcert.protocol.tally import Tally

# With this many errors, chance cannot close the gap between the p2l bound and the hold-out's.
_MANY_ERRORS, _TRIAL_STEPS = 400, 4


@dataclass(frozen=True)
class StopRules:
    select: str = "tightest"
    patience: int | None = None  # stop after more checkpoints than this without a lower loss
    max_time: float | None = None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    stage: Stage
    parent: Stage | None
    record: Step
    tally: Tally | None = None
    end: str | None = None  # why the loop itself ends here, if it does


class PickRun:
    def __init__(
        self,
        loop: PickLoop,
        accountant: Accountant,
        evidence: Callable[[Stage, bool], Evidence],
        stops: StopRules,
        controls: Controls,
    ) -> None:
        """`evidence(stage, at_end)` is what the stage would report if its replay succeeded."""
        self.loop, self.accountant, self.evidence, self.stops, self.controls = (
            loop,
            accountant,
            evidence,
            stops,
            controls,
        )
        self.history: list[Step] = []
        self.cache: dict[int, Predictor] = {}
        self.first = self.last = Checkpoint(loop.first, None, Step(0, 0))
        self.best: Checkpoint | None = None
        self._cached_bytes = 0
        self._lowest_loss, self._stale, self._last_full_k = np.inf, 0, 0

    def run(self) -> str:
        """Run until something stops it, and say what did. Ctrl-C stops it at the last finished update."""
        began = time.monotonic()
        resumed = self.controls.journal.entries() if self.controls.journal else []
        try:
            while True:
                stage = self.last.stage
                batch = self._resume(*resumed[stage.step]) if stage.step < len(resumed) else self._examine()
                reason = self.last.end or self._early_stop(time.monotonic() - began)
                if reason:
                    return reason
                following = self.loop.advance(stage, batch)
                self.last = Checkpoint(following, stage, Step(following.step, len(following.units)))
                self._cached_bytes += following.predictor.nbytes
                if self._cached_bytes <= self.loop.learner.cache_bytes:
                    self.cache[following.step] = following.predictor
        except KeyboardInterrupt:
            return "interrupted"

    def _resume(self, record: Step, batch: np.ndarray) -> np.ndarray:
        self._note(replace(self.last, record=record, end=self._end(batch)))
        return batch

    def _examine(self) -> np.ndarray:
        stage = self.last.stage
        found = self.loop.scan(stage, full=self._wants_full_pass(stage))
        end, record = self._end(found.batch), replace(self.last.record, rows_scored=found.rows_scored)
        if found.tally is not None:
            record = self.bounded(record, found.tally, self.evidence(stage, end is not None))
        if self.controls.journal:
            self.controls.journal.append(record, found.batch)
        self._note(replace(self.last, record=record, tally=found.tally, end=end))
        return found.batch

    def bounded(self, record: Step, tally: Tally, evidence: Evidence) -> Step:
        steering = self.loop.criteria.steering
        claim = self.accountant.claim(steering, tally, evidence)
        errors = tally.errors if self.accountant.counts_errors(steering) else None
        return replace(record, empirical_loss=claim.measured, errors=errors, bound=claim.bound, method=claim.method)

    def _end(self, batch: np.ndarray) -> str | None:
        stage = self.last.stage
        return None if len(batch) else self.loop.rules.limit_reached(stage.step, len(stage.units)) or "fitted"

    def _wants_full_pass(self, stage: Stage) -> bool:
        if stage.step == 0:
            return len(self.loop.sample.setup.prior) > 0 or self.loop.learner.pretrained
        watched = self.stops.select == "tightest" or self.stops.patience is not None
        return watched and any(self._last_full_k < size <= len(stage.units) for size in checkpoints(self.loop.sample.n))

    def _note(self, checkpoint: Checkpoint) -> None:
        self.last, record = checkpoint, checkpoint.record
        self.history.append(record)
        if record.step == 0:
            self.first = checkpoint
        if record.bound is not None and record.empirical_loss is not None:
            self._last_full_k = record.k
            # A fallback is not the model that the user asked for, so it is neither chosen nor waited on.
            if not checkpoint.stage.predictor.fallback:
                self._stale = 0 if record.empirical_loss < self._lowest_loss else self._stale + 1
                self._lowest_loss = min(self._lowest_loss, record.empirical_loss)
                if self.best is None or record.bound < (self.best.record.bound or 0.0):
                    self.best = checkpoint
        self.controls.progress(record)

    def _early_stop(self, seconds: float) -> str | None:
        if self.stops.patience is not None and self._stale > self.stops.patience:
            return "patience"
        if self.stops.select == "tightest" and self._cannot_improve():
            return "no_gain"
        if self.stops.select == "tightest" and self._only_noise_is_left():
            return "no_progress"
        return "max_time" if self.stops.max_time is not None and seconds >= self.stops.max_time else None

    def _only_noise_is_left(self) -> bool:
        """Whether a trained start leaves many errors, and each pick has so far removed no more than itself."""
        start, now = self.first.record, self.last.record
        if self.best is not self.first or start.errors is None or now.errors is None or now.step < _TRIAL_STEPS:
            return False
        # A start that had few rows may just be short of them, and then later picks do help.
        well_trained = 3 * len(self.loop.sample.setup.prior) >= self.loop.sample.n
        return well_trained and start.errors >= _MANY_ERRORS and now.k + now.errors >= 0.98 * start.errors

    def _cannot_improve(self) -> bool:
        """Whether even a faultless model with one more pick would not beat the best bound so far."""
        k, n, step = self.last.record.k + 1, self.loop.sample.n, self.last.record.step + 1
        if self.best is None or self.best is self.last or k >= n:
            return False
        ideal = self.accountant.claim(
            self.loop.criteria.steering, Tally(n - k), StablePicks(k, 0.0, step, True, len(checkpoints(n)))
        )
        return ideal.bound >= (self.best.record.bound or 0.0)
