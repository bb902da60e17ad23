"""What goes into a reader and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a file cannot say about itself. Each field has a flag of the same name.

    A column is a name or a position ("0" is the first, "-1" the last). Lines count from 1, as in an editor.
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
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    label_map: Sequence[tuple[str, str]] = ()
    image_size: tuple[int, int] | None = None
    side: Sequence[str] = ()
    features: Sequence[str] | None = None
    label_features: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows that are ready for a learner.

    `X` is a frame of Float64 and String columns for a "table", uint8 of shape (n, H, W) or (n, H, W, 3) for
    "images", and float64 for an "array". `reading` is JSON that says how the file was read; it holds no rows.
    `files` names the image behind each row, when the rows came from image files.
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
