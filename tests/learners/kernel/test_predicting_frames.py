"""A frame in the fitted layout goes straight to the model. Any other is rebuilt first, to the same effect."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert import KernelLearner, P2LClassifier

AT = np.arange(120)
COLUMNS = {"size": np.where(AT % 17, AT * 37 % 101, np.nan), "count": AT % 7, "town": [f"town {at % 3}" for at in AT]}
LABELS = (AT % 3 == 0) | (AT > 90)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_both_ways_give_the_same_bits(frame):
    X, reordered = frame(COLUMNS), frame(dict(reversed(COLUMNS.items())))
    model = P2LClassifier(KernelLearner(), max_steps=0).fit(X, LABELS)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(reordered))
    np.testing.assert_array_equal(model.predict_proba(X[17:18]), model.predict_proba(reordered)[17:18])


def test_a_learner_that_prepares_rows_still_gets_a_copy():
    class Doubling(KernelLearner):
        def prepare(self, X):
            X["count"] *= 2
            return X

    X = pd.DataFrame(COLUMNS)
    model = P2LClassifier(Doubling(), max_steps=0).fit(X, LABELS)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X[X.columns[::-1]]))
    assert X.equals(pd.DataFrame(COLUMNS))
