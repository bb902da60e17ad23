"""Measure an xlsx file before it is parsed. The parser allocates the whole rectangle around a sheet's cells, and
a copy of a shared string for each cell that uses it, so a small file could take all memory."""

import re
import zipfile
from collections.abc import Iterator

from riskcert.io.sources import limits
from riskcert.io.sources.files import damaged

_FILLED_CELL = re.compile(rb"""<(?:\w{1,9}:)?c\s(?=[^<>]*+(?<!/)>)[^<>]*?\br=["']([A-Za-z]+)([0-9]+)["']""")
_SHARED_USE = re.compile(rb"""\st=["']s["'][^<>]{0,200}>\s{0,200}<(?:\w{1,9}:)?v>([0-9]{1,12})""")
_SHARED_END = re.compile(rb"</(?:\w{1,9}:)?si>|<(?:\w{1,9}:)?si/>")
_CELL_END = re.compile(rb".*</(?:\w{1,9}:)?(?:c|si)>", re.DOTALL)
_LONG_STRING = 500


def check_xlsx_size(archive: zipfile.ZipFile, packed: int) -> None:
    with damaged("a workbook"):
        long_strings = _long_strings(archive)
        for name in archive.namelist():
            rows = columns = filled = text_bytes = 0
            for piece in pieces(archive, name):
                if cells := _FILLED_CELL.findall(piece):
                    letters, numbers = map(set, zip(*cells, strict=True))
                    rows = max(rows, *(int(number[:12]) for number in numbers))
                    columns = max(columns, *map(column_number, letters))
                    filled += len(cells)
                if long_strings:
                    text_bytes += sum(long_strings.get(int(at), 0) for at in _SHARED_USE.findall(piece))
            limits.check_padding(rows, columns, filled)
            limits.check_unpacked(text_bytes, packed)


def _long_strings(archive: zipfile.ZipFile) -> dict[int, int]:
    """The size of each long shared string, by its index."""
    sizes: dict[int, int] = {}
    index = size = 0
    for name in archive.namelist():
        if name.lower().endswith("sharedstrings.xml"):
            for piece in pieces(archive, name):
                *whole, rest = _SHARED_END.split(piece)
                for item in whole:
                    if size + len(item) > _LONG_STRING:
                        sizes[index] = size + len(item)
                    index, size = index + 1, 0
                size += len(rest)
    return sizes


def pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A member in pieces that end where a cell or a string does."""
    rest = b""
    with archive.open(name) as stream:
        while chunk := stream.read(1 << 22):
            text = rest + chunk
            ended = _CELL_END.match(text, max(0, len(text) - 65_536))
            cut = ended.end() if ended else len(text)
            yield text[:cut]
            rest = text[cut:]
    yield rest


def column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:8].upper())))
