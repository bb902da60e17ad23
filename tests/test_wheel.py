"""The built wheel does the main job outside the checkout, in an environment that has no extras."""

import importlib.metadata
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
from models import blobs
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def link_dependencies(name, site, seen):
    """Link the installed requirements of `name`, and no others, so that the test downloads nothing."""
    for requirement in map(Requirement, importlib.metadata.requires(name) or ()):
        if requirement.name in seen or (requirement.marker and not requirement.marker.evaluate({"extra": ""})):
            continue
        seen.add(requirement.name)
        distribution = importlib.metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
        link_dependencies(requirement.name, site, seen)


def test_the_wheel(tmp_path):
    def run(*command):
        return subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)

    assert run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", ROOT).returncode == 0
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    pip = (sys.executable, "-m", "pip", "--python", home / "bin/python")
    assert run(*pip, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl")).returncode == 0
    link_dependencies("riskcert", site, set())
    assert (site / "riskcert/py.typed").exists()
    assert not (site / "torch").exists()

    np.savetxt(tmp_path / "rows.csv", np.c_[blobs(80)], delimiter=",", fmt="%g", header="a,b,c,label", comments="")
    for arguments in (
        "fit rows.csv --target label --out m.riskcert",
        "verify m.riskcert --data rows.csv",
        "predict m.riskcert rows.csv",
        "report m.riskcert --out m.html",
    ):
        finished = run(home / "bin/riskcert", *arguments.split())
        assert finished.returncode == 0, finished.stderr
    finished = run(home / "bin/riskcert", "fit", "rows.csv", "--target", "label", "--learner", "mlp")
    assert (finished.returncode, 'pip install ".[torch]"' in finished.stderr) == (2, True)
    assert 'pip install ".[torch]"' in run(home / "bin/python", "-c", "from riskcert import TorchLearner").stderr
