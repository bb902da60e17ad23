"""What a user passes again to load and verify each archive in fixtures/format-2/python, from that folder."""

import pandas as pd
from released import user_code

from riskcert import CustomLoss

CODE = {
    "own-class": lambda: {"estimator": user_code.trained(user_code.Midpoint())},
    "torch-module": lambda: {"estimator": user_code.network()},
    "pipeline-fit": lambda: {"estimator": user_code.pipeline()},
    "pipeline-certify": lambda: {"estimator": user_code.trained(user_code.pipeline())},
    "own-class-fit": lambda: {"estimator": user_code.Midpoint()},
    "function": lambda: {"estimator": user_code.hosted_model},
    "custom-loss": lambda: {"loss": CustomLoss(user_code.shortfall, loss_range=(0, 10), name="shortfall")},
}


def code_of(name):
    return CODE.get(name, dict)()


def data_of(name):
    """The arguments of `verify` that hold data."""
    rows = pd.read_csv("rows.csv")
    X, y = rows[["a", "b"]].to_numpy(), rows["label"].to_numpy(str)
    return {
        "frame": {"X": rows[["a", "b", "colour"]], "y": rows["label"]},
        "custom-loss": {"X": X, "y": rows["amount"].to_numpy()},
        "all-rows": {"X": pd.read_csv("train.csv")[["a", "b"]].to_numpy(), "labelled": (X, y)},
        "against-array": {"X": X, "y": y, "against": rows["old"].to_numpy(str), "subgroups": rows[["colour"]]},
    }.get(name, {"X": X, "y": y})
