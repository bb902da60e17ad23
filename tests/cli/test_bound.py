import argparse
import json

import pytest

from riskcert import bounds
from riskcert.cli import bound
from riskcert.errors import RiskcertError


@pytest.fixture
def command(capsys):
    def call(line):
        parser = argparse.ArgumentParser()
        bound.configure(parser)
        assert bound.run(parser.parse_args(line.split())) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in line else printed

    return call


def test_printed_values_round_up(command):
    # The bound is 0.00850900322..., which is nearer to 0.00850900.
    assert "at most 0.00850901," in command("holdout --n 1177 --errors 3")


def test_json_gives_the_full_value_and_the_default_delta(command):
    arguments = {"n": 10**9, "k": 92, "delta": 0.01}
    expected = {"method": "p2l", "bound": bounds.p2l(**arguments), "arguments": arguments}
    assert command("p2l --n 1e9 --k 92 --json") == expected


def test_every_bound_can_be_reached_by_flags(command):
    values = command(
        "--n 100 --k 0 --errors 2 --mean-loss 0.02 --c 1 --sigma 1 --lam 1 --gibbs-risk 0.1 --kl-divergence 2 "
        "--mean-size 3 --log-prior-mass -4 --draws 50 --delta-draws 0.01 --tandem-loss 0.01 --message-nats 0 "
        "--losses 0 1 --counts 98 2 --found 2 --risk 0.1 --two-sided --json"
    )
    assert values["bounds"].keys() == bounds.BOUNDS.keys()


def test_a_comparison_ignores_no_picks_errors_or_message(command):
    values = command("--n 1000 --k 20 --errors 5 --json")["bounds"]
    assert "holdout" not in values
    assert values["p2l"] == bounds.p2l(n=1000, k=25, delta=0.01)
    assert "p2l" not in command("--n 1000 --k 20 --errors 5 --message-nats 3 --json")["bounds"]
    assert "p2l" not in command("--n 1000 --k 20 --mean-loss 0.4 --json")["bounds"]
    assert "For comparison only" in command("--n 1000 --k 20 --errors 5")


def test_gaffke_takes_weights_and_is_compared_only_with_bounds_that_do(command):
    flags = "--losses 0 1 1 --counts 80 8 3 --row-weights 1 1 20 --max-weight 20"
    assert "at most 0.732286," in command(f"gaffke {flags}")
    assert command(f"{flags} --json")["bounds"].keys() == {"gaffke", "stratified"}
    assert "gaffke" not in command("--n 342 --k 10 --losses 0 --counts 332 --json")["bounds"]


def test_rows(command):
    assert command("rows --target 0.02").startswith("228 rows")
    assert command("rows --target 0.02 --k 10 --json")["method"] == "p2l"


def test_stable_takes_stakes_and_weights_and_says_when_it_holds(command):
    flags = "--n 342 --k 10 --losses 0 --counts 332 --stakes 0.03125 0.25 0.75 1 --weights 0.125 0.25 0.5 0.125"
    assert "at most 0.0730433," in command(f"stable {flags}")
    for line in flags, f"stable {flags}":
        assert "stable holds for stable schemes only" in command(line)
    assert "stable" not in command(f"{flags.split(' --stakes')[0]} --message-nats 3 --json")["bounds"]
    assert "u_statistic" not in command("--n 342 --k 10 --mean-loss 0.1 --json")["bounds"]


def test_rows_for_an_error_rate_keep_their_fields(command):
    record = command("rows --target 0.02 --error-rate 0.01 --k 10 --method binomial-tail --json")
    assert record["arguments"] == {
        "target": 0.02,
        "error_rate": 0.01,
        "k": 10,
        "method": "binomial_tail",
        "delta": 0.01,
    }
    assert record["rows"] == bounds.rows_needed(**record["arguments"])


def test_rows_for_a_claim(command):
    line = "rows --claim recall --target 0.8 --expected 0.9 --claims 2 --two-sided"
    printed = command(f"{line} --prevalence 0.05")
    assert printed.startswith("127 positive rows certify recall at least 0.8")
    assert "2540 rows in all" in printed
    assert "Give --prevalence" in command(line)
    record = command(f"{line} --json")
    assert (record["rows"], record["rows_of_kind"], record["delta"], record["side"]) == (None, 127, 0.0025, "at_least")
    assert "worst case" in command("rows --claim difference --target 0.05 --expected -0.01")


def test_rows_for_a_chance_of_certifying(command):
    assert "chance of 80%, if the true value is 0.01" in command("rows --target 0.02 --error-rate 0.01 --power 0.8")
    line = "rows --claim mean --range 0 200 --lower-is-better --target 50 --expected 45 --power 0.9"
    assert "Give --sd" in command(line)
    record = command(f"{line} --sd 20 --json")
    assert (record["side"], record["method"]) == ("at_most", "gaffke")
    assert record["rows"] == bounds.rows_for_claim(**record["arguments"]).rows


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p2l --n 10", "p2l needs --k"),
        ("p2l --n 10 --k 1 --errors 1", "Add the errors left to --k"),
        ("kl --n 10 --k 1 --mean-loss 0 --sigma 1", "does not take --sigma"),
        ("tightest --n 10", "no bound named"),
        ("", "No bound can be computed"),
        ("--n 10 --k 1 --sigma 1", "takes --sigma"),
        ("holdout --n 10 --errors 1.5", "whole number"),
        ("rows --target 0.02 --error-rate 0.02", "above the error rate"),
        ("rows --target 0.02 --error-rate 2", "error_rate must"),
        ("rows --claim recall", "rows needs --target"),
        ("rows --claim recall --target 0.8 --error-rate 0.1", "with --expected"),
        ("holdout --n 10 --errors 1 --range 0 1", "does not take --range"),
        ("holdout --n 10 --errors 1 --claim recall", "does not take --claim"),
        ("stable --n 1 --k 0 --losses 0 --stakes 0.5 0.6 --weights 1 1", "sum to at most 1"),
    ],
)
def test_bad_flags_get_a_clear_error(command, line, message):
    with pytest.raises(RiskcertError, match=message):
        command(line)
