"""Public files, exactly as their makers publish them."""

import numpy as np
import pytest

from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, check_labels, read_dataset, read_like


@pytest.mark.parametrize(
    ("published", "clean", "target"),
    [
        ("Folds5x2_pp.xlsx", "powerplant", None),
        ("adult.data", "adult", None),
        ("agaricus-lepiota.data", "mushroom", "0"),
        ("airfoil_self_noise.dat", "airfoil", None),
        ("data_banknote_authentication.txt", "banknote", None),
        ("parkinsons_updrs.data", "parkinson", "motor_UPDRS"),
        ("spambase.data", "spambase", None),
    ],
)
def test_a_published_file_equals_its_clean_copy(published, clean, target, real_data):
    path, options = real_data / "as-downloaded" / published, ReadOptions(target=target)
    expected = read_dataset(real_data / "uci" / f"{clean}.csv", options)
    for dataset in (read_dataset(path, options), read_like(path, expected.reading, labelled=True)):
        assert dataset.X.rows() == expected.X.rows() and np.array_equal(dataset.y, expected.y)


def test_an_old_workbook(real_data):
    dataset = read_dataset(real_data / "as-downloaded/Concrete_Data.xls")
    assert dataset.X.shape == (1030, 8) and dataset.y[1] == 61.887365759999994


def test_title_rows_and_spacers(real_data):
    dataset = read_dataset(real_data / "as-downloaded/FLIR_groups1and2.csv", ReadOptions(target="aveOralF"))
    assert dataset.X.shape == (1020, 119) and dataset.X.columns[:2] == ["SubjectID", "T_offset1"]
    assert np.array_equal(dataset.y, read_dataset(real_data / "uci/infrared.csv", ReadOptions(target="aveOralF")).y)


def test_labels_that_end_in_a_full_stop(real_data):
    train = read_dataset(real_data / "as-downloaded/adult.data")
    path, classes = real_data / "as-downloaded/adult.test", np.unique(train.y)
    with pytest.raises(RiskcertError, match=r"unknown labels.*full stop.*--label-map '<=50K\.' '<=50K'"):
        check_labels(read_like(path, train.reading, labelled=True).y, classes)
    options = ReadOptions(label_map=[(f"{label}.", label) for label in classes])
    assert len(check_labels(read_like(path, train.reading, options, labelled=True).y, classes)) == 16_281


def test_mnist(real_data):
    dataset = read_dataset(real_data / "mnist", ReadOptions(classes=["0", "8"]))
    assert dataset.X.shape == (11_774, 28, 28) and dataset.test.X.shape == (1_954, 28, 28)
