import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from riskcert import RiskcertError, certify_values, monitor, verify
from riskcert.cli.main import main
from riskcert.io.archive import read_archive
from riskcert.report.monitoring import monitor_summary

LOGS = Path(__file__).parents[1] / "fixtures" / "logs"
SUMS = "samples_sums_2026-12-31T00-27-43.609221.jsonl"
RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "patient": np.arange(300) // 3,
        "site": np.where(np.arange(300) < 150, "north", "south"),
        "dice": RNG.beta(8, 2, 300),
        "old": RNG.beta(6, 3, 300),
    }
).with_columns(human=pl.when(pl.col("patient") % 4 == 0).then("dice"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    shutil.copytree(LOGS, tmp_path, dirs_exist_ok=True)
    TABLE.write_csv(tmp_path / "scans.csv")
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        if ".eval" in command:
            pytest.importorskip("inspect_ai")
        found, printed = main(shlex.split(command)), capsys.readouterr()
        assert found == status, printed
        return json.loads(printed.out) if "--json" in command else " ".join((printed.out + printed.err).split())

    return run


def test_a_log_speaks_of_questions_and_a_table_names_its_sampling_columns(run):
    assert "on a new question, averaged over questions" in run("certify promptfoo-repeats.json")
    assert "The times are in 'patient'" in run("certify scans.csv --value dice --time patient --independent")
    assert "rewrite its cells as numbers" in run("certify scans.csv --value site", 2)
    assert "'dice' is repeated" in run("certify scans.csv --value dice --against dice", 2)


def rewrite(source, name, change):
    lines = [json.loads(line) for line in Path(source).read_text().splitlines()]
    Path(name).write_text("\n".join(map(json.dumps, change(lines))))


def test_a_table_gives_what_python_does_and_verifies_both_ways(run):
    found = run("certify scans.csv --value dice --against old --group patient --by site --out c --json")
    data = {"against": TABLE["old"], "groups": TABLE["patient"], "by": TABLE.select("site")}
    assert [one["bound"] for one in found["claims"]] == [
        one.bound for one in certify_values(TABLE["dice"], **data).claims
    ]
    assert verify("c", TABLE["dice"], **data).ok
    TABLE.write_parquet("scans.parquet")
    assert run("verify --data scans.parquet c --require mean=0.6 --json")["ok"]
    run("verify c --data scans.csv --require mean=0.9", 1)
    TABLE.with_columns(old=pl.col("old") * 0.9).write_csv("other.csv")
    assert run("verify c --data other.csv --json", 1)["failed"] == ["data"]


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("scans.csv", "--value human --judge old --group patient"),
        ("scans.csv", "--value dice --quantile 0.2 --group patient"),
        ("scans.csv", "--value dice old --group patient"),
        ("promptfoo-four.json", "--by odd"),
        ("inspect-scorers.eval inspect-failed.eval", "--value match --against inspect-failed.eval"),
    ],
)
def test_the_reports_command_verifies_the_certificate(run, data, flags):
    run(f"certify {data} {flags} --out c")
    run("report c --out card.md")
    [command] = [line for line in Path("card.md").read_text().splitlines() if line.startswith("riskcert verify")]
    assert "Verified." in run(command.removeprefix("riskcert "))


def test_several_columns_are_ranked(run):
    assert run("certify scans.csv --value old dice --group patient --out c --json")["better_than"] == [["dice", "old"]]
    run("report c --out page.html")
    assert "is better than" in Path("page.html").read_text(encoding="utf-8")


def test_an_empty_line_in_a_file_of_one_column_is_a_missing_value(run):
    for missing in "", '""':
        Path("one.csv").write_text(f"score\n1\n{missing}\n1\n1\n")
        assert run("certify one.csv --value score --json")["empirical_loss"] == 0.75
        Path("one.csv").write_text(f"score\n1\n1\n{missing}\n")
        assert "Write NA" in run("certify one.csv --value score", 2)


@pytest.mark.parametrize(
    ("data", "plan"),
    [("scans.csv", 'value = ["dice"]\ngroup = "patient"\nrange = [0, 1]\nseed = "fresh"'), (SUMS, "delta = 0.5")],
)
def test_a_plan_file(run, data, plan):
    Path("plan.toml").write_text(f"{plan}\nrequire = {{mean = 0.01}}")
    Path("other.toml").write_text(f"{plan}\nrequire = {{mean = 0.02}}")
    Path("bad.toml").write_text("range = [1, 5]\ndelta = 5")
    assert "delta must be" in run("plan bad.toml", 2)
    run(f"certify {data} --plan plan.toml --out c")
    assert run(f"verify c --data {data} --plan plan.toml --json")["ok"]
    assert run(f"verify c --data {data} --plan other.toml --json", 1)["failed"] == ["plan"]


def test_gating_a_release_on_two_logs(run, real_data):
    new, old = (real_data / "logs" / f"sums-{age}.eval" for age in ("new", "old"))
    mean, gain = run(f"certify {new} --against {old} --require gain=0 --json")["claims"]
    assert (mean["n"], round(mean["measured"], 4), round(gain["measured"], 4)) == (60, 0.8722, 0.1833)


def test_each_filter_has_its_own_claim_on_the_same_questions(run):
    claims = run(f"certify {SUMS} --json")["claims"]
    assert [(one["n"], one["delta"], round(6 * one["measured"])) for one in claims] == [(6, 0.005, 4), (6, 0.005, 1)]
    assert run(f"certify {SUMS} --value exact_match,strict --group odd --json")["n"] == 2


def test_a_failed_sample_counts_against_the_claim(run):
    said = run("certify inspect-failed.eval")
    assert "match: 0.75" in said and "1 of the 12" in said and "reports a mean of 0.8333" in said
    assert "reports" not in run("certify inspect-scorers.eval --value match")
    cost = run("certify promptfoo-repeats.json --value cost --range 0 4 --json")["claims"][0]
    assert (cost["side"], cost["measured"], cost["n"]) == ("at_most", 1, 4)


def test_questions_are_paired_by_id_whatever_their_order_and_epochs(run):
    rewrite(SUMS, "twice.jsonl", lambda lines: lines[::-1] * 2)
    found = run(f"certify {SUMS} --against twice.jsonl --value exact_match,strict --claim gain --json")
    assert (found["n"], found["claims"][0]["measured"]) == (6, 0)
    assert found["bound"] == certify_values([0] * 6, against=[0] * 6, claims=["gain"]).bound


def test_a_data_set_that_was_repeated_under_new_ids_counts_once(run):
    rewrite(SUMS, "repeated.jsonl", lambda lines: [lines[at % 6] | {"doc_id": at} for at in range(24)])
    assert run("certify repeated.jsonl --json")["n"] == 6
    assert run("certify repeated.jsonl --independent --json")["n"] == 24


def test_what_a_log_cannot_show_is_an_assumption(run):
    assert "finished" not in run(f"certify {SUMS} --out c")
    shutil.copy(SUMS, "alone.jsonl")
    assert "behind alone.jsonl finished" in run("certify alone.jsonl")
    assert "Not checked" in run("verify c --data alone.jsonl")
    assert "only 3 of the 6 questions" in run("certify inspect-limit.eval")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("scans.csv", "--value COL"),
        ("scans.csv --value dise", "Did you mean 'dice'"),
        ("scans.csv --value patient --independent", "--range"),
        ("scans.csv --value dice", "--group patient"),
        ("scans.csv --value site", "'north'"),
        ("scans.csv --value dice --threshold 0.5", "--threshold is for a model"),
        ("scans.csv --predictions dice --range 0 1", "--predictions is for a model"),
        (f"{SUMS} scans.csv", "no evaluation log"),
        (f"{SUMS} --against changed.jsonl --value exact_match,strict", "different questions"),
        ("inspect-failed.eval --against inspect-limit.eval", "different questions"),
        (f"{SUMS} changed.jsonl", "Say which one"),
        (f"{SUMS} --value acc", "'exact_match,strict'"),
        (f"{SUMS} --by topic", "'odd'"),
        ("promptfoo-cut-short.json", "cut short"),
    ],
)
def test_refusals(run, flags, words):
    rewrite(SUMS, "changed.jsonl", lambda lines: [line | {"doc": {"question": line["doc_id"]}} for line in lines])
    assert words in run(f"certify {flags}", 2)


def test_the_guides_commands_run(run):
    page = (Path(__file__).parents[2] / "docs" / "guides" / "evaluation-logs.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    said = [run(line.removeprefix("riskcert ")) for line in page.splitlines() if line.startswith("riskcert ")]
    assert "'new.jsonl' is better than 'old.jsonl'" in said[3]


@pytest.mark.parametrize(
    ("flags", "span"),
    [
        ("--lower-is-better --require 5", "0 and 1"),
        ("--require mean=-1", "0 and 1"),
        ("--range 0 10 --require 80", "0 and 10"),
        ("--against old --require gain=-2", "-1 and 1"),
        ("--range 0 2 --by site --require gap=3", "0 and 2"),
    ],
)
def test_a_requirement_outside_the_range_is_refused(run, flags, span):
    assert f"can only lie between {span}," in run(f"certify scans.csv --value dice --group patient {flags}", 2)


def test_an_auditor_s_requirement_is_held_to_the_range_too_and_a_quantile_has_none(run):
    run("certify scans.csv --value dice --group patient --lower-is-better --require 1 --out dice.riskcert")
    assert "write 5% as 0.05" in run("verify dice.riskcert --data scans.csv --require mean=5", 2)
    run("certify scans.csv --value dice --independent --quantile 0.9 --lower-is-better --require 5")


def test_a_file_s_name_in_python_leads_to_the_command(run):
    run("certify scans.csv --value dice --group patient --out dice.riskcert")
    with pytest.raises(RiskcertError, match="riskcert verify ARCHIVE --data FILE"):
        verify("dice.riskcert", "scans.csv")


def test_the_monitor_calls_a_log_s_groups_questions(run):
    run("certify promptfoo-repeats.json --out log.riskcert")
    said = monitor_summary(monitor(read_archive("log.riskcert").certificate))
    assert "Questions" in said and "group" not in said.lower()
