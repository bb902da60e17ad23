"""Compares an archive with the record, beside it, of what the release said about it."""

import json
import shutil
from pathlib import Path

import pytest

from riskcert.cli.main import main

FIXTURES = Path(__file__).parents[1] / "fixtures"


def enter_copy(folder, tmp_path, monkeypatch):
    """Work in a copy of a folder of fixtures, so that nothing can write to the originals."""
    format_folder = folder.relative_to(FIXTURES).parts[0]
    shutil.copytree(FIXTURES / format_folder, tmp_path / format_folder)
    monkeypatch.chdir(tmp_path / folder.relative_to(FIXTURES))
    monkeypatch.setenv("RISKCERT_CACHE", str(tmp_path / "cache"))


def read_record(path):
    record = json.loads(Path(path).read_text("utf-8"))
    for library in record.get("needs", []):
        pytest.importorskip(library)
    return record


def run(line, capsys):
    """The exit status and the output of one command."""
    capsys.readouterr()
    status = main(line.split())
    out, err = capsys.readouterr()
    assert status != 2, err
    return status, out


def assert_same(found, recorded, where="record"):
    """Everything that was recorded is found again. A later release may add fields."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_same(found[key], value, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), f"{where}: {found}"
        for at, value in enumerate(recorded):
            assert_same(found[at], value, f"{where}[{at}]")
    else:
        assert found == (pytest.approx(recorded, rel=1e-9) if isinstance(recorded, float) else recorded), where


def assert_reported(archive, record, capsys):
    """Both kinds of report are written, and the model card states the first claim in the words of the release."""
    assert run(f"report {archive} --out report.html", capsys)[0] == 0
    assert "</html>" in Path("report.html").read_text("utf-8")
    assert record["sentences"][0] in run(f"report {archive} --format markdown", capsys)[1].replace("\\", "")
