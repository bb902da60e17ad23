"""Tell from a file's contents which tool wrote it."""

import io
import json
import os
import re
import zipfile
from pathlib import Path

from riskcert.errors import RiskcertError
from riskcert.io.logs.inspect_logs import read_inspect
from riskcert.io.logs.lm_eval import read_lm_eval
from riskcert.io.logs.log import EvaluationLog, cut_short
from riskcert.io.logs.promptfoo import read_promptfoo
from riskcert.io.sources import limits
from riskcert.io.sources.decoding import to_utf8
from riskcert.io.sources.files import damaged, read_bytes
from riskcert.io.sources.read import _naming

_OPENS_AN_OBJECT = re.compile(rb"[\xef\xbb\xbf\xff\xfe\0\s]*\{")  # after a byte order mark, in UTF-8 or UTF-16
_MAY_BE_A_LOG = re.compile(rb"PK\x03\x04|\x1f\x8b|[\xef\xbb\xbf\xff\xfe\0\s]*(\{|\Z)")  # zip, gzip or JSON
_LOG_KEYS = re.compile(r'"(task_id|evalId|testIdx|filtered_resps)"\s*:')


def read_logs(path: str | os.PathLike[str]) -> list[EvaluationLog]:
    """One log for each model in the file, or none if it is no evaluation log. Only promptfoo's hold several."""
    path = Path(path)
    if not path.is_file():
        return []
    with _naming(path), damaged("an evaluation log"):
        with path.open("rb") as file:
            if not _MAY_BE_A_LOG.match(file.read(4096)):  # a table may be too large to read whole
                return []
        logs = _read(path, read_bytes(path))
        if not all(log.scorers for log in logs):
            raise RiskcertError("No answer in it has a score that is a number. Score the run, and give its log again.")
        return logs


def _read(path: Path, data: bytes) -> list[EvaluationLog]:
    if data.startswith(b"PK\x03\x04") and (path.suffix == ".eval" or b"_journal/start.json" in data):
        limits.check_unpacked(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), len(data))
        return [read_inspect(path.resolve(), "eval")]
    if not _OPENS_AN_OBJECT.match(data):
        return []
    data = to_utf8(data, None)[0]
    text = data.decode().strip()
    try:
        first = json.JSONDecoder().raw_decode(text)[0]
        if {"doc_id", "filtered_resps"} <= first.keys() or {"testIdx", "promptIdx"} <= first.keys():
            lines = [json.loads(line) for line in text.split("\n") if line.strip()]
            return [read_lm_eval(path, lines)] if "doc_id" in first else read_promptfoo(lines, {})
    except json.JSONDecodeError:
        if _LOG_KEYS.search(text):
            raise cut_short("its JSON breaks off", "Copy the file again, or run the evaluation again.") from None
        return []
    if {"eval", "status"} <= first.keys():
        return [read_inspect(io.BytesIO(data), "json")]
    if "results" in first and "n-shot" in first:
        raise RiskcertError("It holds only the totals. Give the samples_*.jsonl file that --log_samples writes.")
    if isinstance(first.get("results"), dict) and "stats" in first["results"]:
        return read_promptfoo(first["results"]["results"], first)
    return []
