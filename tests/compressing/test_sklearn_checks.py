from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskcert import CompressedPerceptron, CompressedSVC, CompressedTreeClassifier, GibbsClassifier, SetCoveringMachine

ESTIMATORS = [
    # The checks compare repeated predictions, so the classifier that samples gets one voter to sample from.
    GibbsClassifier(GaussianNB(), n_voters=1, sizes=0.6),
    GibbsClassifier("stumps", prediction="vote", n_voters=20),
    SetCoveringMachine(),
    CompressedTreeClassifier(),
    CompressedPerceptron("rbf"),
    CompressedSVC(),
]


def expected_failures(estimator):
    if getattr(estimator, "estimator", None) == "stumps":
        return {"check_classifiers_train": "A stump tells two classes apart, and the check wants 83% of three."}
    return {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
