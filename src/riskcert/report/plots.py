"""Plots of a certificate, as matplotlib figures that need no display and show themselves in a notebook."""

import io
import math
import textwrap
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from riskcert.errors import RiskcertError
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import Claim
from riskcert.report import phrases
from riskcert.report.bound_parts import bound_parts
from riskcert.report.phrases import amount
from riskcert.report.reliability import reliability

BLUE, GREY, ORANGE = "#1f5fa8", "#6b7280", "#c2570c"
_LOG_SCALE_FROM = 8  # early steps can be this many times worse than the chosen one before the axis turns logarithmic
_MOST_SUBGROUP_LINES = 36
_MOST_LABEL_CHARACTERS = 44


class Plot(Figure):
    def svg(self) -> str:
        """The figure as an <svg> element, the same text every time."""
        text = io.StringIO()
        with matplotlib.rc_context({"svg.hashsalt": "riskcert", "svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's browser draws the letters
            self.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]

    _repr_svg_ = svg


def plot_run(model: Any) -> Plot:
    """The bound, the measured loss and the number of picks at each step of a run.

    Parameters
    ----------
    model : fitted riskcert estimator or Certificate

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    RiskcertError
        If the method has no steps.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from riskcert import P2LClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> plot_run(P2LClassifier(prior_fraction=0, max_steps=2).fit(X, y)).svg()[:4]
    '<svg'
    """
    certificate = _certificate(model)
    history, claim = certificate.history, certificate.claims[0]
    if not history:
        raise RiskcertError("This method has no steps to plot. Use plot_bound_parts.")
    # A run follows the plain loss, which need not be the first claim.
    loss = certificate.recipe["parameters"].get("loss", claim.loss)
    loss = loss if isinstance(loss, str) else claim.loss
    followed = claim.loss == loss and phrases.is_about_all_rows(claim) and not claim.scale.flipped
    followed, is_rate = followed and claim.metric != "difference", loss in ("zero_one", "tolerance")
    figure = Plot(figsize=(5.4, 4.4), layout="constrained")
    losses, picks = figure.subplots(2, sharex=True, height_ratios=(5, 2))
    marker = "." if len(history) < 40 else None
    for field, label, colour in (("bound", "Bound", BLUE), ("empirical_loss", "Measured loss", GREY)):
        points = [(step.step, getattr(step, field)) for step in history if getattr(step, field) is not None]
        if points:
            losses.plot(*zip(*points, strict=True), color=colour, label=label, marker="." if len(points) < 40 else None)
    picks.plot([step.step for step in history], [step.k for step in history], color=BLUE, marker=marker)
    if certificate.chosen_step is not None and followed:
        label = f"Certified: {phrases.limit(claim)}"
        losses.plot([certificate.chosen_step], [claim.bound], "D", color=ORANGE, label=label, clip_on=False)
        picks.plot([certificate.chosen_step], [claim.k], "D", color=ORANGE, clip_on=False)
    elif certificate.chosen_step is not None:
        losses.axvline(certificate.chosen_step, color=ORANGE, label="Certified step")
    if followed and max(step.bound or 0 for step in history) > _LOG_SCALE_FROM * claim.bound > 0:
        losses.set_yscale("symlog", linthresh=10 ** round(math.log10(claim.bound) - 1), linscale=0.4)
    losses.set_ylim(bottom=min(0.0, *(step.empirical_loss or 0.0 for step in history)))
    losses.yaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, is_rate)))
    losses.set_ylabel("Error rate" if is_rate else f"Loss ({loss})", parse_math=False)
    if losses.get_legend_handles_labels()[0]:
        losses.legend(frameon=False)
    picks.set(xlabel="Step", ylabel="Picks, k", ylim=(0, None))
    for axis in (picks.xaxis, picks.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    for axes in (losses, picks):
        plain_frame(axes)
    return figure


def plot_bound_parts(model: Any) -> Plot:
    """The first claim's bound, as the sum of its parts.

    Parameters
    ----------
    model : fitted riskcert estimator or Certificate

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    RiskcertError
        If the model is not fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from riskcert import P2LClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> plot_bound_parts(P2LClassifier().fit(X, y)).svg()[:4]
    '<svg'
    """
    claim = _certificate(model).claims[0]
    figure = Plot(figsize=(5.4, 1.9), layout="constrained")
    axes, left = figure.subplots(), 0.0
    for at, ((label, size), colour) in enumerate(zip(bound_parts(claim), (GREY, BLUE, ORANGE), strict=True)):
        if size or not at:  # a part that goes back over the one before takes the lower half of the bar
            lowered = bool(at) and (claim.scale.flipped or claim.measured < 0)
            text = f"{label}: {amount(size, claim.is_rate)}"
            axes.barh(-0.25 * lowered, size, 0.5 if lowered else 1.0, left, color=colour, label=text)
        left += size
    axes.axvline(claim.bound, color="black", linewidth=1, label=f"Certified: {phrases.limits([claim])}")
    axes.use_sticky_edges = False
    in_terms_of(claim, axes.xaxis)
    axes.set_yticks([])
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside lower left", frameon=False)
    return figure


def plot_subgroups(model: Any, *, most: int | None = None) -> list[Plot]:
    """For each metric, a figure of what was measured and certified in all rows and in each subgroup.

    Parameters
    ----------
    model : fitted riskcert estimator or Certificate
    most : int, optional
        Draw only so many metrics.

    Returns
    -------
    list of matplotlib.figure.Figure

    Raises
    ------
    RiskcertError
        If the model is not fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from riskcert import P2LClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> plot_subgroups(P2LClassifier(by=["large"]).fit(X, y, subgroups={"large": X[:, 0] > 14}))[0].svg()[:4]
    '<svg'
    """
    certificate, metrics = _certificate(model), dict[str, list[list[Claim]]]()
    for sides in phrases.by_metric(certificate.claims):
        metrics.setdefault(sides[0].quantity, []).append(sides)
    repeated = [lines for lines in metrics.values() if any(phrases.subgroup(sides[0]) for sides in lines)]
    return [_subgroup_figure(lines, certificate.requirements.get(lines[0][0].metric)) for lines in repeated[:most]]


def _subgroup_figure(lines: list[list[Claim]], required: float | None) -> Plot:
    first, title = lines[0][0], caption(lines[0][0])
    if len(lines) > _MOST_SUBGROUP_LINES:
        title += f", in the {_MOST_SUBGROUP_LINES - 1} largest subgroups"
        lines = sorted(lines, key=lambda sides: -sides[0].n)[:_MOST_SUBGROUP_LINES]
    figure = Plot(figsize=(5.4, 1.2 + 0.25 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for at, sides in enumerate(lines):
        ends = [claim.bound for claim in sides]
        seen = [sides[0].measured] if phrases.has_rows(sides[0]) else []
        axes.plot([min(ends + seen), max(ends + seen)], [at, at], color=BLUE)
        axes.plot(seen, [at] * len(seen), "o", color=GREY, markersize=5, label="Measured" * (not at))
        axes.plot(ends, [at] * len(ends), "|", color=BLUE, markersize=11, mew=2, label="Certified limit" * (not at))
    if required is not None:
        axes.axvline(required, color=ORANGE, linestyle="--", label="Required")
    names = [_shortened(phrases.subgroup(sides[0]) or "all rows") for sides in lines]
    axes.set_yticks(range(len(lines)), names, parse_math=False, size=9)
    axes.set_ylim(len(lines) - 0.5, -0.5)
    in_terms_of(first, axes.xaxis)
    plain_frame(axes, "x")
    figure.suptitle(textwrap.fill(title, 64), size=10, parse_math=False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_threshold(model: Any) -> Plot:
    """The recall, precision and false alarms measured at each threshold, and the one that was chosen.

    Parameters
    ----------
    model : fitted riskcert estimator or Certificate

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    RiskcertError
        If no threshold was chosen for a target.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from riskcert import P2LClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> plot_threshold(P2LClassifier(threshold={"recall": 0.9}).fit(X, y)).svg()[:4]
    '<svg'
    """
    certificate = _certificate(model)
    if not (curve := threshold_curve(certificate)):
        raise RiskcertError("No threshold was chosen for a target. Fit with threshold={'recall': 0.9} or the like.")
    thresholds, right, wrong = np.array(curve, dtype=np.float64).T
    positives, negatives = _class_sizes(certificate, right[0], wrong[0])
    figure = Plot(figsize=(5.4, 3.4), layout="constrained")
    axes = figure.subplots()
    lines = (
        ("Recall", right, positives, BLUE, "-"),
        ("Precision", right, right + wrong, GREY, "-."),
        ("False alarms", wrong, negatives, "black", ":"),
    )
    with np.errstate(invalid="ignore"):
        # With weights or strata, the precision of the sampled rows can be far from that of the population.
        for label, part, whole, colour, style in lines[:: 2 if certificate.sampling.is_weighted else 1]:
            axes.plot(thresholds, part / whole, color=colour, linestyle=style, label=label)
    axes.axvline(certificate.threshold or 0.0, color=ORANGE, label=f"Chosen: {certificate.threshold:.3g}")
    axes.set(xlabel="Threshold", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, True)))
    plain_frame(axes)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9, columnspacing=1)
    return figure


def plot_reliability(model: Any) -> Plot:
    """The reliability diagram: in each bin of predicted probability, how often the predictions came true.

    Parameters
    ----------
    model : fitted riskcert estimator or Certificate

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    RiskcertError
        If calibration was not claimed, or the rows have weights or strata.

    Examples
    --------
    >>> from riskcert import certify_predictions
    >>> certificate = certify_predictions([0, 0, 1, 1] * 50, scores=[0.1, 0.5, 0.5, 0.9] * 50, claims=["calibration"])
    >>> plot_reliability(certificate).svg()[:4]
    '<svg'
    """
    if (found := reliability(_certificate(model))) is None:
        raise RiskcertError("A reliability diagram needs claims=['calibration'], on rows without weights or strata.")
    claim, bins = found
    figure = Plot(figsize=(5.4, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="Perfectly calibrated")
    axes.plot([one.predicted for one in bins], [one.observed for one in bins], "o-", color=BLUE, label="Measured")
    if limited := [(one.predicted, *one.limits) for one in bins if one.limits]:
        axes.vlines(*zip(*limited, strict=True), color=ORANGE, zorder=3, label="Limits for one bin, not certified")
    axes.set(xlabel="Predicted probability", ylabel="Share that came true", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.set_title(f"Certified: a calibration error of {phrases.limits([claim])}", size=10)
    for axis in (axes.xaxis, axes.yaxis):
        in_terms_of(claim, axis)
    plain_frame(axes, "both")
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def plot_over_time(certificate: Certificate) -> Plot | None:
    """The first claim's measure in each period, with its limit over the certified ones. None without a time."""
    claim, sampling = certificate.claims[0], certificate.sampling
    if not (periods := claim.details.get("over_time")):
        return None
    kind = "datetime64[us]" if isinstance(sampling.since, str) else "float64"
    edges = np.array([*(start for start, _, _ in periods), sampling.until], dtype=kind)
    certified, measured = np.array([sampling.since, sampling.until], dtype=kind), [value for _, _, value in periods]
    figure = Plot(figsize=(5.4, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(*certified, color=BLUE, alpha=0.08, linewidth=0)
    axes.step(edges, [*measured, measured[-1]], where="post", color=GREY, marker=".", label="Measured")
    axes.plot(certified, [claim.bound] * 2, color=ORANGE, marker="|", label=f"Certified: {phrases.limits([claim])}")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, claim.is_rate)))
    axes.set_ylabel(phrases.quantity(claim).partition(" (")[0].capitalize(), parse_math=False)
    if isinstance(sampling.since, str):
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_xlabel("Time")
    axes.legend(frameon=False)
    plain_frame(axes)
    return figure


def threshold_curve(certificate: Certificate) -> list[list[float]]:
    return next((claim.details["curve"] for claim in certificate.claims if claim.details.get("curve")), [])


def _class_sizes(certificate: Certificate, right: float, wrong: float) -> tuple[float, float]:
    """The positive and negative rows. The curve's first threshold is rounded, so it may miss a few of them."""
    counts, classes = certificate.claims[0].details.get("confusion"), certificate.task.classes or ()
    if not counts:
        return right, wrong
    positive = certificate.recipe["parameters"].get("positive")
    at = classes.index(positive) if positive in classes else 1
    return sum(counts[at]), sum(counts[1 - at])


def caption(claim: Claim) -> str:
    words, named = phrases.quantity(claim).partition(" (")[0], phrases.subgroup(claim)
    return _shortened(words[0].upper() + words[1:]) + f" where {_shortened(named)}" * bool(named)


def in_terms_of(claim: Claim, axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: amount(round(value, 12) + 0.0, claim.is_rate)))


def plain_frame(axes: Axes, grid: Any = "y") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, alpha=0.25)


def _shortened(text: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= _MOST_LABEL_CHARACTERS else f"{text[:20]}…{text[21 - _MOST_LABEL_CHARACTERS :]}"


def _certificate(model: Any) -> Certificate:
    certificate = getattr(model, "certificate_", getattr(model, "certificate", model))
    if not isinstance(certificate, Certificate):
        raise RiskcertError("There is no certificate to plot. Pass a fitted riskcert estimator or its certificate_.")
    return certificate
