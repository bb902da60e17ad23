"""Which of several models are shown to be better than which, by Holm's procedure on their paired differences."""

from collections.abc import Mapping

from riskcert.protocol.accountant import Accountant
from riskcert.protocol.evidence import HoldOut
from riskcert.protocol.metrics import Metric
from riskcert.protocol.tally import Tally

Pair = tuple[str, str]

_NO_GAIN = 0.5  # the loss of a paired difference of zero


def better_than(gain: Metric, tallies: Mapping[Pair, Tally], accountant: Accountant) -> list[Pair]:
    """The pairs whose first model has the better mean. Any of them is wrong with a chance of at most `gain`'s δ.

    `tallies` has the gain of the first model over the second, for every ordered pair. Each round tests "the first is no
    better" for the pairs that are left, which share δ equally, and takes out those that it refutes. Until the first
    mistake, every true hypothesis is still among those left. So if m of them are true, that mistake needs one of their
    m tests to fail at δ/m or less (Holm, 1979). On right and wrong answers, each test is McNemar's exact one.
    """
    left = dict(tallies)
    while left:
        tested = gain.funded(gain.budget.one_of(len(left)))
        refuted = [pair for pair, tally in left.items() if accountant.proves(tested, tally, HoldOut(), _NO_GAIN)]
        if not refuted:
            break
        left = {pair: tally for pair, tally in left.items() if pair not in refuted}
    return [pair for pair in tallies if pair not in left]
