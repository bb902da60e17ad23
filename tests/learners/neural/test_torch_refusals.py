"""Modules and settings that would give a false or useless certificate are refused, with the remedy."""

import numpy as np
import pytest
from soundness import GridWorld

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from riskcert import P2LClassifier, P2LRegressor, RiskcertError, TorchLearner  # noqa: E402

X, Y = GridWorld().draw(60, 0)
SHARED, TINY_SHARED, USED_NORM = nn.Linear(2, 8), nn.Linear(2, 1), nn.BatchNorm1d(2)
USED_NORM(torch.tensor(X).float())


class After(nn.Linear):
    """A linear layer followed by `then(self, outputs)`."""

    def __init__(self, then, outputs=2):
        super().__init__(2, outputs)
        self.then = then
        self.register_buffer("highest", torch.tensor(-9.0))

    def forward(self, rows):
        return self.then(self, super().forward(rows))


def self_seeded():
    torch.manual_seed(0)
    return nn.Linear(2, 2)


def observe(module, outputs):
    module.highest = torch.maximum(module.highest, outputs.abs().max().detach()) + 1
    return outputs


MODULES = {
    "instance": (nn.Linear(2, 2), "function or class"),
    "shared backbone": (lambda: nn.Sequential(SHARED, nn.Linear(8, 2)), "same under every seed"),
    "shared and tiny": (lambda: TINY_SHARED, "same under every seed"),
    "trained statistics": (lambda: nn.Sequential(USED_NORM, nn.Linear(2, 2)), "0.running_mean"),
    "self-seeded": (self_seeded, "without torch.manual_seed"),
    "dropout in eval": (lambda: After(lambda _, out: nn.functional.dropout(out)), "two outputs for the same rows"),
    "batch statistics": (
        lambda: nn.Sequential(nn.BatchNorm1d(2, track_running_stats=False), nn.Linear(2, 2)),
        "depends on the other rows",
    ),
    "learns while scoring": (lambda: After(observe), "changes the module's 'highest'"),
    "sigmoid": (lambda: After(lambda _, out: out.sigmoid().squeeze(1), 1), "must return logits"),
    "softmax": (lambda: nn.Sequential(nn.Linear(2, 2), nn.Softmax(1)), "must return logits"),
    "too many outputs": (lambda: nn.Linear(2, 3), "3 outputs for each row, but there are 2 classes"),
    "extra axis": (lambda: After(lambda _, out: out[:, None]), r"returned shape \(2, 1, 2\)"),
    "tuple": (lambda: After(lambda _, out: (out, out)), "returned a tuple"),
    "wrong width": (lambda: nn.Linear(5, 2), r"fails on rows of shape \(2,\)"),
    "frozen": (lambda: nn.Linear(2, 2).requires_grad_(False), "no trainable weights"),
    "no module": (lambda: None, "returned a NoneType"),
    "missing argument": (lambda width: nn.Linear(2, width), "module_params"),
    "cnn on a table": ("cnn", "Images are needed"),
    "unknown name": ("resnet", "'mlp' or 'cnn'"),
}


@pytest.mark.parametrize(("module", "message"), MODULES.values(), ids=MODULES)
def test_module_is_refused(module, message):
    with pytest.raises(RiskcertError, match=message):
        P2LClassifier(TorchLearner(module), prior_fraction=0).fit(X, Y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rate": 0}, "learning_rate must be a positive number"),
        ({"batch_size": 1.5}, "batch_size must be a whole number"),
        ({"threads": 0}, "threads must be"),
        ({"device": "cuda:99"}, "not on this computer"),
        ({"stop": "validation"}, "needs validation rows"),
        ({"augment": lambda batch: None}, "augment must"),
        ({"augment": "affine"}, "needs images"),
        ({"independent_checkpoint": "weights.pt"}, "state dict"),
        ({"independent_checkpoint": {"other": torch.ones(1)}}, "holds 'other'"),
        ({"independent_checkpoint": {"weight": torch.ones(3, 3)}}, "fits the module"),
        ({"module": "mlp", "module_params": {"outputs": 10**9}}, "out of module_params"),
        ({"module": "mlp", "module_params": {"dropout": 2}}, "dropout"),
    ],
)
def test_setting_is_refused(settings, message):
    learner = TorchLearner(**{"module": lambda: nn.Linear(2, 2), **settings})
    with pytest.raises(RiskcertError, match=message):
        P2LClassifier(learner, prior_fraction=0, validation_fraction=0).fit(X, Y)


def test_partial_checkpoint_covers_only_what_it_names():
    def build():
        return nn.Sequential(SHARED, nn.Linear(8, 2))

    backbone = {f"0.{name}": value for name, value in SHARED.state_dict().items()}
    model = P2LClassifier(TorchLearner(build, independent_checkpoint=backbone), prior_fraction=0, max_steps=1)
    assert model.fit(X, Y).certificate_.n == len(Y)
    del backbone["0.bias"]
    with pytest.raises(RiskcertError, match=r"'0\.bias' is the same under every seed"):
        model.fit(X, Y)


def test_regressor_needs_one_output():
    with pytest.raises(RiskcertError, match="Regression needs one"):
        P2LRegressor(TorchLearner(lambda: nn.Linear(2, 2))).fit(X, X[:, 0])


@pytest.mark.parametrize(("value", "message"), [(np.nan, "X holds NaN"), (1e300, "outputs are NaN or infinite")])
def test_rows_without_a_finite_output_are_refused(value, message):
    rows = X.copy()
    rows[7] = value
    with pytest.raises(RiskcertError, match=message):
        P2LClassifier(TorchLearner(lambda: nn.Linear(2, 2)), prior_fraction=0).fit(rows, Y)
