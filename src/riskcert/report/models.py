"""What a recipe's model is called, and where it came from."""

from collections.abc import Mapping
from typing import Any

from riskcert.estimators.finished_recipe import is_finished as is_finished
from riskcert.protocol.certificate import VALUES_RECIPE
from riskcert.report.values import source_name

# A recipe records a column of old predictions as this and its name. Digests cover the words, so they cannot change.
OLD_COLUMN = "the column "
_KINDS = {"file": "a model's file", "function": "a function", "learnt": "trained on all the labelled rows"}


def finished_model(recipe: Mapping[str, Any]) -> Mapping[str, Any]:
    """The kind, name and digest of a finished model, as far as its recipe has them."""
    inner = recipe.get("parameters", {}).get("estimator")
    named = isinstance(inner, Mapping) and inner.get("class") == "riskcert.FinishedModel"
    return inner.get("parameters", {}) if named else {}


def design_functions(recipe: Mapping[str, Any]) -> tuple[str, ...]:
    """The parameters that pass in the two functions of a design or a region. Other recipes have none."""
    kinds = {"riskcert.pick_to_learn": ("fit", "violation"), "riskcert.pick_region": ("fit", "score")}
    return kinds.get(str(recipe.get("class")), ())


def compares_with_column(recipe: Mapping[str, Any]) -> bool:
    """Whether the old model's predictions are a column of the data, so that no other file is needed."""
    return str(recipe["parameters"].get("old_model")).startswith(OLD_COLUMN)


def has_model(recipe: Mapping[str, Any]) -> bool:
    """Whether a model was given features. It was not where predictions, values or a design are certified."""
    others = recipe.get("class") == VALUES_RECIPE or design_functions(recipe)
    return not others and finished_model(recipe).get("kind") != "predictions"


def model_name(recipe: Mapping[str, Any]) -> str:
    if recipe.get("class") == VALUES_RECIPE:
        return source_name(recipe["parameters"])
    if functions := design_functions(recipe):
        return f"{_class_name(recipe)} with " + " and ".join(f"{f}={recipe['parameters'].get(f)}" for f in functions)
    outer, inner = _class_name(recipe), recipe.get("parameters", {}).get("estimator")
    if is_finished(recipe):
        finished = finished_model(recipe)
        kind, name = finished.get("kind"), finished.get("name")
        if kind == "predictions":
            return f"{name} given in place of a model"
        return f"{name or 'unnamed'}, {_KINDS.get(str(kind), 'a finished model')}"
    return f"{_class_name(inner)}, by {outer}" if isinstance(inner, Mapping) else outer


def _class_name(description: Mapping[str, Any]) -> str:
    name = str(description.get("class") or description.get("external")).rpartition(".")[2]
    if name != "Pipeline":
        return name
    try:
        return f"{_class_name(description['parameters']['steps'][-1]['tuple'][1])} in a Pipeline"
    except (AttributeError, LookupError, TypeError):
        return name
