"""The flags that say how the rows were drawn, and the arguments of `observe` that they stand for.

dataset = read_dataset(path, with_sampling_columns(options, arguments))
dataset, sampling = observe_arguments(arguments, dataset)       # for `observe`, `fit` or `certify`

dataset = read_like(path, reading, with_recorded_columns(options, reading), labelled=True)
sampling = observe_again_arguments(dataset)                     # for `observe_again` or `verify`
"""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from riskcert.cli.flags import Purpose, flag, under
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np

    from riskcert.io.sources import Dataset, ReadOptions

_COLUMNS = {"weight": "weights", "strata": "strata", "time": "time"}  # flag: keyword
_SETTINGS = ("max_group_size", "max_weight", "prevalence", "since", "independent")
NEED_A_COLUMN = ("group", "stratum_share", *_COLUMNS, "max_group_size", "max_weight", "since")


def _share(text: str) -> tuple[str, float]:
    name, equals, share = text.rpartition("=")
    try:
        if equals:
            return name, float(share)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a stratum with its share, such as high=0.01")


SAMPLING_FLAGS = under(
    Purpose.SAMPLING,
    flag("--group COL", "rows with the same value here, such as a patient's number, count as one unit"),
    flag("--max-group-size N", "no group could have had more rows than this; the claims then pool all rows", type=int),
    flag("--weight COL", "a sampling weight: each row was kept with a probability proportional to 1 / its weight"),
    flag("--max-weight W", "the largest weight that any row could have had", type=float),
    flag("--strata COL", "a set number of rows was drawn for each value of this column"),
    flag("--stratum-share VALUE=SHARE...", "each stratum's share of the population, such as high=0.01", type=_share),
    flag("--prevalence P", "the positive class's share of the population, if the rows were drawn by class", type=float),
    flag("--time COL", "the column that says when each row was collected; only the latest rows are certified"),
    flag("--since VALUE", "with --time: certify the rows from this time on (default: the latest fifth)"),
    flag("--independent", "the rows are independent draws as they stand, so count copies of a row too"),
)


def _columns(arguments: argparse.Namespace) -> dict[str, str]:
    return {keyword: name for key, keyword in _COLUMNS.items() if (name := getattr(arguments, key, None))}


def with_sampling_columns(options: "ReadOptions", arguments: argparse.Namespace) -> "ReadOptions":
    """Also read the columns that the flags name. They are no features, unless a finished model asks for them."""
    names = tuple(_columns(arguments).values())
    return replace(
        options,
        side=tuple(dict.fromkeys([*options.side, *names])),
        not_features=names,
        keep_unused=not getattr(arguments, "independent", False),
    )


def observe_arguments(arguments: argparse.Namespace, dataset: "Dataset") -> tuple["Dataset", dict[str, Any]]:
    """The data set with these columns moved from its `side` to its record, and the keyword arguments."""
    from riskcert.cli.claims import spelt_as

    columns = _columns(arguments)
    record = columns | ({"date_format": arguments.date_format} if "time" in columns and arguments.date_format else {})
    dataset = replace(dataset, reading=dataset.reading | ({"sampling": record} if record else {}))
    keywords = observe_again_arguments(dataset)
    keywords |= {name: value for name in _SETTINGS if (value := getattr(arguments, name, None)) is not None}
    if shares := getattr(arguments, "stratum_share", None):
        found = list(set(keywords["strata"].tolist()) - {None}) if "strata" in keywords else []
        keywords["stratum_shares"] = {spelt_as(name, found): share for name, share in shares}
        if len(keywords["stratum_shares"]) < len(shares):
            raise RiskcertError("--stratum-share gives one stratum two shares. Keep one.")
    if "since" in keywords and "time" in keywords and keywords["time"].dtype.kind == "M":
        import numpy as np

        keywords["since"] = _times(np.array([keywords["since"]]), "--since", record.get("date_format"))[0]

    # A later file, such as a test set, need not have these columns.
    aside = set(columns.values()) - {*(getattr(arguments, "by", None) or ()), getattr(arguments, "against", None)}
    side, kinds = (
        {name: value for name, value in part.items() if name not in aside}
        for part in (dataset.side, dataset.reading.get("side") or {})
    )
    reading = {name: value for name, value in dataset.reading.items() if name != "side"}
    return replace(dataset, side=side, reading=reading | ({"side": kinds} if kinds else {})), keywords


def with_recorded_columns(options: "ReadOptions", reading: "Mapping[str, Any]") -> "ReadOptions":
    """Also read the columns that said how a certificate's rows were drawn."""
    return replace(options, side=(*options.side, *_recorded(reading).values()), keep_unused=True)


def observe_again_arguments(dataset: "Dataset") -> dict[str, Any]:
    """`groups` and `other_columns`, and those of `weights`, `strata` and `time` that the record names."""
    import numpy as np

    from riskcert.io.sources.names import find_column

    recorded = _recorded(dataset.reading)
    keywords: dict[str, Any] = {keyword: np.asarray(dataset.side[name]) for keyword, name in recorded.items()}
    if "time" in keywords:
        order = dataset.reading["sampling"].get("date_format")
        keywords["time"] = _times(keywords["time"], f"Column {recorded['time']!r}", order)
    # These have been accounted for, and an old model's predictions are results, which tell nothing of copies.
    others, columns = dataset.unused, dataset.reading.get("columns") or ()
    labels = [entry["name"] for entry in columns if entry.get("labels")]
    if others is not None:
        names = list(dict.fromkeys([*(entry["name"] for entry in columns), *others.columns]))
        known = [find_column(names, name, "The name") for name in recorded.values()]
        others = others.drop([*known, *labels], strict=False)
    return {"groups": dataset.groups, "other_columns": others, **keywords}


def _recorded(reading: "Mapping[str, Any]") -> dict[str, str]:
    record = reading.get("sampling") or {}
    if not isinstance(record, dict) or not all(isinstance(name, str) for name in record.values()):
        raise RiskcertError("The record of how the data were read has a bad 'sampling'. Get the original file.")
    return {keyword: record[keyword] for keyword in _COLUMNS.values() if keyword in record}


def _times(values: "np.ndarray", what: str, date_format: str | None) -> "np.ndarray":
    """Dates as people write them in files. Anything else is left for `observe` to accept or refuse."""
    import numpy as np
    import polars as pl

    from riskcert.io.sources.dates import read_dates

    if values.dtype.kind not in "OU":
        return values
    cells = pl.Series(values.tolist(), dtype=pl.String)
    distinct = cells.drop_nulls().unique()
    orders = {order: days for order, days in read_dates(distinct, date_format).items() if not days.null_count()}
    if len(orders) > 1 and date_format not in orders:
        raise RiskcertError(f"{what} could be read {' or '.join(orders)}. Say which with --date-format.")
    if not orders or "time" in orders:
        return values
    days = cells.replace_strict(distinct, orders[date_format if date_format in orders else next(iter(orders))])
    return np.asarray(np.round(days.to_numpy() * 86_400e6).astype("datetime64[us]"))
