"""Plots of a certificate, as matplotlib figures that need no display and show themselves in a notebook."""

import io
import math
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from riskcert.errors import RiskcertError
from riskcert.protocol.certificate import Certificate
from riskcert.report.bound_parts import bound_parts
from riskcert.report.wording import amount

BLUE, GREY, ORANGE = "#1f5fa8", "#6b7280", "#c2570c"
_LOG_SCALE_FROM = 8  # early steps can be this many times worse than the chosen one before the axis turns logarithmic


class Plot(Figure):
    def svg(self) -> str:
        """The figure as an <svg> element, the same text every time."""
        text = io.StringIO()
        with matplotlib.rc_context({"svg.hashsalt": "riskcert", "svg.fonttype": "none"}):
            self.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]

    _repr_svg_ = svg


def plot_run(model: Any) -> Plot:
    """The bound, the measured loss and the number of picks at each step of a fitted model or a certificate."""
    certificate = _certificate(model)
    claim, history = certificate.claims[0], certificate.history
    if not history:
        raise RiskcertError("This method has no steps to plot. Use plot_bound_parts.")
    figure = Plot(figsize=(5.4, 4.4), layout="constrained")
    losses, picks = figure.subplots(2, sharex=True, height_ratios=(5, 2))
    marker = "." if len(history) < 40 else None
    for field, label, colour in (("bound", "Bound", BLUE), ("empirical_loss", "Measured loss", GREY)):
        points = [(step.step, getattr(step, field)) for step in history if getattr(step, field) is not None]
        if points:
            losses.plot(*zip(*points, strict=True), color=colour, label=label, marker="." if len(points) < 40 else None)
    picks.plot([step.step for step in history], [step.k for step in history], color=BLUE, marker=marker)
    if certificate.chosen_step is not None:
        label = f"Certified: {amount(claim.bound, claim.is_rate, up=True)}"
        losses.plot([certificate.chosen_step], [claim.bound], "D", color=ORANGE, label=label, clip_on=False)
        picks.plot([certificate.chosen_step], [claim.k], "D", color=ORANGE, clip_on=False)
    if max(step.bound or 0 for step in history) > _LOG_SCALE_FROM * claim.bound > 0:
        losses.set_yscale("symlog", linthresh=10 ** round(math.log10(claim.bound) - 1), linscale=0.4)
    losses.set_ylim(bottom=min(0.0, *(step.empirical_loss or 0.0 for step in history)))
    losses.yaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, claim.is_rate)))
    losses.set_ylabel("Error rate" if claim.is_rate else f"Loss ({claim.loss})", parse_math=False)
    losses.legend(frameon=False)
    picks.set(xlabel="Step", ylabel="Picks, k", ylim=(0, None))
    for axis in (picks.xaxis, picks.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    for axes in (losses, picks):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    return figure


def plot_bound_parts(model: Any) -> Plot:
    """The bound of a fitted model or a certificate, as the sum of its parts."""
    claim = _certificate(model).claims[0]
    figure = Plot(figsize=(5.4, 1.7), layout="constrained")
    axes, left = figure.subplots(), 0.0
    for (label, size), colour in zip(bound_parts(claim), (GREY, BLUE, ORANGE), strict=True):
        axes.barh(0, size, left=left, color=colour, label=f"{label}: {amount(size, claim.is_rate)}")
        left += size
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, claim.is_rate)))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_yticks([])
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside lower left", frameon=False)
    return figure


def _certificate(model: Any) -> Certificate:
    certificate = getattr(model, "certificate_", model)
    if not isinstance(certificate, Certificate):
        raise RiskcertError("There is no certificate to plot. Pass a fitted riskcert estimator or its certificate_.")
    return certificate
