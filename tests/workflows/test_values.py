import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from archives import edited
from scipy import stats

from riskcert import Plan, RiskcertError, RiskcertWarning, bounds, certify_predictions, certify_values, save, verify

RNG = np.random.default_rng(0)
DICE, OLD, PATIENTS = RNG.beta(8, 2, 300), RNG.beta(6, 3, 300), np.arange(300) // 3
QUESTIONS = [f"question {number}" for number in range(2000)]
RIGHT = dict(zip(QUESTIONS, RNG.random(2000) < 0.9, strict=True))


def grade(batch):
    return [RIGHT[question] for question in batch]


@pytest.fixture(autouse=True)
def seeded_fresh_keys(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr("secrets.token_hex", lambda size: rng.bytes(size).hex())


def test_limits_are_in_the_values_own_units():
    lower = certify_values(DICE).claims[0]
    rating = certify_values(1 + 4 * DICE, value_range=(1, 5)).claims[0]
    cost = certify_values(10 - 10 * DICE, value_range=(0, 10), lower_is_better=True).claims[0]
    assert (lower.metric, lower.side, cost.side, lower.delta) == ("mean", "at_least", "at_most", 0.01)
    assert lower.measured == pytest.approx(DICE.mean())
    assert lower.bound == pytest.approx(1 - bounds.gaffke(losses=1 - DICE, delta=0.01), abs=3e-4)
    assert (rating.bound, cost.bound) == pytest.approx((1 + 4 * lower.bound, 10 - 10 * lower.bound), abs=1e-3)


def test_right_and_wrong_answers_get_the_binomial_limit():
    assert certify_values([True] * 90 + [False] * 10).bound == pytest.approx(stats.beta.ppf(0.01, 90, 11))


def test_a_quantile_is_an_order_statistic():
    latency = RNG.permutation(1000) * 7.0
    beyond = int(stats.binom.ppf(0.01, 1000, 0.05)) - 1
    certificate = certify_values(latency, quantile=0.95, lower_is_better=True)
    assert certificate.bound == np.sort(latency)[-beyond - 1]
    with pytest.warns(RiskcertWarning, match="lower limit"):
        assert certify_values(latency, quantile=0.95).bound < np.quantile(latency, 0.95)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_a_missing_value_counts_against_every_claim(lower_is_better):
    def with_first(values, first):
        return [*[first] * 30, *values[30:]]

    def limits(new, old):
        found = certify_values(with_first(DICE, new), against=with_first(OLD, old), lower_is_better=lower_is_better)
        return [claim.bound for claim in found.claims], found.notes

    worst = int(lower_is_better)
    assert limits(None, np.nan)[0] == limits(worst, 1 - worst)[0]
    assert [note.startswith("30 of the 300") for note in limits(None, np.nan)[1]] == [True, True]


def test_failures_of_a_rival_do_not_rank_it_lower():
    assert certify_values({"a": np.full(100, 0.5), "b": [None] * 100}).better_than == []
    assert certify_values({"a": np.full(100, 0.5), "b": [0] * 100}).better_than == [("a", "b")]


def test_ranks_are_holm_on_mcnemar_at_half_of_delta():
    draws = np.random.default_rng(4).random((300, 5))
    models = {f"m{at}": draws[:, at] < skill for at, skill in enumerate([0.9, 0.8, 0.72, 0.6, 0.5])}
    p = {
        (a, b): stats.binom.sf(np.sum(models[a] > models[b]) - 1, np.sum(models[a] != models[b]), 0.5)
        for a, b in permutations(models, 2)
    }
    ordered = sorted(p, key=p.get)
    holm = ordered[: next(at for at, pair in enumerate(ordered) if p[pair] > 0.01 / (20 - at))]
    certificate = certify_values(pl.DataFrame(models), delta=0.02)
    assert set(certificate.better_than) == set(holm) and 3 < len(holm) < 10
    assert sum(claim.delta for claim in certificate.claims) == pytest.approx(0.01)


def test_a_requirement_holds_for_every_model():
    models = {"new": DICE, "old": OLD}
    assert not certify_values(models, plan=Plan({"mean": 0.7})).meets_requirements()
    assert certify_values(models, plan=Plan({"mean": 0.6})).meets_requirements()
    site = PATIENTS % 2
    assert not certify_values({"even": DICE, "uneven": site}, by=site, plan=Plan({"gap": 0.2})).meets_requirements()
    assert certify_values(models, by=site, plan=Plan({"gap": 0.2})).meets_requirements()


def test_a_masked_value_is_missing():
    assert certify_values(np.ma.masked_where(DICE < 0.7, DICE)).bound == certify_values(DICE * (DICE >= 0.7)).bound


def test_a_function_is_asked_only_until_the_requirement_is_met():
    asked = []

    def counting(batch):
        asked.extend(batch)
        return grade(batch)

    early = certify_values(counting, examples=QUESTIONS, plan=Plan({"mean": 0.8}), stop_early=True)
    assert early.meets_requirements() and early.method == "stable"
    assert len(set(asked)) == len(asked) == early.n < 600 and asked != sorted(asked, key=QUESTIONS.index)
    assert early.claims[0].measured == pytest.approx(np.mean(grade(asked)))
    never = certify_values(grade, examples=QUESTIONS[:200], plan=Plan({"mean": 0.95}), stop_early=True)
    assert not never.meets_requirements() and never.n == 200
    assert certify_values(grade, examples=QUESTIONS).bound == certify_values(grade(QUESTIONS)).bound


@pytest.mark.parametrize("options", [{}, {"stop_early": True, "plan": Plan({"mean": 0.7})}])
def test_copies_of_an_example_count_once_and_never_flatter(tmp_path, options):
    even = certify_values(grade, examples=QUESTIONS[:100] * 4, **options)
    assert even.n <= 100 and even.bound > 0.7
    often_wrong = QUESTIONS[:100] + [one for one in QUESTIONS[:100] if not RIGHT[one]] * 9
    save(uneven := certify_values(grade, examples=often_wrong, **options), tmp_path / "c")
    assert uneven.n == 100 and uneven.bound < np.mean(grade(often_wrong))
    assert verify(tmp_path / "c", often_wrong).ok


def test_examples_are_known_by_their_values_and_not_by_how_they_print():
    class Scan:
        __slots__ = ("pixels",)

        def __init__(self, pixels):
            self.pixels = pixels

    scans = [{(0, 0): Scan(value)} for value in [*DICE[:100], *DICE[:100]]]
    assert certify_values(lambda batch: [one[0, 0].pixels for one in batch], examples=scans).n == 100


def test_with_a_time_only_the_latest_examples_are_asked_about():
    certificate = certify_values(grade, examples=QUESTIONS, time=np.arange(2000), since=1800)
    assert certificate.bound == certify_values(grade(QUESTIONS[1800:])).bound
    assert certificate.message["asked"] == 200


def test_an_interrupted_function_goes_on_from_its_journal(tmp_path):
    asked = []

    def flaky(batch):
        if len(asked) == 64 and not (tmp_path / "mended").exists():
            raise ConnectionError
        asked.extend(batch)
        return grade(batch)

    options = {"examples": QUESTIONS[:200], "journal": tmp_path / "journal"}
    with pytest.raises(ConnectionError):
        certify_values(flaky, **options)
    (tmp_path / "mended").touch()
    assert certify_values(flaky, **options).bound == certify_values(grade(QUESTIONS[:200])).bound
    assert sorted(asked) == sorted(QUESTIONS[:200])
    with pytest.raises(RiskcertError, match="another function"):
        certify_values(grade, **options)


def test_a_journal_never_gives_one_example_the_answer_of_another(tmp_path):
    values, asked = 1.0 * (np.arange(400) < 200), []

    def lookup(batch):
        asked.extend(batch)
        return values[batch]

    options = {"examples": range(400), "time": np.arange(400), "batch_size": 20, "journal": tmp_path / "timed"}
    certify_values(lookup, since=0, **options)
    with pytest.raises(RiskcertError, match="not the journal of this run"):
        certify_values(lookup, since=200, **options)

    options = {"examples": range(400), "stop_early": True, "plan": Plan({"mean": 0.2}), "journal": tmp_path / "early"}
    first, count = certify_values(lookup, **options), len(asked)
    assert certify_values(lookup, **options).sampling == first.sampling and len(asked) == count


def test_examples_that_only_point_to_the_data_are_asked_in_a_fresh_order(tmp_path):
    options = {"examples": range(300), "stop_early": True, "plan": Plan({"mean": 0.5})}
    first, second = (certify_values(lambda batch: DICE[batch], **options) for _ in range(2))
    assert first.message["values"] != second.message["values"]
    save(first, tmp_path / "c")
    assert verify(tmp_path / "c", range(300), function=lambda batch: DICE[batch]).ok
    for edit in (lambda one: one["sampling"].pop("fresh_key"), lambda one: one["assumption_codes"].pop()):
        assert not verify(edited(tmp_path / "c", edit), range(300)).ok


def test_columns_that_were_sorted_apart_are_not_paired():
    new, old = pd.Series(DICE).sort_values(), pd.Series(OLD).sort_values()
    for values, options in [
        ({"a": new, "b": old}, {}),
        (new, {"against": old}),
        (new, {"groups": pd.Series(PATIENTS)}),
    ]:
        with pytest.raises(RiskcertError, match="sort_index"):
            certify_values(values, **options)
    assert certify_values(new.sort_index(), against=old.sort_index()).claims == certify_values(DICE, against=OLD).claims


LABELS = np.where(np.arange(300) % 5, np.nan, DICE)


@pytest.mark.parametrize(
    ("values", "data", "settings"),
    [
        (DICE, {"groups": PATIENTS, "against": OLD, "by": {"site": PATIENTS % 2}}, {"gap": True, "two_sided": True}),
        (DICE, {"weights": 1 + PATIENTS % 3}, {"max_weight": 3, "quantile": 0.2}),
        ({"a": DICE, "b": OLD}, {"strata": PATIENTS % 2}, {"stratum_shares": {0: 0.3, 1: 0.7}}),
        (LABELS, {"judge": OLD}, {}),
        ({"a": DICE, "b": OLD}, {"time": np.arange(300)}, {"since": 100}),
    ],
)
def test_it_verifies_on_its_own_values_only(tmp_path, values, data, settings):
    save(certify_values(values, **data, **settings), tmp_path / "c")
    assert verify(tmp_path / "c", values, **data).ok
    other = {"a": OLD, "b": DICE} if isinstance(values, dict) else values * 0.99
    assert verify(tmp_path / "c", other, **data).failed == ("data",)
    assert verify(tmp_path / "c", values).failed == ("data",)


def test_verify_checks_the_ranks_and_a_functions_values(tmp_path):
    def failed(certificate, data, **message):
        save(replace(certificate, message=certificate.message | message), tmp_path / "c")
        return verify(tmp_path / "c", data).failed

    models = {"a": DICE, "b": DICE[::-1]}
    assert failed(certify_values(models), models, better_than=[["a", "b"]]) == ("loss",)
    early = certify_values(grade, examples=QUESTIONS, plan=Plan({"mean": 0.8}), stop_early=True)
    assert failed(early, QUESTIONS) == ()
    assert failed(early, QUESTIONS[::-1]) == ("data",)
    assert failed(early, QUESTIONS, values=[1.0] * early.n) == ("loss",)
    assert "question" not in json.dumps(early.to_json())
    save(early, tmp_path / "bare", certificate_only=True)
    with pytest.raises(RiskcertError, match="function="):
        verify(tmp_path / "bare", QUESTIONS)
    assert verify(tmp_path / "bare", QUESTIONS, function=grade).ok
    assert verify(tmp_path / "bare", QUESTIONS, function=lambda batch: [1] * len(batch)).failed == ("loss",)


EARLY = {"examples": QUESTIONS, "stop_early": True, "plan": Plan({"mean": 0.8})}


def unasked(batch):
    raise AssertionError("a request that is refused must cost no call")


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([0.5, 4], {}, "--range"),
        (DICE, {"against": OLD + 1}, "--range"),
        (["good", "bad"], {}, "numbers"),
        ([], {}, "one number for each"),
        (np.ones((9, 2)), {}, "mapping"),
        ([1, np.inf], {"quantile": 0.5}, "infinite"),
        (DICE, {"against": OLD[1:]}, "300, 299"),
        (DICE, {"claims": ["gain"]}, "against"),
        (DICE, {"quantile": 95}, "0.95"),
        (DICE, {"stop_early": True}, "function"),
        ({"a": DICE, "b": OLD}, {"plan": Plan({"bound": 0.5})}, "name its metric"),
        (np.where(OLD > 0.75, DICE, np.nan), {"judge": OLD}, "no random sample"),
        (np.full(300, np.nan), {"judge": OLD}, "No row has a true value"),
        (OLD, {"judge": np.where(np.arange(300) < 30, DICE, np.nan)}, "swapped"),
        (DICE, {"quantile": 0.5, "against": OLD + 1}, "without against"),
        (lambda batch: [1], {"examples": QUESTIONS}, "one for each"),
        (unasked, EARLY | {"plan": None}, "requirement"),
        (unasked, EARLY | {"plan": Plan({"accuracy": 0.8})}, "accuracy"),
        (unasked, EARLY | {"quantile": 0.5}, "Stopping early"),
        (unasked, EARLY | {"weights": np.ones(2000), "max_weight": 2}, "Stopping early"),
    ],
)
def test_refusals_name_their_cause(values, options, words):
    with pytest.raises(RiskcertError, match=words):
        certify_values(values, **options)


# Each trial says whether the certificate is false, and whether a tempting shortcut is.
DELTA, TRIALS = 0.2, 100


def skewed_mean(rng):
    values = np.where(rng.random(20) < 0.04, 0, rng.uniform(0.9, 1, 20))
    shortcut = values.mean() - stats.t.ppf(1 - DELTA, 19) * stats.sem(values)
    return certify_values(values, delta=DELTA).bound > 0.912, shortcut > 0.912


def gain(rng):
    new, old = rng.random((2, 60)) < [[0.7], [0.6]]
    claim = certify_values(new, against=old, claims=["gain"], delta=DELTA).claims[0]
    return claim.bound > 0.1, claim.measured > 0.1


def quantile(rng):
    claim = certify_values(rng.exponential(size=80), quantile=0.9, lower_is_better=True, delta=DELTA).claims[0]
    return claim.bound < np.log(10), claim.measured < np.log(10)


def flattering_judge(rng):
    truth = rng.random(400) < 0.6
    judge = truth | (rng.random(400) < 0.5)
    found = certify_values(np.where(np.arange(400) < 80, truth, np.nan), judge=judge, delta=DELTA)
    return found.bound > 0.6, 1 - bounds.holdout(n=400, errors=np.sum(~judge), delta=DELTA) > 0.6


def stopping_early(rng):
    values = rng.random(160) < 0.7
    options = {"plan": Plan({"mean": 0.7001}), "stop_early": True, "batch_size": 20, "delta": DELTA}
    found = certify_values(lambda batch: values[batch], examples=range(160), **options)
    rows = np.arange(1, 161)
    return found.meets_requirements(), (stats.binom.sf(np.cumsum(values) - 1, rows, 0.7) <= DELTA).any()


def ranks_of_equals(rng):
    values = rng.random((4, 60)) < 0.5
    wins = (values[:, None] > values).sum(axis=2)
    uncorrected = stats.binom.sf(wins - 1, wins + wins.T, 0.5) <= DELTA
    return bool(certify_values(dict(zip("abcd", values, strict=True)), delta=DELTA).better_than), uncorrected.any()


def repeats(rng):
    values = np.repeat(rng.random(25) < 0.7, 20)
    found = certify_values(values, groups=np.arange(500) // 20, delta=DELTA)
    return found.bound > 0.7, 1 - bounds.holdout(n=500, errors=np.sum(~values), delta=DELTA) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    "trial", [skewed_mean, gain, quantile, flattering_judge, stopping_early, ranks_of_equals, repeats]
)
def test_coverage(trial):
    rng = np.random.default_rng(1)
    ours, shortcut = np.sum([trial(rng) for _ in range(TRIALS)], axis=0)
    assert ours <= stats.binom.ppf(0.99, TRIALS, DELTA) < shortcut


def test_a_plan_s_limit_outside_the_range_is_refused_before_a_function_is_asked():
    with pytest.raises(RiskcertError, match=r"write 80% as 0.8"):
        certify_values(pytest.fail, examples=QUESTIONS, plan=Plan({"mean": 80}))
    with pytest.raises(RiskcertError, match=r"write 5% as 0.05"):
        certify_predictions([0, 1] * 50, [0, 1] * 50, plan=Plan({"bound": 5}))
