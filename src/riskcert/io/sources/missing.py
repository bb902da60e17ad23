"""The ways that people and programs write a missing value."""

MISSING_TEXT = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "\\N", "NaT"})

# Among words these may be real categories. Among numbers they cannot be.
MISSING_NUMBER = MISSING_TEXT | {
    *("None", "none", "na", "n.a.", "NAN", "-nan", "Null", "missing", "-", "--", "–", "—", "."),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
}
