"""Pick-to-Learn that fine-tunes a Hugging Face sequence classifier."""

import copy
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor, nn

from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.neural import network, pretrained, runtime
from riskcert.learners.neural.hub import TRANSFORMER
from riskcert.learners.neural.inputs import RawInputs, mean_and_spread
from riskcert.learners.neural.parameters import check_count
from riskcert.learners.neural.predictor import ClassHead, Head, TorchPredictor, ValueHead
from riskcert.learners.neural.pretrained import EncoderLearner
from riskcert.learners.neural.tokenizer import texts_of, tokenizer_of
from riskcert.learners.neural.training import Trainer
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.seeds import derive_seed

PADDING = -1
CPU_BATCH, GPU_BATCH = 1, 64


@dataclass(eq=False, repr=False)
class TransformerLearner(EncoderLearner):
    """Fine-tunes a pretrained transformer on the picks, each step starting from the last step's weights.

    Parameters
    ----------
    encoder : str, default "distilbert/distilbert-base-uncased"
        The name or folder of a model that `AutoModelForSequenceClassification` loads from safetensors.
    max_tokens : int, default 256
        A text is cut to this many tokens.
    learning_rate : float, default 5e-5
    batch_size : int, default 16
        These two are Adam's.
    pretrain_epochs : int, default 2
        Passes over the prior rows.
    device : str, default "auto"
        "auto", "cpu" or a CUDA device.

    Raises
    ------
    RiskcertError
        In `fit`, if the rows are not texts, or the encoder is missing or incomplete. Later, if its files have changed.

    Examples
    --------
    >>> from riskcert import P2LClassifier
    >>> model = P2LClassifier(TransformerLearner(max_tokens=128))
    >>> model.estimator.encoder
    'distilbert/distilbert-base-uncased'
    >>> model.fit(texts, labels).certificate_.bound  # doctest: +SKIP
    """

    order_dependent = True
    _frozen = False
    cache_bytes = 4 << 30

    encoder: str = TRANSFORMER
    _: KW_ONLY
    max_tokens: int = 256
    learning_rate: float = 5e-5
    batch_size: int = 16
    pretrain_epochs: int = 2
    device: str = "auto"

    @property
    def pretrained(self) -> bool:  # type: ignore[override]
        return pretrained.find(self.encoder, download=True).is_classifier

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        # The worst rows of a text corpus are its mislabelled ones. A step is dear, so there are few of them.
        return {"ranking": "tag", "batch_size": 16, "batch_growth": 0.25, "blocks": 16, "patience": 3}

    def _check_parameters(self) -> None:
        for name, least in (("max_tokens", 4), ("batch_size", 1), ("pretrain_epochs", 0)):
            check_count(name, getattr(self, name), least)
        if not (isinstance(self.learning_rate, Real) and 0 < self.learning_rate < math.inf):
            raise RiskcertError(f"learning_rate must be a positive number, not {self.learning_rate!r:.40}.")

    def prepare(self, X: Any) -> np.ndarray:
        tokenizer, texts = tokenizer_of(pretrained.find(self.encoder)), texts_of(X)
        tokens = np.full((len(texts), tokenizer.most_tokens(self.max_tokens)), PADDING, dtype=np.int32)
        for row, text in zip(tokens, texts, strict=True):
            numbers = tokenizer.tokens(text, self.max_tokens)
            row[: len(numbers)] = numbers
        return tokens

    def start(self, setup: Setup) -> Predictor:
        predictor = self._untrained(setup)
        if len(setup.prior) and self.pretrain_epochs:
            with runtime.seeded(derive_seed(setup.seed, "pretraining"), predictor.device):
                # Just these epochs, with no early stop: `fit_prior` makes enough steps to train from scratch.
                one_row, epochs = setup.prior.take(np.arange(1)), int(self.pretrain_epochs)
                self._trainer(predictor).fit_with_validation(setup.prior, one_row, epochs, patience=epochs)
        return predictor

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        assert isinstance(previous, _TunedPredictor)
        # Frozen weights never change, so all steps share them.
        frozen = {id(weight): weight for weight in previous.module.parameters() if not weight.requires_grad}
        module = copy.deepcopy(previous.module, frozen)
        predictor = _TunedPredictor(module, previous.inputs, previous.head, previous.batch_size)
        with runtime.seeded(derive_seed(setup.seed, "update", len(picked)), predictor.device):
            self._trainer(predictor).fit_picks(picked, setup.prior)
        return predictor

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        predictor = self._untrained(setup)
        if arrays.keys() != predictor.tuned().keys():
            raise RiskcertError(
                f"The stored weights do not fit {self.encoder}. Use the version of transformers recorded."
            )
        network.import_arrays(predictor.module, network.export_arrays(predictor.module) | arrays)
        return predictor

    def _untrained(self, setup: Setup) -> "_TunedPredictor":
        source, classes = pretrained.find(self.encoder), setup.task.classes
        head: Head = ValueHead(*mean_and_spread(setup.prior.y)) if classes is None else ClassHead(len(classes))
        # A classifier with these many outputs keeps its head, so its files must hold that too.
        config = source.settings("config.json")
        whole = (
            source.is_classifier and len(config.get("id2label") or range(config.get("num_labels", 2))) == head.outputs
        )
        with runtime.seeded(derive_seed(setup.seed, "weights"), runtime.CPU):
            model, _ = source.model(
                "AutoModelForSequenceClassification",
                lambda model: model if whole else model.base_model,
                num_labels=head.outputs,
            )
        # A few picks hold few of the words, and moving those alone would set them apart from the rest.
        model.get_input_embeddings().requires_grad_(False)
        device = runtime.choose_device(self.device)
        inputs = RawInputs((tokenizer_of(source).most_tokens(self.max_tokens),), integers=True)
        return _TunedPredictor(
            _Unpadded(model).eval().to(device), inputs, head, GPU_BATCH if device.type == "cuda" else CPU_BATCH
        )

    def _trainer(self, predictor: TorchPredictor) -> Trainer:
        return Trainer(predictor, float(self.learning_rate), int(self.batch_size), None)


class _TunedPredictor(TorchPredictor):
    """Stores only what training changes. The encoder's digest pins the rest."""

    def tuned(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.module.named_parameters() if weight.requires_grad}

    def arrays(self) -> dict[str, np.ndarray]:
        return network.as_arrays(self.tuned())


class _Unpadded(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        if getattr(model.config, "pad_token_id", None) is None:
            model.config.pad_token_id = getattr(model.config, "eos_token_id", None) or 0

    def forward(self, tokens: Tensor) -> Tensor:
        # A row's last bits depend on the padded length, so in scoring only a row that comes alone is trimmed.
        if self.training or len(tokens) == 1:
            tokens = tokens[:, : int((tokens != PADDING).sum(dim=1).max())]
        real = tokens != PADDING
        return self.model(
            input_ids=tokens.where(real, self.model.config.pad_token_id), attention_mask=real.long()
        ).logits
