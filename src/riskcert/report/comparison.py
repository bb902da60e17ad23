"""A comparison as a table, and as a plot of bound against test loss."""

import textwrap
from typing import TYPE_CHECKING

from riskcert.protocol.claim import AT_MOST
from riskcert.report.facts import STOP_REASONS
from riskcert.report.phrases import amount, confidence
from riskcert.workflows.compare import Comparison, Entry

if TYPE_CHECKING:
    from riskcert.report.plots import Plot

_WIDTH = 110
_HEADER = ("", "Bound", "vs 80/20", "Test loss", "Prior", "Picks", "Method", "CPU s")
LIMIT_LABEL = "Out of any method's reach"
_MARKERS = {"holdout": "s", "hindsight": "x", "certified": "D", "final": "o", "no-prior": "^", "gibbs": "v"}


def comparison_table(comparison: Comparison) -> str:
    rows = [_HEADER, *(_cells(comparison, entry) for entry in comparison.entries)]
    if comparison.limit is not None:
        rows.append((LIMIT_LABEL, *_bound_cells(comparison, comparison.limit), *[""] * (len(_HEADER) - 3)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            [row[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))]
        )
        for row in rows
    ]
    title = (
        f"{comparison.model}: {'upper' if comparison.side == AT_MOST else 'lower'} bounds on the {comparison.quantity} "
        f"at {confidence(comparison.delta)} confidence, from {comparison.rows:,} rows; tested on "
        f"{comparison.test_rows:,} others for the {_loss_words(comparison)}."
    )
    notes = [textwrap.fill(note, _WIDTH, break_on_hyphens=False) for note in _notes(comparison)]
    return "\n".join([textwrap.fill(title, _WIDTH), "", *(line.rstrip() for line in lines), "", *notes])


def _loss_words(comparison: Comparison) -> str:
    return "error rate" if comparison.loss == "zero_one" else f"{comparison.loss} loss"


def _bound_cells(comparison: Comparison, bound: float | None) -> tuple[str, str]:
    usual = comparison.entries[0].result
    if bound is None:
        return "none", ""
    shown = amount(bound, comparison.is_rate, up=comparison.side == AT_MOST)
    return shown, f"{bound / usual.bound:.2f}" if usual and usual.bound else ""


def _cells(comparison: Comparison, entry: Entry) -> tuple[str, ...]:
    result = entry.result
    if result is None:
        return (entry.label, "not run", *[""] * (len(_HEADER) - 2))
    return (
        entry.label,
        *_bound_cells(comparison, result.bound),
        amount(result.test_loss, comparison.loss_is_rate),
        f"{result.training_share:.0%}",
        "" if result.k is None else f"{result.k:,}",
        result.method or "",
        f"{entry.cpu_seconds:.1f}",
    )


def _notes(comparison: Comparison) -> list[str]:
    notes = [f"{entry.label}: not run. {entry.problem}" for entry in comparison.entries if entry.problem]
    certified = comparison["certified"]
    if certified.stop_reason is not None:
        step = (
            "step 0, the model of the prior rows alone"
            if not certified.chosen_step
            else f"step {certified.chosen_step}"
        )
        notes.append(f"As configured, the certified model is that of {step}. {STOP_REASONS[certified.stop_reason]}")
    if comparison.limit is not None:
        notes.append(
            f"{LIMIT_LABEL}: the test loss of the model trained on everything, bounded as if on {comparison.rows:,} "
            "new rows. It is an estimate and no certificate, so a lucky split can fall below it."
        )
    return [
        *notes,
        "For comparison only. Each bound holds by itself, but the best of them does not, nor does the best split in "
        "hindsight. To choose by this table and then certify, use fresh rows, or share δ among the choices "
        "(--grid-size).",
    ]


def plot_comparison(comparison: Comparison) -> "Plot":
    """Each entry's bound against its test loss. Further left is a better model."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator  # a table alone should not wait for matplotlib

    from riskcert.report.plots import BLUE, GREY, ORANGE, Plot

    figure = Plot(figsize=(7.6, 4.2), layout="constrained")
    axes = figure.subplots()
    for entry in comparison.entries:
        if entry.result is None:
            continue
        if entry.result.bound is None:
            axes.axvline(entry.result.test_loss, color=GREY, linestyle=":", label=f"{entry.label} (no bound)")
            continue
        colour = {"holdout": GREY, "hindsight": GREY, "certified": ORANGE}.get(entry.name, BLUE)
        point = [entry.result.test_loss], [entry.result.bound]
        axes.plot(*point, _MARKERS[entry.name], color=colour, markersize=8, alpha=0.8, label=entry.label, clip_on=False)
    if comparison.limit is not None:
        axes.axhline(comparison.limit, color=GREY, linestyle="--", label=LIMIT_LABEL)
    right, top = axes.get_xlim()[1], axes.get_ylim()[1]
    if comparison.limit is not None:  # the bounds are then on the loss that was tested
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6, label="Bound equal to test loss")
    axes.set_xlabel(f"Test {_loss_words(comparison)}", parse_math=False)
    axes.set_ylabel(f"Bound on the {comparison.quantity.partition(' (')[0]}", parse_math=False)
    axes.set(xlim=(0, 1.05 * right), ylim=(0, 1.05 * top))
    for axis, is_rate in ((axes.xaxis, comparison.loss_is_rate), (axes.yaxis, comparison.is_rate)):
        axis.set_major_locator(MaxNLocator(6))
        axis.set_major_formatter(FuncFormatter(lambda value, _, is_rate=is_rate: amount(value, is_rate)))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
