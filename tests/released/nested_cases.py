"""The ways in which a riskcert model went into the archives in fixtures/format-2/nested."""

from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

X, Y = (column[1::2] for column in load_iris(return_X_y=True))  # the inner models were fitted on other rows


def two_steps(model):
    steps = (
        FunctionTransformer(lambda rows: rows + model.predict(rows)[:, None]),
        FunctionTransformer(model.predict_proba),
    )
    return make_pipeline(*steps, LogisticRegression())


CASES = {
    "object": lambda model: model,
    "function": lambda model: lambda rows: model.predict(rows),
    "frozen": FrozenEstimator,
    "recipe": two_steps,
}
