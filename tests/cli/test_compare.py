import json

import polars as pl
import pytest
from soundness import GridWorld

from riskcert.cli.main import main
from riskcert.workflows.compare import LABELS, OPTIONAL


@pytest.fixture
def command(tmp_path):
    X, y = GridWorld(noise=0.02).draw(150, 0)
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": y}).write_csv(tmp_path / "rows.csv")
    return [str(tmp_path / "rows.csv"), "--target", "label", "--learner", "tree", "--seed", "5"]


def test_the_table_goes_to_stdout_and_the_plot_to_a_file(command, tmp_path, capsys):
    assert main(["compare", *command, "--skip", "gibbs", "--out", str(tmp_path / "plot.png")]) == 0
    printed = capsys.readouterr().out
    assert [name for name, label in LABELS.items() if label not in printed] == ["gibbs"]
    assert "from 120 rows; tested on 30 others" in " ".join(printed.split())
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_with_a_test_set_the_figures_are_those_of_fit(command, capsys):
    command += ["--test", command[0], "--delta", "0.05", "--json"]
    assert main(["compare", *command, "--skip", *OPTIONAL]) == 0
    holdout, certified = json.loads(capsys.readouterr().out)["entries"]
    assert main(["fit", *command, "--holdout"]) == 0
    fitted = json.loads(capsys.readouterr().out)
    assert (certified["bound"], certified["test_loss"]) == (fitted["bound"], fitted["test_loss"])
    assert holdout["bound"] == fitted["holdout_bound"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--out", "plot.txt"], ".svg"), (["--skip", "all"], "hindsight")],
)
def test_bad_flags_exit_with_2_before_training(command, flags, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["compare", *command, *flags]) == 2
    printed = capsys.readouterr().err
    assert message in printed and "Training" not in printed


def test_claims_and_subgroups_carry_over_to_every_entry(command, tmp_path, capsys):
    pl.read_csv(command[0]).with_columns(site=pl.col("b") > 0).write_csv(command[0])
    flags = ["--param", 'claims=["recall"]', "--param", 'by=["site"]', "--skip", *OPTIONAL]
    assert main(["compare", *command, *flags]) == 0
    assert "lower bounds on the recall" in capsys.readouterr().out
