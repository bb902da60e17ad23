"""The bins of a reliability diagram, from the counts that a calibration claim records."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from riskcert import bounds
from riskcert.protocol.claim import Claim

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate


@dataclass(frozen=True)
class Bin:
    edges: tuple[float, float]
    rows: int
    predicted: float  # the mean probability
    observed: float  # the share that came true
    limits: tuple[float, float] | None  # on that share, for this bin alone. They have no share of δ


def reliability(certificate: "Certificate") -> tuple[Claim, list[Bin]] | None:
    """The overall calibration claim, and its bins that have rows.

    The counts are of plain rows. So they would misrepresent a population that weights or strata describe, and they give
    no binomial limits where rows come in groups or some were picked.
    """
    claim = next((one for one in certificate.claims if one.metric == "calibration" and not one.where), None)
    sampling, delta = certificate.sampling, certificate.delta / 2
    if claim is None or sampling.is_weighted:
        return None
    counts, bins = claim.details.get("reliability", ()), []
    for at, (rows, true, predicted) in enumerate(counts):
        if rows:
            low, high = (bounds.holdout(n=rows, errors=count, delta=delta) for count in (rows - true, true))
            limits = None if sampling.grouped or claim.k else (1 - low, high)
            bins.append(Bin((at / len(counts), (at + 1) / len(counts)), rows, predicted, true / rows, limits))
    return (claim, bins) if bins else None
