"""The options that a certificate was issued under, so that `verify` repeats just what was done."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """New certificates take the defaults. Other values come only from opening an older archive."""

    # The split.
    split: str = "by_digest"  # or "by_position": the seed alone sets rows aside, which a sorted file can exploit
    stacked_digest: bool = True  # a frame of numbers has the same digest as an array of them
    adaptive_split: bool = True  # the prior rows may choose their own number, and may decide against picks
    checks_sample: bool = True  # copies count once, identifiers are dropped, and doubts about the sampling are asked

    # The learners.
    stored_models: bool = True  # a predictor is kept as arrays, and not refitted from rows
    source_digests: bool = True  # a user's function is known by its source text, not by an outline of its bytecode
    made_up_probes: bool = True  # a predictor built from no rows is told from others on made-up rows, not real ones
    portable_arithmetic: bool = True  # kernels give the same bits on every processor
    blend_from_picks: bool = True  # without prior rows, the default regressor blends a forest in
    economical_blend: bool = True  # a blend ranks categories, and spends no time on what would add little to it
    keeps_fitted_parts: bool = True  # a finished model inside an estimator is kept, and not cloned afresh
    repeatable_boosters: bool = True  # XGBoost and LightGBM are set to train the same way each time

    # The reader.
    current_reader: bool = True  # if not, files for a model fitted from Python are read by the first rules

    # The bounds.
    stable_bound: bool = True  # if not, picks take `p2l` for errors and a compression bound for real losses
    needs_fallback_share: bool = True  # if not, shares with no "compression" give a real loss a compression bound
    catoni_for_gibbs: bool = True  # if not, Gibbs classifiers take Theorem 4 of Laviolette and Marchand
    exact_mean_bound: bool = True  # a hold-out of a real loss takes `gaffke`; if not, `stable` with no picks
    balanced_as_strata: bool = True  # if not, the balanced error is always the mean of a limit for each class
    target_theorem: bool = True  # a target after picks takes `target`; if not, `stable`
    bounded_intervals: bool = True  # an interval ends where the target's range does
    shared_events: bool = True  # claims that are one event, such as error and accuracy, have one share of δ

    # What a claim records for its reader.
    named_metrics: bool = True  # its metric, class and counts; if not, only losses could be claimed
    plain_means: bool = True  # the mean without a cap, and the mean over the rows of all groups


CURRENT = Rules()
