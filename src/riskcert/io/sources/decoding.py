"""From bytes in any common encoding to UTF-8 with plain line ends."""

import codecs
import re

from riskcert.errors import RiskcertError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE = 1 << 20
_REMEDY = "Name its encoding, such as --encoding cp1251, gbk or shift_jis, or save it as UTF-8."


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str, list[str]]:
    """The text, the encoding that it had, and notes."""
    notes = []
    if encoding is None:
        encoding = _guess(data)
        if encoding == "cp1252":
            notes.append("The file is not UTF-8, so it was read as cp1252. If letters look wrong, give --encoding.")
    if encoding != "utf-8" or not data.isascii():
        try:
            data = data.decode(encoding).replace("\ufeff", "").encode()
        except LookupError:
            raise RiskcertError(f"There is no text encoding called {encoding!r}. {_REMEDY}") from None
        except ValueError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise RiskcertError(f"Line {line} is not valid {encoding}. {_REMEDY}") from None
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    head = data[:4096]
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", head)) > max(4, len(head) // 20):
        raise RiskcertError("It is not text, nor a format that riskcert reads. Save it as CSV, Parquet, xlsx or npz.")
    return data.removesuffix(b"\x1a"), encoding, notes  # DOS programs end a file with Ctrl-Z


def _guess(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 5 and min(even, odd) < len(head) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    if data.isascii():
        return "utf-8"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        around = data[max(0, error.start - _SAMPLE) : error.start + _SAMPLE]
        line = data.count(b"\n", 0, error.start) + 1
    else:
        return "utf-8"
    # Western text has lone accented letters. Long runs of high bytes are another script, or UTF-8 that is damaged.
    runs = re.findall(rb"[\x80-\xff]+", around)
    in_long_runs = sum(len(run) for run in runs if len(run) > 2)
    if 2 * in_long_runs > sum(map(len, runs)) or len(re.findall(rb"\xc3[\x80-\xbf]", around)) > len(runs) / 4:
        raise RiskcertError(f"Line {line} is neither UTF-8 nor Western European text. {_REMEDY}")
    return "cp1252"
