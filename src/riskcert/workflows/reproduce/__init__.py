"""The experiments of Bazinet, Zantedeschi and Germain (2024), run by their protocol and set beside their figures."""

import os
import time
from collections.abc import Callable, Sequence

from riskcert.errors import import_extra
from riskcert.methods.method import Step
from riskcert.workflows.reproduce import trees
from riskcert.workflows.reproduce.paper import REGRESSION_SETS, split
from riskcert.workflows.reproduce.runs import GridRun, RunResult, Store, select
from riskcert.workflows.reproduce.summary import Reproduction, summarise

__all__ = ["Reproduction", "reproduce"]


def reproduce(
    folder: str | os.PathLike[str],
    *,
    preset: str = "reduced",
    tables: Sequence[int] = (),
    figures: Sequence[int] = (),
    datasets: Sequence[str] = (),
    seeds: Sequence[int] = (),
    train: bool = True,
    progress: Callable[[str], None] = lambda line: None,
) -> Reproduction:
    """Make the selected runs that `folder` does not hold yet, and summarise them. `train=False` only summarises.

    Each result is kept as it finishes. Ctrl-C raises KeyboardInterrupt, and the run in progress leaves no record.
    """
    selection, store = select(preset, tables, figures, datasets, seeds), Store(folder)
    waiting = [run for run in selection.runs() if store.get(run) is None] if train else []
    if any(run.dataset not in REGRESSION_SETS for run in waiting):
        import_extra("torch", "torch")
    # Missing data should end the job now, and not hours into it.
    for dataset in dict.fromkeys(run.dataset for run in reversed(waiting)):
        split(dataset, 0)
    if waiting:
        store.create()
    for number, run in enumerate(waiting, 1):
        if store.get(run) is None:  # another process may be filling the same folder
            progress(f"[{number}/{len(waiting)}] {run}")
            store.put(run, _timed(run, progress))
    return summarise(selection, store)


def _timed(run: GridRun, progress: Callable[[str], None]) -> RunResult:
    def show(step: Step) -> None:
        if step.errors is not None:
            progress(f"  step {step.step}: {step.k} picks, {step.errors} rows wrong")

    rows, cpu, wall = split(run.dataset, run.seed), time.process_time(), time.monotonic()
    if run.dataset in REGRESSION_SETS:
        result = (trees.baseline if run.baseline else trees.certified)(run, rows)
    else:
        from riskcert.workflows.reproduce import networks

        if run.model == "pbb":
            result = networks.pac_bayes(run, rows)
        else:
            result = networks.baseline(run, rows) if run.baseline else networks.certified(run, rows, show)
    return result | {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.monotonic() - wall}
