"""The values of c at which Catoni's bound is tried. They are part of the archive format."""

import math

_LARGEST = 4.0  # with no errors, a larger c would gain under 2%
CONSISTENT = (40.0,)  # for voters that are known beforehand to make no error


def catoni_grid(n: int, delta: float, divergence: float) -> tuple[float, ...]:
    """A geometric list for n rows, down to the c that suits a risk of 1/2. Each value takes a share of δ.

    `divergence` is a guess at KL(Q̄‖P), made without the certified rows. The larger it is, the less one more share
    matters, so the finer the list.
    """
    nats = 1 + divergence - math.log(delta)
    step, smallest = math.sqrt(6 / nats), math.sqrt(8 * nats / n)
    count = 1 + max(0, round(math.log(_LARGEST / smallest) / step))
    return tuple(float(f"{_LARGEST * math.exp(-step * at):.3g}") for at in range(count))
