"""The report as a section of a model card. Text from users' files stays text, and never becomes markup."""

import html
import re

import jinja2

from riskcert.protocol.certificate import Certificate
from riskcert.report.contents import contents
from riskcert.report.verify_command import FileNames

# An underscore within a word is no emphasis. The last three would start a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@", re.IGNORECASE)
_LIST_MARK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")


def render_markdown(certificate: Certificate, names: FileNames) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskcert.report"), undefined=jinja2.StrictUndefined, trim_blocks=True,
        lstrip_blocks=True, keep_trailing_newline=True,
    )  # fmt: skip
    environment.filters["text"] = as_text
    said = contents(certificate, names)
    longest = max(map(len, re.findall("`+", said["command"].text)), default=0)
    return environment.get_template("card.md").render(**said, fence="`" * max(3, longest + 1))


def as_text(text: str) -> str:
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return _LIST_MARK.sub(r"\1\\", html.escape(_MARKUP.sub(r"\\\g<0>", line), quote=False))
