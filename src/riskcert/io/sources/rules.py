"""The rules that a file is read by. A record numbers its rules, so that a later release reads as that one did."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class ReadingRules:
    """New readings take the defaults. The number goes up when some file comes to be read otherwise."""

    number: int = 2

    arff_and_libsvm: bool = True  # if not, such a file is read as delimited text
    doubts_cp1252: bool = True  # text that is gibberish in cp1252 is refused, as being in another script
    same_order_of_files: bool = True  # a folder's entries sort alike however the system stores their accents
    finds_all_parts: bool = True  # Parquet parts are told by content too, and looked for in plain subfolders
    typed_out_of_core: bool = True  # Parquet rows on disk are typed as those in memory are, and not just cast
    cells_as_shown: bool = True  # a workbook's percentages and durations are read as the sheet shows them
    dashes_among_units: bool = True  # in a row of units, a dash stands for a column that has none
    all_summary_rows: bool = True  # averages and subtotals are left out, and not just one last row of totals
    accounting_numbers: bool = True  # such as $ (1,200), $ - and $1.2M
    durations: bool = True  # such as 130:15, which is no time of day
    keeps_codes: bool = True  # labels and identifiers that would merge as numbers stay text
    keeps_scales: bool = True  # a column keeps the unit and the precision that it had in training
    finds_image_depth: bool = True  # 16-bit images are scaled by the bits that they use
    turns_tiffs: bool = True  # an uncompressed TIFF on its side is set upright, and not scrambled


CURRENT = ReadingRules()
FIRST = ReadingRules(1, *(False for _ in fields(ReadingRules)[1:]))


def recorded_rules(reading: Mapping[str, Any]) -> ReadingRules:
    """The first records held no number."""
    return CURRENT if reading.get("rules") == CURRENT.number else FIRST
