"""Long integer codes and declared categories come through the plain form of a column unchanged."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.data.columns import plain_column
from riskcert.data.digest import digest_data
from riskcert.data.layout import Layout
from riskcert.errors import RiskcertError

CODES = [2**60, 2**60 + 1, 2**60 + 2, 3]
Y = np.zeros(4)
FRAMES = {
    "pandas": lambda codes: pd.DataFrame({"c": codes}),
    "pandas with a gap": lambda codes: pd.DataFrame({"c": pd.array([*codes[:3], None], dtype="Int64")}),
    "pandas unsigned": lambda codes: pd.DataFrame({"c": np.array(codes, np.uint64) + np.uint64(2**63)}),
    "pandas categories": lambda codes: pd.DataFrame({"c": pd.Categorical.from_codes([0, 1, 2, -1], codes)}),
    "pandas objects": lambda codes: pd.DataFrame({"c": pd.Series(codes, dtype=object)}),
    "polars": lambda codes: pl.DataFrame({"c": codes}),
    "polars with a gap": lambda codes: pl.DataFrame({"c": [*codes[:3], None]}),
    "polars negative": lambda codes: pl.DataFrame({"c": [-code for code in codes]}),
}


@pytest.mark.parametrize("name", FRAMES)
def test_long_codes_stay_exact(name):
    X = FRAMES[name](CODES)
    layout, cells = Layout.of(X), plain_column(X, 0).tolist()
    assert abs(cells[2] - cells[0]) == 2
    stored = np.array(json.loads(json.dumps(cells)), dtype=object)
    for seen in (layout.conform(X), layout.frame_of([stored])):
        assert plain_column(seen, 0).tolist() == cells and Layout.of(seen) == layout
    assert digest_data(X, Y) != digest_data(FRAMES[name]([2**60 + 3, *CODES[1:]]), Y)


def test_long_codes_in_an_array_or_as_text():
    X = np.array(CODES)[:, None]
    assert digest_data(X, Y) != digest_data(X.astype(float), Y)
    frame = pl.DataFrame({"c": CODES})
    assert Layout.of(frame).conform(frame.cast(pl.String)).equals(frame)


def test_numbers_that_a_float_holds_have_one_digest():
    frame = pl.DataFrame({"c": [2**60, 2**61, 5, None]})
    assert digest_data(frame, Y) == digest_data(frame.cast(pl.Float64), Y)


def test_an_enum_stays_categorical():
    X = pl.DataFrame({"c": pl.Series(["low", "high", None], dtype=pl.Enum(["low", "mid", "high"]))})
    conformed = Layout.of(X).conform(X.cast(pl.String))
    assert conformed.equals(X) and conformed.schema == X.schema
    with pytest.raises(RiskcertError, match="'huge', which is not one of"):
        Layout.of(X).conform(pl.DataFrame({"c": ["huge"]}))
