import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score
from soundness import covers

from riskcert import (
    GibbsClassifier,
    P2LClassifier,
    RiskcertError,
    RiskcertWarning,
    certify,
    certify_predictions,
    certify_values,
    load,
    monitor,
    save,
)
from riskcert.cli.main import main
from riskcert.data.digest import digest_json
from riskcert.data.row_hashes import row_hashes
from riskcert.report.monitoring import monitor_summary
from riskcert.workflows.monitoring.state import Account
from riskcert.workflows.monitoring.wager import Wager, bet_sums

pytestmark = pytest.mark.filterwarnings("error::riskcert.RiskcertWarning")


def rows(count, seed, flips=0.1):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(count, 2))
    return X, (X[:, 0] > 0).astype(int) ^ (generator.random(count) < flips)


def guesses(count, generator, rate):
    y = generator.integers(2, size=count)
    return y ^ (generator.random(count) < rate), y


@pytest.fixture(scope="module")
def fitted():
    return LogisticRegression(fit_intercept=False).fit(*rows(2000, 0, flips=0))


@pytest.fixture(scope="module")
def model(fitted):
    return certify(fitted, *rows(3000, 1))


def evidence(watch):
    return [one.log_evidence for one in watch.claims]


@pytest.mark.slow
def test_false_alarms_are_within_alpha_where_the_claim_only_just_holds():
    warnings.simplefilter("ignore", RiskcertWarning)
    generator, alpha = np.random.default_rng(0), 0.1
    certificate = certify_predictions([0, 1] * 100, [0, 1] * 80 + [1, 0] * 20)

    def alarms(rate):
        watch = monitor(certificate, alpha)
        for size in (100, 100, 200, 400, 800, 1600):
            watch.update(*guesses(size, generator, rate))
        return watch.alarm

    assert covers([alarms(certificate.bound) for _ in range(50)], alpha)
    assert not covers([alarms(certificate.bound / 0.9) for _ in range(20)], alpha), "a limit 10% too low would pass"


def test_a_long_good_record_does_not_hide_a_change_and_the_alarm_stays(model):
    watch = monitor(model)
    for seed in range(20):
        watch.update(*rows(1000, 100 + seed))
    assert not watch.alarm
    assert watch.update(*rows(1500, 2, flips=0.2)).alarm
    assert watch.update(*rows(30_000, 3, flips=0)).alarm
    assert (watch.claims[0].alarm_at, watch.claims[0].log_evidence < 0) == (21, True)


def test_each_claim_is_fed_its_own_rows_and_alarms_by_itself(fitted):
    X, y = rows(6000, 1)
    claims = ["recall", "precision", "f1", "balanced_error", "auc"]
    watch = monitor(certify(fitted, X, y, claims=claims, by=["class"], subgroups={"class": np.sign(X[:, 1])}))
    X, y = rows(3000, 2)
    y = np.where((X[:, 1] > 0) & (X[:, 0] > -0.6) & (X[:, 0] < 0), 1, y)  # missed positives, on one side only
    watch.update(X, y, subgroups={"class": np.sign(X[:, 1])})
    found, flagged = (
        {(one.claim.metric, one.claim.where.get("class column")): one for one in watch.claims},
        fitted.predict(X),
    )
    for name, score in (("recall", recall_score), ("precision", precision_score), ("f1", f1_score)):
        assert found[name, None].measured == pytest.approx(score(y, flagged))
    assert found["balanced_error", None].measured == pytest.approx(1 - recall_score(y, flagged, average="macro"))
    assert found["recall", 1].units == y[X[:, 1] > 0].sum()
    assert [found[key].alarm_at for key in (("recall", 1), ("recall", -1), ("precision", 1))] == [1, None, None]
    assert [claim.metric for claim, _ in watch.unwatched] == ["auc"] * 3
    assert watch.alarm_level == 12 / 0.01
    with pytest.warns(RiskcertWarning, match="where class is 7, a subgroup that the certificate lacks"):
        watch.update(X[:50] + 1, np.zeros(50, dtype=int), subgroups={"class": [7] * 50})
    assert watch.claims[0].units == y.sum()


@pytest.mark.parametrize("asked", [{"threshold": {"recall": 0.8}}, {"abstain": 0.13}, {"claims": ["brier"]}])
def test_the_shipped_decision_is_what_is_watched(fitted, asked):
    model, (X, y) = certify(fitted, *rows(3000, 1), **asked), rows(1000, 2)
    watch, predicted = monitor(model).update(X, y), model.predict(X)
    answered = predicted != None  # noqa: E711
    expected = {
        "recall": np.mean(predicted[y == 1] == 1),
        "error": np.mean(predicted[answered] != y[answered]),
        "brier": np.mean((fitted.predict_proba(X)[:, 1] - y) ** 2),
    }
    assert watch.claims[0].measured == pytest.approx(expected[watch.claims[0].claim.metric])
    assert not watch.alarm
    assert watch.update(*rows(1000, 3, flips=0.4)).alarm


def test_intervals_real_losses_and_groups():
    def draw(seed, noise=1.0):
        X = np.random.default_rng(seed).normal(size=(1500, 2))
        return X[:, :1], X[:, 0] + noise * X[:, 1]

    line, groups = LinearRegression().fit(*draw(0)), np.arange(1500) ** 0.8 // 1
    watch = monitor(certify(line, *draw(1), interval=0.9, claims=["rmse"], target_range=(-8, 8)))
    assert not watch.update(*draw(2)).alarm
    assert [one.alarm_at for one in watch.update(*draw(3, 2.0)).claims] == [2, 2]
    watch, (X, y) = monitor(certify(line, *draw(1), groups=groups, target_range=(-8, 8))), draw(2)
    own = watch.update(X, y, groups=groups).claims[0]
    means = pd.Series(np.abs(line.predict(X) - y)).groupby(groups).mean()
    assert (own.units, own.measured) == (len(means), pytest.approx(means.mean()))
    with pytest.raises(RiskcertError, match="issued with groups"):
        watch.update(X, y)


def test_the_difference_needs_the_old_model(fitted):
    X, y = rows(2000, 1)
    watch = monitor(certify(fitted, X, y, against=(X[:, 0] > 0.5).astype(int)))
    with pytest.warns(RiskcertWarning, match="needs the old model"):
        watch.update(*rows(500, 2))
    X, y = rows(500, 3)
    watch.update(X, y, against=y)
    assert [(one.units, one.alarm_at) for one in watch.claims] == [(1000, None), (500, 2)]


def test_trained_models_and_released_archives_are_watched():
    X, y = rows(200, 1, flips=0)
    vote = GibbsClassifier(prediction="vote").fit(X, y)
    watch = monitor(vote).update(*rows(300, 2, flips=1))
    assert watch.alarm
    assert watch._watches[0].limit == pytest.approx(vote.certificate_.bound)
    assert [reason for _, reason in watch.unwatched] == ["predict uses the majority vote"] * 2
    old = load(Path(__file__).parents[1] / "fixtures/format-1/per-class.riskcert")
    assert [one.claim for one in monitor(old).claims] == [c for c in old.certificate_.claims if c.value < 1]


def test_neither_the_order_of_rows_nor_their_neighbours_matter():
    def peeking(X):
        seen.append(X[:, 1])
        return (X[:, 0] > 0).astype(int)

    seen = []
    model, (X, y) = certify(peeking, *rows(300, 1)), rows(500, 2, flips=0.2)
    X[:, 1], order = y, np.argsort(y)
    assert evidence(monitor(model).update(X, y)) == evidence(monitor(model).update(X[order], y[order]))
    assert np.count_nonzero(np.diff(seen[-1])) > len(seen[-1]) / 4


def test_a_batch_is_counted_once_and_the_certified_data_never(model):
    X, y = rows(300, 2, flips=0.15)
    watch = monitor(model).update(X, y)
    before, (certified, labels) = evidence(watch), rows(3000, 1)
    with pytest.warns(RiskcertWarning, match="counted before, as batch 1"):
        watch.update(pl.DataFrame(X[::-1].astype(np.float32)), y[::-1].tolist())
    with pytest.warns(RiskcertWarning, match="issued on, and is not counted"):
        watch.update(certified[::-1], labels[::-1])
    assert (evidence(watch), watch.rows) == (before, 300)
    with pytest.raises(RiskcertError, match="of the batch is data that was certified"):
        watch.update(np.vstack([X + 1, certified[:300]]), np.tile(y, 2))
    with pytest.warns(RiskcertWarning, match="only 300 of its 3,300 rows"):
        watch.update(np.vstack([certified, X + 1]), np.append(labels, y))


def test_certified_values_are_known_in_another_order():
    values = np.random.default_rng(0).random(500)
    with pytest.warns(RiskcertWarning, match="issued on, and is not counted"):
        assert monitor(certify_values(values)).update(values[::-1]).rows == 0


LOGS = {
    "appended": lambda end: np.arange(end),
    "newest first": lambda end: np.arange(end)[::-1],
    "sorted anew": lambda end: np.random.default_rng(end).permutation(end),
    "rolling": lambda end: np.arange(max(end - 250, 0), end),
}


@pytest.mark.parametrize("kept", LOGS)
def test_a_growing_log_counts_only_its_new_rows(model, kept, tmp_path):
    warnings.simplefilter("ignore", RiskcertWarning)
    (X, y), apart = rows(600, 2, flips=0.13), monitor(model)
    for end in range(100, 601, 100):
        at = LOGS[kept](end)
        watch = monitor(model, state=tmp_path / "s").update(X[at], y[at])
        apart.update(X[end - 100 : end], y[end - 100 : end])
    assert (watch.rows, evidence(watch)) == (600, pytest.approx(evidence(apart)))
    assert watch.update(X[500:550], y[500:550]).rows == 600


def test_a_growing_log_of_labels_alone_or_of_groups():
    warnings.simplefilter("ignore", RiskcertWarning)
    generator = np.random.default_rng(0)
    predicted, y = guesses(1000, generator, 0.1)
    plain, grouped = (monitor(certify_predictions(y, predicted, groups=own)) for own in (None, np.arange(1000) // 4))
    predicted, y = guesses(600, generator, 0.1)
    for end in range(100, 601, 100):
        plain.update(predicted[:end], y[:end])
        grouped.update(predicted[:end], y[:end], groups=np.arange(end) // 8)  # every other log ends within a group
    assert (plain.rows, plain.claims[0].measured) == (600, pytest.approx(np.mean(predicted != y)))
    assert grouped.claims[0].units == 75


def test_an_error_that_may_have_come_before_is_not_won_on_again():
    """These logs are too short to tell from new batches, and counting each whole would alarm."""
    predicted, y = guesses(1000, np.random.default_rng(0), 0.0)
    watch = monitor(certify_predictions(y, predicted))
    with pytest.warns(RiskcertWarning, match="may be a growing log"):
        for end in range(1, 13):
            watch.update(np.arange(end) == 0, np.zeros(end, dtype=int))
    assert not watch.alarm


def test_old_rows_that_cannot_be_set_aside_are_refused(model):
    batches = [rows(1500, seed) for seed in (2, 3)]
    watch = monitor(model).update(*batches[0]).update(*batches[1])
    with pytest.raises(RiskcertError, match="rows of batch 1 again"):
        watch.update(*map(np.concatenate, zip(rows(100, 4), batches[0], strict=True)))
    assert watch.rows == 3000


def test_a_batch_is_checked_as_certify_checks_it(model):
    X, y = rows(1000, 1)
    scores, words = 1 / (1 + np.exp(-X[:, 0])), np.array(["no", "yes"])
    for certificate, refused, message in [
        (certify_predictions(y, scores=scores), {"X": 100 * scores, "y": y}, "no probabilities"),
        (certify_predictions(words[y], words[y]), {"X": y, "y": words[y]}, "not labels of the target"),
        (certify_predictions(words[y], words[y]), {"X": np.char.title(words[y]), "y": words[y]}, "same way"),
        (certify_values(scores), {"X": 100 * scores}, "outside the range"),
        (certify_predictions(y, y, weights=y + 1, max_weight=2), {"X": y, "y": y, "weights": y + 2}, "declared limit"),
        (certify_predictions(y, y, weights=y + 1, max_weight=2), {"X": y, "y": y}, "weights"),
        (model, {"X": X + 1, "y": y, "other_columns": {"patient_id": np.arange(1000) // 20}}, "repeated subjects"),
    ]:
        watch = monitor(certificate)
        with pytest.raises(RiskcertError, match=message):
            watch.update(**refused)
        assert watch.batches == 0
    assert watch.update(**refused, independent=True).rows == 1000


def test_an_older_certificates_curve_shows_that_its_scores_were_probabilities():
    X, y = rows(1000, 1)
    scores = 1 / (1 + np.exp(-X[:, 0]))
    watch = monitor(certify_predictions(y, scores=scores, threshold={"recall": 0.8}))
    record = watch.model.predictor_.record
    watch.model.predictor_.record = replace(record, meaning=replace(record.meaning, bounded=False))
    with pytest.raises(RiskcertError, match="on the same scale"):
        watch.update(100 * scores, y)


def test_copies_count_once(model):
    X, y = rows(200, 2, flips=0.15)
    with pytest.warns(RiskcertWarning, match="copies of rows, so only 200 of its 4,000"):
        watch = monitor(model).update(np.tile(X, (20, 1)), np.tile(y, 20))
    assert evidence(watch) <= evidence(monitor(model).update(X, y)) and not watch.alarm


def test_it_shows_what_the_recent_rows_miss_and_how_near_the_alarm_is():
    def month(found, positives):
        return np.arange(positives + 500) < found, 1 * (np.arange(positives + 500) < positives)

    predicted, y = month(840, 1000)
    watch = monitor(certify_predictions(y, predicted, claims=["recall", "false_alarms"]))
    recall, false_alarms = watch.update(*month(900, 1000)).update(*month(362, 484)).claims
    assert (watch.alarm, recall.missing, false_alarms.missing) == (False, True, False)
    assert (recall.recent_units, recall.recent) == (484, pytest.approx(362 / 484))
    assert 0 == false_alarms.nearness < recall.nearness < 1
    said = " ".join(monitor_summary(watch).split())
    assert "the last 484 rows that count give 74.8%" in said and f"{int(100 * recall.nearness)}% of the way" in said


def test_rows_hash_by_value_in_any_container():
    X, y = np.array([[0.1, 0.0], [np.nan, -0.0], [0.0, 3.0]]), np.zeros(3)
    expected = row_hashes(X, y).tolist()
    assert len(set(expected)) == len(set(row_hashes(scipy.sparse.csr_matrix(X), y))) == 3
    frame = {"a": X[:, 0], "b": ["x", None, "y"]}
    assert row_hashes(pd.DataFrame(frame), y).tolist() == row_hashes(pl.DataFrame(frame), y).tolist()
    assert row_hashes(X.astype(np.float32) + 0, y).tolist() == expected
    assert not set(row_hashes(X, y + 1)) & set(expected)


def test_batches_that_agree_by_chance_all_count():
    generator = np.random.default_rng(0)
    predicted, y = guesses(1000, generator, 0.1)
    watch = monitor(certify_predictions(y, predicted))
    with pytest.warns(RiskcertWarning, match="too few to rule out chance"):
        [watch.update(*guesses(1, generator, 0.1), name="labels.csv") for _ in range(40)]
    assert (watch.rows, watch.alarm) == (40, False)
    hundred, thousand = guesses(100, generator, 0.1), guesses(1000, generator, 0.1)
    watch.update(*hundred).update(*thousand).update([0, 1], [0, 1], identifier="May")
    with pytest.warns(RiskcertWarning, match="not counted") as caught:
        watch.update(*hundred).update(thousand[0][::-1], thousand[1][::-1]).update([0, 1], [0, 1], identifier="May")
        watch.update(predicted[::-1], y[::-1])
    assert (len(caught), watch.rows) == (4, 1142)


def test_batches_with_their_alerts_first_all_count():
    generator = np.random.default_rng(0)
    watch = monitor(certify_predictions(*guesses(1000, generator, 0.1)))
    with pytest.warns(RiskcertWarning, match="too few to rule out chance"):
        for _ in range(60):
            predicted = np.sort(generator.random(2000) < 0.002)[::-1].astype(int)
            watch.update(predicted, predicted * generator.integers(2, size=2000))
    assert watch.batches == 60


def test_groups_that_agree_by_chance_all_count():
    y = np.tile(np.arange(10), 50)
    watch = monitor(certify_predictions(y, y, groups=np.repeat(np.arange(50), 10)))
    with pytest.warns(RiskcertWarning, match="too few to rule out chance"):
        [watch.update(y[:10], y[:10], groups=[0] * 10) for _ in range(3)]
    assert watch.batches == 3


def test_the_state_is_small_shared_and_tied_to_its_certificate(model, fitted, tmp_path):
    path, alone = tmp_path / "state.json", monitor(model)
    for seed in range(2, 5):
        assert evidence(monitor(model, state=path).update(*rows(50, seed))) == evidence(alone.update(*rows(50, seed)))
    watches = [monitor(model, state=path) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: watches[at].update(*rows(50, 10 + at)), range(8)))
    assert monitor(model, state=path).rows == 550
    assert path.stat().st_size < 12_000
    with pytest.raises(RiskcertError, match=r"begun with alpha 0\.01"):
        monitor(model, 0.05, state=path)
    with pytest.raises(RiskcertError, match="another certificate"):
        monitor(certify(fitted, *rows(500, 1)), state=path)
    path.write_text(path.read_text().replace('"rows":550', '"rows":5'))
    with pytest.raises(RiskcertError, match="damaged"):
        monitor(model, state=path)


def test_a_long_record_is_thinned(model):
    account, (watch,) = Account([Wager()], alarm_at=7), monitor(model)._watches
    for batch in range(1, 1001):
        account.add(batch, watch, [bet_sums(watch.limit, np.zeros(1), np.ones(1))[None]], 0.0)
    assert [point[0] for point in account.points] == [7, *range(8, 1001, 8)]


def test_rows_that_waited_in_a_released_state_still_count(tmp_path):
    warnings.simplefilter("ignore", RiskcertWarning)
    folder, path = Path(__file__).parents[1] / "fixtures/format-2", tmp_path / "state.json"
    model = load(folder / "command/balanced-error.riskcert")
    first, second = model.classes_
    document = json.loads((folder / "monitor/balanced-error.state.json").read_text())
    path.write_text(json.dumps(document))
    expected = monitor(model, 0.05, state=path).update([first] * 7 + [second] * 3, [first] * 10)
    expected.update([second] * 5, [second] * 5)
    for account, wrong in zip(document["state"]["accounts"], (3.0, 7.0), strict=True):
        account["waiting"] = [[wrong, 10.0], [0.0, 0.0]]
    path.write_text(json.dumps(document | {"digest": digest_json(document["state"])}))
    assert evidence(monitor(model, 0.05, state=path).update([second] * 5, [second] * 5)) == pytest.approx(
        evidence(expected)
    )


@pytest.mark.parametrize("alpha", [0, 1, 5, float("nan"), "0.01"])
def test_bad_input_is_explained(model, alpha):
    with pytest.raises(RiskcertError, match="alpha must lie"):
        monitor(model, alpha)
    with pytest.raises(RiskcertError, match="Only a certified model"):
        monitor(P2LClassifier())


def test_the_command(tmp_path, monkeypatch, capsys):
    def table(seed, flips, count=600):
        X, y = rows(count, seed, flips)
        score, labels = 1 / (1 + np.exp(-3 * X[:, 0])), np.array(["no", "yes"])
        old = labels[(X[:, 0] > 0.5) * 1]
        return pl.DataFrame({"score": score, "sex": np.where(X[:, 1] > 0, "F", "M"), "old": old, "y": labels[y]})

    def run(*arguments):
        capsys.readouterr()
        return main(["monitor", "m.riskcert", *arguments]), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("default", RiskcertWarning)
    table(1, 0.1, 3000).write_csv("data.csv")
    table(2, 0.1).write_csv("good.csv")
    table(2, 0.1).reverse().select("y", "old", "sex", "score").write_parquet("again.parquet")
    table(3, 0.1).filter(pl.col("y") == "no", pl.col("sex") == "F").head(15).write_csv("one-class.csv")
    table(4, 0.4).write_csv("bad.csv")
    flags = "--target y --scores score --positive yes --claim recall auc --by sex --against old --out m.riskcert"
    assert main(["certify", "data.csv", *flags.split()]) == 0
    status, out, notes = run(
        "good.csv", "again.parquet", "data.csv", "one-class.csv", "--state", "s", "--alpha", "0.05"
    )
    assert (status, notes.count("not counted"), "in 2 batches" in out, "Not watched: the AUC" in out) == (0, 2, 1, 1)
    status, out, _ = run("bad.csv", "--state", "s", "--plot", "record.png")
    assert status == 1
    assert out.startswith("ALARM at batch 3: the recall for class 'yes' on new data is no longer at least")
    assert Path("record.png").read_bytes().startswith(b"\x89PNG")
    status, out, _ = run("--state", "s", "--json")
    result = json.loads(out)
    assert (status, result["alarm"], result["alpha"], result["batches"]) == (1, True, 0.05, 3)
    assert next(claim["units"] for claim in result["claims"] if claim["metric"] == "difference") == result["rows"]
    for arguments in (["--state", "good.csv"], ["--plot", "a.doc"], ["--state", "s", "--alpha", "0.5"], ["gone.csv"]):
        assert run("good.csv", *arguments)[0] == 2
    assert run()[0] == 2


def test_the_command_watches_weighted_values_in_a_growing_file(tmp_path, monkeypatch, capsys):
    def write(name, *means):
        generator, count = np.random.default_rng(len(name)), 500 * len(means)
        dice = np.concatenate([generator.normal(mean, 0.03, 500) for mean in means])
        pl.DataFrame({"dice": dice, "w": 1 + np.arange(count) % 2}).write_csv(name)

    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("default", RiskcertWarning)
    write("data.csv", 0.8)
    assert (
        main(["certify", "data.csv", "--value", "dice", "--weight", "w", "--max-weight", "2", "--out", "m.riskcert"])
        == 0
    )
    for means, status in [((0.8,), 0), ((0.8, 0.8), 0), ((0.8, 0.8, 0.7), 1)]:
        write("log.csv", *means)
        capsys.readouterr()
        assert main(["monitor", "m.riskcert", "log.csv", "--state", "s", "--json", "--plot", "p.svg"]) == status
        assert json.loads(capsys.readouterr().out)["rows"] == 500 * len(means)


def test_an_exported_archive_continues_the_record(tmp_path):
    model = P2LClassifier(LogisticRegression(), prior_fraction=0.4, max_steps=0).fit(*rows(500, 1))
    monitor(model, state=tmp_path / "s").update(*rows(100, 2))
    save(model, tmp_path / "m.riskcert", rows=False)
    assert monitor(load(tmp_path / "m.riskcert"), state=tmp_path / "s").update(*rows(100, 3)).rows == 200


def test_an_old_models_file_is_read_rightly_on_a_batch_of_one_class(tmp_path, monkeypatch, capsys):
    xgboost = pytest.importorskip("xgboost")
    monkeypatch.chdir(tmp_path)
    old = xgboost.XGBClassifier(n_estimators=2, max_depth=1, n_jobs=1).fit(*rows(300, 0, flips=0))
    old.save_model("old.json")
    X, y = rows(600, 1)
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.array(["no", "yes"])[y]})
    frame[:500].write_csv("data.csv")
    frame[500:].filter(pl.col("y") == "yes").write_csv("batch.csv")
    flags = "--target y --model old.json --against old.json --against-classes no yes --out m.riskcert"
    assert main(["certify", "data.csv", *flags.split()]) == 0
    capsys.readouterr()
    main(["monitor", "m.riskcert", "batch.csv", "--against", "old.json", "--json"])
    difference = json.loads(capsys.readouterr().out)["claims"][1]
    assert (difference["units"], difference["measured"]) == (y[500:].sum(), 0)
