import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from riskcert import RiskcertError
from riskcert.io.logs import read_logs

LOGS = Path(__file__).parents[1] / "fixtures" / "logs"
SUMS = LOGS / "samples_sums_2026-12-31T00-27-43.609221.jsonl"
RESULTS = LOGS / "results_2026-12-31T00-27-43.609221.json"


def opened(path):
    if path.suffix == ".eval" or path.name.startswith("sums"):
        pytest.importorskip("inspect_ai")
    return read_logs(path)


def values(log, scorer):
    return [answer.values.get(scorer) for answer in log.answers]


@pytest.mark.parametrize(
    ("name", "means"),
    [
        ("inspect-scorers.eval", {"match": 0.75, "form/short": 0.5, "form/digits": 1.5}),
        ("inspect-best-of-two.eval", {"match/max": 1}),
        (SUMS.name, {"exact_match,strict": 4 / 6, "exact_match,first-letter": 1 / 6}),
        ("samples_choice_2026-12-31T00-27-43.609221.jsonl", {"acc": 4 / 6}),  # and not F1, which is no mean
    ],
)
def test_each_scorer_has_the_mean_that_the_tool_reports(name, means):
    [log] = opened(LOGS / name)
    assert {scorer: np.mean(values(log, scorer)) for scorer in log.scorers} == pytest.approx(means)
    assert {scorer: log.reported[scorer] for scorer in log.scorers} == pytest.approx(means)
    assert len({answer.question for answer in log.answers}) == 6
    assert log.known_complete and log.part_of is None
    assert {answer.metadata["odd"] for answer in log.answers} == {True, False}


@pytest.mark.parametrize(
    ("name", "answers", "mean"),
    [("sums-old.eval", 180, 0.6889), ("sums-small.json", 40, 0.85)],
)
def test_larger_inspect_logs(real_data, name, answers, mean):
    [log] = opened(real_data / "logs" / name)
    assert len(log.answers) == answers
    assert np.mean(values(log, "match")) == pytest.approx(mean, abs=5e-5) == log.reported["match"]


def test_a_question_under_two_filters_is_one_answer():
    assert len(read_logs(SUMS)[0].answers) == 6


def test_filters_without_names_are_told_apart_by_their_order(tmp_path):
    lines = [json.loads(line) for line in SUMS.read_text().splitlines()]
    older = [{key: value for key, value in line.items() if key not in ("filter", "metrics")} for line in lines]
    (tmp_path / SUMS.name).write_text("\n".join(map(json.dumps, older)))
    shutil.copy(RESULTS, tmp_path)
    assert read_logs(tmp_path / SUMS.name) == read_logs(SUMS)


def test_each_prompt_and_provider_is_a_model():
    logs = read_logs(LOGS / "promptfoo-four.json")
    assert {log.model: np.mean(values(log, "pass")) for log in logs} == {
        "adder: {{a}} + 7": 0.75,
        "adder: Add 7 to {{a}}": 1,
        "echo: {{a}} + 7": 0,
        "echo: Add 7 to {{a}}": 0,
    }
    for log in logs:
        assert {scorer: np.mean(values(log, scorer)) for scorer in log.reported} == log.reported


def test_an_error_has_no_score_but_a_wrong_answer_has():
    [log] = read_logs(LOGS / "promptfoo-repeats.json")
    assert values(log, "score") == [1, 1, None, None, 0.5, 0.5, 1, 1]
    assert len({answer.question for answer in log.answers}) == 4
    [log] = opened(LOGS / "inspect-failed.eval")
    assert [answer.question for answer in log.answers if not answer.values] == ["2"]


@pytest.mark.parametrize(
    ("name", "whole"),
    [("inspect-limit.eval", 6), ("samples_sums_2026-12-31T00-28-02.070932.jsonl", 6), ("promptfoo-limit.json", 4)],
)
def test_a_run_on_the_first_questions_says_so(name, whole):
    assert opened(LOGS / name)[0].part_of == whole


@pytest.mark.parametrize("name", ["inspect-cut-short.eval", "promptfoo-cut-short.json"])
def test_a_run_that_was_cut_short_is_refused(name):
    with pytest.raises(RiskcertError, match="cut short"):
        opened(LOGS / name)


def test_an_inspect_log_that_lost_samples_is_refused(tmp_path):
    inspect = pytest.importorskip("inspect_ai.log")
    log = inspect.read_eval_log(LOGS / "inspect-scorers.eval")
    log.samples.pop()
    inspect.write_eval_log(log, tmp_path / "log.json")
    with pytest.raises(RiskcertError, match="11 of the 12"):
        read_logs(tmp_path / "log.json")


@pytest.mark.parametrize(
    ("kept", "with_results"),
    [(range(6), True), ([0, 1, 2, 6, 7, 8], True), (range(9), False), ([0, 2, 3, 6, 8, 9], False)],
)
def test_a_samples_file_that_lost_lines_is_refused(tmp_path, kept, with_results):
    lines = SUMS.read_text().splitlines()
    (tmp_path / SUMS.name).write_text("\n".join(lines[index] for index in kept))
    if with_results:
        shutil.copy(RESULTS, tmp_path)
    with pytest.raises(RiskcertError, match="cut short"):
        read_logs(tmp_path / SUMS.name)


@pytest.mark.parametrize("source", [SUMS, LOGS / "promptfoo-repeats.json", LOGS / "inspect-limit.eval"])
def test_a_file_that_breaks_off_is_refused(tmp_path, source):
    (tmp_path / source.name).write_bytes(source.read_bytes()[:-200])
    with pytest.raises(RiskcertError, match=r"cut short|cannot be read"):
        read_logs(tmp_path / source.name)


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())]
)
def test_lines_alone_are_read_but_not_known_to_be_complete(tmp_path, save):
    promptfoo = json.loads((LOGS / "promptfoo-repeats.json").read_text())["results"]["results"]
    for text, source in (
        (SUMS.read_text(), SUMS),
        ("\n".join(map(json.dumps, promptfoo)), LOGS / "promptfoo-repeats.json"),
    ):
        (tmp_path / "lines").write_bytes(save(text))
        [log] = read_logs(tmp_path / "lines")
        assert log.answers == read_logs(source)[0].answers
        assert not log.known_complete


def test_a_table_is_no_log_and_totals_are_not_enough(tmp_path):
    for text in "a,b\n1,2\n", '{"a": 1}\n{"a": 2}\n':
        (tmp_path / "table").write_text(text)
        assert read_logs(tmp_path / "table") == []
    with pytest.raises(RiskcertError, match="--log_samples"):
        read_logs(RESULTS)
