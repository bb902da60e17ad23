"""promptfoo's JSON and JSON Lines output. Each pair of a prompt and a provider is a model."""

from typing import Any

from riskcert.io.logs.log import Answer, EvaluationLog, content_digest, cut_short, number

_ERROR = 2  # the `failureReason` of a call that gave no answer. 1 is an answer that failed an assertion
_RESUME = "Finish the run with `promptfoo eval --resume`, or run it again."


def read_promptfoo(rows: list[dict[str, Any]], document: dict[str, Any]) -> list[EvaluationLog]:
    """`document` is the whole JSON file. JSON Lines has only the rows."""
    summary = document.get("results", {})
    prompts, stats, tests = (
        summary.get("prompts", []),
        summary.get("stats", {}),
        document.get("config", {}).get("tests"),
    )
    by_model: dict[int, list[dict[str, Any]]] = {index: [] for index in range(len(prompts))}
    for row in rows:
        by_model.setdefault(row["promptIdx"], []).append(row)
    counted = sum(stats.get(outcome, 0) for outcome in ("successes", "failures", "errors"))
    if len(rows) < max(counted, 1):
        raise cut_short(f"it holds {len(rows):,} of the {counted:,} results that it counts", _RESUME)

    # Only a run that reached its end records how long it took. One that did, with fewer tests, was told to filter them.
    finished = "durationMs" in stats
    repeats = (document.get("runtimeOptions") or {}).get("repeat") or 1
    planned, asked = len(tests) * repeats if isinstance(tests, list) else 0, len({row["testIdx"] for row in rows})
    if not finished:
        planned = max(planned, max(row["testIdx"] for row in rows) + 1)
        if (fewest := min(map(len, by_model.values()))) < planned:
            raise cut_short(f"a prompt has results for {fewest:,} of {planned:,} tests", _RESUME)

    logs = []
    for index, own in sorted(item for item in by_model.items() if item[1]):
        provider = own[0]["provider"].get("label") or own[0]["provider"]["id"]
        totals = prompts[index].get("metrics", {}) if prompts else {}
        counts = totals.get("namedScoreWeights") or totals.get("namedScoresCount", {})
        reported = {
            name: total / counts[name] for name, total in totals.get("namedScores", {}).items() if counts.get(name)
        }
        if totals:
            reported |= {"pass": totals["testPassCount"] / len(own), "score": totals["score"] / len(own)}
        several_prompts = len({row["prompt"]["label"] for row in rows}) > 1
        logs.append(
            EvaluationLog(
                "promptfoo",
                f"{provider}: {own[0]['prompt']['label'][:40]}" if several_prompts else provider,
                [_answer(row) for row in own],
                reported,
                known_complete=finished,
                part_of=planned // repeats if asked < planned else None,
                lower_is_better=frozenset({"latency_ms", "cost"}),
                headline="pass",
            )
        )
    return logs


def _answer(row: dict[str, Any]) -> Answer:
    # Tests have no ids, and `testIdx` counts repeats too. A question is what its variables put into the prompt.
    test = row.get("testCase", {})
    variables = {name: value for name, value in (test.get("vars") or row["vars"]).items() if not name.startswith("__")}
    failed = row.get("failureReason") == _ERROR or (row.get("error") and not row.get("gradingResult"))
    values = {
        "pass": row["success"],
        "score": row["score"],
        "latency_ms": row.get("latencyMs"),
        "cost": row.get("cost"),
    }
    values |= {name: value for name, value in row.get("namedScores", {}).items() if name not in values}
    question = content_digest(variables)
    scores = {} if failed else {name: number(value) for name, value in values.items()}
    return Answer(question, question, scores, {**variables, **(test.get("metadata") or {})})
