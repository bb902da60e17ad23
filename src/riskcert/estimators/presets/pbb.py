"""The learner name pbb."""

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.pbb import PBBClassifier
from riskcert.estimators.presets import Preset, Request
from riskcert.estimators.presets.neural import TABLE_WIDTHS


def _pbb(request: Request) -> CertifiedEstimator:
    if not request.task.is_classification:
        raise RiskcertError("pbb is a classifier, but the target is a real number. Use mlp, or --task classification.")
    if request.images:
        return PBBClassifier("cnn")
    is_table = len(request.task.layout.shape) == 1
    return PBBClassifier("mlp", module_params={"hidden_layer_sizes": TABLE_WIDTHS} if is_table else None)


PRESETS: dict[str, Preset] = {"pbb": _pbb}
