"""Gibbs classifiers, and the learners that choose their own compression set."""

from collections.abc import Callable

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.gibbs import GibbsClassifier, encoded_svm
from riskcert.estimators.perceptron import CompressedPerceptron
from riskcert.estimators.presets import Preset, Request, preset
from riskcert.estimators.scm import SetCoveringMachine
from riskcert.estimators.subset import subset_estimator
from riskcert.estimators.svm import CompressedSVC
from riskcert.estimators.tree import CompressedTreeClassifier

# Below this, starting worker processes takes about as long as they save.
_PARALLEL_ROWS = 5_000


def _for_classes(build: Callable[[Request], CertifiedEstimator]) -> Preset:
    def checked(request: Request) -> CertifiedEstimator:
        if not request.task.is_classification:
            raise RiskcertError("This learner predicts classes, but the target is a number. Try --learner kernel.")
        return build(request)

    return checked


def _gibbs(request: Request) -> CertifiedEstimator:
    n_jobs = -1 if request.rows >= _PARALLEL_ROWS else None
    return GibbsClassifier(encoded_svm(standardize=not request.images), n_jobs=n_jobs)


def _search(request: Request) -> CertifiedEstimator:
    return subset_estimator(preset("svm", request).get_params(deep=False)["estimator"])


PRESETS: dict[str, Preset] = {
    "gibbs": _for_classes(_gibbs),
    "scm": _for_classes(lambda request: SetCoveringMachine()),
    "compressed-tree": _for_classes(lambda request: CompressedTreeClassifier()),
    "support-vectors": _for_classes(lambda request: CompressedSVC(standardize=not request.images)),
    "perceptron": _for_classes(lambda request: CompressedPerceptron()),
    "kernel-perceptron": _for_classes(lambda request: CompressedPerceptron("rbf")),
    "search": _search,
}
