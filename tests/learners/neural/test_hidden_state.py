"""State that a module keeps outside its weights, or changes while scoring real rows."""

import numpy as np
import pytest

import riskcert

torch = pytest.importorskip("torch")
X = np.random.default_rng(0).normal(size=(60, 2)) * 5 + 20
Y = (X[:, 0] > 20).astype(int)


class MeanInAnAttribute(torch.nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.mean = 0.0

    def forward(self, rows):
        if self.training:
            self.mean = rows.mean(0).detach()
        return super().forward(rows - self.mean)


class LargestSoFar(torch.nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.register_buffer("largest", torch.ones(2))

    def forward(self, rows):
        self.largest = torch.maximum(self.largest, rows.detach().abs().amax(0))
        return super().forward(rows / self.largest)


@pytest.mark.parametrize(
    ("module", "words"), [(MeanInAnAttribute, "weights alone"), (LargestSoFar, "changes the module's 'largest'")]
)
def test_such_a_module_is_refused(module, words):
    with pytest.raises(riskcert.RiskcertError, match=words):
        riskcert.P2LClassifier(riskcert.TorchLearner(module), prior_fraction=0, max_steps=2).fit(X, Y)


def test_load_notices_other_code_with_the_same_weights(tmp_path):
    # A file's content is beyond what the recipe pins of the code.
    (file := tmp_path / "cap").write_text("20")
    name = str(file)
    learner = riskcert.TorchLearner(
        lambda: torch.nn.Sequential(torch.nn.Hardtanh(0, float(np.loadtxt(name))), torch.nn.Linear(2, 2))
    )
    riskcert.save(riskcert.P2LClassifier(learner, prior_fraction=0, max_steps=2).fit(X, Y), tmp_path / "m.riskcert")
    file.write_text("10")
    with pytest.raises(riskcert.RiskcertError, match="other predictions"):
        riskcert.load(tmp_path / "m.riskcert", estimator=learner)
