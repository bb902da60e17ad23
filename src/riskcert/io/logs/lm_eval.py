"""The samples files of lm-evaluation-harness, which have a line for each question under each filter."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from riskcert.io.logs.log import Answer, EvaluationLog, content_digest, cut_short, number
from riskcert.io.sources.files import read_bytes

_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz)?")
_AGAIN = "Copy the file again, with its results file beside it, or run the task again."


def read_lm_eval(path: Path, lines: list[dict[str, Any]]) -> EvaluationLog:
    task, results = _results_beside(path)
    totals = results.get("results", {}).get(task, {})
    filters = list(dict.fromkeys(key.partition(",")[2] for key in totals if "," in key))
    metrics = results.get("configs", {}).get(task, {}).get("metric_list", ())
    # Perplexity, BLEU and F1 are no means of a number for each question.
    not_means = {
        str(entry["metric"]) for entry in metrics if entry.get("aggregation", "mean") not in ("mean", "nanmean")
    }

    answers: dict[tuple[int, int], Answer] = {}
    seen: Counter[tuple[int, str | None]] = Counter()
    asked: dict[str, set[int]] = {name: set() for name in filters}
    for line in lines:
        question, filter_name = line["doc_id"], line.get("filter")
        repeat = seen[question, filter_name]
        seen[question, filter_name] += 1
        if filter_name is None:  # older versions write the filters one after another, without their names
            filter_name, repeat = filters[repeat] if filters else f"filter-{repeat + 1}", 0
        asked.setdefault(filter_name, set()).add(question)
        names = line.get("metrics") or [key for key in line if key not in ("doc_id", "target")]
        names = [name for name in names if name not in not_means and number(line.get(name)) is not None]
        values = {_scorer(name, filter_name): number(line[name]) for name in names}
        earlier = answers[question, repeat].values if (question, repeat) in answers else {}
        answers[question, repeat] = Answer(
            str(question), content_digest(line["doc"]), {**earlier, **values}, line["doc"]
        )

    questions, sizes = set().union(*asked.values()), results.get("n-samples", {}).get(task, {})
    planned = max(len(questions), min(sizes.values())) if sizes else max(questions) + 1
    for filter_name, found in asked.items():
        if len(found) < planned:
            raise cut_short(f"under the filter {filter_name!r} it has {len(found):,} of {planned:,} questions", _AGAIN)
    directions = results.get("higher_is_better", {}).get(task, {})
    return EvaluationLog(
        "lm-evaluation-harness",
        results.get("model_name") or path.stem,
        list(answers.values()),
        {
            _scorer(*key.split(",", 1)): value
            for key, value in totals.items()
            if "," in key and number(value) is not None
        },
        known_complete=bool(sizes),
        part_of=sizes["original"] if sizes and len(questions) < sizes["original"] else None,
        lower_is_better=frozenset(_scorer(m, f) for m, higher in directions.items() if higher is False for f in asked),
    )


def _scorer(metric: str, filter_name: str) -> str:
    return metric if filter_name == "none" else f"{metric},{filter_name}"


def _results_beside(path: Path) -> tuple[str, dict[str, Any]]:
    """The task's name and the results file of the same run, which has the same time in its name."""
    if (name := _FILE_NAME.fullmatch(path.name)) and (
        results := path.with_name(f"results_{name['time']}.json")
    ).is_file():
        return name["task"], json.loads(read_bytes(results))
    return "", {}
