"""What the page on the architecture tells an auditor is true: the core is whole, and verifying runs no search."""

import re
import sys
from pathlib import Path

import pytest
from models import blobs
from sklearn.linear_model import LogisticRegression

import riskcert
from riskcert import CompressedPerceptron, CompressedTreeClassifier, GibbsClassifier, P2LClassifier, SetCoveringMachine

SOURCE = Path(riskcert.__file__).parent
(PAGE,) = (path.read_text(encoding="utf-8") for path in (Path(__file__).parents[1] / "docs").rglob("architecture.md"))
PATHS = re.compile(r"`(\w+/[\w/.]*)`")
SEARCHES = tuple(PATHS.findall(PAGE.partition("You can skip")[2].partition("They only search")[0]))


def files_run(call):
    called = set()
    sys.setprofile(lambda frame, event, argument: called.add(frame.f_code.co_filename))
    try:
        call()
    finally:
        sys.setprofile(None)
    return {Path(name).relative_to(SOURCE).as_posix() for name in called if Path(name).is_relative_to(SOURCE)}


def test_the_core_is_listed_whole():
    section = PAGE.partition("### The core")[2].partition("###")[0]
    assert set(re.findall(r"`(\w+\.py)`", section)) == {path.name for path in SOURCE.glob("protocol/[a-z]*.py")}


def test_every_file_named_exists():
    assert [
        path for path in PATHS.findall(PAGE) if not path.startswith("tests/") and not (SOURCE / path).exists()
    ] == []


@pytest.mark.parametrize(
    "estimator",
    [
        P2LClassifier(LogisticRegression(), prior_fraction=0, max_steps=4, select="final"),
        SetCoveringMachine(posterior=True),
        CompressedTreeClassifier(),
        CompressedPerceptron(form="searched"),
        GibbsClassifier("stumps"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_fitting_searches_and_verifying_does_not(estimator, tmp_path):
    X, y = blobs(100)
    assert any(name.startswith(SEARCHES) for name in files_run(lambda: estimator.fit(X, y)))
    riskcert.save(estimator, tmp_path / "m.riskcert")
    assert riskcert.verify(tmp_path / "m.riskcert", X, y).ok  # once before, so that no import is traced
    verifying = files_run(lambda: riskcert.verify(tmp_path / "m.riskcert", X, y))
    assert "protocol/accountant.py" in verifying and not [name for name in verifying if name.startswith(SEARCHES)]
