"""A file of the work that a run has finished, from which it resumes. One run at a time may hold it."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from riskcert.errors import RiskcertError
from riskcert.methods.method import Step


class JournalFile:
    """One JSON object a line. The first names the run, by a digest of its recipe, data and environment."""

    def __init__(self, path: str | os.PathLike[str], run: str) -> None:
        self.path, self.run = Path(path), run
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
        header = json.dumps({"riskcert_journal": self.run}) + "\n"
        try:
            text = self.path.read_text(errors="replace") if self.path.exists() else ""
            if not text:
                self.path.write_text(header)
            elif not text.startswith(header):
                raise RiskcertError(
                    f"{self.path} is not the journal of this run: the recipe, data or machine differ. "
                    "Repeat the run exactly, or name another file."
                )
            elif not text.endswith("\n"):  # the run was killed while writing a line
                os.truncate(self.path, text.rindex("\n") + 1)
        except OSError as error:
            raise self._unwritable(error) from error

    def records(self) -> list[Any]:
        try:
            return [json.loads(line) for line in self.path.read_text().splitlines()[1:]]
        except ValueError:
            raise self.damaged() from None

    def record(self, value: Any) -> None:
        try:
            with self.path.open("a") as file:
                file.write(json.dumps(value) + "\n")
        except OSError as error:
            raise self._unwritable(error) from error

    def entries(self) -> list[tuple[Step, np.ndarray]]:
        try:
            entries = [(Step(**line["step"]), np.array(line["batch"], dtype=np.int64)) for line in self.records()]
        except (ValueError, TypeError, KeyError):
            raise self.damaged() from None
        if [step.step for step, _ in entries] != list(range(len(entries))):
            raise self.damaged()
        return entries

    def append(self, step: Step, batch: np.ndarray) -> None:
        self.record({"step": asdict(step), "batch": batch.tolist()})

    def damaged(self) -> RiskcertError:
        return RiskcertError(f"The journal {self.path} is damaged. Delete it to start the run afresh.")

    def _unwritable(self, error: OSError) -> RiskcertError:
        return RiskcertError(f"Cannot keep the journal {self.path}: {error.strerror}. Name a file that can be written.")
