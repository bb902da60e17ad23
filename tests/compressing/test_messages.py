"""Every message prior sums to at most 1 over what is accepted, and nothing unpriced is accepted."""

import copy
import itertools
import math

import numpy as np
import pytest
from models import Nearest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from sklearn.tree import DecisionTreeClassifier
from soundness import GridWorld, sample_of

from riskcert import (
    CompressedPerceptron,
    CompressedSVC,
    CompressedTreeClassifier,
    GibbsClassifier,
    RiskcertError,
    SetCoveringMachine,
)
from riskcert.data.inputs import task_of
from riskcert.io.archive import recipe_estimator
from riskcert.methods.compression import covering
from riskcert.methods.compression.covering import MODEL_TYPES, CoveringRules
from riskcert.methods.compression.perceptron import PerceptronUpdates
from riskcert.methods.compression.tree import TreeRules
from riskcert.methods.gibbs.families import FAMILIES
from riskcert.methods.gibbs.pool import VoterPool
from riskcert.methods.sample import Sample

X, Y = GridWorld(noise=0.02).draw(400, 0)


def setup_of(rows, width, classes):
    features, y = np.zeros((rows, width)), np.arange(rows) % classes
    return Sample(features, y, task_of(features, y, classification=True), seed=0).setup


def zeta_up_to(most):
    return sum(6 / (math.pi * (size + 1)) ** 2 for size in range(most + 1))


def mass(log_probability, candidates):
    total = []
    for candidate in candidates:
        try:
            total.append(math.exp(log_probability(candidate)))
        except RiskcertError:
            continue
    return math.fsum(total)


def lists(*ranges):
    return [list(item) for item in itertools.product(*ranges)]


def sets_of(items, most):
    """The order of rules does not change the predictor, so one order stands for all. Repeats must be refused."""
    return [list(c) for size in range(most + 1) for c in itertools.combinations_with_replacement(items, size)]


@pytest.mark.parametrize("model_types", [MODEL_TYPES, MODEL_TYPES[:1]])
@pytest.mark.parametrize(("balls", "k", "width"), [(False, 2, 1), (False, 1, 2), (True, 2, 5), (True, 0, 2)])
def test_the_prior_on_rules(balls, k, width, model_types):
    reconstruction, setup = CoveringRules(balls, model_types, 3), setup_of(9, width, 2)
    rules = sets_of(lists(range(3), range(3), range(2)), 4 - balls)
    candidates = [{"model_type": kind, "rules": chosen} for kind in (*MODEL_TYPES, "xor") for chosen in rules]
    total = mass(lambda message: -reconstruction.message_nats(setup, k, message), candidates)
    assert total == pytest.approx(zeta_up_to(3 if k else 0))


@pytest.mark.parametrize("balls", [False, True])
def test_the_prior_on_drawn_thresholds(balls, monkeypatch):
    monkeypatch.setattr(covering, "PLACES", 3)
    reconstruction, setup = CoveringRules(balls, MODEL_TYPES, 4, soft=True), setup_of(9, 1, 2)
    points = [[source, holds, at, at] for source, holds, at in lists(range(2), range(2), range(4))]
    parts = lists(MODEL_TYPES, sets_of(lists([0], [0], range(2)), 3), sets_of(points, 2))
    candidates = [dict(zip(("model_type", "rules", "soft_rules"), part, strict=True)) for part in parts]
    assert mass(lambda m: -reconstruction.message_nats(setup, 1, m), candidates) == pytest.approx(zeta_up_to(2) ** 2)
    # A stretch is uniform on its places, so its divergence is -ln of their prior mass.
    one = {"model_type": "conjunction", "rules": []}
    narrow, wide = (reconstruction.message_nats(setup, 1, {**one, "soft_rules": [[0, 1, 1, high]]}) for high in (1, 2))
    assert narrow - wide == pytest.approx(math.log(2))


@pytest.mark.parametrize(("k", "width", "classes"), [(2, 1, 2), (1, 1, 3), (0, 2, 2)])
def test_the_prior_on_trees(k, width, classes):
    reconstruction, setup = TreeRules(3), setup_of(9, width, classes)
    nodes = [[0], [1], [2], [0, 0], [1, 0], [0, 1]]
    candidates = [{"nodes": list(chosen)} for size in range(6) for chosen in itertools.product(nodes, repeat=size)]
    total = mass(lambda message: -reconstruction.message_nats(setup, k, message), candidates)
    assert total == pytest.approx(zeta_up_to(2 if k else 0))


def test_the_prior_on_perceptron_messages():
    reconstruction, setup = PerceptronUpdates(True, 5), setup_of(9, 1, 2)
    candidates = [{"level": level, "stop": stop} for level, stop in lists(range(-2, 140), range(-1, 8))]
    assert mass(lambda message: -reconstruction.message_nats(setup, 3, message), candidates) == pytest.approx(
        zeta_up_to(5)
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", [*FAMILIES, "pool"])
def test_the_prior_on_voters(name, classes):
    family, setup = VoterPool(None, 7, [2]) if name == "pool" else FAMILIES[name](1), setup_of(5, 2, classes)
    names = [item for size in range(3) for item in lists(*[range(-1, 7)] * size, range(-1, 14))]
    total = mass(lambda item: family.log_prior(setup, family.read_name(setup, 5, item)), names)
    assert total <= 1
    assert total == pytest.approx(1 if name == "pool" else zeta_up_to(0) * (1 + 1 / (family.size + 1) ** 2))


def certify_again(model, message, units=None, groups=None):
    """What the verifier makes of this message."""
    certificate = model.certificate_
    code = {"estimator": model.estimator} if "external" in str(certificate.recipe) else {}
    estimator = recipe_estimator(certificate.recipe, code)
    method, sample = estimator.checked_method(certificate.task), sample_of(estimator, X, Y, certificate.task, groups)
    units = model.compression_indices_ if units is None else units
    return method.measure(sample, method.rebuild(sample.setup, sample.rows(units), message), units, message)


def edits(value):
    """Copies of a message with something extra in one place, or with a number that is no whole one."""
    if isinstance(value, dict):
        yield {**value, "extra": 1}
        yield from ({**value, key: edited} for key in value for edited in edits(value[key]))
    elif isinstance(value, list):
        yield [*value, *(value[:1] or [0])]
        yield from ([edited, *value[1:]] for first in value[:1] for edited in edits(first))
    else:
        yield from (0.5, -1, 1 if isinstance(value, bool) else True, 1 << 62, None, "1")


MODELS = [
    GibbsClassifier(Nearest(), n_voters=8),
    GibbsClassifier("balls", n_voters=20),
    SetCoveringMachine(),
    SetCoveringMachine(rule_type="balls", posterior=True),
    CompressedTreeClassifier(),
    CompressedPerceptron(),
    CompressedPerceptron(form="searched"),
    CompressedSVC(),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_anything_unpriced_in_a_message_is_refused(model):
    model = copy.copy(model).fit(X, Y)
    assert certify_again(model, model.certificate_.message) == model.certificate_.claims
    for message in edits(model.certificate_.message):
        with pytest.raises(RiskcertError, match="message"):
            certify_again(model, message)


@pytest.mark.parametrize("model", MODELS[:5], ids=repr)
def test_groups_are_refused_in_fitting_and_in_verifying(model):
    with pytest.raises(RiskcertError, match="groups"):
        copy.copy(model).fit(X, Y, groups=np.arange(400) // 2)
    model = copy.copy(model).fit(X, Y)
    with pytest.raises(RiskcertError, match="groups"):
        certify_again(model, model.certificate_.message, groups=np.arange(400))


def test_a_voter_cannot_be_listed_twice_or_built_on_other_rows():
    model = GibbsClassifier(Nearest(), n_voters=8, sizes=30).fit(X, Y)
    message, picks = model.certificate_.message, model.compression_indices_
    with pytest.raises(RiskcertError, match="twice"):
        certify_again(model, {**message, "voters": message["voters"] * 2, "weights": message["weights"] * 2})
    with pytest.raises(RiskcertError, match="picks"):
        certify_again(model, message, np.append(picks[1:], np.setdiff1d(np.arange(400), picks)[0]))


def test_other_weights_get_their_own_bound():
    model = GibbsClassifier("stumps").fit(X, Y)
    message = model.certificate_.message
    peaked = {**message, "weights": [1 << 30 if at == message["best"] else 1 for at in range(len(message["weights"]))]}
    claim, honest = certify_again(model, peaked)[0], model.certificate_.claims[0]
    assert claim.arguments["kl_divergence"] == pytest.approx(math.log(400 * 4 / (zeta_up_to(0) / 4)), rel=1e-5)
    assert claim.bound > honest.bound


def test_every_voter_of_a_message_must_predict_row_by_row():
    """Voters of one row are constant and pass; the one listed last has learnt to use its batch's mean."""
    scaled = make_pipeline(FunctionTransformer(scale), DecisionTreeClassifier(max_depth=1))
    task, shifted = task_of(X, Y, classification=True), X + np.array([3.0, 0.0]) * Y[:, None]
    model = GibbsClassifier(scaled, sizes=[1, 1, 1, 100], n_voters=4, prediction="best")
    method, sample = model.checked_method(task), sample_of(model, shifted, Y, task, None)
    units = np.unique(np.concatenate([method.family.own_units(sample, None, (voter,)) for voter in range(4)]))
    message = {"voters": [[0], [1], [2], [3]], "weights": [1, 1, 1, 9], "best": 3}
    with pytest.raises(RiskcertError, match="other rows in the batch"):
        method.measure(sample, method.rebuild(sample.setup, sample.rows(units), message), units, message)
