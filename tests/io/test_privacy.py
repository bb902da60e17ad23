"""What files give away of the rows, and who may read them."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from archives import edited, members_of
from models import Nearest
from released.records import FIXTURES, enter_copy, read_record, run
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskcert import (
    P2LClassifier,
    P2LRegressor,
    RiskcertError,
    RiskcertWarning,
    TableEncoder,
    certify,
    certify_predictions,
    fit_on_all_rows,
    load,
    save,
    verify,
    write_report,
)
from riskcert.cli.main import main
from riskcert.io.archive import read_archive

ROWS = 120
RANDOM = np.random.default_rng(0)
SALARY = RANDOM.uniform(20_000, 90_000, ROWS).round(2)
NOTES = ["".join(letters) + " street" for letters in RANDOM.choice(list("abcdefgh"), (ROWS, 9))]
TABLE = pd.DataFrame({"salary": SALARY, "age": RANDOM.normal(45, 9, ROWS).round(3), "note": NOTES})
NUMBERS, Y = TABLE[["salary", "age"]], (SALARY + RANDOM.normal(0, 9_000, ROWS) > 55_000) * 1
PRIVATE, OPEN = 0o600, 0o644


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(y=Y).to_csv("rows.csv", index=False)
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def rows_found(path):
    """How many salaries and notes the file holds, as numbers or as text."""
    content = b"".join(members_of(path).values())
    salaries = sum(salary.tobytes() in content or str(salary).encode() in content for salary in SALARY)
    return salaries + sum(note.encode() in content for note in NOTES)


def test_an_archive_holds_rows_only_on_request(capsys):
    fit = "fit rows.csv --target y --learner logistic --prior 0.5 --max-steps 0 --out m.riskcert"
    assert main(fit.split()) == 0
    assert (rows_found("m.riskcert"), mode("m.riskcert"), "reveals" in capsys.readouterr().err) == (0, OPEN, False)
    with pytest.raises(RiskcertError, match="none to keep"):
        save(load("m.riskcert"), "again.riskcert", rows=True)
    assert main([*fit.split(), "--keep-rows"]) == 0
    assert (rows_found("m.riskcert"), mode("m.riskcert")) == (ROWS, PRIVATE)
    assert "60 rows as they are" in capsys.readouterr().err
    assert main(["verify", "m.riskcert", "--data", "rows.csv"]) == 0


NOTES_AS_CATEGORIES = make_pipeline(make_column_transformer((OneHotEncoder(), ["note"])), LogisticRegression())


@pytest.mark.parametrize(
    ("estimator", "X", "y", "words"),
    [
        (P2LClassifier(), NUMBERS, Y, "kernel centres"),
        (P2LClassifier(SVC(), max_steps=0), NUMBERS, Y, "support vectors"),
        (P2LClassifier(KNeighborsClassifier(), max_steps=0), NUMBERS, Y, "neighbours"),
        (P2LClassifier(Nearest(), max_steps=0), NUMBERS.to_numpy(), Y, "rebuilt from them"),
        (P2LClassifier(NOTES_AS_CATEGORIES, max_steps=0), TABLE, Y, "values of the column 'note'"),
        (
            P2LClassifier(
                make_pipeline(TableEncoder(), DecisionTreeClassifier()), prior_fraction=0, max_steps=3, select="final"
            ),
            TABLE,
            Y,
            "'note'",
        ),
        (P2LRegressor(DecisionTreeRegressor(), max_steps=0), TABLE[["age"]], SALARY, "target of a single row"),
    ],
)
def test_a_model_that_reveals_rows_says_so_and_its_certificate_alone_does_not(estimator, X, y, words):
    model, code = estimator.fit(X, y), {"estimator": Nearest()} if "rebuilt" in words else {}
    for path in ("m.riskcert", "again.riskcert"):
        with pytest.warns(RiskcertWarning, match=f"reveals rows.*{words}"):
            save(model, path)
        assert mode(path) == PRIVATE
        model = load(path, **code)
    with warnings.catch_warnings(action="error"):
        save("m.riskcert", "c.riskcert", certificate_only=True)
    assert (list(members_of("c.riskcert")), mode("c.riskcert")) == (["certificate.json"], OPEN)
    assert rows_found("c.riskcert") <= 2 * (y is SALARY)  # the target range is part of the claim
    assert verify("c.riskcert", X, y, **code).ok


def test_a_certificate_alone_is_reported_and_checked_but_does_not_predict(capsys):
    save(P2LClassifier(SVC(), max_steps=3, select="final").fit(NUMBERS, Y), "m.riskcert")
    assert main(["export", "m.riskcert", "--certificate-only", "--out", "c.riskcert"]) == 0
    assert main(["report", "c.riskcert", "--out", "page.html"]) == 0 and mode("page.html") == OPEN
    assert main(["predict", "c.riskcert", "rows.csv"]) == 2 and "no model" in capsys.readouterr().err
    for more in ([], ["--model", "m.riskcert"]):
        assert main(["verify", "c.riskcert", "--data", "rows.csv", "--target", "y", *more]) == 0
    save(P2LClassifier(SVC(C=9), max_steps=3, select="final").fit(NUMBERS, Y), "other.riskcert")
    assert "predictor" in verify("c.riskcert", NUMBERS, Y, model="other.riskcert").failed
    assert verify("c.riskcert", NUMBERS, 1 - Y).failed == ("data",)
    for forge, level in [
        (lambda document: document.update(predictor_digest="0" * 64), "predictor"),
        (lambda document: document["recipe"]["parameters"]["estimator"]["parameters"].update(C=9), "predictor"),
        (lambda document: document["claims"][0].update(empirical_loss=0.0), "loss"),
    ]:
        assert level in verify(edited(Path("c.riskcert"), forge), NUMBERS, Y).failed


def test_the_targets_are_not_listed_as_spellings():
    prices = [f"${price:,}" for price in RANDOM.choice(RANDOM.integers(20_000, 90_000, 40), ROWS)]
    NUMBERS.assign(price=prices).to_csv("prices.csv", index=False)
    line = "fit prices.csv --target price --task regression --learner tree --max-steps 0 --out m.riskcert"
    assert main(line.split()) == 0
    assert not any(price.encode() in members_of("m.riskcert")["certificate.json"] for price in prices)


def test_a_report_that_shows_rows_is_private():
    model = P2LClassifier(SVC(), max_steps=3, select="final").fit(NUMBERS, Y)
    with pytest.warns(RiskcertWarning, match="shows training rows"):
        write_report(model, "rows.html")
    assert mode("rows.html") == PRIVATE


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-1/default", "format-1/scm", "format-2/default", "format-2/exported"])
def test_an_older_model_is_saved_and_exported_again(name):
    old = FIXTURES / f"{name}.riskcert"
    data, rows = str(old.with_name("rows.csv")), pd.read_csv(old.with_name("rows.csv"))
    save(load(old), "m.riskcert")
    assert json.loads(members_of("m.riskcert")["certificate.json"])["format_version"] == 3
    assert load("m.riskcert").predict(rows).tolist() == load(old).predict(rows).tolist()
    assert main(["export", str(old), "--certificate-only", "--out", "c.riskcert"]) == 0
    assert [main(["verify", path, "--data", data]) for path in ("m.riskcert", "c.riskcert")] == [0, 0]


def test_saving_a_certificate_of_predictions_imports_no_model_library():
    script = (
        "import sys, riskcert\nriskcert.save(riskcert.certify_predictions([0, 1] * 50, [0, 1] * 50), 'p.riskcert')\n"
        "sys.exit(sorted({'sklearn', 'jsonschema'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_answers_of_a_function_are_private_and_its_certificate_alone_has_none():
    with pytest.warns(RiskcertWarning, match="answer for each row"):
        save(certify(lambda rows: (rows["salary"] > 55_000) * 1, NUMBERS, Y, journal="j.jsonl"), "m.riskcert")
    assert mode("m.riskcert") == mode("j.jsonl") == PRIVATE and not rows_found("m.riskcert")
    save("m.riskcert", "c.riskcert", certificate_only=True)
    levels = {level.name: level.status for level in verify("c.riskcert", NUMBERS, Y).levels}
    assert [levels[name] for name in ("data", "loss", "arithmetic")] == ["passed", "not repeated", "passed"]
    assert verify("c.riskcert", NUMBERS, 1 - Y).failed == ("data",)
    assert verify("c.riskcert", NUMBERS, Y, model="m.riskcert").levels[-2].status == "passed"


def test_a_finished_model_is_taken_from_the_user():
    model = LogisticRegression().fit(NUMBERS + 1, Y)
    save(certify(model, NUMBERS, Y), "m.riskcert")
    assert (rows_found("m.riskcert"), mode("m.riskcert")) == (0, OPEN)
    save("m.riskcert", "c.riskcert", certificate_only=True)
    assert verify("c.riskcert", NUMBERS, Y, model=model).ok
    for refused in (load, lambda path: verify(path, NUMBERS, Y)):
        with pytest.raises(RiskcertError, match=r"no model|does not hold the object"):
            refused("c.riskcert")


def test_a_model_of_all_rows_and_its_surrogate_are_trained_again():
    X = NUMBERS.assign(town=np.where(Y, " north", " south"))
    labelled, unlabelled = (X[:80], Y[:80]), X[80:]
    model = fit_on_all_rows(P2LClassifier(make_pipeline(TableEncoder(), SVC()), max_steps=0), *labelled, unlabelled)
    save(model, "c.riskcert", certificate_only=True)
    assert list(members_of("c.riskcert")) == ["certificate.json"]
    for more in ({}, {"model": model}):
        assert verify("c.riskcert", unlabelled, labelled=labelled, **more).ok
    forged = edited(Path("c.riskcert"), lambda document: document["surrogate"]["claims"][0].update(bound=0.01))
    assert not verify(forged, unlabelled, labelled=labelled).ok


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pickle", "skops", "surrogate", "all-rows"])
def test_an_older_archive_of_a_finished_model_is_exported_without_its_rows(name, tmp_path, monkeypatch, capsys):
    record = read_record(FIXTURES / "format-2" / "command" / f"{name}.json")
    enter_copy(FIXTURES / "format-2" / "command", tmp_path, monkeypatch)
    assert run(f"export {name}.riskcert --out e.riskcert", capsys)[0] == 0 and read_archive("e.riskcert").is_exported
    assert run(f"predict e.riskcert {record['predict']} --out now.csv", capsys)[0] == 0
    assert pd.read_csv("now.csv").equals(pd.read_csv(f"{name}.predicted.csv"))
    assert run(f"export {name}.riskcert --certificate-only --out c.riskcert", capsys)[0] == 0
    model = {"skops": "--model models/pipeline.skops", "surrogate": "--model models/pipeline.onnx"}.get(name, "")
    for line in (f"e.riskcert {record['verify']}", f"c.riskcert {record['verify']} {model}"):
        assert run(f"verify {line}", capsys)[0] == 0


@pytest.mark.parametrize("labels", [NOTES, SALARY.astype(int)], ids=["answers", "amounts"])
def test_labels_that_are_each_one_rows_own_are_data(labels):
    certificate = certify_predictions(labels, labels)
    with pytest.warns(RiskcertWarning, match="labels of single rows"):
        save(certificate, "c.riskcert")
    assert mode("c.riskcert") == PRIVATE
    with pytest.raises(RiskcertError, match="certify_values"):
        save("c.riskcert", "public.riskcert", certificate_only=True)
    save(certify_predictions(np.arange(ROWS), np.arange(ROWS)), "numbers.riskcert", certificate_only=True)


def test_ordered_levels_that_are_each_one_rows_own_are_data():
    table = TABLE.assign(note=pd.Categorical(NOTES, ordered=True))
    with pytest.raises(RiskcertError, match="column 'note'"):
        save(certify(lambda rows: rows["salary"] > 55_000, table, Y), "c.riskcert", certificate_only=True)
