"""The same code has the same digest in every process, and other code has another."""

import linecache
import pickle
import runpy
import sys

import pytest
from models import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from riskcert import P2LClassifier, sweep
from riskcert.learners.pinning import state_digest
from riskcert.models.identity import model_digest


def in_a_notebook(cell, monkeypatch, **variables):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(keepends=True), "<cell>"))
    exec(compile(cell, "<cell>", "exec"), variables := {"__name__": "__main__", **variables})
    return variables["rule"]


@pytest.mark.parametrize("digest", [model_digest, state_digest])
def test_a_function_keeps_its_digest_through_a_pickle(digest, tmp_path):
    cloudpickle = pytest.importorskip("cloudpickle")
    (path := tmp_path / "script.py").write_text("def rule(x):\n    return x > 0")
    rule = runpy.run_path(str(path))["rule"]
    assert digest(pickle.loads(cloudpickle.dumps(rule))) == digest(rule)


@pytest.mark.parametrize("digest", [model_digest, state_digest])
def test_a_digest_does_not_depend_on_what_the_process_has_imported(digest, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_settings.py").write_text("CUT = 0")
    rule = in_a_notebook("def rule(x):\n    from own_settings import CUT\n    return x > CUT\n", monkeypatch)
    before = digest(rule)
    assert rule(1) and digest(rule) == before
    sys.modules.pop("own_settings").CUT = 1
    assert digest(rule) == before
    sys.modules["own_settings"].CUT = 1
    assert digest(rule) != before
    del sys.modules["own_settings"]


def test_a_function_is_known_by_the_other_files_of_the_user_too(tmp_path, monkeypatch):
    def calling(sign):
        (path := tmp_path / f"helper_{ord(sign)}.py").write_text(f"def helper(x):\n    return x {sign} 0")
        return in_a_notebook("rule = lambda x: helper(x)\n", monkeypatch, helper=runpy.run_path(str(path))["helper"])

    assert model_digest(calling("<")) == model_digest(calling("<")) != model_digest(calling(">"))


def test_other_processes_sweep_a_function_that_only_a_notebook_has(tmp_path, monkeypatch):
    step = FunctionTransformer(in_a_notebook("rule = lambda x: 2 * x\n", monkeypatch))
    model = P2LClassifier(make_pipeline(step, LogisticRegression()), max_steps=0)
    here, there = (sweep(model, {"C": [1]}, *blobs(), results=tmp_path / str(jobs), n_jobs=jobs) for jobs in (1, 2))
    assert there.best.certificate == here.best.certificate
