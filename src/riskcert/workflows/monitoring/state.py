"""All that a monitor remembers, and the small file that holds it. It holds no row."""

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError
from riskcert.io.atomic import check_writable, write_text
from riskcert.workflows.monitoring.identity import Ledger, packed, unpacked
from riskcert.workflows.monitoring.wager import DRAWN, GROWTH, LOSS, WEIGHT, Wager, bet_sums
from riskcert.workflows.monitoring.watches import Watch

_FORMAT, _FORMAT_1 = "riskcert monitor 2", "riskcert monitor 1"
_MOST_POINTS = 128
_SECONDS_TO_WAIT = 600


@dataclass
class Account:
    """The record of one claim."""

    wagers: list[Wager]
    alarm_at: int | None = None  # the batch that raised the alarm
    record: str = ""  # `points`, packed

    @property
    def points(self) -> np.ndarray:
        """For some batches: the number, the weight and the loss so far, and the logarithm of the evidence."""
        return unpacked(self.record, dtype="<f8").reshape(-1, 4)

    @property
    def log_evidence(self) -> float:
        return float(np.logaddexp.reduce([wager.log_evidence for wager in self.wagers])) - math.log(len(self.wagers))

    def add(self, batch: int, watch: Watch, readings: list[np.ndarray], fee: float) -> None:
        """Bet on a batch's `Watch.sums`. Where it is unclear which rows are new, there are sums for each reading.

        The first is the likeliest, and gives the figures. A bet wins the least that any reading gives it, so it is fair
        whichever is right.
        """
        bets = []
        for wager, parts in zip(self.wagers, watch.wagers, strict=True):
            pooled = [sums[parts] + (wager.waiting or 0) for sums in readings]
            bet, *others = map(watch.bet, pooled)
            bet[GROWTH] = np.min([one[GROWTH] for one in (bet, *others)], axis=0)
            wager.waiting = [] if pooled[0][:, DRAWN].all() or not pooled[0].any() else pooled[0].tolist()
            wager.add(bet, fee)
            bets.append(bet[[WEIGHT, LOSS]])
        # Earlier points are thinned out evenly, so that the file stays small.
        worst, points = max(bets, key=lambda bet: bet[1] / (bet[0] or 1)), self.points
        point = [batch, *(worst + points[-1:, 1:3].sum(axis=0)), self.log_evidence]
        stride = 1 << ((batch - 1) // _MOST_POINTS).bit_length()
        kept = points[(points[:, 0] % stride == 0) | (points[:, 0] == (self.alarm_at or 0))]
        self.record = packed(np.append(kept, point), "<f8")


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
        if document["format"] not in (_FORMAT, _FORMAT_1) or document["digest"] != digest_json(document["state"]):
            raise ValueError
        body = document["state"] if document["format"] == _FORMAT else _from_format_1(document["state"])
        accounts = [Account(**one | {"wagers": [Wager(**own) for own in one["wagers"]]}) for one in body["accounts"]]
        return State(**body | {"accounts": accounts, "ledger": Ledger(**body["ledger"])})
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RiskcertError(f"Cannot read {path}: {error.strerror or error}. Name another state file.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise RiskcertError(
            f"{path} is not a monitor's state, or is damaged. Restore it, or name a new file and give all the batches "
            "again."
        ) from None


def _from_format_1(body: dict[str, Any]) -> dict[str, Any]:
    """There, a claim had one wager on units of equal weight, and a waiting class had its errors and its rows."""
    for account in body["accounts"]:
        wager, counts, points = (account.pop(name) for name in ("wager", "waiting", "points"))
        account["record"] = packed(np.array(points), "<f8")
        limit, ends = wager.pop("limit"), np.array([[0.0] * 4] * 2 + points)[-2:]
        waiting = [bet_sums(limit, np.arange(2.0), np.array([rows - wrong, wrong])).tolist() for wrong, rows in counts]
        figures = {"weight": wager["units"], "loss": account.pop("total_loss"), "waiting": waiting}
        account["wagers"] = [wager | figures | {"recent": (ends[1] - ends[0])[[1, 1, 2]].tolist()}]
    for name in ("known_by", "lookalikes"):
        body["ledger"][name] = "".join(f" {key}:{number}" for key, number in body["ledger"][name].items())
    return body


def write_state(path: Path, state: State) -> None:
    accounts = [vars(one) | {"wagers": list(map(vars, one.wagers))} for one in state.accounts]
    body = vars(state) | {"accounts": accounts, "ledger": vars(state.ledger)}
    document = {"format": _FORMAT, "digest": digest_json(body), "state": body}
    write_text(path, json.dumps(document, separators=(",", ":")) + "\n", private=True)  # it has hashes of rows


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Two runs take turns, so that neither loses the other's batch."""
    check_writable(path)
    try:
        held = FileLock(f"{path.resolve()}.lock", timeout=_SECONDS_TO_WAIT).acquire()
    except Timeout:
        raise RiskcertError(f"Another monitor has held {path} for ten minutes. Run again once it ends.") from None
    except OSError as error:
        raise RiskcertError(f"Cannot lock {path}: {error.strerror or error}. Name another state file.") from None
    with held:
        yield
