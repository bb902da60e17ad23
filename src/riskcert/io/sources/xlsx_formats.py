"""Which cells of an xlsx sheet are shown as percentages or as durations. The parser gives their values alone."""

import posixpath
import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

from riskcert.io.sources.xlsx_size import column_number, pieces

_BUILT_IN = {"9": "0%", "10": "0.00%", "46": "[h]:mm:ss"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_CELL = rb"""<(?:\w{1,9}:)?c(?=\s)(?=[^<>]*?\ss=["'](%s)["'])(?=[^<>]*+(?<!/)>)[^<>]*?\sr=["']([A-Z]+)([0-9]+)["']"""


def formatted_rows(archive: zipfile.ZipFile, sheet: str) -> dict[tuple[str, int], list[int]]:
    """For "percent" or "duration" and a column, the rows so formatted. Both count from 0 at cell A1."""
    members = {name.lower(): name for name in archive.namelist()}

    def parsed(name: str) -> ElementTree.Element:
        return ElementTree.fromstring(archive.read(members[name])) if name in members else ElementTree.Element("none")

    styles = _styles(parsed("xl/styles.xml"))
    if not styles:
        return {}
    links = {link.get("Id"): link.get("Target", "") for link in parsed("xl/_rels/workbook.xml.rels")}
    entry = next(entry for entry in parsed("xl/workbook.xml").iterfind(".//{*}sheet") if entry.get("name") == sheet)
    target = links[next(value for key, value in entry.items() if key.endswith("}id"))]
    cell = re.compile(_CELL % b"|".join(styles))
    rows = defaultdict(list)
    for piece in pieces(archive, members[posixpath.normpath(posixpath.join("/xl", target))[1:].lower()]):
        for style, letters, number in cell.findall(piece):
            rows[styles[style], column_number(letters) - 1].append(int(number) - 1)
    return rows


def _styles(root: ElementTree.Element) -> dict[bytes, str]:
    codes = _BUILT_IN | {e.get("numFmtId", ""): e.get("formatCode", "") for e in root.iterfind("{*}numFmts/{*}numFmt")}
    styles = {}
    for at, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
        code = _LITERAL.sub("", codes.get(style.get("numFmtId", ""), ""))
        if "%" in code or re.search(r"(?i)\[[hms]+\]", code):
            styles[b"%d" % at] = "percent" if "%" in code else "duration"
    return styles
