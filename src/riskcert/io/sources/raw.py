"""A file's contents after its format is undone, and before its columns are given roles and kinds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl


@dataclass
class Grid:
    """Every cell of a text file or sheet as text, title rows and all. Empty cells are null."""

    cells: pl.DataFrame
    lines: np.ndarray
    widths: np.ndarray  # fields that each row really had, before padding
    dialect: dict[str, Any]
    notes: list[str]
    line_word: str = "line"


@dataclass
class RawTable:
    """Named columns, as text or in the types that the format gave them."""

    columns: list[pl.Series]
    has_header: bool
    lines: np.ndarray | range
    dialect: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    line_word: str = "line"
    written: dict[str, pl.Series] = field(default_factory=dict)  # the columns with their outer spaces, by name
    spilled: dict[str, Any] = field(default_factory=dict)  # of a large table: its "features" and "unused" columns

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"


@dataclass
class RawArrays:
    """The arrays of an npz file, an IDX folder or a folder of images."""

    X: np.ndarray
    y: np.ndarray | None
    dialect: dict[str, Any]
    groups: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    test: "RawArrays | None" = None
    files: tuple[str, ...] | None = None
    bits: int | None = None  # how many of a deep image's 16 bits are used
    side: dict[str, np.ndarray] = field(default_factory=dict)
