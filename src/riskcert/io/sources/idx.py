"""Read IDX files, and folders of them laid out like MNIST."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import read_bytes, visible
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.wording import listed

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(.*?)[-_.]?(images|labels)[-_.]idx\d[-_.]\w+(\.gz)?")


def is_idx(data: bytes) -> bool:
    return len(data) >= 4 and data[:2] == b"\0\0" and data[2] in _TYPES and 1 <= data[3] <= 4


def parse_idx(data: bytes) -> np.ndarray:
    if not is_idx(data) or len(data) < (start := 4 + 4 * data[3]):
        raise RiskcertError("It does not start as an IDX file does. Download it again.")
    shape = struct.unpack(f">{data[3]}I", data[4:start])
    dtype = np.dtype(_TYPES[data[2]])
    if not all(shape) or math.prod(shape) * dtype.itemsize != len(data) - start:
        raise RiskcertError(
            f"Its header gives the shape {shape}, but {len(data) - start:,} bytes follow. Download it again."
        )
    limits.check_shape(shape[0], 1)
    return np.frombuffer(data, dtype, offset=start).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def idx_sets(folder: Path) -> dict[str, dict[str, Path]]:
    """For each prefix such as "train", its images and labels."""
    sets: dict[str, dict[str, Path]] = {}
    for path in visible(folder):
        if (match := _NAME.fullmatch(path.name.lower())) and path.is_file():
            sets.setdefault(match[1], {}).setdefault(match[2], path)
    return sets


def read_idx_folder(sets: dict[str, dict[str, Path]]) -> RawArrays:
    tests = [prefix for prefix in sets if prefix.endswith(("t10k", "test"))]
    trains = [prefix for prefix in sets if prefix not in tests]
    if len(tests) > 1 or len(trains) > 1:
        raise RiskcertError(f"It holds several IDX data sets ({listed(sets)}). Put one in a folder of its own.")
    raw = _read_pair(sets[(trains or tests)[0]])
    if trains and tests and "labels" in sets[tests[0]]:
        raw.test = _read_pair(sets[tests[0]])
        raw.notes.append(f"The {tests[0]} files are the test set.")
    return raw


def read_idx_file(path: Path, data: bytes) -> RawArrays:
    """One file of images, with the labels that lie beside it."""
    match = _NAME.fullmatch(path.name.lower())
    if match and match[1] in (sets := idx_sets(path.parent)):
        return _read_pair(sets[match[1]])
    X = parse_idx(data)
    return RawArrays(X[:, None] if X.ndim == 1 else X, None, {"format": "idx"})


def _read_pair(files: dict[str, Path]) -> RawArrays:
    arrays = {}
    for role, path in files.items():
        try:
            arrays[role] = parse_idx(read_bytes(path))
        except RiskcertError as error:
            raise RiskcertError(f"{path.name}: {error}") from None
    X, y = arrays.get("images"), arrays.get("labels")
    if X is None or X.ndim < 2:
        raise RiskcertError(f"There are no images to go with {next(iter(files.values())).name}. Add their IDX file.")
    if y is not None and y.shape != (len(X),):
        raise RiskcertError(f"{files['labels'].name} does not hold one label for each of the {len(X):,} images.")
    return RawArrays(X, y, {"format": "idx"})
