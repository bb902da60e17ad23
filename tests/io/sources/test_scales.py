"""Units, percentages, precision and codes: a value keeps its meaning within a file and from one file to the next."""

import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, labels_as_typed, read_like, reading_for_columns, unseen_value_notes


def table(*cells):
    return "a,y\n" + "".join(f'"{cell}",{at % 2}\n' for at, cell in enumerate(cells))


def labelled(*labels):
    return "a,y\n" + "".join(f'{at},"{label}"\n' for at, label in enumerate(labels))


def workbook(number_format, *values, **settings):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), settings) as book:
        sheet = book.add_worksheet()
        sheet.write_row("C3", ["a", "y"])
        sheet.write_column("C4", values, book.add_format({"num_format": number_format}))
        sheet.write_column("D4", [at % 2 for at in range(len(values))])
    return buffer.getvalue()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def again(save):
    def again(content, reading, **options):
        return read_like(save(content, "again"), reading, ReadOptions(**options), labelled=True).X["a"].to_list()

    return again


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" $ (440.00)", " $ -   ", " $   1,740.00 "], [-440, 0, 1740]),
        (["$ -", "$-", "$ 5"], [0, 0, 5]),
        (["(1.234,50) €", "- €", "3,25 €"], [-1234.5, 0, 3.25]),
        (["(5.5)%", "(2%)", "3%"], [-5.5, -2, 3]),
        (["$358.4K", "$1.221M", "$950", "($2bn)"], [358_400, 1_221_000, 950, -2e9]),
        (["1.2M", "35K", "7"], [1_200_000, 35_000, 7]),
        (["300 K", "310 K"], [300, 310]),
        (["130:30", "-6:00:00", "12:00"], [5.4375, -0.25, 0.5]),
    ],
)
def test_numbers_as_accountants_write_them(cells, values, read):
    assert read(table(*cells)).X["a"].to_list() == values


@pytest.mark.parametrize("form", ["~{}", "R$ {}", "{}K", "<{}.5"])
def test_text_that_looks_numeric_gets_a_note(form, read):
    dataset = read(table(*map(form.format, range(10))))
    assert dataset.X["a"].dtype == pl.String and "look like numbers" in dataset.notes[-1]


def test_fractions_among_percentages_are_a_question(read):
    text = table("0.07", "4.74%", "6.28%")
    with pytest.raises(RiskcertError, match=r"'0.07' among percentages.*--percent fractions"):
        read(text)
    assert read(text, percent="fractions").X["a"].to_list() == [7, 4.74, 6.28]
    assert read(text, percent="points").X["a"].to_list() == [0.07, 4.74, 6.28]


def test_a_second_file_keeps_to_the_unit(read, again):
    weights, shares, plain = (read(table(*cells)).reading for cells in (["1 kg", "2 kg"], ["7%", "9%"], [0.07, 0.09]))
    with pytest.raises(RiskcertError, match="'900 g', and the unit differs from training, which was 'kg'"):
        again(table("900 g"), weights)
    assert again(table("3"), weights) == [3] and again(table("18"), shares) == [18]
    assert again(table("5 EUR"), read(table("€1", "€2")).reading) == [5]
    for text, reading, value in ((table("0.07"), shares, 7), (table("7%"), plain, 0.07)):
        with pytest.raises(RiskcertError, match="--percent"):
            again(text, reading)
        assert again(text, reading, percent="fractions") == [value]


def test_percent_cells_of_a_workbook(read, again):
    book = workbook("0.0%", 0.07, 5.21 / 100)
    shown = read(book)
    assert shown.X["a"].to_list() == again(book, read(table("7%", "5.21%")).reading) == [7, 5.21]
    for fractions in (read(table(0.5, 0.25)).reading, reading_for_columns([("a", "number")])):
        assert again(book, fractions) == [0.07, 0.0521]
    assert again(workbook('0"%"', 7, 8), shown.reading) == [7, 8]


@pytest.mark.parametrize(
    ("number_format", "values", "settings"),
    [
        ("[h]:mm", [1.25, 0.25, 400.5], {}),
        ("[h]:mm:ss", [1.25, -0.25], {"date_1904": True}),
        ("hh:mm", [0.25, 0.75], {"date_1904": True}),
    ],
)
def test_durations_and_times_of_a_workbook(number_format, values, settings, read):
    assert read(workbook(number_format, *values, **settings)).X["a"].to_list() == values


def test_32_bit_numbers_saved_again_as_text(read, again):
    frame = pl.DataFrame({"a": np.float32([0.1, 1 / 3, 1e-7]), "y": np.float32([0.7, 0.2, 0.3])})
    narrow, short, wide = parquet(frame), frame.write_csv(), frame.cast(pl.Float64).write_csv()
    for first, second in ((narrow, short), (narrow, wide), (short, narrow), (wide, narrow)):
        dataset = read(first)
        assert again(second, dataset.reading) == dataset.X["a"].to_list()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1.1", "1.10", "2.1"], ["1.1", "1.10", "2.1"]),
        (["250", "250.0", "250.01"], ["250", "250.0", "250.01"]),
        (["01", "1", "2"], ["01", "1", "2"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740992", "9007199254740993"]),
        (["1", "1.0", "0"], [0, 1]),
    ],
)
def test_labels_that_are_codes_stay_apart(labels, classes, read):
    dataset = read(labelled(*labels * 3))
    assert np.unique(dataset.y).tolist() == classes and "'y'" in dataset.notes[-1]


def test_flags_tell_codes_apart(read):
    text = labelled("1.1", "1.10", "2.1")
    assert read(text, classes=["1.1", "2.1"]).y.tolist() == ["1.1", "2.1"]
    assert read(text, label_map=[("1.10", "3.5")]).y.tolist() == [1.1, 3.5, 2.1]
    assert read(text, number=["y"]).y.tolist() == [1.1, 1.1, 2.1]


@pytest.mark.parametrize("labels", [["TRUE", "FALSE"], ["+1", "-1"], ["007", "012"], ["1.0", "2.0"], ["0,5", "1,50"]])
def test_labels_come_back_as_typed(labels, read):
    dataset = read(labelled(*labels * 2))
    assert dataset.y.dtype.kind in "if" and labels_as_typed(dataset.reading, dataset.y).tolist() == labels * 2


def test_a_declined_row_has_no_label_to_spell():
    assert labels_as_typed({"spelling": ["FALSE", "TRUE"]}, [1, None]).tolist() == ["TRUE", None]


def test_plain_labels_and_measurements_are_not_recorded(read):
    assert "spelling" not in read(labelled(0, 1, 0, 1)).reading
    assert "spelling" not in read(labelled(*(f"{n}.50" for n in range(30)))).reading


def test_unseen_values_are_counted_and_named():
    X = pl.DataFrame({"city": ["PARIS", "Rome", "PARIS", "Oslo", None], "n": [1.0] * 5, "site": ["u"] * 5})
    assert unseen_value_notes({"city": ["Paris", "Oslo", None], "n": [2.0], "site": ["u"]}, X) == [
        "In 'city', 3 of 5 rows have a value that the model never saw: 'PARIS', 'Rome'. "
        "Did you mean 'Paris' for 'PARIS'?"
    ]
    assert unseen_value_notes({"city": [f"a long review of film {n}" for n in range(30)]}, X) == []


@pytest.mark.parametrize("labels", [[-3, 5, 5, 7], [True, False, True, True], [" b", "a", "b", "<=50K"]])
def test_predictions_in_parquet(labels, read, save):
    frame = pl.DataFrame({"unread": [[1]] * 32, "y": labels * 8, "p": labels[::-1] * 8, "sex": ["f", None] * 16})
    options = {"target": "Y", "features": ["2"], "label_features": ["2"], "side": ["sex"]}
    as_text = read(frame.with_columns(unread=1).write_csv(), **options)
    dataset = read(parquet(frame), **options)
    for other in (dataset, read_like(save(parquet(frame)), dataset.reading, labelled=True)):
        assert other.X.equals(as_text.X) and other.X.schema == as_text.X.schema
        assert other.y.dtype == as_text.y.dtype and other.y.tolist() == as_text.y.tolist()
        assert other.side["sex"].tolist() == ["f", None] * 16


def test_labels_that_come_late_in_parquet(read):
    frame = pl.DataFrame({"y": ["a"] * 20_000 + ["b"], "p": [0] * 20_000 + [70_000]})
    dataset = read(parquet(frame), target="y", features=["p"], label_features=["p"])
    assert dataset.y[-2:].tolist() == ["a", "b"] and dataset.X["p"][-2:].to_list() == ["0", "70000"]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (workbook("0%", 0.07, 0.5), [0.07, 0.5]),
        (workbook("[h]:mm", 1.25, 1.5), [-25566.75, -25566.5]),
        (table("0.05", "4%", "6%"), [0.05, 4, 6]),
        ("n,a,y\nu,1,0\nv,2,1\nw,3,1\nAverage,2,1\n", [1, 2, 3, 2]),
    ],
    ids=["percent cells", "durations", "mixed percentages", "an average"],
)
def test_a_record_of_the_first_rules_reads_its_file_as_it_did(content, values, again):
    columns = [{"name": "a", "role": "feature", "kind": "number"}, {"name": "y", "role": "target", "kind": "number"}]
    columns[0] |= {"dates": "year-first"} if values[0] < 0 else {}
    reading = {"kind": "table", "dialect": {"format": "text"}, "classes": [], "label_map": [], "header": True}
    assert again(content, reading | {"columns": columns}) == values
