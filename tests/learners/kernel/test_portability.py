"""Certificates made here verify under other BLAS kernels and other instruction sets."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_info

from riskcert import BlendLearner, ImageKernelLearner, KernelLearner, P2LClassifier, P2LRegressor, save

VERIFY = """
import json, pathlib, sys
import numpy as np, threadpoolctl
from riskcert import verify

paths = pathlib.Path(sys.argv[1]).glob("*.riskcert")
results = {path.stem: verify(path, *np.load(path.with_suffix(".npz")).values()) for path in paths}
kernels = {pool["architecture"] for pool in threadpoolctl.threadpool_info() if pool["internal_api"] == "openblas"}
print(json.dumps([sorted(kernels), {name: result.ok or str(result) for name, result in results.items()}]))
"""
EXTENSIONS = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
pytestmark = pytest.mark.skipif(
    not {"AVX2", "X86_V3"} & set(EXTENSIONS)
    or not any(pool["internal_api"] == "openblas" for pool in threadpool_info()),
    reason="needs OpenBLAS and a processor that can run its Haswell kernels",
)


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder, digits = tmp_path_factory.mktemp("archives"), load_digits()
    X = np.random.default_rng(0).normal(size=(130, 4))
    real, images = np.sin(X[:, 0]) + X[:, 1] * X[:, 2], digits.images[:130]
    picks = {"select": "final", "max_picks": 12, "prior_fraction": 0.5}
    alone, span = picks | {"prior_fraction": 0}, {"target_range": (-9, 9)}
    for name, (model, rows, y) in {
        "blend": (P2LClassifier(BlendLearner(max_centres=40), **picks), X, real > 0),
        "hold-out": (P2LRegressor(BlendLearner(), max_steps=0, prior_fraction=0.5), X, real),
        "picks": (P2LRegressor(KernelLearner(), **alone, **span), X, real),
        "images": (P2LClassifier(ImageKernelLearner(), **picks), images, digits.target[:130]),
        "image-picks": (P2LRegressor(ImageKernelLearner(), **alone, **span), images, digits.target[:130] * 1.0),
    }.items():
        save(model.fit(rows, y), folder / f"{name}.riskcert")
        np.savez(folder / f"{name}.npz", rows, y)
    return folder


@pytest.mark.parametrize(("kernel", "disabled"), [("Haswell", []), ("Sandybridge", []), ("Nehalem", EXTENSIONS)])
def test_certificates_verify(archives, kernel, disabled):
    if kernel in {pool.get("architecture") for pool in threadpool_info()} and not disabled:
        pytest.skip("this machine's own kernel")
    environment = {**os.environ, "OPENBLAS_CORETYPE": kernel, "NPY_DISABLE_CPU_FEATURES": " ".join(disabled)}
    run = subprocess.run([sys.executable, "-c", VERIFY, archives], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == [[kernel], {path.stem: True for path in archives.glob("*.npz")}]
