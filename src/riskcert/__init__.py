"""Self-certified learning: a trained predictor with a risk bound that anyone can check by replay."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from riskcert.moved import MovedModules

if TYPE_CHECKING:
    from riskcert import bounds as bounds
    from riskcert.errors import RiskcertError as RiskcertError
    from riskcert.errors import RiskcertWarning as RiskcertWarning
    from riskcert.estimators.p2l import P2LClassifier as P2LClassifier
    from riskcert.estimators.p2l import P2LRegressor as P2LRegressor
    from riskcert.estimators.subset import certify_subset as certify_subset
    from riskcert.io.archive import load as load
    from riskcert.io.archive import save as save
    from riskcert.protocol.certificate import Certificate as Certificate
    from riskcert.protocol.losses import CustomLoss as CustomLoss
    from riskcert.workflows.verify import verify as verify

# Names load on first use, so that the command starts quickly and extras stay optional. Recipes resolve riskcert's
# own classes against this table, so a name that has been released stays in it.
EXPORTS = {
    "BlendLearner": "learners.kernel",
    "Certificate": "protocol.certificate",
    "CompressedPerceptron": "estimators.perceptron",
    "CompressedSVC": "estimators.svm",
    "CompressedTreeClassifier": "estimators.tree",
    "CustomLoss": "protocol.losses",
    "GibbsClassifier": "estimators.gibbs",
    "ImageKernelLearner": "learners.kernel",
    "KernelLearner": "learners.kernel",
    "P2LClassifier": "estimators.p2l",
    "P2LRegressor": "estimators.p2l",
    "PBBClassifier": "estimators.pbb",
    "ParquetRows": "io.parquet_rows",
    "Plan": "protocol.plan",
    "Posterior": "methods.gibbs.posterior",
    "RiskcertError": "errors",
    "RiskcertWarning": "errors",
    "SetCoveringMachine": "estimators.scm",
    "SubsetClassifier": "estimators.subset",
    "SubsetRegressor": "estimators.subset",
    "TableEncoder": "learners.table_encoder",
    "TextLearner": "learners.neural.text",
    "TorchLearner": "learners.neural.learner",
    "TransformerLearner": "learners.neural.transformer",
    "certify_subset": "estimators.subset",
    "cluster_scoring": "workflows.cluster",
    "compare": "workflows.compare",
    "load": "io.archive",
    "plot_bound_parts": "report.plots",
    "plot_run": "report.plots",
    "progress_bar": "report.progress",
    "save": "io.archive",
    "search_subset": "estimators.search",
    "sweep": "workflows.sweep",
    "verify": "workflows.verify",
    "write_report": "report.page",
}
__all__ = ["bounds", *(name for name, module in EXPORTS.items() if "neural" not in module and "pbb" not in module)]
sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name == "bounds":
        return importlib.import_module("riskcert.bounds")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("riskcert")
    if name not in EXPORTS:
        raise AttributeError(f"module 'riskcert' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"riskcert.{EXPORTS[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name in ("torch", "transformers"):
            extra = "text" if name in ("TextLearner", "TransformerLearner") else "torch"
            importlib.import_module("riskcert.errors").import_extra(error.name, extra)
        raise


def __dir__() -> list[str]:
    return sorted(["bounds", *EXPORTS])
