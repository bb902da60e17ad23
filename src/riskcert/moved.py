"""Keeps the released import paths of modules that now live elsewhere."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "learners.refit": "methods.compression.refit",
    "protocol.columns": "data.columns",
    "protocol.compression": "methods.compression.method",
    "protocol.digest": "data.digest",
    "protocol.gibbs": "methods.gibbs.method",
    "protocol.gibbs_scores": "methods.gibbs.scores",
    "protocol.gibbs_voters": "methods.gibbs.voters",
    "protocol.gibbs_weights": "methods.gibbs.weights",
    "protocol.layout": "data.layout",
    "protocol.messages": "methods.compression.messages",
    "protocol.pac_bayes": "methods.pac_bayes",
    "protocol.pick_loop": "methods.pick_to_learn.loop",
    "protocol.pick_run": "methods.pick_to_learn.run",
    "protocol.pick_to_learn": "methods.pick_to_learn.method",
    "protocol.posterior": "methods.gibbs.posterior",
    "protocol.ranking": "methods.pick_to_learn.ranking",
    "protocol.row_compression": "methods.compression.row_messages",
    "protocol.scan": "protocol.scoring",
    "protocol.rows": "data.rows",
    "protocol.scope": "report.scope",
    "protocol.statement": "report.wording",
    "protocol.task": "data.task",
}


class MovedModules:
    """An import hook that answers an old path with the very module at the new one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        return ModuleSpec(name, self) if package == "riskcert" and inner in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"riskcert.{MOVED[module.__name__.partition('.')[2]]}")
