import contextlib
import errno
import json
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from archives import edited, members_of, write_zip
from hypothesis import given, settings
from hypothesis import strategies as st
from models import FirstColumnRule, blobs
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from soundness import assert_round_trip

from riskcert import P2LClassifier, RiskcertError, load, save, verify
from riskcert.errors import ArchiveError, CodeNeededError
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.learners import recipes

X, Y = blobs(40)


@pytest.fixture(scope="module")
def model():
    pipeline = make_pipeline(StandardScaler(), SVC())
    return P2LClassifier(pipeline, prior_fraction=0.2, select="final", max_steps=2).fit(X, Y)


@pytest.fixture
def path(model, tmp_path):
    save(model, tmp_path / "model.riskcert")
    return tmp_path / "model.riskcert"


def test_saving_is_repeatable_and_the_certificate_holds_no_rows(model, path, tmp_path):
    save(load(path), tmp_path / "again.riskcert")
    assert members_of(tmp_path / "again.riskcert") == members_of(path)
    assert load(path).certificate_ == model.certificate_
    text = members_of(path)["certificate.json"].decode()
    assert not any(repr(value)[:8] in text for value in X.ravel().tolist())
    assert pickle.loads(pickle.dumps(load(path))).certificate_ == model.certificate_


def test_dates_mixed_cells_and_nullable_columns_come_back(tmp_path):
    frame = pd.DataFrame(
        {
            "x": X[:, 0],
            "when": pd.date_range("2024-01-01 08:00", periods=40, freq="37min", tz="Europe/Paris"),
            "mixed": ["a", 1, None, 2.5] * 10,
            "maybe": pd.array([1, None] * 20, dtype="Int64"),
            "size": pd.Categorical(["S", "L"] * 20, categories=["S", "M", "L"], ordered=True),
        }
    )
    pipeline = make_pipeline(ColumnTransformer([("x", "passthrough", ["x"])]), LogisticRegression())
    model = P2LClassifier(pipeline, independent=True).fit(frame, Y)
    assert_round_trip(model, frame, Y, tmp_path)
    save(model, tmp_path / "rows.riskcert", rows=True)
    stored = load(tmp_path / "rows.riskcert").fitted_.kept.setup.prior.X
    pd.testing.assert_frame_equal(
        stored.fillna({"mixed": "-"}), model.fitted_.kept.setup.prior.X.fillna({"mixed": "-"})
    )


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(FunctionTransformer(np.tanh), SelectKBest(k=2), SVC(class_weight={0: 2.0, 1: 1.0})),
        make_pipeline(ColumnTransformer([("a", StandardScaler(), slice(0, 2))]), SVC()).set_output(transform="pandas"),
        GaussianProcessClassifier(2.0 * RBF(np.ones(3)) + WhiteKernel()),
        MLPClassifier((4, 3), alpha=float("inf")),
    ],
)
def test_recipes_survive_json(estimator):
    description = json.loads(json.dumps(recipes.describe(estimator), allow_nan=False))
    assert repr(recipes.build(description)) == repr(estimator)
    assert recipes.describe(recipes.build(description)) == description


def test_outside_code_must_be_passed_in(tmp_path):
    save(P2LClassifier(FirstColumnRule()).fit(X, Y), tmp_path / "model.riskcert")
    with pytest.raises(CodeNeededError, match=r"FirstColumnRule.*estimator=\.\.\."):
        load(tmp_path / "model.riskcert")
    with pytest.raises(CodeNeededError, match="not the one in the recipe"):
        verify(tmp_path / "model.riskcert", X, Y, estimator=SVC())


@pytest.mark.parametrize(
    "description",
    [
        {"class": "this.s", "parameters": {}},
        {"class": "sklearn.datasets.fetch_openml", "parameters": {}},
        {"class": "sklearn.pipeline.Parallel", "parameters": {}},
        {"class": "riskcert.save", "parameters": {}},
        {"constant": "numpy.load"},
        {"class": "sklearn.pipeline.Pipeline", "parameters": {"steps": [], "memory": "cache"}},
        {"class": "sklearn.feature_extraction.text.CountVectorizer", "parameters": {"input": "filename"}},
    ],
)
def test_a_recipe_cannot_import_call_or_touch_files(path, description, monkeypatch):
    monkeypatch.chdir(path.parent)
    with pytest.raises(ArchiveError):
        load(edited(path, lambda document: document["recipe"]["parameters"].update(estimator=description)))
    assert "this" not in sys.modules
    assert sorted(file.name for file in path.parent.iterdir()) == ["edited.riskcert", "model.riskcert"]


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(10**8),
        BaggingClassifier(RandomForestClassifier(5000), 5000),
        MLPClassifier((10**5, 10**5)),
        GridSearchCV(make_pipeline(RandomForestClassifier()), {"randomforestclassifier__n_estimators": [1, 10**8]}),
    ],
)
def test_a_costly_recipe_is_refused_before_it_runs(path, estimator):
    costly = edited(
        path, lambda document: document["recipe"]["parameters"].update(estimator=recipes.describe(estimator))
    )
    for action in (load, lambda file: verify(file, X, Y)):
        with pytest.raises(ArchiveError, match="too costly"):
            action(costly)
    check_recipe_cost(recipes.describe(BaggingClassifier(RandomForestClassifier(2000), 100)))


def test_bombs_are_refused_with_little_memory(path):
    members = members_of(path)
    bomb = write_zip(path.with_name("bomb"), members | {"rows.safetensors": bytes(80 << 20)})
    deep = write_zip(path.with_name("deep"), members | {"certificate.json": "[" * 100_000})
    tracemalloc.start()
    for file, words in ((bomb, "past the limit"), (deep, "nested")):
        with pytest.raises(ArchiveError, match=words):
            load(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_foreign_truncated_and_newer_files(path):
    other = path.with_name("other")
    for content in (b"", path.read_bytes()[:-40], pickle.dumps(SVC())):
        other.write_bytes(content)
        with pytest.raises(ArchiveError, match="not a riskcert archive"):
            load(other)
    with pytest.raises(ArchiveError, match="not a riskcert archive"):
        load(write_zip(other, members_of(path) | {"../outside": b"x"}))
    with pytest.raises(ArchiveError, match="Upgrade riskcert"):
        load(edited(path, lambda document: document.update(format_version=4)))
    twice = members_of(path)["certificate.json"].replace(b"{", b'{"bound": 0.001,', 1)
    with pytest.raises(ArchiveError, match="repeated"):
        load(write_zip(other, members_of(path) | {"certificate.json": twice}))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 10**20) | st.floats(-2, 1e30) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["class", "tuple", "dict"]), inner),
    max_leaves=4,
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@settings(max_examples=80)
@given(st.integers(0, 10**6), JSON)
def test_any_forged_value_gives_our_own_error_or_a_true_claim(model, path, place, value):
    def edit(document):
        choices = [*places({name: document[name] for name in document if isinstance(document[name], dict | list)})]
        holder, key = choices[place % len(choices)]
        holder[key] = value

    try:
        forged = edited(path, edit)
    except (KeyError, TypeError, IndexError):  # too broken to be sealed again
        forged = edited(path, edit, reseal=False)
    with contextlib.suppress(RiskcertError):
        load(forged)
    with contextlib.suppress(RiskcertError):
        verification = verify(forged, X, Y)
        assert not verification.ok or verification.certificate.bound >= model.certificate_.bound


@settings(max_examples=80)
@given(
    st.sampled_from([None, "certificate.json", "rows.safetensors", "texts.json"]),
    st.integers(0, 10**6),
    st.binary(min_size=1, max_size=4),
)
def test_any_damaged_byte_gives_our_own_error_or_the_same_model(model, path, member, at, noise):
    members, damaged = members_of(path), path.with_name("damaged")
    content = path.read_bytes() if member is None else members[member]
    content = content[: at % len(content)] + noise + content[at % len(content) + len(noise) :]
    damaged.write_bytes(content) if member is None else write_zip(damaged, members | {member: content})
    with contextlib.suppress(RiskcertError):
        assert load(damaged).certificate_ == model.certificate_


def test_a_full_disk_leaves_the_earlier_file_whole(model, path, monkeypatch):
    before = path.read_bytes()

    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    with pytest.raises(RiskcertError, match="No space left"):
        save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_kill_during_a_save_leaves_the_earlier_file_whole(path):
    before = path.read_bytes()
    script = (
        "import os, sys\nfrom riskcert.io.atomic import replacing\n"
        "with replacing(sys.argv[1]) as file:\n    file.write(b'half'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before
