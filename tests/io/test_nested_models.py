"""A riskcert model inside another certificate is known by its archive, and not by the classes of a release."""

import pytest
from released.nested_cases import CASES, X, Y
from released.records import FIXTURES

from riskcert import RiskcertError, RiskcertWarning, certify, load, save, verify
from riskcert.learners.pinning import state_digest
from riskcert.models.identity import model_digest

FOLDER = FIXTURES / "format-2" / "nested"


def inner(name="inner"):
    return load(FOLDER / f"{name}.riskcert")


@pytest.mark.parametrize("name", CASES)
def test_a_released_archive_takes_its_own_model_and_no_other(name):
    path, own, other = FOLDER / f"{name}.riskcert", CASES[name](inner()), CASES[name](inner("other"))
    assert verify(path, X, Y, estimator=own).ok
    with pytest.warns(RiskcertWarning, match="only by its outputs"):
        assert load(path, estimator=own).score(X, Y) > 0.7
    with pytest.warns(RiskcertWarning), pytest.raises(RiskcertError, match="gives other"):
        load(path, estimator=other)
    if name != "function":
        assert not verify(path, X, Y, estimator=other).ok


def test_a_released_function_is_held_to_its_answer_on_every_row():
    model, path = inner(), FOLDER / "function.riskcert"

    def wrong_on(row):
        return lambda rows: (model.predict(rows) + (rows == row).all(axis=1)) % 3

    def is_refused(function):
        try:
            return not verify(path, X, Y, estimator=function).ok
        except RiskcertError as error:
            return "other answers" in str(error)

    assert all(is_refused(wrong_on(row)) for row in X[::5])


@pytest.mark.parametrize("digest", [model_digest, state_digest])
def test_a_digest_outlasts_a_change_of_attributes_and_tells_decisions_apart(digest, tmp_path):
    (later := inner()).added_by_a_later_release_ = 1
    assert digest(later) == digest(inner()) != digest(inner("other"))

    def cut_at(threshold):
        return certify(lambda rows: rows[:, 3] / 3, X, Y == 2, output="probabilities", threshold=threshold)

    with pytest.warns(RiskcertWarning, match="reveals"):
        save(first := cut_at(0.5), tmp_path / "first.riskcert")
    assert digest(load(tmp_path / "first.riskcert")) == digest(first) != digest(cut_at(0.6))


def test_an_archive_of_format_1_takes_its_own_frozen_model_and_no_other():
    folder = FIXTURES / "format-1" / "nested"
    own, other = (CASES["frozen"](load(folder / f"{name}.riskcert")) for name in ("inner", "other"))
    assert verify(folder / "frozen.riskcert", X, Y, estimator=own).ok
    assert not verify(folder / "frozen.riskcert", X, Y, estimator=other).ok
    with pytest.warns(RiskcertWarning), pytest.raises(RiskcertError, match="gives other"):
        load(folder / "frozen.riskcert", estimator=other)
