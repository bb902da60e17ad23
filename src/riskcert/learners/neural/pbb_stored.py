"""The centre of a learnt prior, stored with the map into its network, so that it loads without the prior rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import ArchiveError
from riskcert.learners import stored
from riskcert.learners.neural import network
from riskcert.learners.neural.inputs import ImageInputs, Inputs, TableInputs
from riskcert.learners.neural.pbb import PriorMeans
from riskcert.learners.neural.predictor import Head, TorchPredictor
from riskcert.learners.table_encoder import TableEncoder
from riskcert.protocol.learner import Predictor, Setup

_INPUTS = "inputs/"


class _WithInputs(TorchPredictor):
    def arrays(self) -> dict[str, np.ndarray]:
        inputs = self.inputs
        fitted = [inputs.mean, inputs.spread] if isinstance(inputs, ImageInputs) else [inputs.encoder, inputs.shape[0]]
        return super().arrays() | {_INPUTS + name: array for name, array in stored.to_arrays(fitted).items()}


class _StoredTable(TableInputs):
    def __init__(self, encoder: TableEncoder, width: int) -> None:
        self._encoder, self.shape = encoder, (width,)


class StoredPriorMeans(PriorMeans):
    def start(self, setup: Setup) -> Predictor:
        base = super().start(setup)
        assert isinstance(base, TorchPredictor)
        # Without prior rows the map follows from the recipe.
        is_fitted = len(setup.prior) and isinstance(base.inputs, ImageInputs | TableInputs)
        return _with_inputs(base) if is_fitted and setup.version > 1 else base

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        fitted = {name.removeprefix(_INPUTS): array for name, array in arrays.items() if name.startswith(_INPUTS)}
        if not fitted:
            return super().restore(setup, picked, message, arrays)
        base = self._untrained(setup, *self._stored_scales(setup, stored.from_arrays(fitted)))
        network.import_arrays(
            base.module, {name: part for name, part in arrays.items() if not name.startswith(_INPUTS)}
        )
        return _with_inputs(base)

    def _stored_scales(self, setup: Setup, fitted: Any) -> tuple[Inputs, Head]:
        nothing = setup.prior.take(np.arange(0))
        blank, head = self._scales(replace(setup, prior=nothing), nothing)
        match fitted:
            case [float(mean), float(spread)] if isinstance(blank, ImageInputs):
                return replace(blank, mean=mean, spread=spread), head
            case [TableEncoder() as encoder, int(width)] if self._kind_of_inputs(setup.task) == "table":
                most = setup.task.layout.width * (TableEncoder().max_categories + 3)
                if 0 < width <= most:
                    return _StoredTable(encoder, width), head
        raise ArchiveError("The stored scaling of the inputs does not suit the archive's task. Get the original file.")


def _with_inputs(base: TorchPredictor) -> _WithInputs:
    return _WithInputs(base.module, base.inputs, base.head, base.batch_size)
