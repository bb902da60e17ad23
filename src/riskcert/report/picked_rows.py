"""The picked rows in a form that a page can show: a table of cells, or small images."""

import base64
import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
from PIL import Image

from riskcert.data.columns import plain_column
from riskcert.methods.sample import KeptRows

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _THUMBNAIL = 200, 40, 300, 96


@dataclass(frozen=True)
class PickedRows:
    shown: int
    header: list[str] = field(default_factory=list)
    cells: list[list[str]] = field(default_factory=list)
    images: list[tuple[str, str]] = field(default_factory=list)  # a data URI and a caption
    hidden_columns: int = 0


def picked_rows(kept: KeptRows, date_columns: frozenset[str] = frozenset()) -> PickedRows:
    rows, task = kept.picked.take(np.arange(min(len(kept.picked), _MOST_ROWS))), kept.setup.task
    if not len(rows):
        return PickedRows(0)
    targets, layout = [_cell(target) for target in task.decode(rows.y).tolist()], task.layout
    if _are_images(rows.X):
        captions = [f"{target} (row {position})" for target, position in zip(targets, rows.positions, strict=True)]
        return PickedRows(len(rows), images=list(zip(map(_data_uri, rows.X), captions, strict=True)))
    width = min(layout.width, _MOST_COLUMNS)
    X = rows.X[:, :width].toarray() if scipy.sparse.issparse(rows.X) else rows.X
    X = X if layout.columns else X.reshape(len(rows), -1)
    names = [str(column.name) for column in layout.columns[:width]] or [f"x{at}" for at in range(width)]
    columns = [
        [(_date if name in date_columns else _cell)(value) for value in plain_column(X, at).tolist()]
        for at, name in enumerate(names)
    ]
    cells = [list(row) for row in zip(map(str, rows.positions), targets, *columns, strict=True)]
    return PickedRows(len(rows), ["Row", "Target", *names], cells, hidden_columns=layout.width - width)


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"


def _date(days: float) -> str:
    return "" if days != days else str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")


def _are_images(X: Any) -> bool:
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf":
        return False
    return X.ndim == 3 or (X.ndim == 4 and (X.shape[1] in (1, 3) or X.shape[3] in (1, 3)))


def _data_uri(pixels: np.ndarray) -> str:
    if pixels.ndim == 3:
        pixels = pixels if pixels.shape[2] in (1, 3) else np.moveaxis(pixels, 0, 2)
        pixels = pixels[:, :, 0] if pixels.shape[2] == 1 else pixels
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float64), posinf=0.0, neginf=0.0)
        pixels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1.0)).astype(np.uint8)
    image, png = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
