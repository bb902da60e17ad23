"""Fits a grid of settings, each with an equal share of δ, so that the winner's certificate is valid."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import is_classifier

from riskcert.data import inputs
from riskcert.data.digest import digest_json
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.presets import Request, preset
from riskcert.io.archive import load, read_archive
from riskcert.io.archive.saving import archive_of, warn_if_revealing
from riskcert.io.atomic import write_text
from riskcert.io.csv_output import csv_text
from riskcert.learners import recipes
from riskcert.methods.intake import TRAINING, observe
from riskcert.models.identity import sources_of, with_sources
from riskcert.protocol.certificate import Certificate
from riskcert.workflows.cluster import each_on
from riskcert.workflows.grid import SAME_IN_EVERY_RUN, Grid, grid_estimators, grid_settings, with_parameters

_KILLED = "Its process was killed, most likely for lack of memory."


@dataclass(frozen=True)
class SweepRun:
    setting: Mapping[str, Any]
    path: Path
    certificate: Certificate | None = None
    error: str | None = None


@dataclass(frozen=True)
class Sweep:
    runs: tuple[SweepRun, ...]
    best: SweepRun
    model: CertifiedEstimator


def sweep(
    estimator: CertifiedEstimator,
    grid: Grid,
    X: Any,
    y: Any = None,
    *,
    results: str | os.PathLike[str],
    groups: Any = None,
    n_jobs: int = -1,
    scheduler: Any = None,
    **sampling: Any,
) -> Sweep:
    """Fit an estimator with every setting of a grid. All the certificates hold together at its δ.

    Parameters
    ----------
    estimator : unfitted riskcert estimator
    grid : dict of lists, list of those, or path of a TOML file
        The key "learner" takes the command's learner names.
    X, y, groups, **sampling
        As for `fit`.
    results : path
        A folder in which each run is saved as it finishes. A repeated call fits only what is missing.
    n_jobs : int
        The number of processes.
    scheduler : str or distributed.Client, optional
        Run on this Dask cluster instead.

    Returns
    -------
    Sweep
        With `runs`, the `best` of them, and its fitted `model`.

    Raises
    ------
    RiskcertError
        If the runs certify different losses, the folder holds another sweep, or every run fails.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from riskcert import P2LClassifier, sweep
    >>> found = sweep(P2LClassifier(SVC()), {"C": [1, 10]}, *load_iris(return_X_y=True), results="runs", n_jobs=1)
    >>> found.model.grid_size
    2
    """
    inputs.check_same_order(X, y, groups, sampling, sampling.get("subgroups"))
    X = inputs.as_features(X)
    y = inputs.as_targets(y, X, classification=is_classifier(estimator))

    def for_learner(name: str | None) -> CertifiedEstimator:
        if name is None:
            return estimator
        named = preset(name, Request(inputs.task_of(X, y, classification=is_classifier(estimator)), len(y)))
        shared = {"random_state", *SAME_IN_EVERY_RUN} & set(estimator.get_params()) & set(named.get_params())
        return with_parameters(named, {parameter: getattr(estimator, parameter) for parameter in shared})

    settings = grid_settings(grid)
    estimators = grid_estimators(settings, for_learner)
    data = (X, y, {"groups": groups, **sampling})
    return run_sweep(settings, estimators, data, Path(results), n_jobs=n_jobs, scheduler=scheduler)


def run_sweep(
    settings: list[dict[str, Any]],
    estimators: list[CertifiedEstimator],
    data: tuple[Any, np.ndarray, Any],
    folder: Path,
    *,
    n_jobs: int,
    scheduler: Any,
    options: Mapping[str, Any] | None = None,
    on_finish: Callable[[SweepRun], None] = lambda run: None,
) -> Sweep:
    if len({str(recipes.describe(getattr(estimator, "loss", "zero_one"))) for estimator in estimators}) > 1:
        raise RiskcertError("The runs of a sweep must certify the same loss. Use learners that all offer it.")
    if getattr(estimators[0], "loss", None) == "tolerance" and estimators[0].get_params()["tolerance"] is None:
        raise RiskcertError("Each run would take its own tolerance from its prior rows. Declare one for the sweep.")
    _claim_folder(folder, estimators, data)
    runs = [_saved(SweepRun(setting, folder / f"run-{index:04d}.riskcert")) for index, setting in enumerate(settings)]
    pending = {index: estimators[index] for index, run in enumerate(runs) if run.certificate is None}
    shared = (*data, options or {}, sources_of(list(pending.values())))
    finished = (
        _fit_all(pending, shared, n_jobs)
        if scheduler is None
        else each_on(scheduler, _fit_one, pending, shared, _KILLED)
    )
    revealed: tuple[str, ...] = ()
    for index, result in finished:
        if isinstance(result, str):
            runs[index] = replace(runs[index], error=result)
        else:
            (archive := archive_of(result)).write(runs[index].path)
            revealed = revealed or archive.reveals
            runs[index] = replace(runs[index], certificate=result.certificate_)
        _write_table(folder / "results.csv", runs)
        on_finish(runs[index])
    warn_if_revealing(revealed, f"An archive in {folder}")
    bounds = {index: run.certificate.bound for index, run in enumerate(runs) if run.certificate is not None}
    if not bounds:
        raise RiskcertError(f"Every run of the sweep failed. The first said: {runs[0].error}")
    best = min(bounds, key=bounds.__getitem__)
    parameters = estimators[best].get_params(deep=False)
    code = {name: value for name, value in parameters.items() if recipes.needs_code(recipes.describe(value))}
    return Sweep(tuple(runs), runs[best], load(runs[best].path, limits=False, **code))


def _claim_folder(folder: Path, estimators: list[CertifiedEstimator], data: tuple[Any, np.ndarray, Any]) -> None:
    """Any question about the rows is asked here, once, and before the folder is touched."""
    (X, y, sampling), first = data, estimators[0]
    task = inputs.task_of(X, y, classification=is_classifier(first))
    sampling = {**sampling, "independent": sampling.get("independent") or first.independent}
    seen = observe(task, X, y, positive=getattr(first, "positive", None), role=TRAINING, **sampling)
    drawn = seen.sampling.declared().to_json()
    rows = digest_json([seen.digest, seen.side_digest, drawn]) if drawn else seen.digest
    identity, marker = digest_json([recipes.describe(estimators), rows, task.classes]), folder / "sweep-digest.txt"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = marker.read_text().strip() if marker.exists() else None
    except OSError as error:
        raise RiskcertError(f"Cannot keep results in {folder}: {error.strerror}. Name another folder.") from error
    if earlier not in (None, identity) or (earlier is None and any(folder.glob("run-*.riskcert"))):
        raise RiskcertError(
            f"{folder} holds a sweep of another grid or other data. Name an empty folder. If the data are the same, "
            "remember that δ must be shared over the settings of both sweeps (grid_size)."
        )
    write_text(marker, identity + "\n")


def _saved(run: SweepRun) -> SweepRun:
    try:
        archive = read_archive(run.path)
    except ArchiveError:
        return run
    return run if archive.alterations else replace(run, certificate=archive.certificate)


def _fit_all(
    pending: dict[int, CertifiedEstimator], data: tuple[Any, ...], n_jobs: int
) -> Iterator[tuple[int, CertifiedEstimator | str]]:
    """Each run's fitted estimator or its error, as it finishes."""
    left = dict(pending)
    parallel = joblib.Parallel(n_jobs=n_jobs, batch_size=1, max_nbytes=None, return_as="generator_unordered")
    try:
        for index, result in parallel(joblib.delayed(_fit_one)(index, pending[index], data) for index in pending):
            del left[index]
            yield index, result
    except BrokenExecutor:
        if len(pending) == 1:
            yield next(iter(pending)), _KILLED
            return
        # A dead process takes the runs beside it along. One at a time, only the culprit fails.
        for index, estimator in left.items():
            yield from _fit_all({index: estimator}, data, n_jobs)


def _fit_one(index: int, estimator: CertifiedEstimator, data: tuple[Any, ...]) -> tuple[int, CertifiedEstimator | str]:
    try:
        X, y, sampling, options, sources = data
        with with_sources(sources):
            model = with_parameters(estimator, {}).fit(X, y, **sampling, **options)
    except Exception as error:
        return index, str(error) if isinstance(error, RiskcertError) else f"{type(error).__name__}: {error}"
    if model.certificate_.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return index, model


def _write_table(path: Path, runs: list[SweepRun]) -> None:
    columns: dict[str, list[Any]] = {"archive": [run.path.name if run.certificate else None for run in runs]}
    for name in dict.fromkeys(name for run in runs for name in run.setting):
        columns[f"setting.{name}"] = [str(run.setting[name]) if name in run.setting else None for run in runs]
    for name in ("bound", "method", "k", "empirical_loss"):
        columns[name] = [getattr(run.certificate, name, None) for run in runs]
    write_text(path, csv_text({**columns, "error": [run.error for run in runs]}))
