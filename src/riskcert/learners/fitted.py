"""Finds what is already fitted inside an estimator or a function."""

import json
from collections import deque
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from riskcert.models import references
from riskcert.models.references import NOT_STATE, PLAIN, is_instance, is_library


def fitted_parts(value: Any, *, scratch: bool = True) -> list[Any]:
    """Find the fitted models that an estimator or a function holds or refers to.

    Parameters, attributes, containers, closures, globals and default arguments are all followed. A booster, an ONNX
    session and a PyTorch module with weights count as fitted. The result has the outermost models first, and does not
    list again what a fitted model holds. `scratch` says whether to look in the variables that the code itself writes
    to, such as a cache.
    """
    found, waiting, seen = [], deque([value]), {id(value): value}
    while waiting:
        part = waiting.popleft()
        if is_fitted(part) or (part is not value and _has_learnt_attributes(part)):
            found.append(part)
            continue
        for held in references.referred_to(part, scratch=scratch):
            if not isinstance(held, PLAIN) and id(held) not in seen:
                seen[id(held)] = held
                waiting.append(held)
    return found


def is_fitted(model: Any) -> bool:
    """Whether an object itself holds learnt state. A Pipeline does not, although its steps may."""
    if isinstance(model, FrozenEstimator) or is_instance(model, "onnxruntime.InferenceSession", *RAW_BOOSTERS):
        return True
    if is_instance(model, "torch.nn.Module"):
        return bool(model.state_dict())
    if isinstance(model, Pipeline | FeatureUnion) or not hasattr(type(model), "fit"):
        return False
    fresh = _fresh(model)
    learnt = {name for name in getattr(model, "__dict__", ()) if name.endswith("_") and not name.startswith("_")}
    # Attributes that the constructor sets were not learnt.
    if learnt - set(getattr(fresh, "__dict__", ())):
        return True
    if not _says_it_is_fitted(model):
        return False
    # What needs no fitting says so from the start: a stateless transformer, or a wrapper around a finished model.
    wrapper = hasattr(model, "predict") and hasattr(model, "__sklearn_is_fitted__") and not is_library(type(model))
    return wrapper or not _says_it_is_fitted(fresh)


RAW_BOOSTERS = ("xgboost.Booster", "lightgbm.Booster")


def _fresh(model: Any) -> Any:
    """The model as its constructor makes it, or None. Unlike a clone, it copies no parameter."""
    try:
        return type(model)(**model.get_params(deep=False))
    except Exception:
        try:
            return clone(model)
        except Exception:
            return None


def _says_it_is_fitted(model: Any) -> bool:
    try:
        if hasattr(model, "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        check_is_fitted(model)
    except Exception:
        return False
    return True


def _has_learnt_attributes(model: Any) -> bool:
    """For a user's estimator that does not mark what it learns with an underscore."""
    if is_library(type(model)) or not hasattr(type(model), "fit") or (fresh := _fresh(model)) is None:
        return False
    added = references.attributes(model, scratch=False).keys() - references.attributes(fresh, scratch=True).keys()
    return bool(added - NOT_STATE - {"_sklearn_output_config"})


def predicted_labels(estimator: Any) -> np.ndarray | None:
    """The labels that a fitted classifier or pipeline can predict. Those of a raw booster are 0, 1, 2 and so on.

    The result is None for a regressor, for an unfitted model and for one that does not say.
    """
    if is_instance(estimator, "xgboost.Booster"):
        learner = json.loads(estimator.save_config())["learner"]
        objective, classes = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
    elif is_instance(estimator, "lightgbm.Booster"):
        objective, classes = estimator.dump_model(1).get("objective", ""), estimator.num_model_per_iteration()
    else:
        try:
            labels = np.asarray(estimator.classes_)
        except (AttributeError, ValueError):
            return None
        return labels if labels.ndim == 1 else None
    return np.arange(max(2, classes)) if objective.startswith(("binary", "multi")) else None
