"""A network's maps into and out of it as arrays, so that it loads without the rows that they were fitted on."""

from dataclasses import astuple

import numpy as np

from riskcert.data.task import Task
from riskcert.errors import ArchiveError
from riskcert.learners import stored
from riskcert.learners.neural.inputs import ImageInputs, Inputs, TableInputs
from riskcert.learners.neural.predictor import Head, ValueHead
from riskcert.learners.table_encoder import TableEncoder

PREFIX = "scales/"


def scale_arrays(inputs: Inputs, head: Head) -> dict[str, np.ndarray]:
    fitted = [inputs.mean, inputs.spread] if isinstance(inputs, ImageInputs) else inputs.encoder
    target = list(astuple(head)) if isinstance(head, ValueHead) else None
    if fitted is None and target is None:
        return {}
    return {PREFIX + name: array for name, array in stored.to_arrays([fitted, list(inputs.shape), target]).items()}


def with_stored_scales(inputs: Inputs, head: Head, arrays: dict[str, np.ndarray], task: Task) -> tuple[Inputs, Head]:
    """`inputs` and `head` are those of no rows, and get the stored figures."""
    own = {name.removeprefix(PREFIX): array for name, array in arrays.items() if name.startswith(PREFIX)}
    fitted, shape, target = stored.from_arrays(own)
    if isinstance(fitted, TableEncoder):
        inputs = TableInputs(fitted, tuple(shape))
    elif isinstance(inputs, ImageInputs):
        inputs = ImageInputs(inputs.shape, inputs.channels_last, *map(float, fitted))
    if (target is None) != task.is_classification:
        raise ArchiveError("The stored network does not suit the archive's task. Get the original file.")
    return inputs, head if target is None else ValueHead(*map(float, target))
