"""Rows until an alarm, beside MAPIE's RiskMonitoring with the same limit, α and batches.

python benchmarks/monitor.py [RUNS]
"""

import sys
import warnings

import numpy as np
from mapie.exchangeability_testing import RiskMonitoring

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


def main(runs: int) -> None:
    warnings.filterwarnings("ignore", "The batch")
    y = np.arange(2000) % 2
    certificate = certify_predictions(y, y ^ (np.arange(2000) < GOOD_RATE * 2000))
    print(f"Limit {certificate.bound:.4f}; median rows after the change (quartiles), over {runs} runs")
    print("| Good rows first | New error rate | riskcert | MAPIE | Runs won, tied, lost |\n" + "|---" * 5 + "|")
    for good, rate in CHANGES:
        streams = [stream(good, rate, seed) for seed in range(runs)]
        delays = [np.array([run(certificate, *rows, good) for rows in streams]) for run in (ours, theirs)]
        assert min(map(min, delays)) > 0, "an alarm came before the change"
        cells = ["{1:,.0f} ({0:,.0f} to {2:,.0f})".format(*np.percentile(one, [25, 50, 75])) for one in delays]
        score = ", ".join(str(np.count_nonzero(np.sign(delays[0] - delays[1]) == sign)) for sign in (-1, 0, 1))
        print(f"| {good:,} | {rate:.0%} | {' | '.join(cells)} | {score} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
