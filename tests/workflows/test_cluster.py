"""A real `distributed` cluster on loopback must give the certificate of a local run."""

import json
import os
import signal
import sys

import numpy as np
import polars as pl
import pytest
from models import blobs
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from riskcert import P2LClassifier, P2LRegressor, ParquetRows, cluster_scoring, sweep
from riskcert.cli.main import main
from riskcert.io.archive import read_archive
from riskcert.io.sources import pieces

distributed = pytest.importorskip("distributed")


def dies_once(marker):
    """A transformer that kills the first worker to use it."""
    driver = os.getpid()

    def passthrough(X):
        if os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return X

    return FunctionTransformer(passthrough)


@pytest.fixture
def parts(tmp_path):
    X, y = blobs(150_000)
    frame = pl.DataFrame(X, schema=["a", "b", "c"]).with_columns(label=y)
    (tmp_path / "parts").mkdir()
    for index, (start, stop) in enumerate([(0, 1000), (1000, 80_000), (80_000, 150_000)]):
        frame[start:stop].write_parquet(tmp_path / "parts" / f"part-{index}.parquet")
    return tmp_path / "parts", frame


def test_rows_on_disk_give_the_certificate_of_rows_in_memory(parts, tmp_path):
    folder, frame = parts
    model = P2LClassifier(DecisionTreeClassifier(), prior_fraction=0.001, select="final", max_steps=2, blocks=2)
    in_memory = model.fit(frame.drop("label"), frame["label"]).certificate_
    assert model.fit(ParquetRows(folder, "label")).certificate_ == in_memory
    np.save(tmp_path / "X.npy", frame.drop("label").to_numpy())
    mapped = model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), frame["label"]).certificate_
    assert (mapped.picks, mapped.claims) == (in_memory.picks, in_memory.claims)


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(silence_logs=50, **options) as started:
        yield started


def test_a_cluster_gives_the_local_certificates_even_when_workers_are_killed(cluster, parts, tmp_path, capsys):
    folder, _ = parts
    pipeline = make_pipeline(dies_once(tmp_path / "scoring"), Ridge())
    model = P2LRegressor(pipeline, prior_fraction=0.001, select="final", max_steps=2, batch_size=3)
    rows = ParquetRows(folder, "a")
    local = model.fit(rows).certificate_
    with cluster_scoring(cluster.scheduler_address) as chunk_map:
        assert model.fit(rows, chunk_map=chunk_map).certificate_ == local
    assert (tmp_path / "scoring").exists()

    base = P2LClassifier(make_pipeline(dies_once(tmp_path / "sweeping"), LogisticRegression()), max_steps=2)
    here, there = (
        sweep(base, {"C": [0.1, 1, 10]}, *blobs(), results=tmp_path / name, **where)
        for name, where in (("here", {"n_jobs": 1}), ("there", {"scheduler": cluster.scheduler_address}))
    )
    assert [run.certificate for run in there.runs] == [run.certificate for run in here.runs]
    assert (tmp_path / "sweeping").exists()

    fit = ["fit", str(folder), "--target", "label", "--learner", "tree", "--prior", "0.001", "--max-steps", "1"]
    archive, results = str(tmp_path / "model.riskcert"), []
    for more in ([], ["--out-of-core", "--scheduler", cluster.scheduler_address, "--out", archive]):
        assert main([*fit, "--json", *more]) == 0
        results.append(json.loads(capsys.readouterr().out))
    assert results[0] == results[1]
    assert main(["verify", archive, "--data", str(folder)]) == 0


class DiesOnce:
    """A finished model that kills the first worker to ask it."""

    classes_ = (0, 1)

    def __init__(self, marker):
        self.marker, self.driver = marker, os.getpid()

    def predict(self, X):
        if os.getpid() != self.driver and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return (np.asarray(X)[:, 0] > 0).astype(int)


def test_four_commands_give_their_local_results_even_when_a_worker_is_killed(
    cluster, parts, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 40_000)
    folder, address = parts[0], cluster.scheduler_address
    marker, model, archive = tmp_path / "asked", tmp_path / "model.pkl", str(tmp_path / "finished.riskcert")
    cloudpickle = pytest.importorskip("cloudpickle")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # the workers cannot import this file
    model.write_bytes(cloudpickle.dumps(DiesOnce(marker)))
    X, y = blobs(30_000, seed=1)
    pl.DataFrame(X, schema=["a", "b", "c"]).with_columns(label=y).write_parquet(later := tmp_path / "later.parquet")
    for command in (
        ["certify", str(folder), "--target", "label", "--out", archive, "--json"],
        ["verify", archive, "--data", str(folder), "--json"],
        ["predict", archive, str(later)],
        ["monitor", archive, str(later), "--json"],
    ):
        results = []
        for more in ([], ["--scheduler", address]):
            assert main([*command, "--model", str(model), "--allow-pickle", *more]) == 0
            results.append((capsys.readouterr().out, read_archive(archive).certificate))
        assert results[0] == results[1]
        assert marker.exists()

    values = ["certify", str(folder), "--value", "label", "--out", archive]
    assert main(values) == 0
    local = read_archive(archive).certificate
    with distributed.Client(address) as client, distributed.get_task_stream(client) as tasks:
        assert main([*values, "--scheduler", address]) == 0
    assert len(tasks.data) > 2 and read_archive(archive).certificate == local


def test_a_sweep_runs_on_a_cluster_of_one_thread(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        model = P2LClassifier(LogisticRegression(), max_steps=0)
        with distributed.get_task_stream(client) as tasks:
            sweep(model, {"C": [0.1, 1]}, *blobs(), results=tmp_path, scheduler=client)
    assert sum("fit_one" in str(task["key"]) for task in tasks.data) == 2
