"""All that a monitor remembers, and the small file that holds it. It holds no row."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError
from riskcert.io.atomic import check_writable, write_text
from riskcert.workflows.monitoring.identity import Ledger
from riskcert.workflows.monitoring.wager import Wager
from riskcert.workflows.monitoring.watches import as_rows_of_equal_classes

_FORMAT = "riskcert monitor 1"
_MOST_POINTS = 128
_SECONDS_TO_WAIT = 600


@dataclass
class Account:
    """The record of one claim."""

    wager: Wager
    total_loss: float = 0.0
    alarm_at: int | None = None  # the batch that raised the alarm
    waiting: list[list[float]] = field(default_factory=list)  # errors and rows of each class, until all have a row
    points: list[list[float]] = field(default_factory=list)  # batch, units and loss so far, and log evidence

    def add(self, parts: list[np.ndarray], fee: float) -> None:
        """`parts` are a batch's losses, as `Watch.losses` gives them."""
        losses, counts = np.unique(parts[0], return_counts=True) if len(parts) == 1 else self._balanced(parts)
        self.wager.add(losses.astype(np.float64), counts, fee)
        self.total_loss += float((losses * counts).sum())

    def _balanced(self, parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        tallies = (np.array([[part.sum(), len(part)] for part in parts]) + (self.waiting or 0)).tolist()
        self.waiting = [] if all(rows for _, rows in tallies) else tallies
        return (np.empty(0), np.empty(0)) if self.waiting else as_rows_of_equal_classes(tallies)

    def mark(self, batch: int) -> None:
        """Add a point for the plot. Earlier ones are thinned out evenly, so that the file stays small."""
        stride = 1 << ((batch - 1) // _MOST_POINTS).bit_length()
        kept = [point for point in self.points if point[0] % stride == 0 or point[0] == self.alarm_at]
        figures = (self.wager.units, self.total_loss, self.wager.log_evidence)
        self.points = [*kept, [batch, *(float(f"{figure:.9g}") for figure in figures)]]


@dataclass
class State:
    certificate: str  # a digest
    alpha: float
    accounts: list[Account]
    ledger: Ledger = field(default_factory=Ledger)
    rows: int = 0


def read_state(path: Path) -> State | None:
    try:
        document = json.loads(path.read_bytes())
        body = document["state"]
        if document["format"] != _FORMAT or document["digest"] != digest_json(body):
            raise ValueError
        accounts = [Account(**{**account, "wager": Wager(**account["wager"])}) for account in body["accounts"]]
        return State(**{**body, "accounts": accounts, "ledger": Ledger(**body["ledger"])})
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RiskcertError(f"Cannot read {path}: {error.strerror or error}. Name another state file.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise RiskcertError(
            f"{path} is not a monitor's state, or is damaged. Restore it, or name a new file and give all the batches "
            "again."
        ) from None


def write_state(path: Path, state: State) -> None:
    body = asdict(state)
    document = {"format": _FORMAT, "digest": digest_json(body), "state": body}
    write_text(path, json.dumps(document, separators=(",", ":")) + "\n", private=True)  # it has hashes of rows


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Two runs take turns, so that neither loses the other's batch."""
    check_writable(path)
    lock = FileLock(f"{path.resolve()}.lock", timeout=_SECONDS_TO_WAIT)
    try:
        lock.acquire()
    except Timeout:
        raise RiskcertError(f"Another monitor has held {path} for ten minutes. Run again once it ends.") from None
    except OSError as error:
        raise RiskcertError(f"Cannot lock {path}: {error.strerror or error}. Name another state file.") from None
    try:
        yield
    finally:
        lock.release()
