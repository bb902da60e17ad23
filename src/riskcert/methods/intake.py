"""The one way in for the rows of a certificate, with the user's account of how they were drawn.

`fit`, `certify`, `certify_predictions` and `certify_values` all hand their sampling arguments to `observe`, from Python
and from the command, so that a check made for one is made for all. `verify` uses `observe_again`.
"""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.digest import digest_arrays, digest_data
from riskcert.data.results import STRATUM, WEIGHT, subgroup_key
from riskcert.data.subgroups import indices_among, subgroup_column, subgroups_of
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.methods.sample import Sample
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.ranges import finite
from riskcert.protocol.rules import CURRENT, Rules
from riskcert.protocol.sampling import PLAIN, Sampling
from riskcert.protocol.seeds import run_key

# What X is: features that riskcert trains a model on, features of a finished model, or only predictions or values.
TRAINING, FEATURES, RESULTS = "training", "features", "results"


@dataclass(frozen=True, eq=False)
class Observations:
    """All the data of one certificate, encoded by its task."""

    X: Any
    y: np.ndarray  # class indices, or real targets
    task: Task
    groups: np.ndarray | None = None  # numbered from 0 in order of first appearance
    side: Mapping[str, np.ndarray] = field(default_factory=dict)  # the columns that claims read and no model sees
    sampling: Sampling = PLAIN
    rules: Rules = CURRENT

    @cached_property
    def digest(self) -> str:
        return digest_data(self.X, self.y, self.groups, stacked=self.rules.stacked_digest)

    @cached_property
    def side_digest(self) -> str | None:
        return digest_arrays(self.side) if self.side else None

    def sample(self, seed: int, key: int | None = None, **options: Any) -> Sample:
        """The rows split by the seed. `key` holds the split fixed while the data change."""
        return Sample(
            self.X, self.y, self.task, seed=seed, groups=self.groups, side=self.side, rules=self.rules,
            sampling=self.sampling, key=run_key(seed, self.digest, self.rules) if key is None else key, **options,
        )  # fmt: skip


def observe(
    task: Task,
    X: Any,
    y: np.ndarray,
    *,
    by: Sequence[str] = (),
    subgroups: Any = None,
    positive: Any = None,
    groups: Any = None,
    max_group_size: int | None = None,
    weights: Any = None,
    max_weight: float | None = None,
    strata: Any = None,
    stratum_shares: Mapping[Any, float] | None = None,
    prevalence: float | None = None,
    time: Any = None,
    since: Any = None,
    independent: bool = False,
    other_columns: Any = None,
    role: str = RESULTS,
) -> Observations:
    """`X` and `y` are as `data.inputs` gives them, and the rest as the user does.

    `role` says what X is. `other_columns` is a data frame of the table's columns that X lacks. Where X holds only
    results, they are the features by which copies are told.
    """
    if time is not None or since is not None:
        raise RiskcertError("Certifying the latest rows is not available yet.")
    task = replace(task, subgroups=subgroups_of(by, X, subgroups))
    if (weights is None) != (max_weight is None):
        raise RiskcertError(
            "Weights need both their values and a limit on them: weights= and max_weight= (--weight, --max-weight). "
            "The limit is the largest weight that any row could have had, and must not be read off these rows."
        )
    if (strata is None) != (stratum_shares is None) or (strata is not None and prevalence is not None):
        raise RiskcertError(
            "Strata need each row's stratum and each stratum's share of the population: strata= and stratum_shares= "
            "(--strata, --stratum-share). If the strata are two classes, give the prevalence alone."
        )
    shares: tuple[tuple[Any, float], ...] = ()
    column, are_classes = None, prevalence is not None
    if prevalence is not None:
        shares = _class_shares(task, positive, finite(prevalence, "prevalence"))
    elif stratum_shares is not None:
        shares = _stratum_shares(X, strata, stratum_shares)
        own = _strata(X, strata, shares)
        same = (name for name, values in task.subgroups if np.array_equal(own, _subgroup(name, values, X, subgroups)))
        column = next(map(subgroup_key, same), None)
        if task.classes == tuple(name for name, _ in shares) and np.array_equal(own, task.encode(y)):
            are_classes = True
    if max_group_size is not None and not isinstance(max_group_size, numbers.Integral):
        raise RiskcertError(f"max_group_size must be a whole number of rows, not {max_group_size!r}.")
    sampling = Sampling(
        grouped=groups is not None,
        max_group_size=None if max_group_size is None else int(max_group_size),
        max_weight=None if max_weight is None else finite(max_weight, "max_weight"),
        stratum_shares=shares,
        strata_are_classes=are_classes,
        stratum_column=column,
        independent=bool(independent),
    )
    return _encoded(task, X, y, sampling, CURRENT, subgroups, groups, weights, strata)


def observe_again(
    certificate: Certificate,
    X: Any,
    y: np.ndarray,
    *,
    subgroups: Any = None,
    groups: Any = None,
    weights: Any = None,
    strata: Any = None,
    time: Any = None,
    other_columns: Any = None,
    role: str = RESULTS,
) -> Observations:
    """The rows of a certificate, under the sampling that it records. It asks no question."""
    sampling = certificate.sampling
    if len(y) != certificate.rows:
        raise RiskcertError(f"The data has {len(y):,} rows, but the certificate is about {certificate.rows:,}.")
    strata = None if sampling.strata_are_classes else strata
    needed = {
        "groups": (groups, sampling.grouped),
        "weights": (weights, sampling.max_weight is not None),
        "strata": (strata, bool(sampling.stratum_shares) and not sampling.strata_are_classes),
    }
    for name, (given, used) in needed.items():
        if (given is not None) != used:
            raise RiskcertError(f"The certificate was issued with{'' if used else 'out'} {name}; do the same here.")
    data = _encoded(certificate.task, X, y, sampling, certificate.rules, subgroups, groups, weights, strata)
    own = data.y if sampling.strata_are_classes else data.side.get(STRATUM)
    if sampling.stratum_column is not None and not np.array_equal(own, data.side.get(sampling.stratum_column)):  # type: ignore[arg-type]
        raise RiskcertError("The certificate takes a subgroup column for the strata, but they differ.")
    return data


def _encoded(
    task: Task,
    X: Any,
    y: np.ndarray,
    sampling: Sampling,
    rules: Rules,
    subgroups: Any,
    groups: Any,
    weights: Any,
    strata: Any,
) -> Observations:
    side = {subgroup_key(name): _subgroup(name, values, X, subgroups) for name, values in task.subgroups}
    numbered = inputs.as_groups(groups, len(y))
    if numbered is not None and (largest := int(np.bincount(numbered).max())) > (sampling.max_group_size or len(y)):
        raise RiskcertError(
            f"A group has {largest:,} rows, past the declared largest size of {sampling.max_group_size:,}. "
            "Declare a size that no group, present or future, can exceed."
        )
    if sampling.max_weight is not None:
        side[WEIGHT] = _weights(weights, len(y), sampling.max_weight)
    if sampling.strata_are_classes and tuple(name for name, _ in sampling.stratum_shares) != task.classes:
        raise RiskcertError("The strata are said to be the classes, but they are not.")
    if sampling.stratum_shares and not sampling.strata_are_classes:
        side[STRATUM] = _strata(X, strata, sampling.stratum_shares)
    return Observations(task.layout.conform(X), task.encode(y), task, numbered, side, sampling, rules)


def _subgroup(name: str, values: tuple[Any, ...], X: Any, given: Any) -> np.ndarray:
    return indices_among(name, subgroup_column(name, X, given), values)


def _weights(given: Any, rows: int, most: float) -> np.ndarray:
    weights = inputs.as_array(given)
    if weights.shape != (rows,) or weights.dtype.kind not in "iuf" or not (weights > 0).all():
        raise RiskcertError(
            f"The weights must be a number above 0 for each of the {rows:,} rows. Fill in or mend them."
        )
    if weights.max() > most:
        raise RiskcertError(
            f"A row has the weight {weights.max():g}, past the declared limit of {most:g}. "
            "Declare the largest weight that any row could have had."
        )
    return weights.astype(np.float64)


def _class_shares(task: Task, positive: Any, prevalence: float) -> tuple[tuple[Any, float], ...]:
    classes = task.classes or ()
    if len(classes) != 2 or not 0 < prevalence < 1:
        raise RiskcertError(
            "A prevalence is the positive class's share of the population, between 0 and 1, and needs two classes. "
            "With more, give the labels as strata, with a share for each."
        )
    positive = classes[1] if positive is None and not isinstance(classes[1], str) else positive
    if positive not in classes:
        raise RiskcertError(
            f"Say which of the labels {list(classes)} has that prevalence, with positive= or --positive."
        )
    return tuple((label, prevalence if label == positive else 1 - prevalence) for label in classes)


def _stratum_shares(X: Any, strata: Any, declared: Mapping[Any, float]) -> tuple[tuple[Any, float], ...]:
    ((_, names),) = subgroups_of(["strata"], X, {"strata": strata})
    if odd := [name for name in (*names, *declared) if (name in names) != (name in declared)]:
        problem = "has rows but no share" if odd[0] in names else "has no rows, so nothing limits the loss there"
        raise RiskcertError(f"The stratum {odd[0]!r} {problem}. Give every stratum both rows and a share.")
    return tuple((name, finite(declared[name], f"The share of the stratum {name!r}")) for name in names)


def _strata(X: Any, strata: Any, shares: tuple[tuple[Any, float], ...]) -> np.ndarray:
    return _subgroup("strata", tuple(name for name, _ in shares), X, {"strata": strata})
