"""Calls an ONNX session: each input gets the type and shape that the graph declares, and no value is changed for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError, import_extra
from riskcert.models.answers import Answers
from riskcert.models.calls import CLASSIFICATION, Call, Recorded
from riskcert.models.columns import as_matrix, check_width, is_frame, numbers_in, position_of, select

_TEXT, _REALS = "tensor(string)", ("tensor(float)", "tensor(double)", "tensor(float16)")


class OnnxCall(Call):
    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        self.slots, outputs = model.get_inputs(), model.get_outputs()
        self.inputs = [slot.name for slot in self.slots] if len(self.slots) > 1 else None
        self.text_inputs = [slot.name for slot in self.slots if slot.type == _TEXT]
        scores = [one for one in outputs if one.type in _REALS or one.type.startswith("seq(map(")]
        labels = [one for one in outputs if one not in scores and _has_one_value_a_row(one)]
        labels = [one for one in labels if one.name != "class_labels"]  # skl2onnx's list of the classes
        if not labels and not scores:
            raise RiskcertError("The graph has no output with a label, a number or scores for each row.")
        # With zipmap="columns", skl2onnx gives each class an output of its own, such as "i0" or "sno".
        by_class = bool(labels) and len(scores) > 1 and all(map(_has_one_value_a_row, scores))
        self.label = labels[0].name if labels else None
        self.scores = [one.name for one in (scores if by_class else scores[:1])]
        self.wanted = [*filter(None, [self.label]), *self.scores]
        self.expression = f"InferenceSession.run({self.wanted}, rows)"
        named = " ".join(self.scores).lower()
        kind = "logits" if "logit" in named else "probabilities" if "prob" in named or by_class else None
        if self.label:
            self.recorded = Recorded(CLASSIFICATION, None, "labels", kind or "probabilities", is_default=False)
            self.recorded = self.recorded if scores else Recorded(output="labels")
        else:
            self.recorded = Recorded(output=kind or "logits", is_default=kind is None)

    def columns_among(self, columns: Sequence[Any]) -> list[Any]:
        first = self.slots[0]
        if self.inputs or not _has_one_value_a_row(first) or (at := position_of(first.name, columns)) is None:
            return super().columns_among(columns)
        return [columns[at]]

    def answer(self, rows: Any) -> Answers:
        feed, fixed = self._feed(rows), self.slots[0].shape[:1]
        count = len(next(iter(feed.values())))
        size = fixed[0] if fixed and isinstance(fixed[0], int) and fixed[0] > 0 else count
        # A graph that was exported for a fixed number of rows gets its last batch filled up with earlier rows.
        batches = (np.arange(start, start + size) % count for start in range(0, count, size))
        runs = (self.model.run(self.wanted, {name: cells[batch] for name, cells in feed.items()}) for batch in batches)
        answers = Answers.joined([self._answers(run) for run in runs])
        return answers.take(np.arange(count)) if len(answers) == -(-count // size) * size else answers

    def _answers(self, run: list[Any]) -> Answers:
        if len(self.scores) < 2:
            return Answers.of(*run)
        names = [int(name[1:]) if name[0] == "i" and name[1:].isdigit() else name[1:] for name in self.scores]
        answers = Answers.of(run[0], np.column_stack(run[1:]))
        return replace(answers, names=tuple(names)) if {name[0] for name in self.scores} in ({"i"}, {"s"}) else answers

    def _feed(self, rows: Any) -> dict[str, np.ndarray]:
        if not self.inputs:
            slot = self.slots[0]
            return {slot.name: _fitted(rows[self.columns_among(list(rows.columns))] if is_frame(rows) else rows, slot)}
        if not is_frame(rows):
            raise RiskcertError(f"The model has the inputs {self.inputs}. Pass a data frame with those columns.")
        frame = select(rows, self.inputs)
        return {slot.name: _fitted(frame[[slot.name]], slot) for slot in self.slots}


def _has_one_value_a_row(slot: Any) -> bool:
    return bool(slot.type.startswith("tensor(")) and all(size == 1 for size in slot.shape[1:])


def _fitted(rows: Any, slot: Any) -> np.ndarray:
    """The rows in the type and shape of one input."""
    if slot.type == _TEXT:
        cells = np.column_stack([_texts_in(rows, name) for name in rows.columns]) if is_frame(rows) else rows
    else:
        given, name = as_matrix(rows), slot.type.removeprefix("tensor(").removesuffix(")")
        with np.errstate(invalid="ignore"):
            cells = given.astype(np.float32 if name == "float" else name)
        if cells.dtype.kind != "f" and (changed := np.argwhere(cells != given)).size:
            column = list(rows.columns)[changed[0][1]] if is_frame(rows) else slot.name
            raise RiskcertError(
                f"The model takes {column!r} as {name}, which cannot hold the value {given[tuple(changed[0])]}. "
                "Give it the values that it gets in use, or export it with a real-valued input."
            )
    shape = slot.shape[1:]
    if cells.ndim <= 2 and slot.shape and all(isinstance(size, int) for size in shape):
        check_width(cells[0:1].size, int(np.prod(shape)))
        return cells.reshape(len(cells), *shape)
    return cells[:, None] if cells.ndim == len(shape) and shape[:1] == [1] else cells


def _texts_in(frame: Any, name: Any) -> np.ndarray:
    """onnxruntime takes the text of whatever is in an array of objects, so pandas' missing value becomes "nan"."""
    if frame[name].to_numpy().dtype.kind in "biuf" and not np.isnan(numbers_in(frame, name)).all():
        raise RiskcertError(
            f"The model takes {name!r} as text, but the column holds numbers, whose spelling is lost. "
            f"Read it as text, with --text {name} or dtype=str."
        )
    return np.array([cell if isinstance(cell, str) else "nan" for cell in frame[name].to_list()], dtype=object)


def external_files(content: bytes) -> list[str]:
    """The files beside a graph that hold its weights, as `torch.onnx.export` writes them."""

    def tensors(message: Any) -> Iterator[Any]:
        if message.DESCRIPTOR.name == "TensorProto":
            yield message
            return
        for field, value in message.ListFields():
            if field.message_type is not None:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from tensors(part)

    graph = import_extra("onnx", "onnx").load_from_string(content)
    return sorted({entry.value for one in tensors(graph) for entry in one.external_data if entry.key == "location"})
