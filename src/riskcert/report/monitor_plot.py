"""A monitor's record as a figure."""

import math
import textwrap
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from riskcert.report import phrases
from riskcert.report.plots import BLUE, GREY, ORANGE, Plot, caption, in_terms_of, plain_frame
from riskcert.workflows.monitor import Monitor, WatchedClaim

_MOST_CLAIMS = 6


def plot_monitor(watch: Monitor) -> Plot:
    """Each claim's measured value and the evidence against it, by batch. Of many claims, those nearest to an alarm.

    Parameters
    ----------
    watch : Monitor

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskcert import P2LClassifier
    >>> from riskcert.workflows.monitor import monitor
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> len(plot_monitor(monitor(P2LClassifier().fit(X[:300], y[:300])).update(X[300:], y[300:])).axes)
    2
    """
    claims = watch.claims
    shown = sorted(claims, key=lambda one: (one.alarm_at is None, -one.log_evidence))[:_MOST_CLAIMS]
    figure = Plot(figsize=(9, 0.7 + 2.0 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), 2, sharex=True, squeeze=False)
    for one, (values, evidence) in zip(shown, grid, strict=True):
        _draw(one, values, evidence, math.log10(watch.alarm_level))
    for axes in grid[-1]:
        axes.set_xlabel("Batch")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if len(shown) < len(claims):
        figure.suptitle(f"The {len(shown)} of {len(claims):,} watched claims with most evidence against them")
    return figure


def _draw(one: WatchedClaim, values: Axes, evidence: Axes, level: float) -> None:
    batches, marker = [point[0] for point in one.record], "." if len(one.record) < 60 else None
    values.plot(batches, [math.nan if value is None else value for _, value, _ in one.record], color=BLUE, marker=".")
    beyond = one.claim.metric == "quantile"  # its measure is the share of values beyond the limit
    values.axhline(one.claim.value if beyond else one.claim.bound, color=GREY, linestyle="--")
    title = textwrap.fill(f"{caption(one.claim)}, certified {phrases.limits([one.claim])}", 54)
    values.set_title(title, loc="left", size=10, parse_math=False)
    values.set_ylabel("Share beyond it" * beyond)
    in_terms_of(replace(one.claim, is_rate=one.claim.is_rate or beyond), values.yaxis)
    evidence.plot([0, *batches], [0, *(point[2] / math.log(10) for point in one.record)], color=BLUE, marker=marker)
    evidence.axhline(level, color=GREY, linestyle="--")
    evidence.set_title(
        "Evidence against it" + f": alarm at batch {one.alarm_at}" * bool(one.alarm_at), loc="left", size=10
    )
    evidence.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    evidence.yaxis.set_major_formatter(
        FuncFormatter(lambda power, _: f"{10**power:g}" if abs(power) < 4 else f"1e{power:.0f}")
    )
    for axes in (values, evidence):
        plain_frame(axes)
        if one.alarm_at is not None:
            axes.axvline(one.alarm_at, color=ORANGE)
