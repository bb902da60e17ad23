from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskcert import P2LClassifier, P2LRegressor


@parametrize_with_checks(
    [P2LClassifier(LogisticRegression(), max_steps=5), P2LRegressor(Ridge(), max_steps=3), P2LClassifier(max_steps=1)],
)
def test_estimator_checks(estimator, check):
    check(estimator)
