"""Self-certified learning: a trained predictor with a risk bound that anyone can check by replay."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskcert import bounds as bounds
    from riskcert.errors import RiskcertError as RiskcertError
    from riskcert.errors import RiskcertWarning as RiskcertWarning
    from riskcert.errors import TargetNotMetError as TargetNotMetError
    from riskcert.estimators.compressing import CompressedPerceptron as CompressedPerceptron
    from riskcert.estimators.compressing import CompressedSVC as CompressedSVC
    from riskcert.estimators.compressing import CompressedTreeClassifier as CompressedTreeClassifier
    from riskcert.estimators.compressing import SetCoveringMachine as SetCoveringMachine
    from riskcert.estimators.custom_loss import CustomLoss as CustomLoss
    from riskcert.estimators.designs import pick_region as pick_region
    from riskcert.estimators.designs import pick_to_learn as pick_to_learn
    from riskcert.estimators.finished import FinishedClassifier as FinishedClassifier
    from riskcert.estimators.finished import FinishedRegressor as FinishedRegressor
    from riskcert.estimators.gibbs import GibbsClassifier as GibbsClassifier
    from riskcert.estimators.p2l import P2LClassifier as P2LClassifier
    from riskcert.estimators.p2l import P2LRegressor as P2LRegressor
    from riskcert.estimators.pbb import PBBClassifier as PBBClassifier
    from riskcert.estimators.side_data import OldModel as OldModel
    from riskcert.estimators.subset import SubsetClassifier as SubsetClassifier
    from riskcert.estimators.subset import SubsetRegressor as SubsetRegressor
    from riskcert.estimators.subset import certify_subset as certify_subset
    from riskcert.estimators.subset import search_subset as search_subset
    from riskcert.io.archive import load as load
    from riskcert.io.archive import save as save
    from riskcert.io.parquet_rows import ParquetRows as ParquetRows
    from riskcert.learners.kernel import BlendLearner as BlendLearner
    from riskcert.learners.kernel import ImageKernelLearner as ImageKernelLearner
    from riskcert.learners.kernel import KernelLearner as KernelLearner
    from riskcert.learners.neural.image import ImageLearner as ImageLearner
    from riskcert.learners.neural.learner import TorchLearner as TorchLearner
    from riskcert.learners.neural.text import TextLearner as TextLearner
    from riskcert.learners.neural.transformer import TransformerLearner as TransformerLearner
    from riskcert.learners.table_encoder import TableEncoder as TableEncoder
    from riskcert.methods.gibbs.posterior import Posterior as Posterior
    from riskcert.protocol.certificate import Certificate as Certificate
    from riskcert.protocol.plan import Plan as Plan
    from riskcert.report.monitor_plot import plot_monitor as plot_monitor
    from riskcert.report.monitoring import monitor_summary as monitor_summary
    from riskcert.report.page import write_report as write_report
    from riskcert.report.plots import plot_bound_parts as plot_bound_parts
    from riskcert.report.plots import plot_reliability as plot_reliability
    from riskcert.report.plots import plot_run as plot_run
    from riskcert.report.plots import plot_subgroups as plot_subgroups
    from riskcert.report.plots import plot_threshold as plot_threshold
    from riskcert.report.progress import progress_bar as progress_bar
    from riskcert.workflows.certify import certify as certify
    from riskcert.workflows.certify import certify_predictions as certify_predictions
    from riskcert.workflows.cluster import cluster_scoring as cluster_scoring
    from riskcert.workflows.compare import compare as compare
    from riskcert.workflows.monitor import monitor as monitor
    from riskcert.workflows.surrogate import fit_on_all_rows as fit_on_all_rows
    from riskcert.workflows.sweep import sweep as sweep
    from riskcert.workflows.values import certify_values as certify_values
    from riskcert.workflows.verify import verify as verify

# Names load on first use, so that the command starts quickly and extras stay optional. Recipes resolve riskcert's
# own classes against this table, so a name that has been released stays in it.
EXPORTS = {
    "BlendLearner": "learners.kernel",
    "Certificate": "protocol.certificate",
    "CompressedPerceptron": "estimators.compressing",
    "CompressedSVC": "estimators.compressing",
    "CompressedTreeClassifier": "estimators.compressing",
    "CustomLoss": "estimators.custom_loss",
    "FinishedClassifier": "estimators.finished",
    "FinishedRegressor": "estimators.finished",
    "GibbsClassifier": "estimators.gibbs",
    "ImageKernelLearner": "learners.kernel",
    "ImageLearner": "learners.neural.image",
    "KernelLearner": "learners.kernel",
    "OldModel": "estimators.side_data",
    "P2LClassifier": "estimators.p2l",
    "P2LRegressor": "estimators.p2l",
    "PBBClassifier": "estimators.pbb",
    "ParquetRows": "io.parquet_rows",
    "Plan": "protocol.plan",
    "Posterior": "methods.gibbs.posterior",
    "RiskcertError": "errors",
    "RiskcertWarning": "errors",
    "SetCoveringMachine": "estimators.compressing",
    "SubsetClassifier": "estimators.subset",
    "SubsetRegressor": "estimators.subset",
    "TableEncoder": "learners.table_encoder",
    "TargetNotMetError": "errors",
    "TextLearner": "learners.neural.text",
    "TorchLearner": "learners.neural.learner",
    "TransformerLearner": "learners.neural.transformer",
    "certify": "workflows.certify",
    "certify_predictions": "workflows.certify",
    "certify_subset": "estimators.subset",
    "certify_values": "workflows.values",
    "cluster_scoring": "workflows.cluster",
    "compare": "workflows.compare",
    "fit_on_all_rows": "workflows.surrogate",
    "load": "io.archive",
    "monitor": "workflows.monitor",
    "monitor_summary": "report.monitoring",
    "pick_region": "estimators.designs",
    "pick_to_learn": "estimators.designs",
    "plot_bound_parts": "report.plots",
    "plot_monitor": "report.monitor_plot",
    "plot_reliability": "report.plots",
    "plot_run": "report.plots",
    "plot_subgroups": "report.plots",
    "plot_threshold": "report.plots",
    "progress_bar": "report.progress",
    "save": "io.archive",
    "search_subset": "estimators.subset",
    "sweep": "workflows.sweep",
    "verify": "workflows.verify",
    "write_report": "report.page",
}
__all__ = ["bounds", *(name for name, module in EXPORTS.items() if "neural" not in module and "pbb" not in module)]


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
            extra = "text" if name in ("ImageLearner", "TextLearner", "TransformerLearner") else "torch"
            importlib.import_module("riskcert.errors").import_extra(error.name, extra)
        raise


def __dir__() -> list[str]:
    return sorted(["bounds", *EXPORTS])
