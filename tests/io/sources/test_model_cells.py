"""A finished model gets the cells that pandas would give it."""

import numpy as np
import pandas as pd
import pytest

from riskcert.io.sources import ReadOptions, read_dataset, read_like
from riskcert.models.columns import as_pandas

CELLS = [
    *(
        "1",
        " 2",
        "3 ",
        "007",
        "-4",
        "+5",
        "1.5",
        "2e3",
        ".5",
        "inf",
        "",
        " ",
        "NA",
        " NA",
        "None",
        "null",
        "?",
        "-",
        "nan",
    ),
    *("True", "FALSE", "red", "red ", " Red", "12 kg", "$3", "5%", "2024-01-31", "Jose\u0301", "a\u00a0b", '5" pipe'),
]


def test_cells_have_the_values_and_types_that_pandas_gives_them(tmp_path):
    generator, path = np.random.default_rng(0), tmp_path / "rows.csv"
    kinds = [generator.choice(CELLS, generator.integers(1, 4)) for _ in range(150)] + [[cell, ""] for cell in CELLS]
    columns = {f"c{at}": generator.choice(cells, 12) for at, cells in enumerate(kinds)} | {"y": list("ab") * 6}
    path.write_text("\n".join(map(",".join, [columns, *zip(*columns.values(), strict=True)])), encoding="utf-8")
    dataset = read_dataset(path, ReadOptions(target="y", header=1, cells="as-written"))
    pd.testing.assert_frame_equal(as_pandas(dataset.X), pd.read_csv(path).drop(columns="y"))
    assert read_like(path, dataset.reading, labelled=False).X.equals(dataset.X)


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        ([" a", "b ", " NA", "?"], {"cells": "cleaned"}, ["a", "b", None, "?"]),
        (["12 kg", "3 kg", "", "1.5 kg"], {"cells": "cleaned"}, [12, 3, None, 1.5]),
        (["1", "?", "03", "4"], {"cells": "cleaned"}, ["1", "?", "03", "4"]),
        (["1", "?", "NA", "4"], {"cells": "as-written", "missing": ["?"]}, [1, None, None, 4]),
        (["EU", "NA", "", "?"], {"cells": "as-written", "missing": ["?"]}, ["EU", "NA", None, None]),
        (["01", "2", "", "10"], {"cells": "as-written", "text": ["c"]}, ["01", "2", None, "10"]),
        (["1,5", "2", "", "-0,25"], {"cells": "as-written"}, [1.5, 2, None, -0.25]),
    ],
)
def test_what_the_options_change(written, options, expected, tmp_path):
    (path := tmp_path / "rows.csv").write_text("c;y\n" + "".join(f"{cell};k\n" for cell in written))
    dataset = read_dataset(path, ReadOptions(target="y", **options))
    assert dataset.X["c"].to_list() == read_like(path, dataset.reading, labelled=True).X["c"].to_list() == expected
