"""Every bound against values worked out in 50-digit arithmetic."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from riskcert import bounds

CASES = [json.loads(line) for line in Path(__file__).with_name("reference.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["bound"])
def test_matches_the_reference_and_is_proved(case):
    name, arguments, exact = case["bound"], case["arguments"], Fraction(case["exact"])
    value = getattr(bounds, name)(**arguments)
    assert type(value) is float
    assert exact <= Fraction(value) <= exact * (1 + Fraction(1, 10**7))
    assert bounds.proves(name, value, arguments)
    assert not bounds.proves(name, float(exact) * (1 - 1e-15), arguments)
