"""The prior, validation and picked rows as plain arrays and lists of texts, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError
from riskcert.methods.probe_rows import made_up_rows
from riskcert.methods.sample import KeptRows
from riskcert.protocol.learner import Setup
from riskcert.protocol.rules import Rules
from riskcert.protocol.sampling import Sampling

Arrays = dict[str, np.ndarray]
Texts = dict[str, list[Any]]
SUMMARY = "target_summary"  # only an archive without data rows has it


def without_rows(kept: KeptRows) -> KeptRows:
    """What stands in for the rows: four figures of a real target, and made-up rows to probe the predictor with."""
    setup, nothing = kept.setup, kept.picked.take(np.arange(0))
    summary = (0.0,) * 4 if setup.task.is_classification else setup.target_summary()
    emptied = replace(setup, prior=nothing, validation=nothing, kept_summary=summary)
    return KeptRows(emptied, nothing, made_up_rows(setup.task.layout, nothing.y.dtype))


def pack(kept: KeptRows) -> tuple[Arrays, Texts]:
    setup = kept.setup
    parts = [setup.prior, setup.validation, kept.picked, *([] if kept.probe is None else [kept.probe])]
    rows = sum(parts[1:], parts[0])
    counts = np.array([setup.n, *map(len, parts)], dtype=np.int64)
    arrays = {"counts": counts, "y": rows.y, "positions": rows.positions.astype(np.int64), "tags": rows.tags}
    if setup.kept_summary is not None:
        arrays[SUMMARY] = np.array(setup.kept_summary, dtype=np.float64)
    texts = {}
    for name, values in _feature_parts(rows.X, setup.task.layout).items():
        if values.dtype.kind == "O":
            texts[name] = [_json_cell(cell) for cell in values.tolist()]
        else:
            arrays[name] = np.ascontiguousarray(values)
    return arrays, texts


def _feature_parts(X: Any, layout: Layout) -> Arrays:
    if layout.columns:
        return {f"column.{at}": plain_column(X, at) for at in range(layout.width)}
    if layout.container == "sparse":
        return {"data": X.data, "indices": X.indices.astype(np.int64), "indptr": X.indptr.astype(np.int64)}
    return {"X": X.ravel()}


def _json_cell(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, float) and not np.isfinite(cell):
        return [repr(cell)]
    if isinstance(cell, dict) and all(isinstance(key, str) for key in cell):
        return {key: _json_cell(item) for key, item in cell.items()}
    if cell is None or isinstance(cell, str | int | float):
        return cell
    raise ArchiveError(
        f"An archive holds numbers and text, but X has a cell of type {type(cell).__name__}. "
        "Convert that column and fit again, or keep the model with pickle."
    )


def _cell(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {key: _cell(item) for key, item in stored.items()}
    return float(stored[0]) if isinstance(stored, list) else stored


def unpack(arrays: Arrays, texts: Texts, task: Task, seed: int, rules: Rules, key: int, sampling: Sampling) -> KeptRows:
    n, *sizes = arrays["counts"].tolist()
    total = len(arrays["y"])
    parts = arrays | {name: np.fromiter(map(_cell, cells), object, len(cells)) for name, cells in texts.items()}
    rows = Rows(_features(parts, task.layout, total), arrays["y"], arrays["positions"], arrays["tags"])
    if min(sizes) < 0 or sum(sizes) != total or rows.X.shape[0] != total:
        raise ValueError("its counts of rows disagree")
    prior, validation, picked, *probe = (rows.take(part) for part in np.split(np.arange(total), np.cumsum(sizes)[:-1]))
    summary = tuple(arrays[SUMMARY].tolist()) if SUMMARY in arrays else None
    return KeptRows(Setup(task, seed, n, prior, validation, rules, key, summary, sampling), picked, *probe)


def _features(parts: Arrays, layout: Layout, rows: int) -> Any:
    if layout.columns:
        return layout.frame_of([parts[f"column.{at}"] for at in range(len(layout.columns))])
    if layout.container == "sparse":
        from scipy.sparse import csr_matrix

        X = csr_matrix((parts["data"], parts["indices"], parts["indptr"]), shape=(rows, *layout.shape))
        X.check_format(full_check=True)
        return X
    return parts["X"].reshape(rows, *layout.shape)


def same_rows(first: tuple[Arrays, Texts], second: tuple[Arrays, Texts]) -> bool:
    if first[0].keys() != second[0].keys() or first[1] != second[1]:
        return False
    pairs = [(array, second[0][name]) for name, array in first[0].items()]
    return all(mine.dtype == theirs.dtype and np.array_equal(mine, theirs, equal_nan=True) for mine, theirs in pairs)
