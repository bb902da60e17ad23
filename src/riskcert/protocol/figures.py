"""The figures that a claim shows beside its limit. No bound rests on them, though a requirement can fail on them."""

import math
from typing import Any

import numpy as np

from riskcert.data.results import Results
from riskcert.protocol.losses import CALIBRATION_BINS, binned_probabilities
from riskcert.protocol.metrics import Metric
from riskcert.protocol.sampling import Sampling
from riskcert.protocol.tally import Tally

_MOST_CONFUSED_CLASSES = 30
_MILLIONTHS = 1_000_000


def measured_figures(metric: Metric, tally: Tally, sampling: Sampling) -> tuple[float, dict[str, Any]]:
    """The weighted mean loss, and the plainer means that a reader would otherwise take the claim to be about."""
    sums, details = _over_strata(metric, tally, sampling) if tally.parts else tally.figures, {}
    mean = float(sums["weighted_loss"] / sums["weight"]) if sums.get("weight") else tally.mean
    if sums.get("cut") and not metric.loss.is_custom:
        details["clipped"] = sums["cut"] / tally.units
    if sums.get("any_cut"):
        uncapped = float(sums["uncapped_loss"] / sums["uncapped_weight"])
        details["uncapped"] = math.sqrt(uncapped) if metric.scale.root else uncapped
    if sums.get("rows") and not sampling.max_group_size:
        details["over_rows"] = metric.scale.plain(float(sums["row_loss"] / sums["rows"]))
    return mean, details


def _over_strata(metric: Metric, tally: Tally, sampling: Sampling) -> dict[str, Any]:
    sums: dict[str, Any] = {}
    for stratum, part in zip(metric.strata(sampling), tally.parts, strict=True):
        weight = sampling.stratum_shares[stratum][1] / max(part.drawn, 1)
        for name, value in {**part.figures, "weight": part.units, "weighted_loss": part.mean * part.units}.items():
            sums[name] = sums.get(name, 0) + (value if name in ("cut", "any_cut") else weight * value)
    return sums


def table_counts(results: Results, classes: int) -> dict[str, Any]:
    """Counts of the unpicked rows that the first claim carries: by label and prediction, and with no answer."""
    outputs, unpicked = results.outputs, results.for_each_row(results.unpicked)
    unanswered = outputs.unanswered
    counts: dict[str, Any] = {"unanswered": int(np.count_nonzero(unanswered & unpicked))}
    if 0 < classes <= _MOST_CONFUSED_CLASSES and results.starts is None:
        counted = unpicked & ~unanswered if outputs.declined is None else unpicked & ~unanswered & ~outputs.declined
        cells = results.y.astype(np.int64, copy=False) * classes + outputs.prediction
        counts["confusion"] = np.bincount(cells if counted.all() else cells[counted], minlength=classes**2)
    if outputs.members is not None:
        counts["set_sizes"] = np.bincount(outputs.members[unpicked].sum(axis=1), minlength=classes + 1)
    return counts


def reliability_counts(metric: Metric, results: Results) -> dict[str, Any]:
    """For each bin of a calibration claim: its rows, how many of them came true, and their summed probability."""
    counted = metric.counted(results) & results.for_each_row(results.unpicked) & ~results.outputs.unanswered
    bins, probability, outcome = binned_probabilities(metric.label, results.outputs.take(counted), results.y[counted])
    columns = (None, outcome, np.round(probability * _MILLIONTHS))
    return {"reliability": np.array([np.bincount(bins, one, CALIBRATION_BINS) for one in columns], dtype=np.int64)}


def count_details(tally: Tally) -> dict[str, Any]:
    """Those counts as a claim states them."""
    sums, details = tally.figures, {}
    if sums.get("unanswered"):
        details["unanswered"] = sums["unanswered"]
    if np.any(sums.get("confusion", 0)):
        details["confusion"] = sums["confusion"].reshape(math.isqrt(len(sums["confusion"])), -1).tolist()
    if "set_sizes" in sums:
        details["set_sizes"] = np.trim_zeros(sums["set_sizes"], "b").tolist()
    if "reliability" in sums:
        bins = sums["reliability"].T.tolist()
        details["reliability"] = [[rows, true, total / _MILLIONTHS / max(rows, 1)] for rows, true, total in bins]
    return details
