"""Asks a function for the value of each example, in shuffled batches, and stops early if it may."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.digest import digest_json
from riskcert.data.examples import item_digests
from riskcert.data.results import Outputs
from riskcert.data.rows import is_pandas, is_polars, take_as_given
from riskcert.errors import RiskcertError
from riskcert.methods.intake import Observations
from riskcert.models.identity import model_digest
from riskcert.models.journal import JournalFile
from riskcert.protocol.claim import Claim
from riskcert.protocol.claiming import Tallier
from riskcert.protocol.plan import FIRST_CLAIM, required_of
from riskcert.workflows.value_tables import ValueRequest

Answers = list[float | None]  # in the order in which they were asked for


def _is_table(examples: Any) -> bool:
    return is_pandas(examples) or is_polars(examples) or isinstance(examples, np.ndarray)


def described(examples: Any) -> Any:
    """The examples as rows. Those that are no table become a digest each.

    A short question would pass for the name of a category, whose repeats are put down to chance. A digest does not.
    """
    if _is_table(examples) and len(examples.shape) > 1:
        return inputs.as_features(examples)
    if isinstance(examples, str | Mapping) or not hasattr(examples, "__len__"):
        raise RiskcertError(f"examples must be a list, an array or a data frame, not {examples!r:.40}.")
    return inputs.as_features(item_digests(examples))


def ask(
    function: Callable[[Any], Any],
    examples: Any,
    request: ValueRequest,
    data: Observations,
    until: Mapping[str, float],
    journal: str | os.PathLike[str] | None = None,
) -> tuple[Observations, Answers]:
    """The answers, and the data with the key of the order that they follow, which may be the journal's.

    If it may stop early, it does so after the first batch that meets the requirements `until`. A batch holds whole
    groups.
    """
    if request.stop_early:
        request.check_may_stop(data)
        if unknown := until.keys() - {FIRST_CLAIM, *request.goal.names()}:
            raise RiskcertError(f"No claim is about {unknown.pop()}, so that could never be met. Require mean or gain.")
    examples, values = examples if _is_table(examples) else list(examples), np.full(len(data.y), np.nan)
    tallier = Tallier.of(request.criteria(data), data.sampling)
    tallies, answers, size = tallier.total([]), Answers(), request.batch_size
    with _journal(journal, function, request, data) as (data, kept, record):
        sample, order = request.sample(data), request.order(data)
        for number, start in enumerate(range(0, len(order), size)):
            positions = sample.positions_of(units := order[start : start + size])
            batch = take_as_given(examples, positions) if _is_table(examples) else [examples[at] for at in positions]
            found = request.checked(kept[number] if number < len(kept) else function(batch), "the function's answer")
            if len(found) != len(positions):
                raise RiskcertError(
                    f"The function gave {len(found):,} values for {len(positions):,} examples. Give one for each."
                )
            values[positions] = found
            answers += [None if math.isnan(value) else value for value in found.tolist()]
            if number >= len(kept):
                record(answers[-len(found) :])
            if request.stop_early:
                tallies = tallier.total([tallies, request.tallies(data, values, units)])
                # The running tallies are quick. The claims as they will be stated, which allow for copies, decide.
                if _met(request.early_claims(data, tallies), until):
                    table = Outputs(table_of(request, data, answers))
                    if _met(replace(request, asked=len(answers)).claims(data, table), until):
                        break
    return data, answers


def _met(claims: Sequence[Claim], requirements: Mapping[str, float]) -> bool:
    limits = zip(claims, required_of(claims, requirements), strict=True)
    return all(claim.meets(limit) for claim, limit in limits if limit is not None)


def table_of(request: ValueRequest, data: Observations, answers: Answers) -> np.ndarray:
    """The answers in the rows' own order. A copy has its twin's, and any other row that was not asked about has NaN."""
    table = np.full((len(data.y), 1), np.nan)
    positions = request.sample(data).positions_of(request.order(data))
    asked = positions[: len(answers)]
    values = request.checked(answers, "the function's answer")
    if data.copies is not None:
        twins = np.full(len(table), np.nan)
        twins[data.copies[asked]] = values
        table[:, 0] = twins[data.copies]
    table[asked, 0] = values
    return table


@contextlib.contextmanager
def _journal(
    path: str | os.PathLike[str] | None, function: Any, request: ValueRequest, data: Observations
) -> Iterator[tuple[Observations, list[Answers], Callable[[Answers], None]]]:
    """The data with an earlier run's key, that run's batches, and a way to add one.

    The key is the first record, and between the batches stand the function's digests. A batch does not name its
    examples, so all else that shapes their order names the run.
    """
    if path is None:
        yield data, [], lambda batch: None
        return
    key = data.sampling.fresh_key
    sampling = replace(data.sampling, fresh_key=key and "drawn").to_json()
    run = digest_json([data.digest, data.side_digest, sampling, request.seed, request.batch_size])
    with JournalFile(path, run) as journal:
        if not (records := journal.records()):
            journal.record(key)
        batches = [record for record in records if isinstance(record, list)]
        if batches and model_digest(function) not in records[records.index(batches[0]) - 1 :]:
            raise RiskcertError(f"{path} holds the answers of another function. Name another journal.")
        journal.record(model_digest(function))
        try:
            yield request.keyed(data, records[0] if records else key), batches, journal.record
        finally:  # being asked may have changed what the function holds
            journal.record(model_digest(function))
