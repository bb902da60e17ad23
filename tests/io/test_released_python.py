"""Archives and journals that the release wrote from Python keep working. Never regenerate them."""

from pathlib import Path

import pytest
from released import user_code
from released.python_cases import CODE, code_of, data_of
from released.records import FIXTURES, assert_reported, assert_same, enter_copy, read_record

from riskcert import RiskcertError, certify, load, verify, write_report

FOLDER = FIXTURES / "format-2" / "python"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    enter_copy(FOLDER, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.riskcert")))
def test_it_predicts_claims_and_verifies_as_it_did(name, capsys):
    record, archive, data = read_record(f"{name}.json"), f"{name}.riskcert", data_of(name)
    model = load(archive, **code_of(name))
    predictions = model.predict(data["X"][:40]).tolist()
    if name == "pbb":  # its weights are drawn afresh for each row
        assert len(predictions) == 40 and set(predictions) == {"no", "yes"}
    else:
        assert_same(predictions, record["predictions"])

    certificate = model.certificate_
    assert_same({key: getattr(certificate, key) for key in record["figures"]}, record["figures"])
    claims = [{key: getattr(claim, key) for key in record["claims"][0]} for claim in certificate.claims]
    assert_same(claims, record["claims"])
    assert certificate.sentences() == record["sentences"]
    assert list(certificate.assumptions) == record["assumptions"]

    result = verify(archive, **data, **code_of(name))
    # PBB trains its prior again, which PyTorch repeats to the bit only on the same kind of processor.
    assert result.ok or (name == "pbb" and "not reproduced" in str(result) and "cpu" in str(result)), result
    assert verify(archive, **data | {"X": data["X"][::-1]}, **code_of(name)).ok is False

    assert_reported(archive, record, capsys)
    write_report(model, "card.md")
    assert record["sentences"][0] in Path("card.md").read_text("utf-8").replace("\\", "")


def test_a_function_verifies_from_its_answers_without_being_called():
    assert verify("function.riskcert", **data_of("function")).ok
    assert not Path("asked.log").exists()


@pytest.mark.parametrize("name", ["own-class", "pipeline-certify"])
def test_other_user_code_is_refused(name):
    other = CODE["pipeline-certify" if name == "own-class" else "own-class"]()
    with pytest.raises(RiskcertError):
        load(f"{name}.riskcert", **other)


@pytest.mark.parametrize(("journal", "unanswered"), [("finished.jsonl", 0), ("unfinished.jsonl", 150 - 64)])
def test_a_journal_resumes_and_no_row_is_asked_about_twice(journal, unanswered):
    Path("asked.log").touch()
    certificate = certify(user_code.hosted_model, **data_of("function"), batch_size=32, journal=journal).certificate_
    assert len(Path("asked.log").read_text()) == unanswered
    figures = read_record("function.json")["figures"]
    assert_same({key: getattr(certificate, key) for key in figures}, figures)
