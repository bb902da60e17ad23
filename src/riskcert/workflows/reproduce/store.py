"""Finished runs, one JSON file each, written whole or not at all."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError
from riskcert.io.atomic import check_writable, write_text
from riskcert.workflows.reproduce.plan import GridRun

Result = dict[str, Any]
# In every file's name. Raise it when a run of the same settings computes something else, so that none is mixed in.
_RECIPES = 3


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder) / "runs"

    def create(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RiskcertError(f"Cannot create {self.folder}: {error.strerror}. Name another folder.") from error
        check_writable(self.folder / "run.json")

    def get(self, run: GridRun) -> Result | None:
        """None for a run that has not finished, or whose file is damaged."""
        try:
            record = json.loads(self._path(run).read_bytes())
            return dict(record["result"]) if record["run"] == asdict(run) else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def put(self, run: GridRun, result: Result) -> None:
        write_text(self._path(run), json.dumps({"run": asdict(run), "result": result}) + "\n")

    def _path(self, run: GridRun) -> Path:
        kind = "baseline" if run.baseline else "certified"
        digest = digest_json([_RECIPES, asdict(run)])[:12]
        return self.folder / f"{run.dataset}-{run.model}-{kind}-{run.seed}-{digest}.json"
