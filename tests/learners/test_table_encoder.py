import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

from riskcert import RiskcertError, TableEncoder

COLUMNS = {"size": [1.0, None, 3.0, 8.0], "colour": ["red", "red", None, "blue"], "count": [5, 6, 7, 8]}
# size, count, size is missing; red, blue, colour is missing
ENCODED = [[1, 5, 0, 1, 0, 0], [3, 6, 1, 1, 0, 0], [3, 7, 0, 0, 0, 1], [8, 8, 0, 0, 1, 0]]
CONTAINERS = {
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"colour": "category"}),
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "objects": lambda columns: np.array(list(columns.values()), dtype=object).T,
    "lists": lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_matrix(container):
    np.testing.assert_array_equal(TableEncoder().fit_transform(container(COLUMNS)), ENCODED)


def test_new_rows_use_only_what_fitting_saw():
    encoder = TableEncoder().fit(pl.DataFrame(COLUMNS))
    new = pl.DataFrame({"size": [None, 100.0], "colour": ["green", "blue"], "count": [None, 0]})
    np.testing.assert_array_equal(encoder.transform(new), [[3, 6.5, 1, 0, 0, 0], [100, 0, 0, 0, 1, 0]])


def test_a_row_is_encoded_alike_alone_and_among_others():
    X = np.array([[1, None], ["a", None], [2.0, 4], [None, 5], [True, 6]], dtype=object)
    encoder = TableEncoder(standardize=True).fit(X)
    X[1, 1] = "text among numbers"
    np.testing.assert_array_equal(encoder.transform(X), np.vstack([encoder.transform(row[None]) for row in X]))


def test_many_categories_are_capped_and_identifiers_dropped():
    frame = pl.DataFrame(
        {"id": [f"row {i}" for i in range(300)], "town": [f"town {min(i, 20)}" for i in range(150)] * 2}
    )
    encoded = TableEncoder(max_categories=5).fit_transform(frame)
    assert encoded.sum(axis=0).tolist() == [260, 2, 2, 2, 2]
    assert TableEncoder().fit_transform(frame.select("id")).shape == (300, 1)


def test_standardizing_leaves_indicators_and_constants_alone():
    frame = pl.DataFrame({"x": [1.0, 2.0, 6.0], "same": [0.1] * 3, "empty": [np.nan] * 3, "text": list("aab")})
    encoded = TableEncoder(standardize=True).fit_transform(frame)
    np.testing.assert_allclose([encoded[:, 0].mean(), encoded[:, 0].std()], [0, 1], atol=1e-12)
    np.testing.assert_allclose(encoded[:, 1:], [[0, 0, 1, 1, 0], [0, 0, 1, 1, 0], [0, 0, 1, 0, 1]], atol=1e-12)


def test_infinite_and_huge_values_fit_in_float32_and_the_input_is_kept():
    X = np.array([[np.inf], [-1e300], [np.nan], [1.0]])
    assert np.isfinite(TableEncoder().fit_transform(X).astype(np.float32)).all()
    assert X[0, 0] == np.inf and np.isnan(X[2, 0])


def test_a_wide_sparse_matrix_keeps_its_fullest_columns():
    X = scipy.sparse.csr_matrix([[1, 0, 4, 0], [0, 0, 5, 7], [0, 2, 6, 8]])
    np.testing.assert_array_equal(TableEncoder(max_sparse_columns=2).fit_transform(X), [[4, 0], [5, 7], [6, 8]])


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        TableEncoder().transform([[1]])
    with pytest.raises(RiskcertError, match="expecting 2 features"):
        TableEncoder().fit([[1, 2]]).transform([[1]])
    with pytest.raises(RiskcertError, match="max_categories"):
        TableEncoder(max_categories=0).fit([[1]])
