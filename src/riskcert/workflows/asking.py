"""Asks a function about each row once, in shuffled batches, and keeps its answers."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from riskcert.data.digest import digest_data, digest_json
from riskcert.data.rows import is_pandas, take_as_given
from riskcert.errors import RiskcertError, RiskcertWarning
from riskcert.estimators.finished import Finished, given_answers
from riskcert.estimators.journal import JournalFile
from riskcert.estimators.side_data import in_random_order
from riskcert.learners.finished.adapters import Answers, as_array
from riskcert.learners.finished.model import FinishedModel
from riskcert.protocol.plan import Plan

_CHANGED = "The function changed after an interruption, and its earlier answers are taken to be those it gives now."


def rehearse(
    estimator: Finished, X: Any, y: np.ndarray, groups: Any, subgroups: Any, against: Any, plan: Plan | None
) -> None:
    """Calls may cost money, so whatever is wrong with the request is found before any is made."""
    placeholder = None if against is None else y
    planned, resolved, data = estimator._planned(X, y, subgroups, placeholder, plan or Plan(), groups=groups)
    if len(data.task.classes or (0, 1)) > 1:  # with one label in the data, the answers may bring the other
        procedure: Any = resolved._procedure(data.task, planned.recipe)
        sample = procedure.split(data)
        procedure.method.accountant(sample).check(procedure.method.criteria(sample.setup).metrics, with_picks=False)


def ask_once(
    finished: FinishedModel, X: Any, y: np.ndarray, batch_size: int, journal: str | os.PathLike[str] | None
) -> tuple[Answers, list[str]]:
    """The answers, and notes for the certificate."""
    order = in_random_order(X, y)
    with contextlib.ExitStack() as stack:
        file = None
        if journal is not None:
            run = digest_json([finished.name, digest_data(X, order), *_seen_beside_the_values(X)])
            file = stack.enter_context(JournalFile(journal, run))
        answers, notes = ([], []) if file is None else _resumed(file, finished.local_digest(), len(order))
        if file is not None:
            file.record(finished.local_digest())
            stack.callback(lambda: file.record(finished.local_digest()))
        for start in _with_progress(range(len(answers), len(order), batch_size), f"Asking {finished.name}"):
            try:
                batch = finished.ask(take_as_given(X, order[start : start + batch_size])).values.tolist()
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
    if len({np.shape(answer) for answer in answers}) > 1:
        raise RiskcertError("The function's answers differ in shape. Give a label, or as many scores, for every row.")
    if (after := finished.present_digest()) != finished.digest:
        finished.digest_after = after
    return Answers(given_answers(as_array(answers)).values[np.argsort(order)]), notes


def _seen_beside_the_values(X: Any) -> list[list[str]]:
    """A function gets a frame's index and the order of its categories too, and the data's digest covers neither."""
    if not is_pandas(X):
        return []
    levels = [dtype.categories for dtype in X.dtypes if dtype.name == "category"]
    return [list(map(str, labels)) for labels in (X.index, *levels)]


def _resumed(file: JournalFile, digest: str, rows: int) -> tuple[list[Any], list[str]]:
    """The journal holds batches of answers, and the function's digest before and after each call of `certify`."""
    records = file.records()
    answers = [answer for batch in records if isinstance(batch, list) for answer in batch]
    batches = [at for at, batch in enumerate(records) if isinstance(batch, list)]
    if not batches:
        return [], []
    # No digest shows a change in a hosted model or the environment, so the reader is told in any case.
    reused = f"{len(answers):,} of the {rows:,} answers come from the journal of an earlier call."
    # The journal belongs to the function that answered last, as it was before its first answer or after its last.
    change = max((at for at in range(batches[-1]) if records[at] == _CHANGED), default=0)
    first = next(at for at in batches if at > change)
    if digest in [records[first - 1], *records[batches[-1] + 1 :][:1]]:
        return answers, [_CHANGED] * (_CHANGED in records) + [reused]
    if len(answers) == rows:
        raise RiskcertError(f"{file.path} holds the answers of another function of that name. Name another journal.")
    warnings.warn(f"{_CHANGED} If they would differ, name another journal.", RiskcertWarning, stacklevel=4)
    file.record(_CHANGED)
    return answers, [_CHANGED, reused]


def _with_progress(starts: range, description: str) -> Iterable[int]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    return track(starts, escape(description), console=Console(stderr=True), transient=True) if shown else starts
