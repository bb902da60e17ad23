"""A labelled batch in the terms of a certificate, with the model's outputs, in an order that its values alone fix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.results import AGAINST, subgroup_key
from riskcert.data.row_hashes import row_hashes
from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.estimators import side_data
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.finished import Finished
from riskcert.methods.intake import Observations, observe
from riskcert.methods.sample import CHUNK_ROWS, Chunk
from riskcert.methods.scoring import decided_outputs
from riskcert.models.columns import is_frame
from riskcert.models.scoring import shuffled
from riskcert.protocol.learner import Outputs


@dataclass(frozen=True, eq=False)
class Batch:
    data: Observations
    hashes: np.ndarray
    unlisted: list[tuple[str, Any]]  # subgroups that the certificate says nothing of
    given: Any  # the rows as they came, which is how a finished model gets them

    @classmethod
    def of(cls, model: CertifiedEstimator, X: Any, y: Any, groups: Any, subgroups: Any, against: Any) -> "Batch":
        certificate, given, X = model.certificate_, X, model._served(X)
        task = certificate.task
        if certificate.sampling.is_weighted or certificate.sampling.max_group_size:
            raise RiskcertError(
                "The monitor counts each row or group alike, so it cannot watch a certificate with weights, strata, a "
                "prevalence or a largest group size. Certify each new batch in the same way instead."
            )
        if (groups is None) != (certificate.groups is None):
            raise RiskcertError(
                "The certificate is about groups, so a batch needs them too. Pass groups=, or the same column."
                if groups is None
                else "The certificate is about independent rows, not groups. Leave out groups=."
            )
        y = inputs.as_targets(y, X, classification=task.is_classification)
        # A batch may lack some of the certificate's subgroups, and have others.
        by = [name for name, _ in task.subgroups]
        data = observe(task, X, y, by=by, subgroups=subgroups, groups=groups, independent=True)
        data, found = side_data.with_old_model(data, given if is_frame(given) else X, against), data.task.subgroups
        side, unlisted = dict(data.side), []
        for (name, listed), (_, values) in zip(task.subgroups, found, strict=True):
            indices = np.array([listed.index(value) if value in listed else -1 for value in values])
            side[subgroup_key(name)] = indices[side[subgroup_key(name)]]
            unlisted += [(name, value) for value in values if value not in listed]
        hashes = row_hashes(data.X, data.y, [values for name, values in side.items() if name != AGAINST])
        data = replace(data, task=task, side=side, rules=certificate.rules)
        return cls(data, hashes, unlisted, given)

    @property
    def units(self) -> np.ndarray:
        """A hash for each independent draw, which is a group if there are groups."""
        if self.data.groups is None:
            return self.hashes
        _, firsts, groups = np.unique(self.data.groups, return_index=True, return_inverse=True)
        sums, order = np.zeros(len(firsts), np.uint64), np.argsort(firsts)
        np.add.at(sums, groups, self.hashes)
        return sums[order]

    def scored(self, model: CertifiedEstimator, *, soft: bool) -> tuple[Outputs, Chunk, np.ndarray | None]:
        """The outputs, the rows and their groups. A row's neighbours tell the model nothing of its label."""
        data, order = self.data, np.argsort(self.hashes)
        order = order[shuffled(self.hashes[order, None].view(np.uint8), data.y[order])]
        side = {name: values[order] for name, values in data.side.items()}
        rows = Chunk(order, 0, None, order, data.y[order], None, side)
        groups = None if data.groups is None else data.groups[order]
        if isinstance(model, Finished):
            return model.fitted_.decision.applied(model.table(self.given, order).take(order)), rows, groups
        shipped, parts = model.fitted_, np.array_split(order, -(-len(order) // CHUNK_ROWS))
        with shipped.runtime.session(model.certificate_.environment):
            prepared = (shipped.runtime.prepare(take(data.X, part)) for part in parts)
            outputs = [decided_outputs(shipped.predictor, shipped.decision, X, scored=soft) for X in prepared]
        return Outputs.joined(outputs), rows, groups
