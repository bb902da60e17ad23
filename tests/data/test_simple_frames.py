"""A frame that need not be rebuilt has the same plain columns as the rebuilt one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout

TEXT, NUMBERS = ["b", None, "a"], [0.1, np.nan, -np.inf]
PANDAS = [
    *((TEXT, dtype) for dtype in ("str", "string", object, "category", pd.CategoricalDtype(["b", "a"], True))),
    *((NUMBERS, dtype) for dtype in ("float32", "float64", "Float64", "category", object)),
    *(([2**60 + 1, None, 3], dtype) for dtype in ("Int64", object)),
    ([True, None, False], "boolean"),
    ([1, "one", np.nan], object),
]
POLARS = [
    *((TEXT, dtype) for dtype in (pl.String, pl.Categorical, pl.Enum(["b", "a"]))),
    *((NUMBERS, dtype) for dtype in (pl.Float32, pl.Float64)),
    *(([2**60 + 1, None, 3], dtype) for dtype in (pl.Int64, pl.UInt64)),
    ([True, None, False], pl.Boolean),
]


@pytest.mark.parametrize(("library", "columns"), [(pd, PANDAS), (pl, POLARS)])
def test_rebuilding_would_change_nothing(library, columns):
    X = library.DataFrame({str(at): library.Series(cells, dtype=dtype) for at, (cells, dtype) in enumerate(columns)})
    layout = Layout.of(X)
    for rows in (X, X[:1], X[1:2]):
        assert layout.keeps_plain_columns(rows)
        for at in range(len(columns)):
            np.testing.assert_array_equal(plain_column(rows, at), plain_column(layout.conform(rows), at), strict=True)


def test_other_frames_have_to_be_rebuilt():
    X = pl.DataFrame({"a": [0.1], "b": [2.0]})
    for other in (X.select("b", "a"), X.cast(pl.Float32), X.with_columns(c=1), X.to_numpy(), pd.DataFrame(X.to_dict())):
        assert not Layout.of(X).keeps_plain_columns(other)
    times = pd.DataFrame({"at": pd.to_datetime([1], unit="ns")})
    assert not Layout.of(times).keeps_plain_columns(times)
