"""XGBoost and LightGBM: as learners of the command, inside pipelines, and stored."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from soundness import assert_round_trip

from riskcert import P2LClassifier, TableEncoder
from riskcert.data.digest import digest_arrays
from riskcert.data.inputs import task_of
from riskcert.errors import ArchiveError
from riskcert.estimators.presets import Request, preset
from riskcert.learners import recipes
from riskcert.learners.boosters import BoostedClassifier, BoostedRegressor
from riskcert.learners.pinning import state_digest
from riskcert.learners.stored import from_arrays, to_arrays, xgboost_json
from riskcert.learners.stored import lightgbm_text as lightgbm_reader
from riskcert.models.booster_text import lightgbm_text, xgboost_text

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "boosters"
LIBRARIES = ("xgboost", "lightgbm")
ROW = np.arange(300)
SIZE, KIND = (ROW * 37 % 101) / 101, np.array(list("abcdefg"))[ROW * ROW % 13 % 7]
COLUMNS = {"size": SIZE, "kind": KIND, "gaps": np.where(ROW % 3, ROW % 5, np.nan)}
TABLE, FRAME = pl.DataFrame(COLUMNS), pd.DataFrame(COLUMNS).astype({"kind": "category"})
TARGET = 1000 * (SIZE + np.isin(KIND, ["a", "d"]))
CODES = np.digitize(TARGET, [300, 1200])
LABELS = np.array(["low", "middle", "high"])[CODES]
NATIVE = {
    "xgboost": lambda **more: xgboost.XGBClassifier(n_estimators=3, max_depth=3, enable_categorical=True, **more),
    "lightgbm": lambda **more: lightgbm.LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1, **more),
}


@pytest.mark.parametrize("y", [LABELS, TARGET > 600, TARGET], ids=["classes", "binary", "regression"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_booster_learns_a_mixed_table_and_verifies_without_code(library, y, tmp_path):
    task = task_of(TABLE, y, classification=y.dtype.kind != "f")
    model = preset(library, Request(task, 300)).set_params(max_steps=1, estimator__n_estimators=30).fit(TABLE, y)
    loaded = assert_round_trip(model, TABLE, y, tmp_path)
    assert loaded.score(TABLE, y) > 0.9
    assert loaded.predictor_.known_values() == {1: set(KIND)}
    assert any(name.startswith(library) for name in recipes.packages(model.certificate_.recipe))


@pytest.mark.parametrize("library", LIBRARIES)
def test_many_rows_choose_the_number_of_rounds(library):
    generator = np.random.default_rng(0)
    model = BoostedClassifier(library).fit(generator.normal(size=(2000, 2)), generator.integers(2, size=2000))
    assert (model.booster_.num_boosted_rounds() if library == "xgboost" else model.booster_.num_trees()) < 20


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_libraries_own_estimators_need_no_code(library, encoded, tmp_path):
    estimator = make_pipeline(TableEncoder(), NATIVE[library]()) if encoded else NATIVE[library]()
    model = P2LClassifier(estimator, max_steps=1).fit(FRAME, LABELS)
    assert model.predictor_.arrays()
    assert_round_trip(model, FRAME, LABELS, tmp_path)


@pytest.mark.parametrize(
    ("library", "more"),
    [
        *[(library, {}) for library in LIBRARIES],
        ("xgboost", {"booster": "dart", "rate_drop": 0.5}),
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"min_child_samples": 200}),
    ],
)
def test_a_stored_booster_is_the_same_model(library, more):
    model, again = (NATIVE[library](**more).fit(FRAME, CODES) for _ in range(2))
    assert digest_arrays(to_arrays(model)) == digest_arrays(to_arrays(again))
    np.testing.assert_array_equal(from_arrays(to_arrays(model)).predict_proba(FRAME), model.predict_proba(FRAME))
    raw = model.get_booster() if library == "xgboost" else model.booster_
    assert state_digest(from_arrays(to_arrays(raw))) == state_digest(raw)


@pytest.mark.parametrize(
    ("field", "value"),
    [("left_children", 99), ("left_children", 0), ("right_children", -1), ("split_indices", 3), ("split_type", 7)],
)
def test_a_bad_index_in_xgboost_is_a_clear_error(field, value):
    learner = json.loads(xgboost_text(NATIVE["xgboost"]().fit(FRAME, CODES).get_booster()))
    learner["gradient_booster"]["model"]["trees"][0][field][0] = value
    with pytest.raises(ArchiveError, match="damaged"):
        xgboost_json.booster_from(json.dumps(learner))


@pytest.mark.parametrize(
    "start", ["left_child=99", "left_child=0", "right_child=-99", "split_feature=3", "cat_boundaries=5", "num_class=9"]
)
def test_a_bad_index_in_lightgbm_is_a_clear_error(start):
    text = lightgbm_text(NATIVE["lightgbm"]().fit(FRAME, CODES).booster_)
    with pytest.raises(ArchiveError, match="damaged"):
        lightgbm_reader.booster_from(re.sub(rf"(?m)^{start.partition('=')[0]}=\S+", start, text, count=1))


@pytest.mark.parametrize(
    "estimator",
    [
        lightgbm.LGBMClassifier(forcedsplits_filename="splits.json"),
        lightgbm.LGBMClassifier(fs="splits.json"),
        lightgbm.LGBMClassifier(num_machines=2),
        lightgbm.LGBMClassifier(boosting_type="gbdt forcedbins_filename=bins.json"),
        GridSearchCV(make_pipeline(lightgbm.LGBMClassifier()), {"lgbmclassifier__save_binary": [True]}),
        xgboost.XGBClassifier(model_out="model.json"),
    ],
)
def test_a_recipe_may_not_reach_files_or_other_machines(estimator):
    with pytest.raises(ArchiveError, match="files or to use the network"):
        recipes.build(recipes.describe(estimator))


def test_a_recipe_of_format_1_still_accepts_its_booster():
    recorded = {"external": "XGBClassifier", "parameters": {"max_depth": 2}}
    assert recipes.same_code(recorded, recipes.describe(xgboost.XGBClassifier(max_depth=2)))
    assert not recipes.same_code(recorded, recipes.describe(xgboost.XGBClassifier(max_depth=3)))


def write_fixture(path):
    """Run with the oldest and the newest libraries that pyproject.toml allows."""
    cases = []
    for library in LIBRARIES:
        models = [(BoostedClassifier(library, n_estimators=3, num_leaves=4), y) for y in (LABELS, TARGET > 600)]
        models += [(BoostedRegressor(library, n_estimators=3, num_leaves=4), TARGET), (NATIVE[library](), CODES)]
        cases += [(model.fit(FRAME, y), model.predict(FRAME)) for model, y in models]
    safetensors.numpy.save_file(to_arrays(cases), path)


@pytest.mark.parametrize("written_by", ["oldest", "newest"])
def test_boosters_stored_by_other_versions_predict_the_same(written_by):
    cases = from_arrays(safetensors.numpy.load_file(FIXTURES / f"{written_by}.safetensors"))
    assert len(cases) == 8
    for model, predictions in cases:
        np.testing.assert_array_equal(model.predict(FRAME), predictions)
