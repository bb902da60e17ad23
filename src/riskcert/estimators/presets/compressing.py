"""Gibbs classifiers, and the learners that choose their own compression set."""

from collections.abc import Callable

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.gibbs import GibbsClassifier, encoded_svm
from riskcert.estimators.presets import Preset, Request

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


PRESETS: dict[str, Preset] = {
    "gibbs": _for_classes(_gibbs),
}
