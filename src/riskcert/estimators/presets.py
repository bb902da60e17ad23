"""The command's learner names, each standing for one estimator with its default settings.

The command lists these names in its help, so this file imports no estimator until one is asked for. Classes are named
in strings for the same reason: a run pays only for the import of its own model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from riskcert.errors import RiskcertError, import_extra

if TYPE_CHECKING:
    from riskcert.data.task import Task
    from riskcert.estimators.base import CertifiedEstimator

# The paper's widths were chosen for 784 pixels. On a few dozen columns they are slower and no better.
_TABLE_WIDTHS = (128, 128)
# With fewer rows, starting worker processes takes about as long as they save.
_PARALLEL_ROWS = 5_000


@dataclass(frozen=True)
class Request:
    """All that a preset may depend on. It sees no data values."""

    task: "Task"
    rows: int
    images: bool = False


Builder = Callable[[Request], Any]


def preset(name: str, request: Request) -> "CertifiedEstimator":
    """The unfitted estimator for a learner name. The command then sets its flags on it with `set_params`."""
    from riskcert.estimators.p2l import pick_to_learn

    if name not in LEARNERS:
        raise RiskcertError(f"There is no learner {name!r}. Use one of {', '.join(LEARNERS)}.")
    if name in ("text", "transformer", "image"):
        import_extra("transformers", "text")
    elif name in ("xgboost", "lightgbm"):
        import_extra(name, name)
    if name in FOR_PICK_TO_LEARN:
        return pick_to_learn(LEARNERS[name](request), request.task)
    if name != "search" and not request.task.is_classification:
        raise RiskcertError(
            f"{name} predicts classes, but the target is a number. Try --learner kernel, or --task classification."
        )
    return LEARNERS[name](request)


def _new(name: str, /, **parameters: Any) -> Any:
    from riskcert.learners.recipes import construct

    return construct(name, parameters)


def _for_task(family: str, request: Request, /, **parameters: Any) -> Any:
    return _new(family + ("Classifier" if request.task.is_classification else "Regressor"), **parameters)


def _encoded(model: Any, *, standardize: bool = False) -> Any:
    encoder = _new("riskcert.TableEncoder", standardize=standardize)
    return _new("sklearn.pipeline.Pipeline", steps=[("encode", encoder), ("model", model)])


def _trees(family: str, **parameters: Any) -> Builder:
    return lambda request: _encoded(_for_task(f"sklearn.{family}", request, **parameters))


def _auto(request: Request) -> Any:
    from riskcert.estimators.defaults import default_estimator

    return _new("riskcert.ImageKernelLearner") if request.images else default_estimator(request.task)


def _linear(request: Request) -> Any:
    if request.task.is_classification:
        return _encoded(_new("sklearn.linear_model.LogisticRegression", C=10.0, max_iter=1000), standardize=True)
    return _encoded(_new("sklearn.linear_model.Ridge"), standardize=True)


def _svm(request: Request) -> Any:
    if request.task.is_classification:
        model = _new("sklearn.svm.SVC", C=10.0)
    else:  # SVR's C and epsilon are in the target's units
        regressor, scaler = _new("sklearn.svm.SVR", C=10.0), _new("sklearn.preprocessing.StandardScaler")
        model = _new("sklearn.compose.TransformedTargetRegressor", regressor=regressor, transformer=scaler)
    # Pixels share one scale, and standardizing would blow up the noise of those that are nearly always blank.
    return _encoded(model, standardize=not request.images)


def _mlp(request: Request) -> dict[str, Any]:
    is_table = len(request.task.layout.shape) == 1
    return {"module": "mlp", "module_params": {"hidden_layer_sizes": _TABLE_WIDTHS} if is_table else None}


def _gibbs(request: Request) -> Any:
    n_jobs = -1 if request.rows >= _PARALLEL_ROWS else None
    return _new("riskcert.GibbsClassifier", estimator=_svm(request), n_jobs=n_jobs)


# These give a model for Pick-to-Learn to train.
FOR_PICK_TO_LEARN: dict[str, Builder] = {
    "auto": _auto,
    "logistic": _linear,
    "svm": _svm,
    "tree": _trees("tree.DecisionTree"),
    "forest": _trees("ensemble.RandomForest"),
    "extra-trees": _trees("ensemble.ExtraTrees"),
    # With scikit-learn's 20 rows to a leaf, the first 40 picks would teach nothing.
    "boosting": _trees(
        "ensemble.HistGradientBoosting", min_samples_leaf=2, l2_regularization=1.0, early_stopping=False
    ),
    "kernel": lambda request: _new("riskcert.KernelLearner"),
    "image-kernel": lambda request: _new("riskcert.ImageKernelLearner"),
    "xgboost": lambda request: _for_task("riskcert.Boosted", request, library="xgboost"),
    "lightgbm": lambda request: _for_task("riskcert.Boosted", request, library="lightgbm"),
    "mlp": lambda request: _new("riskcert.TorchLearner", **_mlp(request)),
    "cnn": lambda request: _new("riskcert.TorchLearner", module="cnn"),
    "text": lambda request: _new("riskcert.TextLearner"),
    "transformer": lambda request: _new("riskcert.TransformerLearner"),
    "image": lambda request: _new("riskcert.ImageLearner"),
}
# The others give an estimator that certifies in its own way.
LEARNERS: dict[str, Builder] = FOR_PICK_TO_LEARN | {
    "pbb": lambda request: _new("riskcert.PBBClassifier", **({"module": "cnn"} if request.images else _mlp(request))),
    "gibbs": _gibbs,
    "scm": lambda request: _new("riskcert.SetCoveringMachine"),
    "compressed-tree": lambda request: _new("riskcert.CompressedTreeClassifier"),
    "support-vectors": lambda request: _new("riskcert.CompressedSVC", standardize=not request.images),
    "perceptron": lambda request: _new("riskcert.CompressedPerceptron"),
    "kernel-perceptron": lambda request: _new("riskcert.CompressedPerceptron", kernel="rbf"),
    "search": lambda request: _for_task("riskcert.Subset", request, estimator=_svm(request)),
}
