"""A file of the steps that a pick run has finished, from which an interrupted run resumes."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.protocol.method import Step


class JournalFile:
    """One JSON object a line. The first names the run, by a digest of its recipe, data and environment."""

    def __init__(self, path: str | os.PathLike[str], run: str) -> None:
        self.path = Path(path)
        header = json.dumps({"riskcert_journal": run}) + "\n"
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

    def entries(self) -> list[tuple[Step, np.ndarray]]:
        try:
            lines = [json.loads(line) for line in self.path.read_text().splitlines()[1:]]
            entries = [(Step(**line["step"]), np.array(line["batch"], dtype=np.int64)) for line in lines]
        except (ValueError, TypeError, KeyError):
            entries = None
        if entries is None or [step.step for step, _ in entries] != list(range(len(entries))):
            raise RiskcertError(f"The journal {self.path} is damaged. Delete it to start the run afresh.")
        return entries

    def append(self, step: Step, batch: np.ndarray) -> None:
        try:
            with self.path.open("a") as file:
                file.write(json.dumps({"step": asdict(step), "batch": batch.tolist()}) + "\n")
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> RiskcertError:
        return RiskcertError(f"Cannot keep the journal {self.path}: {error.strerror}. Name a file that can be written.")
