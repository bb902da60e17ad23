import numpy as np
import pytest

from riskcert.errors import ArchiveError
from riskcert.learners.kernel import trees
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.leaf_masks import LeafMasks
from riskcert.learners.kernel.stored import ArrayReader
from riskcert.learners.kernel.tree_table import TreeTable

X = np.random.default_rng(0).normal(size=(1300, 4)).round(1)
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2]
TARGETS = {
    "real": (1e6 + SIGNAL, None),
    "two classes": ((SIGNAL > 0) * 1, 2),
    "a class is absent": (np.array([0, 2, 3])[np.digitize(SIGNAL, [-1, 1])], 4),
    "two of three classes": ((SIGNAL > 0) * 2, 3),
    "one class": (np.ones(1300, dtype=int), 2),
}


def member(kind, y, classes):
    if kind == "forest":
        return trees.forest(X[:600], y[:600], classes, 0, 4)
    return trees.watched_boosting(X[:600], y[:600], X[600:700], y[600:700], classes, 0, rounds=6)


@pytest.mark.parametrize("kind", ["forest", "boosting"])
@pytest.mark.parametrize(("y", "classes"), TARGETS.values(), ids=TARGETS)
def test_the_copy_predicts_as_scikit_learn_does_and_the_same_in_any_batch(kind, y, classes):
    fitted = member(kind, y, classes)
    copy = Ensemble.read(ArrayReader(fitted.copied().arrays()), 4, classes or 1)
    thresholds = np.concatenate([table.thresholds for table in copy.tables]).astype(float)
    edges = np.random.default_rng(1).choice(np.append(thresholds, 0), (300, 4))
    rows = np.vstack([X, edges, np.nextafter(edges, 9), np.nextafter(edges.astype(np.float32), 9)])
    np.testing.assert_allclose(copy(rows), fitted(rows), rtol=0, atol=1e-5)
    np.testing.assert_array_equal(copy(rows), np.vstack([copy(part) for part in np.array_split(rows, 9)]))
    np.testing.assert_array_equal(copy(rows)[-1:], copy(rows[-1:]))
    assert copy(rows[:0]).shape == (0, classes or 1)


def test_masks_serve_small_trees_only():
    boosted, deep = (member(kind, *TARGETS["real"]).copied().tables[0] for kind in ("boosting", "forest"))
    np.testing.assert_array_equal(LeafMasks.of(boosted, 10**6).sums(X), boosted.sums(X))
    assert LeafMasks.of(boosted, 10) is None and LeafMasks.of(deep, 10**9) is None


def test_threads_grow_the_same_forest(monkeypatch):
    monkeypatch.setattr(trees, "_ROWS_FOR_THREADS", 1)
    found = []
    for threads in (1, 2):
        monkeypatch.setattr(trees, "usable_threads", lambda threads=threads: threads)
        found.append(member("forest", *TARGETS["real"]).copied().arrays())
    np.testing.assert_equal(*found)


@pytest.mark.parametrize(
    "columns",
    [[4, -1, -1], [-2, -1, -1], [-1, 0, -1], [0, -1], [0, 0, 0], [], [0] + [-1, 0] * 70 + [-1, -1]],
    ids=["no such column", "negative", "its own child", "a child is missing", "no leaf", "empty", "too deep"],
)
def test_a_bad_tree_is_refused(columns):
    def read(columns):
        columns = np.array(columns, dtype=np.int16)
        thresholds, leaves = np.zeros((columns >= 0).sum()), np.ones(((columns < 0).sum(), 1), dtype=np.int32)
        return TreeTable.read(ArrayReader({"columns": columns, "thresholds": thresholds, "leaves": leaves}), 4)

    assert read([3, -1, -1, -1]).sums(X[:1]).tolist() == [[2]]
    with pytest.raises(ArchiveError, match="damaged"):
        read(columns)
