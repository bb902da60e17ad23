import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from riskcert import BlendLearner, ImageKernelLearner, KernelLearner
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows, take
from riskcert.data.task import Task
from riskcert.errors import ArchiveError
from riskcert.io.archive.old_formats import FORMAT_1
from riskcert.learners.kernel.arithmetic import NATIVE
from riskcert.learners.kernel.image_features import image_features
from riskcert.learners.kernel.stored import as_bytes
from riskcert.protocol.learner import Setup
from riskcert.protocol.rules import CURRENT

# A kernel, a forest, boosted trees and picks, with the scores that they gave where they were stored. Never regenerate.
FIXTURE = Path(__file__).with_name("stored-blend.npz")
AT = np.arange(600)
TABLE = pl.DataFrame(
    {
        "size": np.where(AT % 17 == 0, np.nan, AT * 37 % 101 / 8 - 6),
        "town": [["Åre", "Bern", None, "東京"][at * at % 7 % 4 if at % 5 else 3] for at in AT],
        "mass": (AT * 53 % 89) ** 2 / 4,
        "id": [f"row {at}" for at in AT],
    }
)
LABELS = (TABLE["size"].fill_nan(0).to_numpy() > 0) * 1 + (TABLE["town"] == "Bern").fill_null(False).to_numpy()
IMAGES = np.random.default_rng(0).integers(256, size=(100, 9, 12, 3), dtype=np.uint8)


def setup_of(X, y, prior, rules=CURRENT):
    task = Task(Layout.of(X), None if y.dtype.kind == "f" else tuple(range(y.max() + 1)))
    return Setup(task, 0, 100, rows_of(X, y, AT[:prior]), rows_of(X, y, AT[:0]), rules=rules)


def rows_of(X, y, at):
    return Rows(take(X, at), y[at], at, at.astype(np.uint64))


def trained(learner, X, y, prior, rules=CURRENT):
    prepared = learner.prepare(X)
    setup = replace(setup_of(X, y, prior, rules), prior=rows_of(prepared, y, AT[:prior]))
    predictor = learner.start(setup)
    for known, now in ((0, 12), (12, 30)):
        predictor = learner.update(setup, predictor, rows_of(prepared, y, AT[prior : prior + now]), now - known)
    return predictor


def restored(learner, X, y, arrays):
    setup = setup_of(X, y, 0)
    return learner.restore(setup, setup.prior, {}, arrays)


def stored():
    arrays = dict(np.load(FIXTURE))
    return arrays, arrays.pop("expected")


@pytest.mark.parametrize("prior", [0, 60])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(("kind", "X"), [(BlendLearner, TABLE), (ImageKernelLearner, IMAGES)], ids=["table", "images"])
def test_arrays_alone_restore_the_same_bits(kind, X, real, prior):
    learner, y = kind(max_centres=20), LABELS * 1.5 if real else LABELS
    predictor = trained(learner, X, y, prior)
    again = restored(learner, X, y, predictor.arrays())
    np.testing.assert_array_equal(again.fingerprint(learner.prepare(X)), predictor.fingerprint(learner.prepare(X)))
    np.testing.assert_equal(again.arrays(), predictor.arrays())


def test_format_one_keeps_its_arithmetic_and_stores_no_table_model():
    assert trained(KernelLearner(), TABLE, LABELS, 20, rules=FORMAT_1).arrays() == {}
    learner = ImageKernelLearner()
    with learner.session({}):
        old = learner.prepare(IMAGES)
    with learner.session(learner.environment()):
        new = learner.prepare(IMAGES)
    np.testing.assert_array_equal(old, image_features(IMAGES, arithmetic=NATIVE))
    assert 0 < np.abs(new - old).max() < 2e-3


def test_a_stored_model_gives_the_same_bits_with_any_libraries():
    arrays, expected = stored()
    predictor = restored(BlendLearner(), TABLE, LABELS, arrays)
    np.testing.assert_array_equal(predictor.fingerprint(TABLE), expected)
    np.testing.assert_array_equal(predictor.fingerprint(TABLE[:7]), expected[:7])


def test_it_says_what_it_keeps_of_the_rows():
    predictor = restored(BlendLearner(), TABLE, LABELS, stored()[0])
    assert predictor.known_values() == {1: {"Åre", "Bern", None, "東京"}}
    centres, trees, *rest = predictor.derived_from_rows()
    assert centres.startswith("90 kernel centres, which are encoded training rows") and " 15 trees" in trees
    assert rest == ["category names", "column medians and scales"]


def test_every_damaged_array_is_refused():
    arrays = stored()[0]
    damaged = [(name, array[None]) for name, array in arrays.items()]
    damaged += [(name, array * np.nan) for name, array in arrays.items()]
    damaged += [(name, array + 99) for name, array in arrays.items() if array.dtype.kind == "i" and array.ndim == 1]
    damaged += [(name, array[1:]) for name, array in arrays.items() if name.startswith(("trees", "geometry"))]
    words = ({}, [[9, []]], [[1, [[]]]], [[1, ["a", "a"]]])
    damaged += [("encoder.categories", as_bytes(one)) for one in words]
    damaged += [("encoder.categories", np.frombuffer(one, np.uint8)) for one in (b"\xff", b"[" * 10**5)]
    for name, array in damaged:
        with pytest.raises(ArchiveError, match="damaged"):
            restored(BlendLearner(), TABLE, LABELS, {**arrays, name: array})


def test_restoring_and_predicting_import_no_training_code():
    code = f"""
import runpy, sys
names = runpy.run_path({__file__!r})
names["test_a_stored_model_gives_the_same_bits_with_any_libraries"]()
print([name for name in ("sklearn.ensemble", "sklearn.tree", "riskcert.learners.kernel.trees") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
