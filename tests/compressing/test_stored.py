"""Every predictor here is stored whole: it loads with no training, and is exported without its rows."""

import ast
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from archives import edited
from sklearn.base import clone
from sklearn.svm import SVC

import riskcert.methods
from riskcert import (
    CompressedPerceptron,
    CompressedSVC,
    CompressedTreeClassifier,
    GibbsClassifier,
    RiskcertError,
    SetCoveringMachine,
    load,
    save,
    search_subset,
    verify,
)
from riskcert.data.digest import digest_arrays, digest_json
from riskcert.errors import ArchiveError
from riskcert.estimators.gibbs import encoded_svm
from riskcert.methods.compression import stored

GENERATOR = np.random.default_rng(0)
SIZE, COLOUR = GENERATOR.integers(10, size=200).astype(float), GENERATOR.choice(["red", "grün", "blue"], 200)
X = pl.DataFrame({"size": SIZE, "colour": COLOUR, "secret": 1000 + GENERATOR.random(200)})
Y = (SIZE <= 6) & (COLOUR != "grün")
OWN = [
    SetCoveringMachine(),
    SetCoveringMachine(rule_type="balls", posterior=True, max_rules=2, penalties=1),
    CompressedTreeClassifier(),
    CompressedPerceptron(),
    CompressedPerceptron("rbf", form="searched"),
    GibbsClassifier("stumps", n_voters=10),
    GibbsClassifier("balls", n_voters=10, prediction="best"),
    GibbsClassifier("pairs", n_voters=10, prediction="vote"),
]


def assert_exports(model, path, monkeypatch):
    save(model, path, rows=False)
    with monkeypatch.context() as patched:
        patched.setattr(SVC, "fit", None)
        loaded = load(path)
    assert len(loaded.fitted_.kept.picked) == len(loaded.fitted_.kept.setup.prior) == 0
    assert type(loaded.predictor_) is type(model.predictor_)
    np.testing.assert_array_equal(loaded.predictor_.fingerprint(X), model.predictor_.fingerprint(X))
    assert loaded.predictor_.derived_from_rows() == model.predictor_.derived_from_rows() != ()
    if hasattr(model, "rules"):
        assert loaded.rules() == model.rules()
    verification = verify(path, X, Y)
    assert verification.ok, str(verification)


@pytest.mark.parametrize("estimator", [*OWN, CompressedSVC(), GibbsClassifier(n_voters=3, sizes=[0.3])], ids=repr)
def test_it_is_exported_without_rows(estimator, tmp_path, monkeypatch):
    model = clone(estimator).set_params(prior_fraction=0.1).fit(X, Y)
    assert_exports(model, tmp_path / "model.riskcert", monkeypatch)


def test_a_pool_names_each_kind_of_remnant_once():
    predictor = GibbsClassifier(n_voters=4, sizes=[0.5, 0.6]).fit(X, Y).predictor_
    counts = [len(voter.model[-1].support_) for voter in predictor.voters.predictors]
    (phrase,) = (phrase for phrase in predictor.derived_from_rows() if "support vectors" in phrase)
    assert len(set(counts)) > 1
    assert f"up to {max(counts)} support vectors" in phrase


def test_a_searched_subset_is_exported(tmp_path, monkeypatch):
    assert_exports(search_subset(encoded_svm(), X, Y, max_evaluations=8), tmp_path / "model.riskcert", monkeypatch)


@pytest.mark.parametrize("estimator", OWN, ids=repr)
def test_whole_rows_are_left_just_where_it_says_so(estimator, tmp_path):
    model = clone(estimator).fit(X, Y)
    save(model, tmp_path / "model.riskcert", rows=False)
    with zipfile.ZipFile(tmp_path / "model.riskcert") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    left = sum(value.tobytes() in content for value in X["secret"].to_numpy())
    said = [phrase for phrase in model.predictor_.derived_from_rows() if "whole row" in phrase]
    assert left == (int(said[0].split()[0]) if said else 0)


@pytest.mark.parametrize("estimator", [*OWN, GibbsClassifier(n_voters=2, sizes=[0.3])], ids=repr)
def test_damaged_arrays_are_a_clear_error_or_still_predict(estimator):
    model = clone(estimator).fit(X, Y)
    arrays, kept, refused = model.predictor_.arrays(), model.fitted_.kept, 0
    for name, array in ((name, array) for name, array in arrays.items() if "/" not in name):
        without = {other: values for other, values in arrays.items() if other != name}
        for changed in (None, array[1:], array + array.dtype.type(99), -array, array.astype(np.float32)):
            try:
                damaged = without if changed is None else without | {name: changed}
                predictor = model.fitted_.runtime.restore(kept.setup, kept.picked, {}, damaged)
            except ArchiveError:
                refused += 1
            else:
                assert set(predictor.outputs(X).prediction) <= {0, 1}
    assert refused >= 2 * sum("/" not in name for name in arrays)


@pytest.mark.parametrize("estimator", [OWN[0], OWN[2], OWN[5]], ids=repr)
def test_verify_refuses_a_threshold_that_no_pick_names(estimator, tmp_path):
    """Half a unit more changes no prediction on these rows, so only the comparison with a rebuild can tell."""
    model = clone(estimator).fit(X, Y)
    save(model, tmp_path / "model.riskcert", rows=False)
    changed = {"cells.numbers": model.predictor_.arrays()["cells.numbers"] + 0.5}
    named = model.certificate_.recipe["parameters"].get("estimator")
    digest = digest_json([digest_arrays(model.predictor_.arrays() | changed), named])
    forged = edited(
        tmp_path / "model.riskcert",
        lambda document: document.update(predictor_digest=digest),
        arrays=("predictor.safetensors", lambda arrays: arrays.update(changed)),
    )
    verification = verify(forged, X, Y)
    assert not verification.ok
    assert "other weights" in str(verification)


def test_cells_come_back_as_they_were():
    cells = [1.5, None, "", "1.5", -np.inf, "\ud800 é", None, -0.0, ""]
    assert repr(stored.cells(stored.of_cells("some", cells), "some")) == repr(cells)
    with pytest.raises(RiskcertError, match="damaged"):
        stored.rows(stored.of_cells("some", cells), "some", 2)


def test_what_the_verifier_trusts_imports_no_search():
    root = Path(riskcert.methods.__file__).parent
    searches = ("gibbs/search.py", "gibbs/posterior.py", "gibbs/weights.py")
    trusted = [path for folder in ("compression", "gibbs") for path in (root / folder).glob("*.py")]
    for path in (path for path in trusted if not path.as_posix().endswith(searches)):
        nodes = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        parts = {part for node in nodes for name in node.names for part in f"{node.module}.{name.name}".split(".")}
        assert not parts & {"search", "posterior", "weights"}, path
