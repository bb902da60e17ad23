"""The CNN as the paper's authors ran it. Their public code settles two things that the paper's text leaves open."""

from collections.abc import Sequence

from torch import Tensor, nn

from riskcert.learners.neural import architectures


class UnitPixels(nn.Module):
    """Grey images of bytes as one channel from 0 to 1. The built-in networks standardise by the picks instead."""

    def forward(self, images: Tensor) -> Tensor:
        return images.unsqueeze(1) / 255


def authors_cnn(input_shape: Sequence[int], outputs: int, *, dropout: float) -> nn.Module:
    """The built-in CNN, but it drops whole channels after each convolution, and no single features after the pool."""
    built_in = architectures.cnn((1, *input_shape), outputs, dropout=dropout)
    layers = list(built_in.children())
    layers.remove(next(layer for layer in layers if isinstance(layer, nn.Dropout)))
    network = nn.Sequential(UnitPixels())
    for layer in layers:
        network.append(layer)
        # Scaling a channel commutes with pooling it, so the second dropout can follow the pool, where it costs less.
        if isinstance(layer, nn.ReLU) and not any(isinstance(earlier, nn.Linear) for earlier in network):
            network.append(nn.Dropout2d(dropout))
    return network
