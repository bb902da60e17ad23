"""Refuses a recipe from a file whose refit would be out of all proportion, before any of it runs."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from riskcert.errors import ArchiveError

# Parameters that repeat the work of the estimators inside them. Along any chain, their product is limited too.
_REPEATS = {
    **dict.fromkeys(("n_estimators", "n_voters", "n_iter", "max_trials"), 50_000),
    # The boosters' other names for their number of rounds
    **dict.fromkeys(("num_iterations", "num_iteration", "num_boost_round", "num_parallel_tree", "nrounds"), 50_000),
    **dict.fromkeys(("num_tree", "num_trees", "num_round", "num_rounds"), 50_000),
    **dict.fromkeys(("cv", "n_splits", "n_init", "n_restarts_optimizer", "n_repeats"), 1_000),
}
_SIZES = {
    **dict.fromkeys(("n_components", "n_clusters", "n_bins", "n_knots", "n_quantiles", "n_alphas", "Cs"), 100_000),
    **dict.fromkeys(("epochs", "max_epochs", "pretrain_epochs", "prior_epochs"), 100_000),
    **dict.fromkeys(("max_iter", "max_subpopulation", "draws"), 10_000_000),
    "n_features": 1 << 24,
    "degree": 12,
    **dict.fromkeys(("n_jobs", "threads", "nthread", "nthreads", "num_thread", "num_threads"), 1_024),
    **dict.fromkeys(("max_bin", "max_bins", "num_class", "num_classes", "num_target"), 65_536),
    **dict.fromkeys(("num_leaves", "num_leaf", "max_leaf"), 131_072),
}
_MOST_FITS = 1_000_000
_MOST_ROUNDS = 100_000  # max_iter, where every round is a tree or an epoch
_MOST_PASSES = 150_000
_MOST_WEIGHTS = 200_000_000
_MOST_DIGITS = 14
_MOST_PARTS = 100_000


def check_recipe_cost(recipe: Any) -> None:
    for count, (name, value, limit) in enumerate(_demands(recipe, 1, "")):
        if count > _MOST_PARTS:
            name, value, limit = "its number of parts", count, _MOST_PARTS
        if value > limit:
            raise ArchiveError(
                f"The archive's recipe is too costly to run: {name} is {value:,}, past the limit of {limit:,}. "
                "If you trust the file, lift the limits with limits=False or --no-limits."
            )


def _demands(description: Any, fits: int, owner: str) -> Iterator[tuple[str, int, int]]:
    yield "the number of models to fit", fits, _MOST_FITS
    if isinstance(description, list):
        for item in description:
            yield from _demands(item, fits, owner)
    elif isinstance(description, dict):
        # The grid of a parameter search holds further settings, under names such as "forest__n_estimators".
        pairs = description.get("dict") if isinstance(description.get("dict"), list) else description.items()
        settings = [(str(pair[0]).rpartition("__")[2], pair[1]) for pair in pairs or () if _is_pair(pair)]
        for name, value in settings:
            yield from _limits(name, _numbers(value), owner)
        if description.get("sampling") == "per_pass":
            yield "the number of passes", max([0, *_numbers(description.get("draws"))]), _MOST_PASSES
        if ".svm." in owner and isinstance(tolerance := description.get("tol"), int | float) and tolerance > 0:
            # libsvm has no limit on its iterations, and never gets closer than rounding allows.
            yield "the number of digits that the solver must reach", int(-math.log10(tolerance)), _MOST_DIGITS
        fits *= math.prod(max([1, *_numbers(value)]) for name, value in settings if name in _REPEATS)
        for _, value in settings:
            yield from _demands(value, fits, str(description.get("class", owner)))


def _limits(name: str, numbers: list[int], owner: str) -> Iterator[tuple[str, int, int]]:
    limit = _REPEATS.get(name) or _SIZES.get(name)
    if name == "max_iter" and any(kind in owner for kind in ("Boosting", "MLP", "LGBM")):
        limit = _MOST_ROUNDS
    if limit and numbers:
        yield name, max(numbers), limit
    if name == "hidden_layer_sizes":
        yield "the number of weights", sum(abs(a * b) for a, b in pairwise([1000, *numbers])), _MOST_WEIGHTS


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2


def _numbers(value: Any) -> list[int]:
    if isinstance(value, dict):
        return _numbers(value.get("tuple", value.get("array")))
    if isinstance(value, list):
        return [number for item in value for number in _numbers(item)]
    return [int(value)] if isinstance(value, int | float) else []
