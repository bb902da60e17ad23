"""The flags that say how rows were drawn, on files that once gave false certificates."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.cli.main import main

RANDOM = np.random.default_rng(0)
FIT = "--target y --learner logistic --max-steps 0"
SCORED = "--target y --predictions pred"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line and out else " ".join(out.split()), err

    return command


def write(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def flipped(y, chance):
    return y ^ (RANDOM.random(len(y)) < chance)


def test_a_down_sampled_file(run):
    y = np.repeat([1, 0], [600, 10_000])
    predicted = np.r_[np.arange(600) < 480, np.arange(10_000) < 8].astype(int)
    write(y=y, pred=predicted, sample_weight=np.where(y, 1, 19.94), kind=np.where(y, "fraud", "other"))
    asked = f"certify t.csv {SCORED} --claim precision --json"
    status, _, err = run(asked)
    assert (status, "--weight sample_weight --max-weight W" in err) == (2, True)
    _, by_class, _ = run(f"{asked} --prevalence 0.003")
    assert 0.48 < by_class["bound"] < by_class["empirical_loss"] == pytest.approx(0.75, abs=0.01)
    for flags in ("--weight sample_weight --max-weight 20", "--strata kind --stratum-share fraud=0.003 other=0.997"):
        _, found, _ = run(f"{asked} {flags} --out c.riskcert")
        assert 0.45 < found["bound"] < found["empirical_loss"] == pytest.approx(0.75, abs=0.01)
        assert run("verify c.riskcert --data t.csv")[0] == 0
    write(y=y, pred=predicted, sample_weight=1, kind=np.where(y[::-1], "fraud", "other"))
    assert run("verify c.riskcert --data t.csv")[0] == 1
    assert "if 0.3% of all rows are of class 1," in run(f"certify t.csv {SCORED} --prevalence 0.003")[1]


def test_repeated_subjects_are_asked_about_even_in_a_dropped_column(run):
    patient = RANDOM.integers(40, size=600)
    y = RANDOM.integers(2, size=40)[patient]
    write(patient_id=patient, x=y + RANDOM.normal(size=600), pred=flipped(y, 0.1), y=y)
    for line in (f"fit t.csv {FIT}", f"fit t.csv {FIT} --drop patient_id", f"certify t.csv {SCORED}"):
        status, _, err = run(line)
        assert (status, "--group patient_id" in err, "--independent" in err) == (2, True, True)
        assert run(f"{line} --group patient_id --json")[1]["groups"] == 40
        assert run(f"{line} --independent --json")[1]["sampling"] == {"independent": True}


def test_groups_show_both_figures_and_a_requirement_needs_both(run):
    passage = np.repeat(np.arange(310), [2] * 300 + [40] * 10)
    y = RANDOM.integers(2, size=1000)
    write(passage=passage, y=y, pred=np.where(passage < 300, y, 1 - y), part=passage % 2)
    asked = f"certify t.csv {SCORED} --group passage --claim accuracy"
    status, out, err = run(f"{asked} --require accuracy=0.8")
    assert (status, "NOT MET" in out, "60% is measured" in err) == (1, True, True)
    assert "pooled over the rows of all groups, the accuracy is 60%" in out
    assert "on a new group where part is 1, averaged over groups" in run(f"{asked} --by part")[1]
    assert run(f"{asked} --max-group-size 40 --json")[1]["bound"] < 0.6


@pytest.mark.parametrize(
    ("written", "since"), [("%Y-%m", "2026-11"), ("%d/%m/%Y", "01/11/2026 --date-format day-first")]
)
def test_the_latest_rows_decide(run, written, since):
    month, y = np.repeat(np.arange(12), 300), RANDOM.integers(2, size=3600)
    stamps = pd.date_range("2026-01-01", periods=12, freq="MS").strftime(written)[month]
    predicted = flipped(y, 0.03 + 0.013 * month)
    write(month=stamps, id=np.arange(3600), x=predicted + RANDOM.normal(0, 0.01, 3600), pred=predicted, y=y)
    assert run(f"certify t.csv {SCORED} --require 0.12")[0] == 2
    assert run(f"certify t.csv {SCORED} --require 0.12 --independent")[0] == 0
    for line in (f"certify t.csv {SCORED}", f"fit t.csv {FIT} --drop pred"):
        status, found, _ = run(f"{line} --require 0.12 --time month --since {since} --out m.riskcert --json")
        assert (status, found["n"], found["sampling"]) == (1, 600, {"since": "2026-11-01", "until": "2026-12-01"})
        assert len(found["claims"][0]["over_time"]) == (12 if "certify" in line else 2)
        assert run("verify m.riskcert --data t.csv --require 0.5")[0] == 0
        assert run("report m.riskcert --out r.html")[0] == 0
        assert "Over time" in Path("r.html").read_text(encoding="utf-8")
    assert found["features"] == ["x"]
    write("new.csv", x=[0.0, 1.0])
    assert run("predict m.riskcert new.csv")[1].split()[-2:] == ["0", "1"]


def test_a_plan_holds_the_sampling_and_copies_are_verified(run):
    x, rows = RANDOM.normal(size=(300, 2)), np.tile(np.arange(300), 3)
    y = flipped((x[:, 0] > 0).astype(int), 0.1)
    write(a=x[rows, 0], b=x[rows, 1], w=1 + y[rows], pred=(x[rows, 0] > 0).astype(int), y=y[rows])
    for command, line in (("certify", 'predictions = "pred"'), ("fit", 'learner = "logistic"\ndrop = ["pred"]')):
        Path("plan.toml").write_text(f'target = "y"\nweight = "w"\nmax_weight = 2\n{line}\n')
        _, found, _ = run(f"{command} t.csv --plan plan.toml --out m.riskcert --json")
        assert found["sampling"] == {"max_weight": 2, "distinct_rows": 300}
        assert run("verify m.riskcert --data t.csv --plan plan.toml")[0] == 0
        assert run(f"{command} t.csv --plan plan.toml --independent")[0] == 2


@pytest.mark.parametrize("required", ["0.2", "recall=0.7"])
def test_a_test_set_that_contradicts_the_bound_fails_the_requirement(run, required):
    for name, rows, noise in (("t.csv", 2000, 0.1), ("same.csv", 500, 0.1), ("new.csv", 500, 0.35)):
        x = RANDOM.normal(size=rows)
        write(name, x=x, y=flipped((x > 0).astype(int), noise))
    assert run(f"fit t.csv {FIT} --require {required} --test same.csv")[0] == 0
    status, out, _ = run(f"fit t.csv {FIT} --require {required} --test new.csv")
    assert (status, "NOT MET" in out, "the test set measures" in out) == (1, True, True)


def test_a_few_wild_predictions_fail_a_requirement_on_the_mean(run):
    y = RANDOM.uniform(0, 100, 5000)
    write(y=y, pred=np.where(np.arange(5000) < 40, 9999, y + 1))
    status, out, _ = run(f"certify t.csv {SCORED} --target-range 0 100 --require mae=3")
    assert (status, "counted up to 100" in out) == (1, True)
    assert "with no cap on a row's loss, the mean absolute error is 80" in out


def test_rows_on_disk_get_the_same_checks(run):
    x, rows = RANDOM.normal(size=300), np.tile(np.arange(300), 2)
    table = pl.DataFrame({"id": np.arange(600), "x": x[rows], "y": (x[rows] > 0).astype(int)})
    table.write_parquet("t.parquet")
    _, found, _ = run(f"fit t.parquet {FIT} --out-of-core --out m.riskcert --json")
    assert (found["features"], found["sampling"]) == (["x"], {"distinct_rows": 300})
    assert run("verify m.riskcert --data t.parquet")[0] == 0
    table.with_columns(user_id=pl.col("id") // 2).write_parquet("t.parquet")
    assert "--group user_id" in run(f"fit t.parquet {FIT} --out-of-core")[2]
