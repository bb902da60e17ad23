"""Asks a function about each row once, in shuffled batches, and keeps its answers."""

import contextlib
import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from riskcert.data.digest import digest_data, digest_json
from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.estimators.finished import Finished, given_answers
from riskcert.estimators.journal import JournalFile
from riskcert.estimators.side_data import in_random_order
from riskcert.learners.finished.adapters import Answers, as_array
from riskcert.learners.finished.model import FinishedModel
from riskcert.protocol.plan import Plan


def rehearse(
    estimator: Finished, X: Any, y: np.ndarray, groups: Any, subgroups: Any, against: Any, plan: Plan | None
) -> None:
    """Calls may cost money, so whatever is wrong with the request is found before any is made."""
    placeholder = None if against is None else y
    planned, resolved, data = estimator._planned(X, y, groups, subgroups, placeholder, plan or Plan())
    if len(data.task.classes or (0, 1)) > 1:  # with one label in the data, the answers may bring the other
        procedure: Any = resolved._procedure(data.task, planned.recipe)
        sample = procedure.split(data)
        procedure.method.accountant(sample).check(procedure.method.criteria(sample.setup), with_picks=False)


def ask_once(
    finished: FinishedModel, X: Any, y: np.ndarray, batch_size: int, journal: str | os.PathLike[str] | None
) -> Answers:
    order = in_random_order(X, y)
    with contextlib.ExitStack() as stack:
        run = digest_json([finished.name, digest_data(X, order)])
        file = None if journal is None else stack.enter_context(JournalFile(journal, run))
        answers = [answer for batch in (file.records() if file else ()) for answer in batch]
        for start in _with_progress(range(len(answers), len(order), batch_size), f"Asking {finished.name}"):
            try:
                batch = finished.ask(take(X, order[start : start + batch_size])).values.tolist()
            except RiskcertError as error:
                kept = (
                    f"The journal keeps {len(answers):,} answers; call again to go on."
                    if file
                    else "With journal=FILE, no answer is lost."
                )
                raise RiskcertError(f"{error} {kept}") from error.__cause__
            if file:
                file.record(batch)
            answers += batch
    if len(answers) != len(order) or any(answer is None for answer in answers):
        raise RiskcertError("The function must give an answer for every row. Return a label of your own for a refusal.")
    return Answers(given_answers(as_array(answers)).values[np.argsort(order)])


def _with_progress(starts: range, description: str) -> Iterable[int]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    return track(starts, escape(description), console=Console(stderr=True), transient=True) if shown else starts
