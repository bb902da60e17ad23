"""Read the logs that evaluation tools write: Inspect, lm-evaluation-harness and promptfoo."""

from riskcert.io.logs.log import Answer, EvaluationLog
from riskcert.io.logs.read import read_logs

__all__ = ["Answer", "EvaluationLog", "read_logs"]
