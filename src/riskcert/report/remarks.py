"""The words for a certificate's assumptions and notes, which it holds as codes with values."""

from collections import defaultdict

from riskcert.protocol.remarks import Remark

_RECIPE = (
    "The recipe (model, parameters, seed, loss) was fixed before the certified rows were seen; trying several and "
    "keeping the best needs a share of δ for each."
)
_ORIGINS = {
    "assumed": "was read off all the data, certified rows included, and is assumed to have been known beforehand. "
    "The bound does not pay for that.",
    "declared": "was declared without looking at the certified rows.",
    "prior": "is that of the prior rows, widened by 10% at each end.",
}
_USES = {
    "for_predictions": "Predictions are kept within it; for a target outside it, "
    "the loss certified is the clipped one.",
    "for_errors": "An error beyond its width counts as that width.",
}
_SUB_GAUSSIAN = "The {loss} loss is sub-Gaussian with σ = {sigma} for every model that could be built"

_WORDS = {
    "text": "{text}",
    # How the rows were drawn.
    "independent_rows": "Rows are independent draws from one distribution (i.i.d.), and new data come from the "
    "same one.",
    "independent_groups": "Groups are independent draws from one distribution (i.i.d.), and new data come from the "
    "same one.",
    "largest_group": "No group, in these data or in new data, has more than {most} rows.",
    "weights": "Each row was kept independently, with a probability proportional to 1 / its weight, from the "
    "population that new data come from. No row could have had a weight above {most}, and the weights were not "
    "worked out from these rows.",
    "strata": "The rows of each stratum are independent draws from that stratum, and the strata have these shares of "
    "new data: {shares}.",
    "class_strata": "The rows of each class are independent draws from that class, and the classes have these shares "
    "of new data: {shares}.",
    "period": "The rows from {since} to {until}, and new rows, are independent draws from one distribution. Nothing in "
    "the data can show that the future will be like that period.",
    "period_of_groups": "The groups from {since} to {until}, and new groups, are independent draws from one "
    "distribution. A group with a row in training is not certified. Nothing in the data can show that the future will "
    "be like that period.",
    "distinct_rows": "Copies of a row are not separate draws, so they count once, and the claims are about distinct "
    "rows. These data have {count}.",
    "declared_independent": "The user has stated that the rows are independent as they stand, so copies count in full.",
    # The recipe and the task.
    "recipe_fixed": _RECIPE,
    "one_of_recipes": _RECIPE + " It is one of {count} recipes, and δ is shared equally among them.",
    "task_fixed": "The label set, column names and column kinds are part of the task. No column was scaled, encoded or "
    "chosen, and no row removed, by looking at the certified rows beforehand.",
    "identifiers_fixed": "That the hidden columns only name the rows is part of the task. riskcert judged it from "
    "their names and their values in all rows, the certified ones too, and from no loss. Another sample is assumed to "
    "be judged alike.",
    "user_code": "The code passed in with the recipe holds nothing learnt from the certified rows.",
    "subgroups_fixed": "The values that the subgroup columns take are part of the task.",
    **{
        f"{origin}_range_{use}": f"The target range [{{low}}, {{high}}] {whence} {effect}"
        for origin, whence in _ORIGINS.items()
        for use, effect in _USES.items()
    },
    "sub_gaussian": _SUB_GAUSSIAN + ".",
    "sub_gaussian_in_each": _SUB_GAUSSIAN + ", on the rows that each claim is about.",
    "posterior_fixed": "The posterior was fixed before its loss was estimated by sampling, and not chosen among such "
    "estimates.",
    # Finished models.
    "model_unseen": "The model never saw these rows: it was neither trained, tuned nor chosen on them.",
    "predictions_unseen": "Whatever produced the predictions never saw these rows: it was neither trained, tuned nor "
    "chosen on them.",
    "predictions_own": "The predictions are its own, and each was made from its row alone.",
    "answers_own": "The answers in the archive are the function's own. Each depends on its row and on fresh chance "
    "alone, and the function will go on behaving as it did.",
    "called_as": "The model is called as {call}, wherever it is used.",
    "outputs_are": "Its outputs are read as {kind}.",
    "class_order": "Its classes are read as {classes}, in that order, wherever it is used.",
    "class_codes": "Its answers {codes} are read as the labels {classes}, wherever it is used.",
    "old_model_unseen": "The old model{name} never saw the certified rows.",
    "unlabelled_rows": "The unlabelled rows come from the same distribution as the labelled ones, and neither model "
    "saw them.",
    "for_surrogate": "For the surrogate: {assumption}",
    # Values.
    "value_range": "Every value, in new data too, lies between {low} and {high}, as was known beforehand.",
    "labels_at_random": "The labelled rows were chosen at random, and the judge was not tuned on their labels.",
    "log_complete": "The run behind {log} finished, and no answer is missing from its end. The file cannot show that.",
    "log_of_part": "The run behind {log} asked only {asked} of the {whole} questions, and did not draw them at random. "
    "The claims are about questions like those that it asked, which the others may not be.",
    "function_fixed": "The function was not tuned on these examples, and no value depends on another example.",
    "missing_values": "{missing} of the {rows} values of {name} failed or are missing, and count against the claims.",
    "log_read": "In {log}, from {tool}, {model} gives {answers} answers to {questions} questions.",
    "tool_figure": "By its own rules for failures and repeats, {tool} reports a mean of {figure} for {name}.",
    "repeated_questions": "The {ids} ids hold only {distinct} different questions, and each of those counts once.",
    # Designs and regions.
    "independent_examples": "The examples are independent draws from one distribution (i.i.d.), and new ones come from "
    "the same one. Copies among them are true repeats, and count in full.",
    "functions_fixed": "fit and {name} know nothing of the certified examples but what each call is given, and an "
    "example's {name} depends on the model and that example alone.",
    "exact_solver": "The solver is exact: fit returns the one best solution, by a fixed objective, among those that "
    "satisfy all the examples that it is given.",
    "fresh_key": "The key behind the split was drawn at random, once, and not chosen among several runs.",
    "examples_unread": "Some part of the examples could not be read, so their digest does not cover it.",
    "picks_violated": "The design still violates {count} of the examples that it was fitted on, by up to {worst}. The "
    "bound pays for them. If fit should satisfy its examples, the problem is infeasible or the solver has failed.",
    # Notes.
    "fitted_after_preprocessing": "This model was fitted as the last step of a Pipeline, after a step that learns from "
    "the data. That step has seen the certified rows, so the certificate does not hold. Put the Pipeline inside: "
    "P2LClassifier(make_pipeline(...)).",
    "chosen_by_search": "This model was chosen by a parameter search that has seen the certified rows, so its "
    "certificate does not hold. Set grid_size to the number of settings, use riskcert.sweep, or put the search inside "
    "the certified estimator.",
    "identifiers": "The model does not see {columns}. A column that only names the rows says nothing of a new row.",
    "absent_labels": "No row is labelled {labels}, so such a prediction always counts as wrong.",
    "old_model_strange_labels": "On {rows} rows the old model predicts a label that no row has, which counts as its "
    "error.",
    "old_model_weak": "The old model does worse than a constant. Check that it was given its columns and classes "
    "rightly.",
    "answers_from_journal": "{reused} of the {rows} answers come from the journal of an earlier call.",
    "outside_range": "{outside} of the {rows} targets lie outside the target range, so the unclipped loss may be "
    "larger.",
    "constant_stands_in": "The certified predictor is a constant that stands in for the model, because {reason}",
    "picks_not_replayed": "The loop on the picked rows alone ranked them differently, as rounding can cause. The p2l "
    "and stable bounds are withheld, and where the learner depends on the order of the picks, the bound pays for it.",
    "updates_not_replayed": "On the picked rows alone the perceptron makes other updates, as rounding can cause. The "
    "p2l and stable bounds are withheld.",
    "posterior": "The posterior weighs {voters} voter(s), built from {rows} certified rows in all and {size} each on "
    "average; KL(Q̄‖P) is {kl}. Each voter is scored on the rows that it left out. Predictions come from {predictor}.",
    "draws_voters": "The Gibbs classifier draws a voter afresh for every row.",
}


def remark_words(remark: Remark) -> str:
    """A code that this release does not know is shown as it is, so that no assumption is ever hidden."""
    if remark.code not in _WORDS:
        return f"{remark.code}: {dict(remark.values)}"
    return _WORDS[remark.code].format_map(defaultdict(str, remark.values))
