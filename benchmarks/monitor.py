"""Rows until an alarm, beside MAPIE's RiskMonitoring with the same limit, α and batches; and a batch's cost.

python benchmarks/monitor.py [RUNS]      with 0 runs, only the cost is measured
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from mapie.exchangeability_testing import RiskMonitoring
from rounding import up

from riskcert import certify_predictions, monitor

ALPHA, BATCH, GOOD_RATE, MOST_ROWS = 0.01, 50, 0.1, 100_000
# Good rows first, and the error rate after them.
CHANGES = [(0, 0.2), (20_000, 0.2), (0, 0.14), (0, 0.4)]


def stream(good: int, rate: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    generator, rates = np.random.default_rng(seed), np.repeat([GOOD_RATE, rate], [good, MOST_ROWS])
    y = generator.integers(2, size=len(rates))
    return y ^ (generator.random(len(rates)) < rates), y


def ours(certificate, predicted: np.ndarray, y: np.ndarray, good: int) -> int:
    watch = monitor(certificate, ALPHA)
    for end in range(BATCH, len(y) + 1, BATCH):
        if watch.update(predicted[end - BATCH : end], y[end - BATCH : end]).alarm:
            break
    return end - good


def theirs(certificate, predicted: np.ndarray, y: np.ndarray, good: int) -> int:
    # MAPIE halves its level twice: for a reference set, which a given limit does not need, and for an unused side.
    watch = RiskMonitoring("accuracy", test_level=4 * ALPHA, threshold=certificate.bound, warn=False)
    # Each update recomputes its bound at every earlier row. So it gets few, and each batch's verdict is read off.
    start, end = 0, 1000 + good * 3 // 2
    while start < len(y) and not watch.update(y[start:end], predicted[start:end]).harmful_shift_detected:
        start, end = end, 2 * end
    passed = watch.online_risk_lower_bound_sequence_history[BATCH - 1 :: BATCH] > certificate.bound
    return (int(passed.argmax() + 1) * BATCH if passed.any() else len(y)) - good


def late_over_early_cost(claims: list[str], runs: int = 3) -> str:
    """The median CPU time of batches 5 to 15 and of 995 to 1,005, each of 100 scores, with a state file."""
    generator, seconds = np.random.default_rng(0), np.zeros((runs, 1005))

    def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
        scores = generator.beta(0.3, 0.3, rows)
        return scores, 1 * (generator.random(rows) < scores)

    scores, y = draw(2000)
    certificate = certify_predictions(y, scores=scores, claims=claims)
    for run in seconds:
        with tempfile.TemporaryDirectory() as folder:
            watch = monitor(certificate, ALPHA, state=Path(folder, "state.json"))
            for number in range(len(run)):
                batch, start = draw(100), time.process_time()
                watch.update(*batch)
                run[number] = time.process_time() - start
            size = Path(folder, "state.json").stat().st_size
    early, late = 1000 * np.median(seconds[:, 4:15]), 1000 * np.median(seconds[:, -11:])
    return f"| {len(claims)} | {early:.1f} ms | {late:.1f} ms | {late / early:.2f} | {size / 1000:.0f} kB |"


def main(runs: int) -> None:
    warnings.filterwarnings("ignore", "The batch")
    y = np.arange(2000) % 2
    certificate = certify_predictions(y, y ^ (np.arange(2000) < GOOD_RATE * 2000))
    print(f"Limit {up(certificate.bound, '.4f')}; median rows after the change (quartiles), over {runs} runs")
    print("| Good rows first | New error rate | riskcert | MAPIE | Runs won, tied, lost |\n" + "|---" * 5 + "|")
    for good, rate in CHANGES * bool(runs):
        streams = [stream(good, rate, seed) for seed in range(runs)]
        delays = [np.array([run(certificate, *rows, good) for rows in streams]) for run in (ours, theirs)]
        assert min(map(min, delays)) > 0, "an alarm came before the change"
        cells = ["{1:,.0f} ({0:,.0f} to {2:,.0f})".format(*np.percentile(one, [25, 50, 75])) for one in delays]
        score = ", ".join(str(np.count_nonzero(np.sign(delays[0] - delays[1]) == sign)) for sign in (-1, 0, 1))
        print(f"| {good:,} | {rate:.0%} | {' | '.join(cells)} | {score} |", flush=True)
    print("\n| Claims | Batch 10 | Batch 1,000 | Ratio | State at the end |\n" + "|---" * 5 + "|")
    for claims in (["error"], ["error", "recall", "precision", "false_alarms"]):
        print(late_over_early_cost(claims), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
