"""What the learners on a pretrained encoder share: pinning its files, and the assumption about it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from sklearn.base import BaseEstimator

from riskcert.learners.neural import pretrained, runtime
from riskcert.protocol.learner import Learner


class EncoderLearner(Learner, BaseEstimator):
    exact_memo = True
    probabilistic = True
    _frozen = True  # then each row is encoded on one thread, and nothing depends on their number

    encoder: str
    device: str

    def _check_parameters(self) -> None:
        """Raise a RiskcertError for a bad one."""

    def environment(self) -> dict[str, Any]:
        self._check_parameters()
        described = runtime.describe(runtime.choose_device(self.device))
        if self._frozen:
            del described["threads"]
        return described | pretrained.find(self.encoder, download=True).pin()

    @contextlib.contextmanager
    def session(self, environment: Mapping[str, Any]) -> Iterator[None]:
        self._check_parameters()
        pretrained.find(self.encoder).check_pin(environment)
        settings = {**environment, "threads": torch.get_num_threads()} if self._frozen else environment
        with super().session(environment), runtime.restored(settings):
            yield

    def assumptions(self) -> tuple[str, ...]:
        return (pretrained.find(self.encoder).assumption(),)
