"""What a fitted model keeps of its training rows."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from riskcert.learners.fitted import RAW_BOOSTERS, is_instance
from riskcert.models.references import package_of
from riskcert.protocol.learner import Revealing

_SUMMARIES = "coefficients and summary statistics of the training rows"
# Attributes with one entry for each thing kept, and what those things are.
_KEPT = {
    "support_": "support vectors, which are encoded training rows",
    "_fit_X": "neighbours, which are encoded training rows",
    **dict.fromkeys(
        ("X_fit_", "X_train_", "X_", "component_indices_"), "kernel centres, which are encoded training rows"
    ),
    "cluster_centers_": "cluster centres, each a mean of training rows",
    "vocabulary_": "words or features that occur in the training rows",
    "quantiles_": "quantiles of each column, which may be values of training rows",
    "X_thresholds_": "steps of a monotone curve, which are values of training rows",
}
_TREES = (
    "trees, whose splits lie at or between values of training rows, and whose leaves may hold a single row's target"
)
_CATEGORIES = "category names that occur in the training rows"
_FEW_CATEGORIES, _MANY_CATEGORIES = 300, "values of columns so varied that they may identify training rows"
_LEAVES = "leaves that each hold the target of a single row"
_AGGREGATES = (_TREES, _CATEGORIES, _KEPT["cluster_centers_"])


def derived_from_rows(model: Any) -> tuple[str, ...]:
    """What a fitted model still tells of its training rows, in phrases such as "2 support vectors, which are …"."""
    counts: Counter[str] = Counter()
    for part in _estimators(model, set()):
        state = vars(part)
        for name in _KEPT.keys() & state.keys():
            if name != "support_" or "support_vectors_" in state:  # feature selectors use the name too
                counts[_KEPT[name]] += state[name].shape[0] if hasattr(state[name], "shape") else len(state[name])
        listed = state.get("categories_", state.get("pandas_categorical")) or ()
        for names in listed.values() if isinstance(listed, dict) else listed:
            counts[_CATEGORIES if len(names) <= _FEW_CATEGORIES else _MANY_CATEGORIES] += len(names)
        counts[_TREES] += _count_trees(part)
        counts[_LEAVES] += _count_single_targets(part)
    found = sorted((what, count) for what, count in counts.items() if count)[::-1]
    return (*((str if what in _AGGREGATES else Revealing)(f"{count:,} {what}") for what, count in found), _SUMMARIES)


def _count_single_targets(part: Any) -> int:
    tree = vars(part).get("tree_")
    is_regression_tree = is_instance(tree, "sklearn.tree._tree.Tree") and "classes_" not in vars(part)
    return int(np.count_nonzero(tree.n_node_samples == 1)) if tree and is_regression_tree else 0


def _count_trees(part: Any) -> int:
    if is_instance(part, "xgboost.Booster"):
        return len(part.get_dump())
    if is_instance(part, "lightgbm.Booster"):
        return int(part.num_trees())
    return sum(map(len, vars(part).get("_predictors", ()))) + is_instance(
        vars(part).get("tree_"), "sklearn.tree._tree.Tree"
    )


def _estimators(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict) or (isinstance(value, np.ndarray) and value.dtype == object):
        items = value.values() if isinstance(value, dict) else value.flat if isinstance(value, np.ndarray) else value
        for item in items:
            yield from _estimators(item, seen)
    elif id(value) not in seen and _is_part_of_a_model(value):
        seen.add(id(value))
        yield value
        yield from _estimators(vars(value), seen)


def _is_part_of_a_model(value: Any) -> bool:
    known = hasattr(value, "get_params") or package_of(type(value)) == "sklearn" or is_instance(value, *RAW_BOOSTERS)
    return known and hasattr(value, "__dict__") and not isinstance(value, type)


def known_values(model: Any) -> dict[int, set[Any]]:
    """The categories that a fitted model has seen, by the position of each column for which that can be told.

    A column whose rare values were dropped is left out.
    """
    state = getattr(model, "__dict__", {})
    if "steps" in state:
        # An imputer changes only missing values. So it can be skipped, unless it drops a column.
        steps = [step for _, step in model.steps if not _keeps_values(step)]
        return known_values(steps[0]) if steps else {}
    if "transformers_" in state:
        found: dict[int, set[Any]] = {}
        for name, inner, _ in model.transformers_:
            positions = model._transformer_to_input_indices[name]
            found |= {int(positions[at]): values for at, values in known_values(inner).items()}
        return found
    if "categories_" in state:
        listed = model.categories_ if isinstance(model.categories_, dict) else dict(enumerate(model.categories_))
        whole = listed.keys() - set(state.get("crowded_", ()))
        return {at: {cell for cell in _plain(listed[at]) if cell is not None and cell == cell} for at in whole}
    inner = next((state[name] for name in ("best_estimator_", "regressor_", "_preprocessor") if name in state), None)
    inner = model.estimator if type(model).__name__ == "FrozenEstimator" else inner
    return {} if inner is None else known_values(inner)


def _keeps_values(step: Any) -> bool:
    if type(step).__name__ == "SimpleImputer":
        return all(fill == fill for fill in step.statistics_)
    return step is None or isinstance(step, str)


def _plain(values: Any) -> list[Any]:
    return values.tolist() if isinstance(values, np.ndarray) else list(values)
