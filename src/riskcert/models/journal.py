"""A file of the work that a run has finished, from which it resumes; and asking a function with the help of one."""

import itertools
import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from riskcert.data.digest import digest_data, digest_json
from riskcert.data.rows import is_pandas
from riskcert.errors import RiskcertError, RiskcertWarning
from riskcert.models.answers import Answers
from riskcert.models.calls import Call
from riskcert.models.identity import model_digest
from riskcert.models.scoring import batches


class JournalFile:
    """One JSON value a line. The first names the run. One run at a time may hold the file."""

    def __init__(self, path: str | os.PathLike[str], run: str) -> None:
        self.path, self._header = Path(path), json.dumps({"riskcert_journal": run}).encode()
        self._lock = FileLock(f"{self.path}.lock", blocking=False)

    def __enter__(self) -> Self:
        try:
            if not self.path.parent.is_dir():
                raise FileNotFoundError(2, "there is no such folder")
            self._lock.acquire()
        except Timeout:
            raise RiskcertError(
                f"Another run is using the journal {self.path}. Wait for it, or name another file."
            ) from None
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            self._open()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _open(self) -> None:
        try:
            content = self.path.read_bytes() if self.path.exists() else b""
            if self._header.startswith(content.rstrip(b"\r")):  # it is new, or was cut off within its first line
                self.path.touch(mode=0o600)  # an answer may tell much of its row
                self.path.write_bytes(self._header + b"\n")
            elif content.partition(b"\n")[0].rstrip(b"\r") != self._header:
                raise RiskcertError(
                    f"{self.path} is not the journal of this run: the recipe, data or machine differ. "
                    "Repeat the run exactly, or name another file."
                )
            elif not content.endswith(b"\n"):  # the run was killed while writing a line
                os.truncate(self.path, content.rindex(b"\n") + 1)
        except OSError as error:
            raise self._unwritable(error) from error

    def records(self) -> list[Any]:
        try:
            return [json.loads(line) for line in self.path.read_bytes().splitlines()[1:]]
        except ValueError:
            raise self.damaged() from None

    def record(self, value: Any) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(json.dumps(value).encode() + b"\n")
        except OSError as error:
            raise self._unwritable(error) from error

    def set_aside(self) -> Path:
        """Keep the records under another name, and start afresh."""
        names = (Path(f"{self.path}.set-aside-{number}") for number in itertools.count(1))
        kept = self.path.rename(next(name for name in names if not name.exists()))
        self._open()
        return kept

    def damaged(self) -> RiskcertError:
        return RiskcertError(f"The journal {self.path} is damaged. Delete it to start the run afresh.")

    def _unwritable(self, error: OSError) -> RiskcertError:
        return RiskcertError(f"Cannot keep the journal {self.path}: {error.strerror}. Name a file that can be written.")


def ask_with_journal(
    call: Call,
    rows: Any,
    order: np.ndarray,
    batch_size: int,
    path: str | os.PathLike[str],
    earlier_digest: Callable[[Any], str],
) -> tuple[Answers, int]:
    """`scoring.ask`, and how many of the answers came from the journal.

    The journal holds batches of answers, and the function's digest before and after each run, since being asked may
    change what a function holds. `earlier_digest` gives the digest by which an earlier release knew a function.
    """
    run = digest_json([call.name, digest_data(rows, order), *_seen_beside_the_values(rows)])
    with JournalFile(path, run) as journal:
        answers = _resumed(journal, call, len(order), earlier_digest)
        reused = len(answers)
        journal.record(model_digest(call.model))
        try:
            for batch in batches(call, rows, order[reused:], batch_size):
                values = batch.plain().tolist()
                values = (
                    [dict(zip(map(str, batch.names), row, strict=True)) for row in values]
                    if _is_named(batch)
                    else values
                )
                journal.record(values)
                answers += values
        except RiskcertError as error:
            kept = f"The journal keeps {len(answers):,} answers; call again to go on."
            raise type(error)(f"{error} {kept}") from error.__cause__
        finally:
            journal.record(model_digest(call.model))
        if len(answers) != len(order):
            raise journal.damaged()
    return Answers.of(answers).take(np.argsort(order)), reused


def _is_named(batch: Answers) -> bool:
    """The numbers that a data frame gives its columns by default name nothing."""
    return list(batch.names) != list(range(len(batch.names)))


def _seen_beside_the_values(rows: Any) -> list[list[str]]:
    """A function gets a frame's index and the order of its categories too, and the data's digest covers neither."""
    if not is_pandas(rows):
        return []
    levels = [dtype.categories for dtype in rows.dtypes if dtype.name == "category"]
    return [list(map(str, labels)) for labels in (rows.index, *levels)]


def _resumed(journal: JournalFile, call: Call, rows: int, earlier_digest: Callable[[Any], str]) -> list[Any]:
    """The answers so far, if they are all this function's."""
    records = journal.records()
    places = [at for at, record in enumerate(records) if isinstance(record, list)]
    if not places:
        return []
    answers = [answer for at in places for answer in records[at]]
    # They belong to the function as it was before its first answer, or after its last. The first release let another
    # function go on, and noted that in a sentence.
    owners = [records[places[0] - 1], *records[places[-1] + 1 :][:1]]
    mixed = any(isinstance(record, str) and " " in record for record in records)
    if not mixed and (model_digest(call.model) in owners or earlier_digest(call.model) in owners):
        return answers
    if len(answers) >= rows:
        raise RiskcertError(f"{journal.path} holds the answers of another function of that name. Name another journal.")
    warnings.warn(
        f"The function has changed since it gave the {len(answers):,} answers in its journal, so it is asked about "
        f"every row again. Those answers are kept in {journal.set_aside()}.",
        RiskcertWarning,
        stacklevel=5,
    )
    return []
