"""docs/architecture.md lists exactly the files whose code runs when each kind of certificate is verified."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from models import blobs
from sklearn.linear_model import LogisticRegression

import riskcert
from riskcert import CompressedPerceptron, CompressedTreeClassifier, GibbsClassifier, P2LClassifier, SetCoveringMachine

SOURCE = Path(riskcert.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
X, Y = blobs(150)
MODEL = LogisticRegression().fit(*blobs(50, 1))
UNLABELLED = blobs(100, 2)[0]


def trained(**parameters):
    return P2LClassifier(LogisticRegression(), **{"prior_fraction": 0.4, "max_steps": 0} | parameters).fit(X, Y)


def network():
    pytest.importorskip("torch")
    return riskcert.PBBClassifier(module_params={"hidden_layer_sizes": (4,)}, draws=100, epochs=1, prior_epochs=1).fit(
        X, Y
    )


KINDS = {
    "A threshold, abstention or intervals": [lambda: riskcert.certify(MODEL, X, Y, threshold={"recall": 0.5})],
    "A function's answers": [lambda: riskcert.certify(lambda rows: (rows[:, 0] > 0).astype(int), X, Y)],
    "Pick-to-Learn, and a hold-out by `fit`": [
        lambda: trained(prior_fraction=0, max_steps=4, select="final"),
        lambda: trained(prior_fraction="auto"),
    ],
    "A subset, or support vectors": [lambda: riskcert.certify_subset(LogisticRegression(), X, Y, np.arange(10))],
    "Rules and trees": [
        lambda: SetCoveringMachine(posterior=True).fit(X, Y),
        lambda: CompressedTreeClassifier().fit(X, Y),
    ],
    "The perceptron": [
        lambda: CompressedPerceptron().fit(X, Y),
        lambda: CompressedPerceptron(form="searched").fit(X, Y),
    ],
    "Gibbs": [
        lambda: GibbsClassifier("stumps").fit(X, Y),
        lambda: GibbsClassifier(LogisticRegression(), n_voters=2).fit(X, Y),
    ],
    "PAC-Bayes with Backprop": [network],
}


def files_run(model, folder, *data, **options):
    riskcert.save(model, folder / "m.riskcert")
    assert riskcert.verify(folder / "m.riskcert", *data, **options).ok  # so that no import is traced
    called = set()
    sys.setprofile(lambda frame, event, argument: called.add(frame.f_code.co_filename))
    try:
        riskcert.verify(folder / "m.riskcert", *data, **options)
    finally:
        sys.setprofile(None)
    ours = (Path(name).relative_to(SOURCE).as_posix() for name in called if Path(name).is_relative_to(SOURCE))
    return {name for name in ours if name.startswith("methods/")}


def listed(kind):
    (row,) = (line for line in PAGE.splitlines() if line.startswith(f"| {kind} |"))
    return {f"methods/{name}" for name in re.findall(r"`([\w/]+\.py)`", row)}


def test_the_core_is_listed_whole():
    section = PAGE.partition("### The core")[2].partition("###")[0]
    assert set(re.findall(r"`(\w+\.py)`", section)) == {path.name for path in SOURCE.glob("protocol/[a-z]*.py")}


def test_a_hold_out(tmp_path):
    assert files_run(riskcert.certify(MODEL, X, Y, claims=["f1", "auc"]), tmp_path, X, Y) == listed(
        "A hold-out by `certify`"
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_further_kind(kind, tmp_path):
    found = set().union(*(files_run(make(), tmp_path, X, Y) for make in KINDS[kind]))
    assert found - listed("A hold-out by `certify`") == listed(kind)


def test_a_surrogate(tmp_path):
    surrogate = riskcert.certify(LogisticRegression(C=0.1).fit(*blobs(50, 3)), X, Y)
    found = files_run(riskcert.certify(MODEL, UNLABELLED, surrogate=surrogate), tmp_path, UNLABELLED, labelled=(X, Y))
    assert found - listed("A hold-out by `certify`") == listed("A surrogate")
