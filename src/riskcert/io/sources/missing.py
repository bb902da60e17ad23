"""The ways that people and programs write a missing value."""

from riskcert.data.text_columns import MISSING_TEXT

__all__ = ["MISSING_NUMBER", "MISSING_TEXT"]

# Among words these may be real categories. Among numbers they cannot be.
MISSING_NUMBER = MISSING_TEXT | {
    *("None", "none", "na", "n.a.", "NAN", "-nan", "Null", "missing", "-", "--", "–", "—", "."),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
}
