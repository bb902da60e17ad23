"""Inspect's .eval and .json logs, opened by Inspect's own library."""

from pathlib import Path
from typing import IO, Any

from riskcert.errors import import_extra
from riskcert.io.logs.log import Answer, EvaluationLog, content_digest, cut_short, number

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}  # correct, partly correct, incorrect, no answer
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_RETRY = "Finish the run with `inspect eval-retry`, or run it again."


def read_inspect(source: Path | IO[bytes], format_name: str) -> EvaluationLog:
    read = import_extra("inspect_ai.log", "inspect").read_eval_log
    log = read(source, format=format_name, exclude_fields={"messages", "events", "store", "attachments"})
    samples, dataset, config = log.samples or [], log.eval.dataset, log.eval.config
    if log.status != "success":
        raise cut_short(f"its status is {log.status!r}", _RETRY)
    planned = max(log.results.total_samples if log.results else 0, len(dataset.sample_ids or ()) * (config.epochs or 1))
    if (logged := len({(sample.id, sample.epoch) for sample in samples})) < planned:
        raise cut_short(f"it holds {logged:,} of the {planned:,} samples that were planned", _RETRY)

    def name(scorer: str, key: str | None, reducer: str | None) -> str:
        """The best of several answers is another quantity than one answer's score, so it says so."""
        named = len(config.epochs_reducer or ()) > 1 or reducer not in (None, "mean")
        return "/".join(part for part in (scorer, key, (reducer or "mean") if named else None) if part)

    def numbers(scorer: str, value: Any, reducer: str | None) -> dict[str, float | None]:
        parts: dict[Any, Any] = value if isinstance(value, dict) else {None: value}
        return {name(scorer, key, reducer): _grade(part) for key, part in parts.items()}

    def scores(sample: Any, reducer: str | None) -> dict[str, float | None]:
        given = {} if sample.error or sample.invalidation else sample.scores or {}
        return {k: v for scorer, score in given.items() for k, v in numbers(scorer, score.value, reducer).items()}

    averaged = "mean" in (config.epochs_reducer or ["mean"]) or not log.reductions
    values = [scores(sample, None) if averaged else {} for sample in samples]
    epochs: dict[Any, list[int]] = {}
    for row, sample in enumerate(samples):
        epochs.setdefault(sample.id, []).append(row)
    # A reducer such as `max` or `pass_at_5` gives a question one score. It stands only if no epoch failed.
    for reduction in log.reductions or ():
        for reduced in reduction.samples if reduction.reducer not in (None, "mean") else ():
            rows = epochs[reduced.sample_id]
            for scorer, value in numbers(reduction.scorer, reduced.value, reduction.reducer).items():
                whole = all(scores(samples[row], reduction.reducer).get(scorer) is not None for row in rows)
                for row in rows:
                    values[row][scorer] = value if whole else None
    reported = {
        name(score.scorer, None if score.name == score.scorer else score.name, score.reducer): metric.value
        for score in (log.results.scores if log.results else ())
        for metric in score.metrics.values()
        if metric.name in ("accuracy", "mean")
    }
    at_random = config.sample_id is None and bool(dataset.shuffled or config.sample_shuffle)
    return EvaluationLog(
        "Inspect",
        log.eval.model,
        [Answer(str(s.id), _content(s), found, s.metadata or {}) for s, found in zip(samples, values, strict=True)],
        reported,
        part_of=dataset.samples if len(epochs) < (dataset.samples or 0) and not at_random else None,
    )


def _grade(value: Any) -> float | None:
    """As Inspect reads a score, except that what it cannot read is no score, where Inspect would take 0."""
    if not isinstance(value, str):
        return number(value)
    try:
        return number(float(value))
    except ValueError:
        return _GRADES.get(value, _WORDS.get(value.lower()))


def _content(sample: Any) -> str:
    asked = sample.input
    if not isinstance(asked, str):
        asked = [message.model_dump(mode="json", include={"role", "content"}) for message in asked]
    # Shuffling the choices changes the target's letter, and not the question.
    return content_digest(asked, sorted(sample.choices) if sample.choices else sample.target, sample.files)
