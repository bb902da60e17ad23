import csv
import io

import numpy as np
import pytest

from riskcert.errors import RiskcertError
from riskcert.io.csv_output import csv_text


def parsed(text, **dialect):
    return list(csv.reader(io.StringIO(text), **dialect))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1", "a;=1", 'a\n"=1'])
def test_no_cell_or_header_starts_a_formula(text):
    written = csv_text({text: [text]})
    assert len(parsed(written)) == 2
    for delimiter in ",;\t":
        cells = [cell for row in parsed(written, delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in cells)


def test_values_are_kept():
    columns = {"n": np.array([-1.5, 1 / 3, np.nan]), "t": ["-3", 'a,"b"', None], "l": np.array(["<=50K", "a-b", "é"])}
    assert parsed(csv_text(columns)) == [
        ["n", "t", "l"],
        ["-1.5", "-3", "<=50K"],
        [repr(1 / 3), 'a,"b"', "a-b"],
        ["", "", "é"],
    ]


def test_columns_of_different_lengths():
    with pytest.raises(RiskcertError, match="same length"):
        csv_text({"a": [1], "b": []})


def test_bare_signs_are_no_formulas_and_the_apostrophe_can_be_turned_off():
    columns = {"label": ["+", "-", "++", "-5 to 0"]}
    assert csv_text(columns).splitlines()[1:] == ["+", "-", "++", "'-5 to 0"]
    assert csv_text(columns, escape_formulas=False).splitlines()[1:] == columns["label"]
