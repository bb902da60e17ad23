"""Read npz and npy files. Arrays of objects are refused, so nothing is ever unpickled."""

import io
import math
import warnings
from typing import IO

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.files import damaged, open_zip
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.wording import listed, shown

_FEATURES = ("x", "images", "data", "features", "inputs", "texts", "arr_0")
_LABELS = ("y", "labels", "label", "target", "targets", "arr_1")


def read_npy(data: bytes) -> RawArrays:
    with damaged("an npy file"):
        return RawArrays(_rows(_load(io.BytesIO(data), len(data), "X"), "X"), None, {"format": "npy"})


def read_npz(data: bytes, options: ReadOptions) -> RawArrays:
    archive = open_zip(data)
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    by_key = {name.lower(): name for name in members}
    used = []

    def find(stems: tuple[str, ...], *forms: str) -> str | None:
        keys = (form.format(stem.lower()) for stem in stems for form in forms)
        return next((by_key[key] for key in keys if key in by_key), None)

    def load(name: str) -> np.ndarray:
        used.append(name)
        with damaged("an npz file"), archive.open(members[name]) as stream:
            return _load(stream, members[name].file_size, name)

    def part(*forms: str) -> RawArrays | None:
        features = find(_FEATURES, *forms) or (next(iter(members)) if len(members) == 1 and "{}" in forms else None)
        if features is None:
            return None
        X = _rows(load(features), features)
        labels = find((options.target,) if options.target else (), *forms) or find(_LABELS, *forms)
        groups = find((options.group,) if options.group else (), *forms)
        y, group_ids = (name and _one_per_row(load(name), name, len(X)) for name in (labels, groups))
        beside = {asked: find((asked,), *forms) for asked in options.side}
        side = {asked: _one_per_row(load(name), name, len(X)) for asked, name in beside.items() if name}
        return RawArrays(X, y, {"format": "npz", "arrays": [features, labels]}, group_ids, side=side)  # type: ignore[arg-type]

    raw = part("{}", "{}_train", "train_{}", "{}train")
    test = part("{}_test", "test_{}", "{}test")
    if raw is None:
        raw, test = test, None
    if raw is None:
        raise RiskcertError(f"It has no array called X, only {listed(members)}. Use numpy.savez(path, X=X, y=y).")
    if options.target and options.target.lower() not in str(raw.dialect["arrays"][1]).lower():
        raw.notes.append(f"No array is called {shown(options.target)}, so --target was not used.")
    if test is not None and test.y is not None:
        raw.test = test
        raw.notes.append(f"The arrays {listed(test.dialect['arrays'])} are the test set.")
    if unused := [name for name in members if name not in used]:
        raw.notes.append(f"Ignored the arrays {listed(unused)}.")
    return raw


def _load(stream: IO[bytes], size: int, name: str) -> np.ndarray:
    """Check the header against the bytes that are there before numpy allocates what it claims."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # numpy and Python warn about odd headers
        old = np.lib.format.read_magic(stream) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
        if dtype.kind not in "biufUS":
            raise RiskcertError(
                f"Array {shown(name)} holds {'pickled objects' if dtype.hasobject else 'records or other values'}, "
                "which riskcert never loads. Save it with .astype(float) or .astype(str)."
            )
        if not dtype.itemsize or min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size:
            raise RiskcertError(f"Array {shown(name)} claims more values than it holds. Save or download it again.")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if dtype.kind in "US":
        limits.check_cell(dtype.itemsize // (4 if dtype.kind == "U" else 1), f"array {shown(name)}")
        texts = [
            text.decode() if isinstance(text, bytes) else text.encode().decode() for text in array.ravel().tolist()
        ]
        return np.array(texts, dtype=str).reshape(shape)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _rows(X: np.ndarray, name: str) -> np.ndarray:
    if not X.ndim or not X.size or X.ndim > 8:
        raise RiskcertError(f"Array {shown(name)} has the shape {X.shape}. It needs one row for each example.")
    limits.check_shape(len(X), 1)
    return X[:, None] if X.ndim == 1 else X


def _one_per_row(values: np.ndarray, name: str, rows: int) -> np.ndarray:
    if values.shape not in ((rows,), (rows, 1)):
        raise RiskcertError(
            f"Array {shown(name)} has the shape {values.shape}, and needs one value for each of {rows:,} rows. "
            "Turn one-hot labels into classes with .argmax(axis=1)."
        )
    return values.reshape(rows)
