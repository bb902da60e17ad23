"""An auditor's requirement is met only by a claim of the kind that it means."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import blobs
from sklearn.linear_model import LinearRegression

from riskcert import P2LClassifier, P2LRegressor, save, verify
from riskcert.cli.main import main

X, Y = blobs(600)
TABLE = pd.DataFrame(X, columns=list("abc"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(y=Y, guess=Y).to_csv("t.csv", index=False)
    return lambda line: (main(line.split()), "".join(capsys.readouterr()))


def booster(path, y):
    xgboost = pytest.importorskip("xgboost")
    xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(TABLE, y), 2).save_model(path)


def test_a_bare_requirement_is_not_met_by_a_lower_limit(run):
    run("certify t.csv --target y --predictions guess --claim accuracy --out p.riskcert")
    status, said = run("verify p.riskcert --data t.csv --require 0.02")
    assert (status, "--require accuracy=LIMIT" in said) == (1, True)
    assert run("verify p.riskcert --data t.csv --require accuracy=0.9")[0] == 0


def test_abstention_must_be_limited_too(run):
    pd.DataFrame({"score": np.where(np.arange(600) < 400, 0.01 + 0.98 * Y, 0.5), "y": Y}).to_csv("s.csv", index=False)
    run("certify s.csv --target y --scores score --abstain 0.05 --out s.riskcert")
    line = "verify s.riskcert --data s.csv --require error=0.05"
    assert [run(line + more)[0] for more in ("", " --require abstention=0.1", " --require abstention=0.5")] == [1, 1, 0]


def test_picking_every_row_does_not_hide_clipping(tmp_path):
    y = 1000 + X[:40, 0]
    settings = {"prior_fraction": 0, "select": "final", "max_picks": None, "batch_size": 40, "patience": None}
    with pytest.warns(UserWarning, match="outside the target range"):
        model = P2LRegressor(LinearRegression(), target_range=(0, 0.01), **settings).fit(X[:40], y)
    assert model.certificate_.bound < 0.02
    assert not model.certificate_.meets_requirements({"mae": 0.02})
    save(model, tmp_path / "r.riskcert")
    assert verify(tmp_path / "r.riskcert", X[:40], y).ok


def test_an_order_of_identifiers_cannot_carry_the_labels(run):
    ids = np.array([f"id{at}" for at in range(200)])
    ordered = pd.DataFrame({"grade": pd.Categorical(ids, ids[np.argsort(Y[:200])], ordered=True)})
    save(P2LClassifier(max_steps=0).fit(ordered, Y[:200]), "i.riskcert")
    ordered.assign(y=Y[:200]).to_csv("i.csv", index=False)
    assert "Only the certificate declares an order" in run("verify i.riskcert --data i.csv --target y")[1]
    assert verify("i.riskcert", ordered, Y[:200]).ok


def test_a_model_is_no_better_than_itself_whatever_its_labels(run):
    booster("b.json", Y)
    TABLE.assign(y=np.where(Y, "fraud", "ok")).to_csv("f.csv", index=False)
    line = "certify f.csv --target y --model b.json --model-classes ok fraud --against b.json --out x.riskcert"
    assert run(f"{line} --require difference=0")[0] == 1
    assert run("verify x.riskcert --data f.csv --against b.json")[0] == 0


def test_a_plan_pins_its_model_by_contents(run):
    booster("b.json", Y)
    booster("other.json", 1 - Y)
    Path("copy.json").write_bytes(Path("b.json").read_bytes())
    Path("plan.toml").write_text('target = "y"\nmodel = "b.json"\n')
    assert run("certify t.csv --plan plan.toml --model other.json")[0] == 2
    run("certify t.csv --plan plan.toml --out x.riskcert")
    assert run("verify x.riskcert --data t.csv --plan plan.toml --model copy.json")[0] == 0
    assert "Only `verify --plan FILE` checks that" in run("verify x.riskcert --data t.csv")[1]


def test_a_plan_with_unlabelled_rows(run):
    pd.DataFrame(blobs(300, 1)[0], columns=list("abc")).to_csv("u.csv", index=False)
    Path("plan.toml").write_text('target = "y"\ndrop = ["guess"]\nunlabelled = "u.csv"\n')
    run("fit t.csv --plan plan.toml --out u.riskcert")
    assert run("verify u.riskcert --data t.csv --unlabelled u.csv --plan plan.toml")[0] == 0


def test_labels_in_another_spelling_or_code(run):
    names = np.array(["no", "yes"])[Y]
    columns = {"y": names, "guess": names, "shouted": np.where(Y, "YES", "no"), "other": np.where(Y, "si", "no")}
    pd.DataFrame(columns | {"code": Y}).to_csv("n.csv", index=False)
    line = "certify n.csv --target y --predictions"
    assert "predicts 'YES', where the data have 'yes'" in run(f"{line} shouted")[1]
    assert "predicts ['si'], which counts as wrong" in run(f"{line} other")[1]
    assert [run(f"{line} guess --against {old}")[0] for old in ("shouted", "other")] == [2, 2]
    assert run(f"{line} code --model-classes no yes --require 0.01 --out c.riskcert")[0] == 0
    assert run("verify c.riskcert --data n.csv")[0] == 0


def test_an_old_model_of_the_same_rows_is_refused(run):
    line = "fit t.csv --target y --drop guess --learner logistic --prior 0.4"
    run(f"{line} --out old.riskcert")
    assert "rows that no model saw" in run(f"{line} --against old.riskcert")[1]


def test_an_unmet_requirement_is_printed_and_the_reports_command_runs(run):
    booster("old.json", Y)
    TABLE.assign(y=Y).to_csv("u.csv", index=False)
    run("certify u.csv --target y --model old.json --against old.json --require difference=0 --out x.riskcert")
    (command,) = (line for line in run("report x.riskcert --format markdown")[1].splitlines() if "t verify " in line)
    status, said = run(command.strip().removeprefix("riskcert "))
    assert (status, "NOT MET" in said) == (0, True)


def test_a_second_threshold_is_not_dropped(run):
    with pytest.raises(SystemExit):
        run("fit t.csv --target y --threshold recall=0.9 --threshold precision=0.5")
