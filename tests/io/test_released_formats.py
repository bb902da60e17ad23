"""Released archives keep opening, through the command. Never regenerate a fixture; add a folder for a new format.

Beside each archive, NAME.json records what the release claimed, and the arguments that predict and verify with it.
Some also give the command that made it (`issued_by`), and the error of the model's own library (`own_error`).
Only documented names and the command are used here, so that the tests outlive any change behind them.
"""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from released.records import FIXTURES, assert_reported, assert_same, enter_copy, read_record, run

from riskcert import certify_predictions, save

COMMAND = FIXTURES / "format-2" / "command"
ARCHIVES = sorted({*FIXTURES.glob("format-*/*.riskcert"), *COMMAND.glob("*.riskcert")} - {COMMAND / "misread.riskcert"})
MET = ("passed", "not needed", "not repeated")


def test_there_is_a_fixture_of_the_current_format(tmp_path):
    save(certify_predictions([0, 1] * 50, [0, 1] * 50), tmp_path / "new.riskcert")
    with zipfile.ZipFile(tmp_path / "new.riskcert") as archive:
        version = json.loads(archive.read("certificate.json"))["format_version"]
    assert any((FIXTURES / f"format-{version}").glob("*.riskcert"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: str(archive.relative_to(FIXTURES).with_suffix("")))
def test_it_predicts_claims_and_verifies_as_it_did(archive, tmp_path, monkeypatch, capsys):
    record = read_record(archive.with_suffix(".json"))
    enter_copy(archive.parent, tmp_path, monkeypatch)
    if record["predict"]:  # a certificate of predictions has no model
        assert run(f"predict {archive.name} {record['predict']} --out now.csv", capsys)[0] == 0
        if archive.stem != "drawn-rules":  # its predictions are drawn afresh
            released = archive.with_suffix(".predicted.csv" if archive.parent == COMMAND else ".csv")
            assert pl.read_csv("now.csv").equals(pl.read_csv(released))
    assert_reported(archive.name, record, capsys)

    status, out = run(f"verify {archive.name} {record['verify']} --json", capsys)
    verdict = json.loads(out)
    assert_same(verdict, {**record["figures"], "claims": record["claims"], "assumptions": record["assumptions"]})
    unmet = [level for level in verdict["levels"] if level["status"] not in MET]
    if "torch" in record["needs"] and unmet:  # PyTorch repeats to the bit only on the same kind of processor
        assert [(level["name"], level["status"]) for level in unmet] == [("predictor", "not reproduced")]
        assert "cpu" in unmet[0]["detail"]
    else:
        assert (status, unmet) == (0, [])
        printed = " ".join(run(f"verify {archive.name} {record['verify']}", capsys)[1].split())
        assert [sentence for sentence in record["sentences"] if sentence not in printed] == []


def test_verify_says_when_results_hold_only_for_cleaned_cells(tmp_path, monkeypatch, capsys):
    """30% of a column's cells end in a space. The release removed it and found no error; the pipeline errs on 5.3%."""
    record = read_record(COMMAND / "padded-cells.json")
    enter_copy(COMMAND, tmp_path, monkeypatch)
    assert "cleaned" in run(f"verify padded-cells.riskcert {record['verify']} --json", capsys)[1]
    assert "cleaned" not in run("verify skops.riskcert --data rows.csv --json", capsys)[1]


def test_a_model_that_the_release_misread_fails_to_verify(tmp_path, monkeypatch, capsys):
    """The release filled the ONNX input `education_num` with zeros, and found 53% errors where the model has 5.8%."""
    record = read_record(COMMAND / "misread.json")
    enter_copy(COMMAND, tmp_path, monkeypatch)
    status, out = run(f"verify misread.riskcert {record['verify']} --json", capsys)
    assert (status, json.loads(out)["ok"]) == (1, False)


def test_the_archive_of_a_misread_model_still_opens(tmp_path, monkeypatch, capsys):
    enter_copy(COMMAND, tmp_path, monkeypatch)
    assert_reported("misread.riskcert", read_record("misread.json"), capsys)


@pytest.mark.parametrize("name", ["fit-plan", "certify-plan"])
def test_a_plan_keeps_its_digest_and_another_plan_fails(name, tmp_path, monkeypatch, capsys):
    record = read_record(COMMAND / f"{name}.json")
    enter_copy(COMMAND, tmp_path, monkeypatch)
    status, out = run(f"plan {name}.toml", capsys)
    assert status == 0 and record["digest"] in out

    Path("other.toml").write_text("grid_size = 2\n" + Path(f"{name}.toml").read_text())
    status, out = run(f"verify {name}.riskcert --data rows.csv --plan other.toml --json", capsys)
    assert (status, json.loads(out)["failed"]) == (1, ["plan"])


@pytest.mark.parametrize(
    "name", sorted(path.name.removesuffix(".state.json") for path in FIXTURES.glob("format-2/monitor/*.state.json"))
)
def test_a_monitor_resumes(name, tmp_path, monkeypatch, capsys):
    """The state has seen January and February. March is like them, and April's labels are flipped."""
    read_record(COMMAND / f"{name}.json")  # skips the test if the model's library is missing
    enter_copy(FIXTURES / "format-2" / "monitor", tmp_path, monkeypatch)
    expected = read_record(f"{name}.expected.json")
    # A small batch of predicted labels alone can recur by chance, so there a copy of January's file would count again.
    repeat = [] if name == "balanced-error" else [("january.csv", "stored")]
    for batch, after in [("", "stored"), *repeat, ("march.csv", "march"), ("april.csv", "april")]:
        status, out = run(f"monitor ../command/{name}.riskcert {batch} --state {name}.state.json --json", capsys)
        assert_same(json.loads(out), expected[after], batch)
        assert status == expected[after]["alarm"]
