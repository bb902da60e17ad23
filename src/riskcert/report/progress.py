"""A progress bar on stderr that shows the current number of picks and the best bound so far."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from riskcert.methods.method import Step
from riskcert.report.phrases import amount

_SECONDS_BETWEEN_LINES = 5.0


class _Status:
    def __init__(self) -> None:
        self.best: Step | None = None

    def __call__(self, step: Step) -> str:
        if step.bound is not None and (self.best is None or step.bound < (self.best.bound or 0.0)):
            self.best = step
        text = f"step {step.step}, k = {step.k}"
        if self.best is None or self.best.bound is None:
            return text
        return f"{text}, best bound {amount(self.best.bound, self.best.errors is not None, up=True)}"


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Step], None]]:
    """Show a run's steps: a live bar in a terminal or notebook, and a plain line every few seconds in a log file.

    Yields
    ------
    callable
        To be passed to `fit` as `progress`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from riskcert import P2LClassifier, progress_bar
    >>> with progress_bar() as show:
    ...     model = P2LClassifier().fit(*load_iris(return_X_y=True), progress=show)
    """
    status = _Status()
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield _line_writer(status)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("training", total=None)
        yield lambda step: bar.update(task, description=status(step))


def _line_writer(status: _Status) -> Callable[[Step], None]:
    last_written = time.monotonic()

    def write(step: Step) -> None:
        nonlocal last_written
        text = status(step)
        if time.monotonic() - last_written >= _SECONDS_BETWEEN_LINES:
            print(text, file=sys.stderr, flush=True)
            last_written = time.monotonic()

    return write
