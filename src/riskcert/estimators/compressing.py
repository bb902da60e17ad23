"""What the classifiers that choose their own compression set share."""

from typing import Any

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riskcert.estimators.base import CertifiedClassifier
from riskcert.methods.compression.cells import Wording
from riskcert.protocol.goal import Goal


class CompressingClassifier(CertifiedClassifier):
    """Certifies the error rate, on tables of numbers, texts and missing values."""

    per_class: bool

    def goal(self) -> Goal:
        return Goal(per_class=bool(self.per_class))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class RuleClassifier(CompressingClassifier):
    def rules(self) -> list[str]:
        """The fitted model in words, one rule to a line. A missing value or a text is above every threshold.

        Returns
        -------
        list of str

        Raises
        ------
        sklearn.exceptions.NotFittedError
            Before `fit`.

        Examples
        --------
        >>> from riskcert import SetCoveringMachine
        >>> SetCoveringMachine().fit([[age] for age in range(60)], [age > 17 for age in range(60)]).rules()
        ['if x0 > 17 then True, else False']
        """
        check_is_fitted(self, "certificate_")
        predictor: Any = self.predictor_
        return list(predictor.rules(Wording(self.certificate_.task.layout, self.certificate_.reading)))
