"""The alternative that users have: train on most rows, and put a bound on the loss over the rest."""

from typing import Any

from sklearn.base import is_classifier

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.p2l import P2LClassifier, P2LRegressor

HELD_OUT = 0.2
_SHARED = (
    *("estimator", "delta", "random_state", "trained_on_other_data", "independent"),
    *("loss", "target_range", "tolerance", "sigma"),
)


def holdout_of(estimator: CertifiedEstimator, held_out: float = HELD_OUT) -> CertifiedEstimator:
    """An unfitted plain hold-out with the same model, loss and δ. It claims the loss, and nothing else."""
    if "estimator" not in estimator.get_params(deep=False):
        raise RiskcertError(f"{type(estimator).__name__} wraps no model to hold rows out from. Use `riskcert compare`.")
    return _holdout(estimator, held_out)


def holdout_around(estimator: CertifiedEstimator, held_out: float) -> CertifiedEstimator:
    """The same, where the model is the whole certifying estimator, whose own certificate goes unused."""
    return _holdout(estimator, held_out, estimator=estimator, grid_size=estimator.grid_size)


def _holdout(like: CertifiedEstimator, held_out: float, **settings: Any) -> CertifiedEstimator:
    """With no steps, Pick-to-Learn hands the whole run to `methods.holdout.Holdout`."""
    parameters: dict[str, Any] = like.get_params(deep=False)
    shared = {name: parameters[name] for name in _SHARED if name in parameters} | settings
    kind = P2LClassifier if is_classifier(like) else P2LRegressor
    return kind(**shared, prior_fraction=1 - held_out, validation_fraction=0.0, max_steps=0, also=())
