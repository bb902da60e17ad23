"""A user's own loss, as a parameter that scikit-learn can clone and a recipe can describe."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator

from riskcert.protocol.losses import UserLoss


class CustomLoss(UserLoss, BaseEstimator):
    """Your own loss, to pass as an estimator's `loss`.

    Parameters
    ----------
    function : callable
        `function(y_true, y_predicted)` gives one value for each row, from that row alone.
    loss_range : tuple of two floats, optional
        The values are clipped to it. Give this or `sigma`.
    sigma : float, optional
        Assume instead that the loss is sub-Gaussian with this σ, which the certificate then states.
    probabilities : bool
        Whether the second argument is the matrix of class probabilities.
    name : str
        For the certificate. The names of riskcert's own metrics are reserved.

    Examples
    --------
    >>> from riskcert import CustomLoss
    >>> shortfall = CustomLoss(lambda y, predicted: (y - predicted).clip(0), loss_range=(0, 400), name="shortfall")
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        *,
        loss_range: tuple[float, float] | None = None,
        sigma: float | None = None,
        probabilities: bool = False,
        name: str = "custom",
    ) -> None:
        self.function = function
        self.loss_range = loss_range
        self.sigma = sigma
        self.probabilities = probabilities
        self.name = name
