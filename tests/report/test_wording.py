import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier

from riskcert import P2LClassifier, Plan, bounds, certify, certify_predictions, plot_bound_parts
from riskcert.protocol.remarks import remark
from riskcert.report import terminal
from riskcert.report.bound_parts import bound_parts
from riskcert.report.plots import plot_subgroups, plot_threshold

generator = np.random.default_rng(0)
X = generator.normal(size=(3000, 2))
truth = X[:, 0] + 0.5 * generator.normal(size=3000) > 0.5
y, predicted = np.where(truth, "yes", "no"), np.where(X[:, 0] > 0.5, "yes", "no")
scores = 1 / (1 + np.exp(1.5 - 3 * X[:, 0]))
region = generator.choice(["north", "south", "isle"], 3000, p=[0.5, 0.47, 0.03])


def fact(certificate, label):
    return " ".join(text for name, text in certificate.facts() if name == label)


def test_a_sentence_names_its_class_and_population():
    model = P2LClassifier(LogisticRegression(), per_class=True, prior_fraction=0.4, max_steps=0).fit(X, y)
    assert "the model's error rate on class 'no' in new data is at most" in model.certificate_.sentences()[1]
    assert "pick" not in terminal.summary(model, [])
    certificate = certify_predictions(y, predicted, claims=["recall"], positive="yes", by={"class": region})
    assert ["where class column is 'isle' is at least" in text for text in certificate.sentences()] == [0, 1, 0, 0]
    assert fact(certificate, "Data") == "3,000 rows certified"
    assert f"on the {truth.sum()} certified rows labelled positive" in fact(certificate, "Measured")
    assert certificate.model_name == "predictions given in place of a model"


def test_each_measured_value_is_named_and_shown_once():
    groups = np.random.default_rng(0).integers(500, size=3000)
    certificate = certify_predictions(y, predicted, claims=["recall", "precision"], positive="yes", two_sided=True)
    assert fact(certificate, "Measured").startswith("recall for class 'yes': ")
    assert fact(certificate, "") == f"precision for class 'yes': {truth[predicted == 'yes'].mean():.1%}"
    assert fact(certify_predictions(y, predicted, groups=groups, two_sided=True), "Also").count("pooled") == 1


def test_a_rival_holdout_counts_copies_once_and_is_not_set_beside_other_samples():
    model, twice = P2LClassifier(LogisticRegression(), prior_fraction=0.5, max_steps=0), np.tile(np.arange(500), 2)
    summary = " ".join(terminal.summary(model.fit(X[twice], y[twice]), []).split())
    assert "An 80/20 hold-out of 100 rows" in summary
    assert "of the rows, copies included" in summary
    assert "80/20" not in terminal.summary(model.fit(X, y, time=np.arange(3000)), [])


def test_a_small_subgroup_is_told_the_rows_that_would_meet_the_requirement():
    plan = Plan({"error": 0.25, "bound": 0.01})
    certificate = certify_predictions(y, predicted, by={"region": region}, plan=plan)
    isle = certificate.claims[1]
    need = int(re.search(r"'isle'.* About (\d+) rows would be needed to meet the required 25%", str(certificate))[1])
    reached = [bounds.holdout(n=n, errors=int(np.ceil(n * isle.measured)), delta=isle.delta) for n in (need - 1, need)]
    assert reached[0] > 0.25 >= reached[1]
    assert "'north'" not in fact(certificate, "Subgroup")
    assert re.match(
        r"Error rate at most 25%: NOT MET by 1 of 4 claims: \S+ where region is 'isle'\.", fact(certificate, "Required")
    )
    assert "at most 1%: NOT MET." in fact(certificate, "Required")
    assert "to match the overall" in fact(replace(certificate, requirements={}), "Subgroup")
    easy = replace(certificate, requirements={"error": 0.9})
    assert fact(easy, "Required") == "Error rate at most 90%: met by all 4 claims."
    assert "NOT MET" in fact(replace(easy, note_codes=(remark("chosen_by_search"),)), "Required")


def test_many_subgroups_become_a_table_and_two_sides_bring_the_counts():
    certificate = certify_predictions(y, predicted, two_sided=True, by={"band": np.arange(3000) % 12})
    text, counts = str(certificate), confusion_matrix(y, predicted)
    assert (len(certificate.sentences()), text.count("With 99%"), text.count("  between ")) == (13, 1, 12)
    assert re.search(rf"Labelled 'yes' +{counts[1, 0]} +{counts[1, 1]}\n", text)
    assert "Labelled" not in str(certify_predictions(y, predicted))
    assert len(plot_subgroups(certificate)[0].axes[0].get_yticks()) == 13


def test_the_baseline_exposes_a_useless_model():
    useless = certify(DummyClassifier().fit(X, y), X, y).certificate_
    assert fact(useless, "Baseline") == (
        f"Always predicting 'no' is wrong on {truth.mean():.1%} of the rows. "
        "The certified model is no better than that."
    )
    assert useless.model_name == "DummyClassifier, a finished model"
    assert "no better" not in fact(certify_predictions(y, predicted, claims=["accuracy"]), "Baseline")
    assert "only 4 rows" in fact(
        P2LClassifier(LogisticRegression(), prior_fraction=0, select="final", max_steps=4)
        .fit(X[:200], y[:200])
        .certificate_,
        "Baseline",
    )


def test_picks_and_errors_are_shown_together():
    certificate = (
        P2LClassifier(KNeighborsClassifier(1), prior_fraction=0, select="final").fit(X[:60], y[:60]).certificate_
    )
    assert certificate.empirical_loss == 0
    assert f"{certificate.k} picks and 0 errors together are {100 * certificate.k / 60:.3g}% of 60" in str(certificate)


def test_the_decision_is_stated_and_plotted():
    certificate = certify_predictions(y, scores=scores, positive="yes", threshold={"recall": 0.9})
    assert f"Class 'yes' is predicted from a score of {certificate.threshold} up" in fact(certificate, "Threshold")
    at, recall = plot_threshold(certificate).axes[0].lines[0].get_xydata()[10]
    assert recall == pytest.approx(np.mean(scores[truth] >= at))
    careful = certify_predictions(y, scores=scores, positive="yes", abstain=0.05)
    assert f"below {careful.claims[0].decision['least_confidence']}" in fact(careful, "Abstains")
    wide = certify_predictions(X[:, 0], X[:, 0] + X[:, 1], interval=0.9)
    assert 1.686 < wide.claims[0].decision["half_width"] < 1.6865
    assert "± 1.687," in fact(wide, "Intervals")


def test_every_kind_of_claim_comes_apart():
    claims = ["recall", "f1", "auc", "balanced_error"]
    certificate = certify_predictions(
        y, predicted, scores, claims=claims, positive="yes", two_sided=True, by={"none": truth}, against=y
    )
    assert {"no_rows", "mean", "u_statistic", "gaffke"} <= {claim.method for claim in certificate.claims}
    for claim in certificate.claims:
        sizes = [size for _, size in bound_parts(claim)]
        assert sum(sizes) == pytest.approx(claim.bound)
        assert all(size <= 0 if claim.side == "at_least" else size >= 0 for size in sizes[1:])
    assert "at least" in plot_bound_parts(certificate).svg()
    assert "No certified row is of this kind" in " ".join(certificate.sentences())
