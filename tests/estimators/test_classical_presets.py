import numpy as np
import polars as pl
import pytest
from soundness import assert_round_trip

from riskcert import BlendLearner, ImageKernelLearner
from riskcert.data.inputs import task_of
from riskcert.estimators import defaults
from riskcert.estimators.presets import Request, preset

generator = np.random.default_rng(0)
SIZE, KIND = generator.normal(size=80), generator.choice(["a", "b"], 80)
TABLE = pl.DataFrame({"size": SIZE, "kind": KIND, "gaps": pl.Series([None, 1.0] * 40)})
TARGET = 1000 * (SIZE + 3 * (KIND == "a"))


@pytest.mark.parametrize("classification", [True, False])
@pytest.mark.parametrize("name", ["auto", "kernel", "logistic", "svm", "tree", "forest", "extra-trees", "boosting"])
def test_each_learner_learns_a_mixed_table(name, classification):
    y = TARGET > 1500 if classification else TARGET
    model = preset(name, Request(task_of(TABLE, y, classification=classification), 80)).set_params(max_steps=0)
    assert model.fit(TABLE, y).score(TABLE, y) > 0.8


def test_a_pipeline_preset_needs_no_code_to_load(tmp_path):
    model = preset("svm", Request(task_of(TABLE, TARGET, classification=False), 80)).set_params(max_steps=2)
    assert_round_trip(model.fit(TABLE, TARGET), TABLE, TARGET, tmp_path)


@pytest.mark.parametrize(
    ("shape", "images", "learner"),
    [
        ((784,), False, BlendLearner),
        ((30, 3), False, BlendLearner),
        ((28, 28), False, ImageKernelLearner),
        ((3, 32, 32), False, ImageKernelLearner),
        ((4, 4), True, ImageKernelLearner),
    ],
)
def test_the_default_learner_follows_the_kind_of_rows(shape, images, learner):
    task = task_of(np.zeros((2, *shape)), np.arange(2), classification=True)
    assert type(preset("auto", Request(task, 2, images)).estimator) is learner


@pytest.mark.parametrize("rows", [20, 30_000, 10**6])
@pytest.mark.parametrize(("prior", "most_steps"), [("auto", 75), (0, 320)])
def test_a_run_on_pure_noise_takes_few_steps(rows, prior, most_steps):
    pace = defaults.loop_defaults(rows, counts_errors=True, prior_fraction=prior)
    picks = 0
    for _ in range(most_steps):
        picks += max(pace["batch_size"], int(pace["batch_growth"] * picks))
    assert picks >= (pace["max_picks"] or rows)
