"""A fit inside something that has seen the certified rows is void, and prints no claim."""

import pytest
from models import blobs
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer

from riskcert import P2LClassifier, write_report
from riskcert.errors import RiskcertWarning
from riskcert.report.phrases import limit

X, Y = blobs(100)


def holdout(**parameters):
    return P2LClassifier(LogisticRegression(), prior_fraction=0.5, max_steps=0, **parameters)


@pytest.mark.parametrize("step", [SelectKBest(k=1), FunctionTransformer(lambda rows: rows - rows.mean(axis=0))])
def test_a_void_certificate_prints_no_claim(step, tmp_path):
    with pytest.warns(RiskcertWarning, match="does not hold"):
        model = make_pipeline(Normalizer(), step, holdout()).fit(X, Y)[-1]
    certificate, shown = model.certificate_, []
    for name in ("page.html", "card.md"):
        write_report(model, tmp_path / name)
        shown.append((tmp_path / name).read_text(encoding="utf-8"))
    for text in (*shown, str(certificate), repr(certificate), certificate._repr_html_(), *certificate.sentences()):
        assert "does not hold" in text
        assert limit(certificate.claims[0]) not in text


def test_a_step_that_maps_each_row_by_itself_is_valid():
    assert not make_pipeline(Normalizer(), "passthrough", holdout()).fit(X, Y)[-1].certificate_.notes


@pytest.mark.filterwarnings("ignore::riskcert.errors.RiskcertWarning")
@pytest.mark.parametrize(("grid_size", "void"), [(2, True), (3, False)])
def test_a_search_must_pay_for_every_setting(grid_size, void):
    search = GridSearchCV(holdout(grid_size=grid_size), {"estimator__C": [1, 2, 3]}, cv=2).fit(X, Y)
    assert bool(search.best_estimator_.certificate_.void) == void
