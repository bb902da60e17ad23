"""A grid of settings, from a dict or a TOML file, as a list of estimators that share one δ."""

import copy
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.model_selection import ParameterGrid

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]] | str | os.PathLike[str]
_SHORT_NAMES = {"prior": "prior_fraction", "seed": "random_state"}
# Bounds are only comparable, and δ is only shared out, if these are the same in every run.
SAME_IN_EVERY_RUN = ("delta", "grid_size", "loss", "tolerance", "target_range", "sigma", "independent")
_MOST_SETTINGS = 100_000


def grid_settings(grid: Grid) -> list[dict[str, Any]]:
    """Every combination of the listed values. A value that is not a list is the same in all of them."""
    tables = _read_toml(Path(grid)) if isinstance(grid, str | os.PathLike) else grid
    tables = [tables] if isinstance(tables, Mapping) else tables
    if not isinstance(tables, Sequence) or not tables or not all(isinstance(table, Mapping) for table in tables):
        raise RiskcertError("A grid must be a table of lists, such as {'prior': [0, 0.5]}, or a list of such tables.")
    listed = [{name: _values(name, values) for name, values in table.items()} for table in tables]
    if len(combinations := ParameterGrid(listed)) > _MOST_SETTINGS:
        raise RiskcertError(f"The grid has {len(combinations):,} settings, past the limit of {_MOST_SETTINGS:,}.")
    return list(combinations)


def _values(name: str, values: Any) -> list[Any]:
    if name in SAME_IN_EVERY_RUN:
        raise RiskcertError(f"{name} must be the same in every run of a sweep. Set it outside the grid.")
    values = list(values) if isinstance(values, list | range) or getattr(values, "ndim", 0) == 1 else [values]
    if not values:
        raise RiskcertError(f"The grid lists no value for {name}. List one, or leave it out.")
    return values


def _read_toml(path: Path) -> Any:
    try:
        document = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise RiskcertError(f"Cannot read the grid {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise RiskcertError(f"{path} is not valid TOML ({error}). Correct it, and save it as UTF-8.") from None
    if set(document) != {"grid"}:
        raise RiskcertError(f"{path} must hold a [grid] table, or several [[grid]] tables, and nothing else.")
    return document["grid"]


def with_parameters(estimator: CertifiedEstimator, parameters: Mapping[str, Any]) -> CertifiedEstimator:
    """A copy with these parameters. A nested one may go by its last name, such as C for estimator__svc__C."""
    # Unlike clone, a deep copy keeps a pretrained starting model fitted.
    estimator = type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))
    for name, value in sorted(parameters.items(), key=lambda pair: pair[0] != "estimator"):
        name, known = _SHORT_NAMES.get(name, name), estimator.get_params(deep=True)
        matches = [name] if name in known else [full for full in known if full.endswith(f"__{name}")]
        if len(matches) != 1:
            problem = "several parameters called" if matches else "no parameter"
            raise RiskcertError(f"This learner has {problem} {name!r}. Use one of: {', '.join(matches or known)}.")
        estimator.set_params(**{matches[0]: copy.deepcopy(value)})
    return estimator


def grid_estimators(
    settings: list[dict[str, Any]], for_learner: Callable[[str | None], CertifiedEstimator]
) -> list[CertifiedEstimator]:
    """One estimator for each setting. `for_learner` gives the one to start from, for a setting's "learner" or None."""
    estimators = []
    for setting in settings:
        start = for_learner(setting.get("learner"))
        parameters = {name: value for name, value in setting.items() if name != "learner"}
        estimators.append(with_parameters(start, {**parameters, "grid_size": start.grid_size * len(settings)}))
    return estimators
