"""The pick loop. Training, the replay on the picks alone and the verifier all run this one.

Nothing here looks at an unpicked row except to rank it, so dropping unpicked rows cannot change the picks. That
property, stability, is what the p2l and stable bounds rest on.
"""

from dataclasses import dataclass

import numpy as np

from riskcert.data.rows import Rows
from riskcert.methods.pick_to_learn.ranking import Ranking
from riskcert.methods.pick_to_learn.scan import NOTHING, Scanner
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import ChunkMap, Scorer, refit
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Learner, Predictor
from riskcert.protocol.tally import Tally

_FIRST_CHECKPOINT = 4


@dataclass(frozen=True)
class PickRules:
    ranking: Ranking = "worst"
    batch_size: int = 1
    batch_growth: float = 0.0  # a batch may be this fraction of the picks so far, if that is more
    blocks: int = 1
    max_steps: int | None = None
    max_picks: int | None = None

    def limit_reached(self, step: int, k: int) -> str | None:
        if self.max_steps is not None and step >= self.max_steps:
            return "max_steps"
        return "max_picks" if self.max_picks is not None and k >= self.max_picks else None

    def batch(self, step: int, k: int) -> int:
        if self.limit_reached(step, k):
            return 0
        size = max(self.batch_size, int(self.batch_growth * k))
        return size if self.max_picks is None else min(size, self.max_picks - k)


def checkpoints(n: int) -> list[int]:
    """Numbers of picks, fixed by n alone. The first step to reach one is a stop by a rule on the picks."""
    sizes = [_FIRST_CHECKPOINT]
    while 4 * sizes[-1] < n:
        sizes.append(sizes[-1] * 4 // 3 + 1)
    return sizes


@dataclass(frozen=True, eq=False)
class Stage:
    """The loop after `step` updates."""

    step: int
    units: np.ndarray  # picked, in pick order
    batches: tuple[int, ...]  # how many of them each step added
    picked: Rows
    predictor: Predictor


@dataclass(frozen=True, eq=False)
class Findings:
    """What one step's scoring found: the next batch, and the tally if every unpicked unit was scored."""

    batch: np.ndarray
    tally: Tally | None
    rows_scored: int


class PickLoop:
    def __init__(
        self,
        learner: Learner,
        sample: Sample,
        rules: PickRules,
        criteria: Criteria,
        start: Predictor,
        chunk_map: ChunkMap = map,
        *,
        tallies: bool = True,
    ) -> None:
        """Without `tallies` a scan only ranks, which is all that a replay or a run to the end needs."""
        self.learner, self.sample, self.rules, self.criteria = learner, sample, rules, criteria
        self.chunk_map, self.metrics = chunk_map, [criteria.steering] * tallies
        nothing = np.empty(0, dtype=np.int64)
        self.first = Stage(0, nothing, (), sample.rows(nothing), start)

    def scan(self, stage: Stage, *, full: bool = False) -> Findings:
        """Score block after block, from block (step mod B), until the batch is full; or all blocks if `full`."""
        wanted, blocks, criteria = self.rules.batch(stage.step, len(stage.units)), self.rules.blocks, self.criteria
        scorer = Scorer.of(self.sample, stage.predictor, criteria.decision, self.metrics, stage.units)
        total = NOTHING
        for offset in range(blocks):
            missing = wanted - len(total.units)
            if wanted and not missing and not full:
                return Findings(total.units, None, total.rows)
            scanner = Scanner(scorer, missing, self.rules.ranking, stage.picked, criteria.tolerance)
            total += scanner.block(self.sample, (stage.step + offset) % blocks, blocks, self.chunk_map)
        return Findings(total.units, total.tally if self.metrics else None, total.rows)

    def advance(self, stage: Stage, batch: np.ndarray, known: Predictor | None = None) -> Stage:
        """Add a batch and learn from it. `known` is the result, where an earlier run of the same picks kept it."""
        added = self.sample.rows(batch)
        picked = stage.picked + added
        if known is not None:
            predictor = known
        elif self.learner.order_dependent:
            predictor = self.learner.update(self.sample.setup, stage.predictor, picked, len(added))
        else:
            predictor = refit(self.learner, self.sample.setup, self.first.predictor, picked)
        units = np.concatenate([stage.units, batch])
        return Stage(stage.step + 1, units, (*stage.batches, len(batch)), picked, predictor)

    def on_picks_alone(self, units: np.ndarray) -> "PickLoop":
        alone = self.sample.restricted_to(units)
        return PickLoop(self.learner, alone, self.rules, self.criteria, self.first.predictor, tallies=False)


def replay(loops: list[PickLoop], units: np.ndarray, batches: tuple[int, ...], known: dict[int, Predictor]) -> Stage:
    """Run the loops side by side for as long as all of them make these picks, and return the last stage reached."""
    stage = loops[0].first
    for size in batches:
        expected = units[len(stage.units) : len(stage.units) + size]
        if not all(np.array_equal(loop.scan(stage).batch, expected) for loop in loops):
            break
        stage = loops[0].advance(stage, expected, known.get(stage.step + 1))
    return stage
