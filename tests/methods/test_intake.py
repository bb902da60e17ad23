"""The one way in: questions, copies, identifiers, time and the fresh key, from Python."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from archives import edited
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import riskcert
from riskcert import P2LClassifier, RiskcertError, certify, certify_predictions, certify_values, load, save, verify
from riskcert.data.inputs import task_of
from riskcert.io.archive.old_formats import FORMAT_2
from riskcert.methods.intake import TRAINING, observe

RANDOM = np.random.default_rng(0)
ROWS = 400
X = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)), columns=["a", "b", "c"])
Y, NOISE = (X["a"] + RANDOM.normal(0, 0.4, ROWS) > 0).to_numpy().astype(int), RANDOM.integers(2, size=ROWS)
DAYS = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(ROWS) // 2, "D")
SUBJECTS = RANDOM.integers(40, size=ROWS)


def holdout(learner=None):
    return P2LClassifier(learner or LogisticRegression(), prior_fraction=0.5, max_steps=0)


def observed(table, y=Y, **sampling):
    return observe(task_of(table, y, classification=True), table, y, role=TRAINING, **sampling)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.riskcert"


SIGNS = {
    "patient_id": (SUBJECTS, "groups"),
    "subject#": (SUBJECTS, "groups"),
    "QuestionID": (SUBJECTS, "groups"),
    "pt": ([f"P{number:03d}" for number in SUBJECTS], "groups"),
    "sample_weight": (1 + 19 * (1 - Y), "weights"),
    "SamplingWeight": (1 + RANDOM.random(ROWS), "weights"),
    "weight": (np.where(Y, 0.5, 10), "weights"),
    "class_weight": (1 + 19 * (1 - Y), "weights"),
    "group": (SUBJECTS, "groups"),
    "case_no": (SUBJECTS, "groups"),
    "when": (DAYS, "time"),
    "logged": (DAYS.strftime("%Y-%m"), "time"),
    "month": (RANDOM.integers(1, 13, ROWS), "time"),
    "time": (np.arange(ROWS) * 0.5, "time"),
}


@pytest.mark.parametrize("name", SIGNS)
def test_a_sign_is_asked_about_by_every_route_and_the_answer_works(name):
    values, keyword = SIGNS[name]
    table, others = X.assign(**{name: values}), pd.DataFrame({name: values})
    routes = [
        lambda **how: holdout().fit(table, Y, **how).certificate_,
        lambda **how: holdout().fit(X, Y, other_columns=others, **how).certificate_,
        lambda **how: certify(lambda rows: (rows["a"] > 0).astype(int), table, Y, **how).certificate_,
        lambda **how: certify_predictions(Y, NOISE, other_columns=others, **how),
        lambda **how: certify_values(NOISE, value_range=(0, 1), other_columns=others, **how),
    ]
    for route in routes:
        with pytest.raises(RiskcertError, match=rf"(?s)\({keyword}='{name}'.*independent=True"):
            route()
        answered = route(**{keyword: name}, **{"max_weight": 20} if keyword == "weights" else {})
        assert answered.sampling.to_json()
    assert "user has stated" in " ".join(routes[3](independent=True).assumptions)
    assert observed(table, **{keyword: name}, max_weight=20 if keyword == "weights" else None).task.layout.width == 3


def test_all_questions_come_at_once_and_before_any_model_is_called():
    table = X.assign(patient_id=SUBJECTS, sample_weight=1 + Y, date=DAYS)
    with pytest.raises(RiskcertError, match=r"(?s)--group patient_id.*--weight sample_weight.*--time date"):
        certify(lambda rows: 1 / 0, table, Y)
    with pytest.raises(RiskcertError, match="--group patient_id"):  # a patient's visits are not independent either
        observed(X.assign(patient_id=SUBJECTS), groups=2 * SUBJECTS + NOISE)
    with pytest.raises(RiskcertError, match="time='index'"):
        observed(X.set_index(DAYS))
    assert observed(X.set_index(DAYS), time="index").sampling.since == "2026-06-10"


def test_near_twins_show_subjects_whatever_the_column_is_called():
    twins = RANDOM.normal(size=(40, 3))[SUBJECTS] + RANDOM.normal(0, 0.05, (ROWS, 3))
    with pytest.raises(RiskcertError, match=r"groups=X\[:, 3\]"):
        observed(np.c_[twins, SUBJECTS])
    assert observed(np.c_[SUBJECTS[:, None] + RANDOM.normal(0, 0.3, (ROWS, 3)), SUBJECTS]).task.layout.blank == ()


def test_ordinary_columns_raise_no_question_and_stay():
    ordinary = {
        "fnlwgt": RANDOM.integers(10_000, 900_000, ROWS), "weight": RANDOM.normal(70, 9, ROWS).round(),
        "student": NOISE, "household": RANDOM.poisson(2, ROWS), "category_id": SUBJECTS, "acid": SUBJECTS,
        "time": RANDOM.exponential(9, ROWS), "years_employed": SUBJECTS, "birth_date": RANDOM.permutation(DAYS),
        "group": SUBJECTS % 8, "sample_rate": 8000 * (1 + NOISE), "w": SUBJECTS + 1,
        "price": RANDOM.integers(20_000, size=ROWS),
        "review": [f"a text of its own, number {row}" for row in range(ROWS)],
    }  # fmt: skip
    data = observed(X.assign(**ordinary))
    assert (data.task.layout.width, data.copies, data.notes) == (3 + len(ordinary), None, ())


@pytest.mark.parametrize("name", ["adult", "spambase", "mushroom", "banknote", "concrete", "powerplant", "airfoil"])
def test_real_tables_raise_no_question(name, real_data):
    table = pl.read_csv(real_data / "uci" / f"{name}.csv", infer_schema_length=None)
    data = observed(table, np.arange(len(table)) % 2)
    assert data.task.layout.width == table.width
    assert (data.sampling.distinct_rows or len(table)) > 0.9 * len(table)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_copies_count_once(form, path):
    rows = np.tile(np.arange(ROWS), 4)
    table, y = form(X.to_numpy()[rows]), NOISE[rows]
    model = holdout(KNeighborsClassifier(1)).fit(table, y)
    certificate = model.certificate_
    assert (certificate.n, certificate.rows, certificate.bound > 0.5) == (ROWS // 2, 4 * ROWS, True)
    assert "on new distinct rows" in certificate.sentences()[0]
    assert "200 rows certified; 200 more set aside" in certificate.summary()
    assert model.set_params(independent=True).fit(table, y).certificate_.bound < 0.2
    save(holdout().fit(table, y), path)
    assert verify(path, table, y).ok
    assert verify(edited(path, lambda document: document["sampling"].clear()), table, y).failed == ("data",)


@pytest.mark.parametrize(
    "model",
    [
        P2LClassifier(LogisticRegression(), prior_fraction=0.3, max_steps=2, select="final"),
        riskcert.GibbsClassifier("stumps"),
        riskcert.GibbsClassifier("stumps", prediction="vote"),
        riskcert.CompressedTreeClassifier(),
    ],
)
def test_every_method_allows_for_copies_that_may_be_true_repeats(model, path):
    rows = np.r_[np.arange(ROWS), np.repeat(np.flatnonzero((X["a"] > 0) != Y)[:20], 40)]
    certificate = model.fit(X.iloc[rows], Y[rows]).certificate_
    assert certificate.bound > certificate.claims[0].details["bound_on_distinct_rows"]
    assert len({rows[at] for at in certificate.picks}) == len(certificate.picks)
    save(model, path)
    assert verify(path, X.iloc[rows], Y[rows]).ok


def test_a_target_is_met_whether_or_not_copies_are_true_repeats(path):
    scores = 1 / (1 + np.exp(-X["a"].to_numpy()))
    hardest = np.flatnonzero(Y)[np.argsort(scores[Y == 1])[:4]]
    rows = np.r_[np.arange(ROWS), np.tile(hardest, 2)]
    asked = {"scores": scores[rows], "threshold": {"recall": 0.8}, "other_columns": X.iloc[rows]}
    certificate = certify_predictions(Y[rows], **asked)
    assert certificate.bound == 0.8
    assert certificate.threshold < certify_predictions(Y, scores=scores, threshold={"recall": 0.8}).threshold
    save(certificate, path)
    assert verify(path, scores[rows], Y[rows], other_columns=X.iloc[rows]).ok
    assert "other_columns=" in str(verify(path, scores[rows], Y[rows]))


def test_equal_results_never_make_copies():
    scores = RANDOM.random(30)[RANDOM.integers(30, size=ROWS)]
    assert certify_predictions(Y, scores=scores).n == ROWS
    assert certify_predictions(Y, NOISE, other_columns={"old_score": scores, "sex": Y}).n == ROWS
    assert certify_predictions(Y, NOISE, other_columns={"height": scores}).n == 30


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("name", ["id", "Unnamed: 0", "contact", None])
def test_an_identifier_is_no_feature(name, independent, path):
    y = np.sort(NOISE)
    values = [f"user{row:04d}@example.org" for row in range(ROWS)] if name == "contact" else np.arange(ROWS) + 1000
    table = np.c_[X, values] if name is None else X.assign(**{name: values})
    model = holdout(DecisionTreeClassifier()).fit(table, y, independent=independent)
    assert model.certificate_.bound > 0.5
    assert "does not see" in model.certificate_.notes[0]
    assert "the certified ones too" in " ".join(model.certificate_.assumptions)
    save(model, path)
    assert verify(path, table, y).ok
    other = np.c_[X, values[::-1]] if name is None else X
    assert (load(path).predict(other) == model.predict(table)).all()


def test_an_identifier_that_was_copied_is_dropped_and_a_pipeline_may_still_name_it():
    table = X.assign(id=np.arange(ROWS))
    rows = np.tile(np.arange(ROWS), 3)
    data = observed(table.iloc[rows], Y[rows])
    assert (data.task.layout.width, data.sampling.distinct_rows) == (3, ROWS)
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["id", "b"])), DecisionTreeClassifier())
    assert holdout(pipeline).fit(table, np.sort(NOISE)).certificate_.bound > 0.5
    with pytest.raises(RiskcertError, match="No column is left"):
        observed(table[["id"]])


@pytest.mark.parametrize(
    "times", [DAYS, DAYS.strftime("%Y-%m-%d"), DAYS.tz_localize("UTC"), pl.Series(DAYS.date.tolist())]
)
def test_only_the_latest_rows_are_certified_and_only_earlier_ones_trained_on(times, path):
    order = RANDOM.permutation(ROWS)
    table, y, times = X.iloc[order], Y[order], times[order]
    model = P2LClassifier(LogisticRegression()).fit(table, y, time=times, since="2026-06-01")
    certificate = model.certificate_
    assert sorted(order[model.fitted_.kept.setup.prior.positions]) == list(range(302))
    assert (certificate.n, certificate.k) == (98, 0)
    assert "like those from 2026-06-01 to 2026-07-19" in certificate.sentences()[0]
    assert sum(rows for _, rows, _ in certificate.claims[0].details["over_time"]) == 98
    save(model, path)
    assert verify(path, table, y, time=times).ok
    assert not verify(path, table, y, time=times[::-1]).ok
    assert not verify(edited(path, lambda d: d["sampling"].update(until="2027-01-01")), table, y, time=times).ok


def test_a_group_with_a_row_in_training_is_not_certified():
    groups, time = np.arange(ROWS) // 8, np.arange(ROWS)
    model = holdout().fit(X, Y, groups=groups, time=time, since=300)
    assert (model.certificate_.n, model.fitted_.kept.setup.prior.positions.max()) == (12, 299)
    assert certify_predictions(Y, NOISE, groups=groups, time=time, since=300).n == 13
    with pytest.raises(RiskcertError, match="No row is left to certify"):
        holdout().fit(X, Y, groups=time % 40, time=time)


@pytest.mark.parametrize(
    ("sampling", "message"),
    [
        ({"since": 3}, "needs each row's time"),
        ({"time": DAYS, "since": "2030-01-01"}, "no row to be certified"),
        ({"time": np.zeros(ROWS)}, "no row to be trained on"),
        ({"time": DAYS, "since": 2026}, "since must be one too"),
        ({"time": ["May", "June"] * 200}, "cannot be put in order"),
        ({"time": [np.nan] + [1] * 399}, "Row 0 .* has no time"),
        ({"time": "day"}, "is no column"),
        ({"weights": 1 + Y}, "both their values and a limit"),
        ({"weights": 1 + Y, "max_weight": 1.5}, "past the declared limit"),
        ({"weights": 1 + Y, "max_weight": 2, "groups": SUBJECTS}, "No theorem"),
        ({"groups": SUBJECTS, "max_group_size": 5}, "past the declared largest size"),
        ({"strata": NOISE, "stratum_shares": {0: 0.5, 1: 0.3, 2: 0.2}}, "has no rows"),
        ({"strata": NOISE, "stratum_shares": {0: 0.5, 1: 0.3}}, "add up to 1"),
        ({"prevalence": 3}, "between 0 and 1"),
        ({"independent": "no"}, "True or False"),
    ],
)
def test_refusals(sampling, message):
    with pytest.raises(RiskcertError, match=message):
        holdout().fit(X, Y, **sampling)


@pytest.mark.parametrize("sampling", [{"time": DAYS}, {"prevalence": 0.1}, {"groups": SUBJECTS, "max_group_size": 40}])
def test_what_has_no_theorem_for_a_sampling_refuses_it(sampling, tmp_path):
    attempts = [
        lambda: P2LClassifier(prior_fraction=0).fit(X, Y, **sampling),
        lambda: riskcert.GibbsClassifier("stumps").fit(X, Y, **sampling),
        lambda: riskcert.certify_subset(LogisticRegression(), X, Y, [1, 2, 3], **sampling),
        lambda: riskcert.search_subset(LogisticRegression(), X, Y, **sampling),
        lambda: riskcert.compare(holdout(), X, Y, **sampling),
    ]
    for attempt in attempts:
        with pytest.raises(RiskcertError, match="only for a hold-out"):
            attempt()
    with pytest.raises(RiskcertError, match="without groups, weights, strata or a time"):
        riskcert.fit_on_all_rows(holdout(), X, Y, X + 1, **sampling)
    swept = riskcert.sweep(holdout(), {"C": [1, 2]}, X, Y, results=tmp_path, n_jobs=1, **sampling)
    assert swept.model.certificate_.sampling.needs_holdout


def test_few_possible_data_sets_get_a_fresh_key_that_is_recorded(path):
    table, y = np.zeros((40, 1)), np.sort(Y[:40])
    first, second = (holdout().fit(table, y) for _ in range(2))
    assert set(first.fitted_.kept.setup.prior.positions) != set(second.fitted_.kept.setup.prior.positions)
    save(first, path)
    assert verify(path, table, y).ok
    assert load(path).fitted_.kept.setup.key == first.fitted_.kept.setup.key
    assert certify_predictions(y, y).sampling.fresh_key is None
    save(gap := certify_predictions(y, y, by={"sex": NOISE[:40]}, gap=True), path)
    assert gap.sampling.fresh_key
    assert verify(path, y, y, subgroups={"sex": NOISE[:40]}).ok
    save(holdout().fit(X, Y), path)  # nobody may choose the key where the data give one
    assert verify(edited(path, lambda document: document["sampling"].update(fresh_key="00")), X, Y).failed == ("data",)


def test_intervals_stay_inside_the_range_and_targets_beyond_it_are_not_covered(path):
    amounts = np.exp(X["a"] + RANDOM.normal(0, 0.5, ROWS))
    model = riskcert.P2LRegressor(LinearRegression(), interval=0.8).fit(X, amounts)
    save(model, path)
    assert model.predict_interval(X).min() == load(path).predict_interval(X).min() == 0
    declared = certify(lambda rows: 2 + 2 * rows[:, 0], X.to_numpy(), amounts, interval=0.8, target_range=(0, 6))
    ends = declared.predict_interval(X.to_numpy())
    assert (ends.min(), ends.max()) == (0, 6)
    coverage = next(claim for claim in declared.certificate_.claims if claim.metric == "coverage")
    assert coverage.measured == pytest.approx(amounts.between(*ends.T).mean())


@pytest.mark.parametrize("sampling", [{}, {"groups": SUBJECTS}])
@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_the_target_that_a_refusal_offers_can_be_met(metric, sampling):
    asked = {"scores": 1 / (1 + np.exp(-X["a"])), **sampling}
    with pytest.raises(riskcert.TargetNotMetError, match="--grid-size 2") as refusal:
        certify_predictions(Y, threshold={metric: 0.999}, **asked)
    offered = float(str(refusal.value).partition("could be met is ")[2].partition(". ")[0])
    assert certify_predictions(Y, threshold={metric: offered}, grid_size=2, **asked).bound == offered


def test_a_running_number_with_gaps_is_no_feature_but_a_sorted_amount_is():
    rng = np.random.default_rng(0)
    running = 1000 + np.cumsum(rng.integers(1, 9, ROWS))
    for name, values in {"z": running, "down": -running, "invoice_no": rng.permutation(running)}.items():
        assert observed(X.assign(**{name: values})).task.layout.width == 3
    for amounts in (rng.lognormal(16, 0.5, ROWS), rng.normal(1e8, 1e7, ROWS)):
        assert observed(X.assign(price=np.sort(amounts.round()))).task.layout.width == 4


@pytest.mark.parametrize(
    ("pattern", "start"),
    [
        ("{:%b %Y}", "2026-06-01"), ("{:%B-%Y}", "2026-06-01"), ("{:%m/%Y}", "2026-06-01"), ("{:%Y/%m}", "2026-06-01"),
        ("{0:%Y}-Q{0.quarter}", "2026-04-01"), ("Q{0.quarter} {0:%Y}", "2026-04-01"), ("{:%G-W%V}", "2026-06-01"),
    ],
)  # fmt: skip
def test_a_month_a_quarter_or_a_week_stands_for_its_first_day(pattern, start):
    periods, since = [pattern.format(day) for day in DAYS], pattern.format(pd.Timestamp("2026-06-03"))
    certificate = certify_predictions(Y, NOISE, time=periods, since=since)
    assert (certificate.sampling.since, certificate.n) == (start, (pd.Timestamp(start) <= DAYS).sum())


@pytest.mark.parametrize("keyword", ["y", "groups", "against", "other_columns"])
def test_pandas_columns_in_different_orders_are_not_paired_by_position(keyword, tmp_path):
    y = pd.Series(Y)
    columns = {"y": y, "groups": pd.Series(SUBJECTS), "against": y, "other_columns": X}
    given = {"y": y, keyword: columns[keyword].sample(frac=1, random_state=0)}
    routes = [
        lambda: holdout().fit(X, **given),
        lambda: certify(lambda rows: rows["a"] > 0, X, **given),
        lambda: certify_predictions(predicted=y, **given),
    ]
    if keyword in ("groups", "other_columns"):
        routes.append(lambda: riskcert.sweep(holdout(), {"C": [1]}, X.to_numpy(), results=tmp_path, **given))
    for route in routes:
        with pytest.raises(RiskcertError, match="same index in different orders"):
            route()
    assert certify_predictions(y[1::2], pd.Series(Y[1::2])).empirical_loss == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", np.arange(ROWS) ** 2 * 1013),
        ("ticket", np.random.default_rng(1).choice(5 * ROWS, ROWS, replace=False)),
        ("ticket", np.arange(ROWS) + 9000 * np.sort(NOISE)),
    ],
)
def test_an_identifier_with_numbers_left_out_is_no_feature(name, values):
    assert observed(X.assign(**{name: values}), np.sort(NOISE)).task.layout.width == 3


@pytest.mark.parametrize(("name", "values"), [("sample_weight", (20, 1)), ("sampling_rate", (0.05, 1))])
def test_a_weight_is_no_feature_whichever_answer_is_given(name, values):
    table = X.assign(**{name: np.take(values, NOISE)})
    with pytest.raises(RiskcertError, match="looks like a sampling"):
        observed(table, NOISE)
    for answer in ({"prevalence": 0.05}, {"weights": np.take((2, 0.1), NOISE), "max_weight": 2}):
        assert observed(table, NOISE, **answer).task.layout.width == 3


def test_a_month_that_comes_round_again_is_no_time():
    months = np.arange(ROWS) % 36
    table = X.assign(year=2024 + months // 12, month=1 + months % 12)
    with pytest.raises(RiskcertError, match="--time year") as asked:
        observed(table)
    assert "--time month" not in str(asked.value)
    with pytest.raises(RiskcertError, match="come round again"):
        observed(table, time="month")
    assert observed(table, time="year").sampling.since == 2026
    assert observed(table, time=months).sampling.since == 28


@pytest.mark.parametrize(
    ("table", "found"),
    [(X.iloc[np.arange(ROWS) // 4], "only 100 of the 400"), (X.assign(id=np.arange(ROWS)), "column 'id'"), (X, None)],
)
def test_verify_says_what_older_rules_overlooked(table, found, path):
    table, older = table.reset_index(drop=True), replace(certify_predictions(Y, Y), rules=FORMAT_2)
    save(holdout().fit(table, Y, like=older), path)
    verified = verify(path, table, Y)
    assert verified.ok
    assert [found in warning for warning in verified.warnings] == [True] * bool(found)


def test_a_masked_prediction_counts_as_wrong():
    assert certify_predictions(Y, np.ma.masked_array(Y, np.arange(ROWS) < 100)).empirical_loss == 0.25


def test_a_day_that_comes_round_again_is_no_time_but_a_fraction_of_the_period_is():
    steps = np.arange(ROWS)
    table = X.assign(arrival_date_year=2023 + steps // 100, arrival_date_day=1 + 3 * (steps % 100))
    with pytest.raises(RiskcertError, match="--time arrival_date_year") as asked:
        observed(table)
    assert "--time arrival_date_day" not in str(asked.value)
    with pytest.raises(RiskcertError, match="come round again"):
        observed(table, time="arrival_date_day")
    assert observed(table, time=steps / ROWS).sampling.since == 0.8
