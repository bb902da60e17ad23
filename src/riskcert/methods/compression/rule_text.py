"""Rules in words: columns by name, and dates as dates."""

import contextlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from riskcert.data.layout import Layout
from riskcert.methods.compression.cells import Cell


class Wording:
    def __init__(self, layout: Layout, reading: Mapping[str, Any] | None) -> None:
        """`reading` is the certificate's record of the file, which tells the columns that were read as dates."""
        self.columns = layout.columns
        self.formats = {entry["name"]: entry.get("dates") for entry in (reading or {}).get("columns") or ()}

    def name(self, feature: int) -> str:
        return str(self.columns[feature].name) if self.columns else f"x{feature}"

    def number(self, feature: int, value: float) -> str:
        """Dates are held as days since 1970."""
        date_format = self.formats.get(self.name(feature))
        if date_format or (self.columns and self.columns[feature].dtype.lower().startswith("date")):
            with contextlib.suppress(OverflowError):
                moment = datetime(1970, 1, 1) + timedelta(milliseconds=round(value * 86_400_000))
                return str(moment.time()) if date_format == "time" else str(moment).removesuffix(" 00:00:00")
        return repr(value).removesuffix(".0")

    def test(self, feature: int, cell: Cell, holds: bool) -> str:
        """That a column's `matches(cell)` holds, or does not."""
        if isinstance(cell, float):
            return f"{self.name(feature)} {'<=' if holds else '>'} {self.number(feature, cell)}"
        return f"{self.name(feature)} is {'' if holds else 'not '}{'missing' if cell is None else repr(cell)}"
