import json
from pathlib import Path

import pandas as pd
import pytest
from archives import edited
from models import blobs

from riskcert.cli.main import main

PLAN = """
target = "kind"
learner = "logistic"
prior = 0.4
claim = ["recall", "error"]
by = ["site"]
issuer = "Risk team"
date = 2026-01-05
[require]
recall = 0.5
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(400)
    pd.DataFrame(X, columns=list("abc")).assign(site=["north", "south"] * 200, kind=y, guess=y).to_csv(
        "t.csv", index=False
    )
    Path("plan.toml").write_text(PLAN)

    def command(line):
        return main(line.split()), *capsys.readouterr()

    return command


def test_a_plan_is_lodged_run_and_verified(run):
    digest = json.loads(run("plan plan.toml --json")[1])["plan_digest"]
    status, out, _ = run("fit t.csv --plan plan.toml --out m.riskcert --json --keep-rows")
    result = json.loads(out)
    assert (status, result["plan_digest"], result["declarations"]["date"]) == (0, digest, "2026-01-05")
    assert [claim.get("met") for claim in result["claims"]] == [True, None] * 3
    status, out, _ = run("verify m.riskcert --data t.csv --plan plan.toml")
    assert (status, digest in out) == (0, True)
    Path("same.toml").write_text(
        "# A comment\nout = 'x'\n" + PLAN.replace("[require]\nrecall = 0.5", 'require = ["recall=0.5"]')
    )
    assert digest in run("plan same.toml")[1]
    Path("other.toml").write_text("seed = 1\n" + PLAN)
    status, out, _ = run("verify m.riskcert --data t.csv --plan other.toml")
    assert (status, "differs in seed" in out) == (1, True)


@pytest.mark.parametrize("change", ["seed = 7", "drop = ['c']", "param = {C = 0.5}"])
def test_the_plans_digest_on_another_run_proves_nothing(run, change, tmp_path):
    lodged = json.loads(run("plan plan.toml --json")[1])["plan"]
    Path("other.toml").write_text(change + PLAN)
    run("fit t.csv --plan other.toml --out m.riskcert")
    forged = edited(tmp_path / "m.riskcert", lambda document: document.update(lodged=lodged))
    assert run(f"verify {forged} --data t.csv")[0] == 0
    assert run(f"verify {forged} --data t.csv --plan plan.toml")[0] == 1


def test_a_plan_for_certify(run):
    Path("plan.toml").write_text('target = "kind"\npredictions = "guess"\ntwo-sided = true\nrequire = 0.001')
    assert run("certify t.csv --plan plan.toml --out p.riskcert")[0] == 1
    status, out, err = run("verify p.riskcert --data t.csv --plan plan.toml")
    assert (status, "exactly the plan" in out, "above the required" in err) == (1, True, True)
    assert "only that command" in run("fit t.csv --plan plan.toml")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lerner = 'svm'", "no flag of fit"),
        ("delta = 2", "delta must be"),
        ("delta = [0.1, 0.2]", "takes one value"),
        ("loss = 'hinge'", "invalid choice"),
        ("claim = ['recal']", "Each claim"),
        ("require = {recall = 80}", "write 80% as 0.8"),
        ("threshold = {f1 = 0.9}", "one target for"),
        ("per_class = 'yes'", "true or false"),
        ("target_range = [1]", "takes 2 values"),
        ("model = 'absent.json'", "no file"),
        ("delta = ", "not valid TOML"),
    ],
)
def test_a_bad_plan_is_refused_with_no_data(run, line, message):
    Path("plan.toml").write_text(f"target = 'kind'\n{line}")
    status, _, err = run("plan plan.toml")
    assert (status, message in err) == (2, True), err


def test_a_flag_cannot_overrule_the_plan(run):
    assert "Put it in the plan" in run("fit t.csv --plan plan.toml --seed 3")[2]
