"""A booster in its library's own format, with nothing but the model: no version, no threads, no record of training."""

import json
import re
from typing import Any

END_OF_TREES, CATEGORIES = "end of trees\n", "\npandas_categorical:"


def xgboost_text(booster: Any) -> str:
    """JSON. Starting scores that are all equal are given once, as versions before 3.1 need."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    learner["attributes"].pop("scikit_learn", None)  # saving adds it
    settings = learner["learner_model_param"]
    starts = [repr(float(start)) for start in settings["base_score"].strip("[]").split(",")]
    settings["base_score"] = starts[0] if len(set(starts)) == 1 else f"[{','.join(starts)}]"
    model = xgboost_trees(learner["gradient_booster"])
    if not model.get("cats", {}).get("enc"):
        model.pop("cats", None)
    return json.dumps(learner, separators=(",", ":"), sort_keys=True)


def xgboost_trees(booster: dict[str, Any]) -> dict[str, Any]:
    return booster["gbtree"]["model"] if booster["name"] == "dart" else booster["model"]


def lightgbm_text(booster: Any) -> str:
    """The booster's trees. Without their sizes the library reads them in turn, and so can report a fault."""
    text = booster.model_to_string()
    trees = re.sub(r"(?m)^tree_sizes=.*\n", "", text.partition(END_OF_TREES)[0], count=1)
    return trees + END_OF_TREES + CATEGORIES + text.rpartition(CATEGORIES)[2].replace("[]\n", "null\n")
