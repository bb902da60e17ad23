import json
import os

import numpy as np
import pandas as pd
import pytest

from riskcert.cli.main import main

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def loans(rows, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"debt": generator.normal(size=rows).round(3), "age": generator.integers(20, 70, rows)})
    frame["home town"] = generator.choice(["Oslo", "Lyon", "?", "Porto"], rows)
    risk = 3 * frame["debt"] + 2 * (frame["home town"] == "?") - 1
    frame["fate"] = np.where(generator.logistic(size=rows) < risk, "lost", "repaid")
    return frame


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """Rows to train on, and others, which are also in test.csv, sorted by class."""
    monkeypatch.chdir(tmp_path)
    train, test = loans(400, 0), loans(600, 1).sort_values("fate", ignore_index=True)
    test.to_csv("test.csv", index=False)
    train.to_csv("train.csv", index=False)
    return train, test


@pytest.fixture
def run(capsys):
    def command(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line and out else out, err

    return command
