"""A certificate's assumptions and notes, as codes with values. `report/remarks.py` puts them into words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

# A note with one of these codes means that the certificate does not hold.
VOIDING = ("fitted_after_preprocessing", "chosen_by_search")


@dataclass(frozen=True)
class Remark:
    code: str
    values: Mapping[str, str] = field(default_factory=dict)


def remark(code: str, **values: object) -> Remark:
    return Remark(code, {name: str(value) for name, value in values.items()})


def as_remarks(items: Iterable[Remark | str]) -> tuple[Remark, ...]:
    """Each of these once. A user's own sentence is kept as it is, under the code "text"."""
    given = [remark("text", text=item) if isinstance(item, str) else item for item in items]
    return tuple(one for at, one in enumerate(given) if one not in given[:at])
