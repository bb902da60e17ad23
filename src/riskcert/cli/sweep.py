"""`riskcert sweep`: fit a grid of settings, and keep the one with the tightest certificate."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from riskcert.cli import flags
from riskcert.cli.flags import add_flags, flag
from riskcert.cli.gate import RESULT_FLAGS, certificate_json, check_requirement, passes_gate, requirements_of
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import FIRST_READING_FLAGS
from riskcert.cli.recipe import RECIPE_FLAGS, estimator_for, request_for
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.workflows.sweep import SweepRun


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flag("grid GRID", 'a TOML file with [grid], then lines such as learner = ["svm", "forest"]'),
        flags.TRAINING_DATA,
        flag("--out FILE", "also save the run with the tightest bound here"),
        flag("--results DIR", "the folder that keeps each finished run (default: GRID's name with -results)"),
        flag("--jobs N", "how many runs to make at once (default: one for each core)", type=int, default=-1),
        flags.SCHEDULER,
        flags.OUT_OF_CORE,
        *RESULT_FLAGS,
        *FIRST_READING_FLAGS,
        *RECIPE_FLAGS,
        first=("--target",),
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output, read_training_data
    from riskcert.io.archive import save
    from riskcert.protocol.plan import Plan
    from riskcert.report.terminal import summary
    from riskcert.workflows.grid import grid_estimators, grid_settings
    from riskcert.workflows.sweep import run_sweep

    if arguments.jobs == 0:
        raise RiskcertError("--jobs must be at least 1, or -1 for one run on each core.")
    check_output(arguments.out, arguments.data, arguments.grid)
    settings = grid_settings(arguments.grid)
    data = read_training_data(arguments, out_of_core=arguments.out_of_core)
    request = request_for(arguments, data.X, data.y, images=data.images)
    estimators = grid_estimators(settings, lambda learner: estimator_for(arguments, request, learner))
    requirements = requirements_of(arguments)
    if set(requirements) - {"bound"}:
        raise RiskcertError("A sweep certifies one loss, so --require takes a plain number here.")
    check_requirement(requirements, is_rate=getattr(estimators[0], "loss", "zero_one") in ("zero_one", "tolerance"))
    folder = Path(arguments.results or f"{Path(arguments.grid).stem}-results")
    options = {"plan": Plan(reading=data.reading)}
    result = run_sweep(
        settings, estimators, (data.X, data.y, data.sampling), folder, n_jobs=arguments.jobs,
        scheduler=arguments.scheduler, options=options, on_finish=lambda run: note(_line(run)),
    )  # fmt: skip
    if arguments.out:
        save(result.model, arguments.out)
    certificate = result.model.certificate_
    if arguments.json:
        runs = [
            {"setting": run.setting, "bound": run.certificate and run.certificate.bound, "error": run.error}
            for run in result.runs
        ]
        winner = {"setting": result.best.setting, "archive": str(result.best.path), "runs": runs}
        print_json(certificate_json(requirements, certificate) | winner)
    else:
        say("\n".join([*map(_line, result.runs), ""]))
        say(summary(result.model, [("Winner", f"{_setting(result.best)}, saved as {result.best.path}")]))
    return 0 if passes_gate(requirements, certificate) else 1


def _setting(run: "SweepRun") -> str:
    return ", ".join(f"{name}={value}" for name, value in run.setting.items())


def _line(run: "SweepRun") -> str:
    from riskcert.report.phrases import amount

    if run.certificate is None:
        return f"{'failed':>8}  {_setting(run)}: {run.error}"
    return f"{amount(run.certificate.bound, run.certificate.claims[0].is_rate, up=True):>8}  {_setting(run)}"
