"""A reproduction as Markdown tables, ours beside the paper's, and as the paper's two figures."""

from collections.abc import Mapping

from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskcert.report.phrases import amount
from riskcert.report.plots import Plot, plain_frame
from riskcert.workflows.reproduce.paper import TABLES, PaperTable
from riskcert.workflows.reproduce.summary import Figures, Reproduction, Row

_COLUMNS = {
    "train_loss": "Train",
    "validation_loss": "Validation",
    "test_loss": "Test",
    "kl_bound": "kl†",
    "binomial_bound": "Binomial†",
    "linear_bound": "Linear†",
    "p2l_bound": "P2L†",
    "k": "k",
    "baseline_test_loss": "Baseline test",
}
COMPARISON_ONLY = (
    "† For comparison only, and no valid certificate: computed as in the paper, where each bound takes the whole δ, "
    "the best grid point is chosen at no cost, and the order of the picks is not paid for."
)
_NOTES = {
    (1, 6): "The paper's P2L bounds came from code with an error; the corrected value at its k is in brackets.",
    (2, 7): (
        "The step is chosen by the kl† column, so the certificate takes the share of δ that pays for any step. It is "
        "the stable bound in its form for error counts, p2l on k plus the errors left."
    ),
    (3,): (
        "As in the paper, P2L is in nats and PBB is divided by ln(1/p_min) = 11.51. P2L's certificate is the stable "
        "bound, and shares δ equally with that of Table 8."
    ),
    (3, 8): "Our PBB leaves the prior's rows out of n. Its kl† spends 0.01 on each of δ and δ′.",
    (9, 10): (
        "The kl† and Linear† columns put an RMSE where the theorems need a mean, so they do not bound it. The last "
        "column does: it is the stable bound, for errors clipped to the range of the paper's Table 11. That range was "
        "read off the data, so it is a certificate only on the assumption that the range was known beforehand."
    ),
}


def markdown(reproduction: Reproduction) -> str:
    lines = [
        f"Preset {reproduction.preset}: {reproduction.finished:,} of {reproduction.planned:,} runs finished, in "
        f"{reproduction.cpu_seconds / 60:,.1f} CPU minutes. Cells are the mean ± standard deviation over seeds.",
        "",
        COMPARISON_ONLY,
        '"Certificate" is the mean of the bounds that the runs certify, each with δ = 0.01 shared over the grid.',
    ]
    for number, rows in reproduction.tables.items():
        table = TABLES[number]
        lines += ["", f"### Table {number}. {table.title}{' (%)' * table.is_rate}", "", *_table(table, rows), ""]
        lines += [note for numbers, note in _NOTES.items() if number in numbers] + _settings(rows)
    return "\n".join(lines).rstrip() + "\n"


def _table(table: PaperTable, rows: list[Row]) -> list[str]:
    columns = {name: label for name, label in _COLUMNS.items() if any(name in row.paper for row in rows)}
    columns["certificate"] = "Given the range" if "linear_bound" in columns else "Certificate"
    cells = [["", "", *columns.values()]]
    for row in rows:
        seeds = f"ours, {len(row.seeds)} seed{'s' * (len(row.seeds) > 1)}" if row.seeds else "not run"
        cells.append([row.name, "paper", *(_cell(row.paper, name, table, spread=True) for name in columns)])
        cells.append(["", seeds, *(_cell(row.ours, name, table, spread=len(row.seeds) > 1) for name in columns)])
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells]


def _cell(figures: Figures, name: str, table: PaperTable, *, spread: bool) -> str:
    if name not in figures:
        return ""
    mean, deviation = figures[name]
    if name == "certificate":
        return amount(mean, table.is_rate, up=True).removesuffix("%")
    scale = 100 if table.is_rate and name != "k" else 1
    places = int(spread) if name == "k" else 4 if table.view == "cross_entropy" else 2
    text = f"{mean * scale:.{places}f}" + f"±{deviation * scale:.{places}f}" * spread
    corrected = figures.get(f"{name}_corrected")
    return text if corrected is None else f"{text} [{corrected[0] * scale:.2f}]"


def _settings(rows: list[Row]) -> list[str]:
    """The grid point behind each row, with rows that share one named together."""
    names: dict[str, list[str]] = {}
    for row in rows:
        if row.settings is not None:
            settings = ", ".join(f"{name}={value}" for name, value in row.settings.items())
            grid = f" (best of {row.points_run} of the {row.points} grid points)" if row.points > 1 else ""
            names.setdefault(settings + grid, []).append(row.name)
    return ["", *(f"- {', '.join(sharing)}: {settings}" for settings, sharing in names.items())] if names else []


def plot_kl_curves(curves: Mapping[str, Mapping[int, list[tuple[int, float]]]]) -> Plot:
    """For each data set, the kl bound at each step of each seed, with a diamond at its least."""
    figure = Plot(figsize=(max(4.8, 3.4 * len(curves)), 3.0), layout="constrained")
    for axes, (dataset, seeds) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        lowest = min(bound for curve in seeds.values() for _, bound in curve)
        for seed, curve in seeds.items():
            (line,) = axes.plot(*zip(*curve, strict=True), label=f"seed {seed}", marker="." if len(curve) < 40 else "")
            axes.plot(*min(curve, key=lambda point: point[1]), "D", color=line.get_color())
        # The first steps are ten times worse, and would flatten the part that matters.
        axes.set(title=dataset, xlabel="Step", xlim=(0, None), ylim=(0, min(1.0, 4 * lowest)))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        plain_frame(axes)
    figure.axes[0].set_ylabel("kl bound (comparison only)")
    figure.axes[0].legend(frameon=False)
    return figure
