"""How much a reading record may say. A long list could hold the answers, such as the identifiers of one class."""

import json
from collections.abc import Mapping
from typing import Any

from riskcert.errors import RiskcertError
from riskcert.io.sources.record import check_reading

_LONGEST_LABEL = 100
_LONGEST_SETTING = 40
_LONGEST_DIALECT = 2_000


def check_reading_size(reading: Mapping[str, Any] | None) -> None:
    """Refuse a record that is malformed, or whose lists or texts are long enough to carry information about the rows.

    Fitting and verifying call this. Loading and predicting do not, since they certify nothing.
    """
    if reading is None:
        return
    reading = check_reading(reading)
    dialect, columns = reading["dialect"], reading["columns"] or ()
    flags = dialect.get("flags", {})
    markers = [*(reading.get("missing") or ()), *(reading.get("missing_text") or ())]
    for what, items, most in (
        ("markers of a missing value (--missing)", reading.get("missing"), 20),
        ("markers of missing text", reading.get("missing_text"), 20),
        ("lines to leave out (--skip-lines)", flags.get("skip_lines"), 20),
        ("labels to rename (--label-map)", reading["label_map"], 50),
        ("labels to keep (--classes)", reading["classes"], 100),
        ("side columns", reading.get("side"), 50),
        ("spellings of labels", reading.get("spelling"), 1_000),
    ):
        if (count := len(items or ())) > most:
            raise RiskcertError(
                f"The reading of the data lists {count:,} {what}, and the limit is {most}: a longer list could "
                "give the answers away. Make those changes in the file itself, and fit again."
            )
    labels = [*reading["classes"], *(label for pair in reading["label_map"] for label in pair)]
    settings = [*flags.values(), *(entry.get(key) for entry in columns for key in ("dates", "unit"))]
    for what, texts, most in (
        ("a label", [*labels, *(reading.get("spelling") or ())], _LONGEST_LABEL),
        ("a marker of a missing value", markers, _LONGEST_SETTING),
        (
            "a date format, unit or other setting",
            [text for text in settings if isinstance(text, str)],
            _LONGEST_SETTING,
        ),
        ("a description of the file's dialect", [json.dumps(dialect, default=str)], _LONGEST_DIALECT),
    ):
        if (longest := max(map(len, texts), default=0)) > most:
            raise RiskcertError(
                f"The reading of the data has {what} of {longest:,} characters, and the limit is {most:,}. "
                "Shorten it, and fit again."
            )
