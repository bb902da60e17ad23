"""What goes into a reader and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from riskcert.io.sources.rules import CURRENT, ReadingRules

AS_WRITTEN, CLEANED = "as-written", "cleaned"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a file cannot say about itself. The fields before `side` have a flag of the same name.

    A column is a name or a position ("0" is the first, "-1" the last). Lines count from 1, as in an editor.

    Parameters
    ----------
    target, group : str, optional
        The column to predict, and one whose equal values make rows one unit.
    drop, text, number : sequence of str
        Columns to leave out, to read as text, and to read as numbers.
    classes : sequence of str
        Keep only the rows with these labels.
    sheet, delimiter, decimal, encoding, date_format : str, optional
        The dialect, where the file leaves it open.
    percent : {"fractions", "points"}, optional
        What a plain number means beside percentages: 5% is 0.05, or 5.
    no_quotes : bool
        Read quotes as ordinary characters.
    header : "auto", "none" or int
        The header's line.
    skip_rows : int
        Lines to leave out at the top.
    skip_lines : sequence of int
        Other lines to leave out.
    missing : sequence of str, optional
        What marks a missing value.
    label_map : sequence of (str, str)
        Labels to rename, from and to.
    image_size : (int, int), optional
        The width and height to scale images to.
    cells : {"as-written", "cleaned"}, optional
        Read the features for a model that riskcert did not train, with the values that `pandas.read_csv` gives them.
        "cleaned" first removes outer spaces and units.
    side : sequence of str
        Columns to return whole in `Dataset.side`, typed as labels are. They keep their role.
    features : sequence of str, optional
        Exactly these columns are the features, in this order. Others are neither typed nor checked.
    label_features : sequence of str
        Features or side columns that hold labels, such as predictions, and are read by the rules of the target.
    not_features : sequence of str
        Columns that are left out, unless they are the target or among `features`.
    keep_unused : bool
        Return the columns that are left out in `Dataset.unused`.
    labelled : bool
        False for a table that has no target, such as one of values.
    in_pieces : bool
        Read a large table a piece at a time. Its features then stay on disk, and its labels are held as codes.
    rules : ReadingRules
        The rules to read by. `read_like` takes them from its record.

    Examples
    --------
    >>> ReadOptions(target="income", features=["predicted"], label_features=["predicted"], side=["sex"]).side
    ['sex']
    """

    target: str | None = None
    drop: Sequence[str] = ()
    classes: Sequence[str] = ()
    group: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    no_quotes: bool = False
    header: Literal["auto", "none"] | int = "auto"
    skip_rows: int = 0
    skip_lines: Sequence[int] = ()
    missing: Sequence[str] | None = None
    date_format: str | None = None
    percent: str | None = None
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    label_map: Sequence[tuple[str, str]] = ()
    image_size: tuple[int, int] | None = None
    cells: str | None = None
    side: Sequence[str] = ()
    features: Sequence[str] | None = None
    label_features: Sequence[str] = ()
    not_features: Sequence[str] = ()
    keep_unused: bool = False
    labelled: bool = True
    in_pieces: bool = False
    rules: ReadingRules = CURRENT


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows that are ready for a learner.

    Parameters
    ----------
    X : polars.DataFrame or numpy.ndarray
        Float64 and String columns for a "table", uint8 of shape (n, H, W) or (n, H, W, 3) for "images", and float64
        for an "array". With `ReadOptions.cells`, columns may also be whole numbers or truth values.
    y, groups : numpy.ndarray or None
        int64 if every value is whole, else float64, else str.
    kind : {"table", "images", "array"}
        What `X` holds.
    notes : tuple of str
        What was skipped or converted.
    reading : dict
        JSON that says how the file was read. It holds no rows.
    test : Dataset, optional
        The test set, if the file carries one.
    files : tuple of str, optional
        The image behind each row, when the rows came from image files.
    side : dict of str to numpy.ndarray
        The side columns, by the names asked for, typed as `y` is. Missing numbers are NaN, and texts None.
    unused : polars.DataFrame, optional
        The columns that were left out, as the file has them, and the features that were dates, as dates.

    Examples
    --------
    >>> Dataset(np.eye(2), np.array([0, 1]), kind="array").side
    {}
    """

    X: pl.DataFrame | np.ndarray
    y: np.ndarray | None
    groups: np.ndarray | None = None
    kind: Literal["table", "images", "array"] = "table"
    notes: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)
    test: "Dataset | None" = None
    files: tuple[str, ...] | None = None
    side: dict[str, np.ndarray] = field(default_factory=dict)
    unused: pl.DataFrame | None = None
