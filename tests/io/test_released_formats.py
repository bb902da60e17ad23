"""Released archives keep opening. Never regenerate these fixtures; add a folder for a new format version."""

import json
from pathlib import Path

import polars as pl
import pytest

from riskcert.cli.main import main
from riskcert.io.archive.contents import FORMAT_VERSION

ARCHIVES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*/*.riskcert"))
MET = ("passed", "not needed", "not repeated")


def test_there_is_a_fixture_of_the_current_format():
    assert f"format-{FORMAT_VERSION}" in {archive.parent.name for archive in ARCHIVES}


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: f"{archive.parent.name}/{archive.stem}")
def test_it_predicts_as_it_did_and_verifies(archive, tmp_path, capsys):
    if library := {"mlp": "torch", "model-file": "xgboost"}.get(archive.stem):
        pytest.importorskip(library)
    rows, predictions = str(archive.with_name("rows.csv")), tmp_path / "predictions.csv"
    assert main(["predict", str(archive), rows, "--out", str(predictions)]) == 0
    if archive.stem != "drawn-rules":  # its predictions are drawn afresh
        assert pl.read_csv(predictions).equals(pl.read_csv(archive.with_suffix(".csv")))
    assert main(["report", str(archive), "--out", str(tmp_path / "report.html")]) == 0
    capsys.readouterr()
    main(["verify", str(archive), "--data", rows, "--json"])
    unmet = [level for level in json.loads(capsys.readouterr().out)["levels"] if level["status"] not in MET]
    if archive.stem == "mlp" and unmet:  # PyTorch trains to the bit only on the same kind of processor
        assert [(level["name"], level["status"]) for level in unmet] == [("predictor", "not reproduced")]
        assert "cpu" in unmet[0]["detail"]
    else:
        assert unmet == []
