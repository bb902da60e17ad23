"""What a model gave for some rows, before anything is said about what it means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from riskcert.data.coded import counts_of
from riskcert.data.columns import column_names
from riskcert.data.inputs import as_array
from riskcert.data.rows import is_pandas, is_polars
from riskcert.errors import RiskcertError

_OTHER_SHAPES = "The answers differ in shape. Give one label or number, or equally many scores, for every row."


@dataclass(frozen=True, eq=False)
class Answers:
    """`values` is the model's main output. It is None or NaN in a row that the model did not answer."""

    values: np.ndarray
    scores: np.ndarray | None = None  # what a classifier gives beside its labels
    names: tuple[Any, ...] = ()  # of the columns of scores, if they came with names
    texts: tuple[Any, ...] | None = None  # if given, `values` are positions in it, which is quick for millions of rows

    @classmethod
    def of(cls, values: Any, scores: Any = None) -> "Answers":
        """From arrays, tensors, lists, series, data frames, or a mapping from label to score for each row."""
        if scores is not None:
            main, beside = cls.of(values), cls.of(scores)
            if len(main) != len(beside):
                raise RiskcertError(
                    f"There are {len(main):,} predictions and {len(beside):,} scores. Give one for each row."
                )
            return replace(main, scores=beside.plain(), names=beside.names)
        if is_pandas(values) or is_polars(values):
            names = column_names(values)
            if len(names) == 1:
                return cls.of(values[names[0]])
            return cls(_array(values.to_numpy()), names=tuple(names))
        if type(values).__module__.startswith("polars") and type(values.dtype).__name__ in ("String", "Enum"):
            import polars

            texts = values.drop_nulls().unique().cast(polars.String).sort()
            codes = values.cast(polars.Enum(texts)).to_physical()
            codes = codes.cast(polars.UInt8 if len(texts) < 255 else polars.UInt32).fill_null(len(texts))
            return cls(codes.to_numpy(), texts=(*texts, *[None] * values.has_nulls()))
        if isinstance(values, list) and values and all(isinstance(row, Mapping) for row in values):
            names = sorted({name for row in values for name in row}, key=lambda name: (isinstance(name, str), name))
            return cls(_array([[row.get(name) for name in names] for row in values]), names=tuple(names))
        return cls(_array(values))

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        if len({part.names for part in parts}) > 1:
            raise RiskcertError("The scores have other names from batch to batch. Give the same columns every time.")
        scores = None if parts[0].scores is None else np.concatenate([np.asarray(part.scores) for part in parts])
        values = [part.plain() for part in parts]
        if len({(part.shape[1:], part.dtype.kind in "biuf") for part in values}) > 1:
            return cls(_array([row for part in values for row in part.tolist()]), scores, parts[0].names)
        return cls(np.concatenate(values), scores, parts[0].names)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: np.ndarray) -> Self:
        return replace(self, values=self.values[which], scores=None if self.scores is None else self.scores[which])

    def plain(self) -> np.ndarray:
        return self.values if self.texts is None else np.array(self.texts, dtype=object)[self.values]

    @property
    def are_real(self) -> bool:
        return self.values.dtype.kind == "f"

    @property
    def are_fractional(self) -> bool:
        return self.are_real and bool((self.values > np.floor(self.values)).any())

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The different answers, with None for a missing one, and each row's position among them."""
        values = self.values
        if self.texts is not None:
            return list(self.texts), values
        if values.dtype.kind == "O":
            positions: dict[Any, int] = {}
            codes = np.fromiter((positions.setdefault(one, len(positions)) for one in values), np.int64, len(values))
            return list(positions), codes
        if values.dtype == np.int8 and values.min() >= 0 and (counts := counts_of(values)).all():
            return list(range(len(counts))), values
        # A search among the answers of a sample is several times quicker than sorting them all.
        found = np.unique(values[:: 1 + len(values) // 4096])
        if len(found) == 2:  # the commonest case, at one byte for each row
            second = values == found[1]
            codes, complete = second.view(np.uint8), bool((second | (values == found[0])).all())
        else:
            codes = np.minimum(np.searchsorted(found, values), len(found) - 1)
            complete = np.array_equal(found[codes], values)
        if not complete:
            found, codes = np.unique(values, return_inverse=True)
        return [_label(one) for one in found.tolist()], codes

    def differ_from(self, other: "Answers") -> np.ndarray:
        """For each row, whether anything in its answer differs."""
        found = np.zeros(len(self), dtype=bool)
        for mine, theirs in ((self.plain(), other.plain()), (self.scores, other.scores)):
            if mine is None or theirs is None or mine.shape != theirs.shape:
                found |= mine is not theirs
            else:
                differs = (mine != theirs) & ((mine == mine) | (theirs == theirs))
                found |= differs.reshape(len(self), -1).any(axis=1)
        return found


def _label(value: Any) -> Any:
    return None if value != value else int(value) if isinstance(value, float) and value.is_integer() else value


def _array(values: Any) -> np.ndarray:
    """A copy, since a model may reuse its buffer. Numbers become a numeric array, and anything else objects."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    if np.ma.is_masked(values):  # NumPy would give the values under the mask
        values = as_array(values)
    try:
        array = np.array(values)
    except ValueError:  # rows of scores, where some rows have no answer
        if len(shapes := {np.shape(row) for row in values if not _is_missing(row)}) != 1:
            raise RiskcertError(_OTHER_SHAPES) from None
        array = np.array([np.full(min(shapes), np.nan) if _is_missing(row) else row for row in values])
    if array.dtype.kind == "U" and isinstance(values, list):  # NumPy has turned any NaN among texts into "nan"
        array = np.array(values, dtype=object)
    if array.dtype.kind == "O" and array.size and isinstance(array.flat[0], list | np.ndarray):
        return _array(array.tolist())
    if array.dtype.kind == "O" and set(map(type, array.flat)) != {str}:
        cells = [None if _is_missing(cell) else _plain_cell(cell) for cell in array.flat]
        numeric = all(cell is None or isinstance(cell, Real) for cell in cells)
        flat = np.array([np.nan if cell is None else cell for cell in cells]) if numeric else np.array(cells, object)
        array = flat.reshape(array.shape)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUO":
        raise RiskcertError(
            f"The answers are {array.dtype} of shape {array.shape}. Give a label, a number or a row of scores, one "
            "for each row."
        )
    return array


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ in ("NAType", "NaTType")


def _plain_cell(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell if isinstance(cell, str | Real) else str(cell)
