"""What a sentence-transformers model's own files say of how to use it: its prompt, length, pooling and last layers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from riskcert.errors import RiskcertError
from riskcert.learners.neural.pretrained import Pretrained


def _weighted_mean(states: Tensor, start: int) -> Tensor:
    weights = torch.arange(start + 1, len(states) + 1, device=states.device)
    return (states[start:] * weights[:, None]).sum(dim=0) / weights.sum()


# From the tokens' states and the first token that counts. Several are joined in this order.
POOLINGS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "first": lambda states, start: states[0],
    "max": lambda states, start: states[start:].amax(dim=0),
    "mean": lambda states, start: states[start:].mean(dim=0),
    "root_mean": lambda states, start: states[start:].sum(dim=0) / (len(states) - start) ** 0.5,
    "weighted_mean": _weighted_mean,
    "last": lambda states, start: states[-1],
}
# The files hold either a list of names, or a switch for each.
_NAMES = dict(zip(("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"), POOLINGS, strict=True))
_SWITCHES = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
_ACTIVATIONS = {layer.__name__: layer for layer in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid)}


@dataclass(frozen=True)
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    with_prefix: bool = True
    lower_case: bool = False
    layers: tuple[str | None, ...] = ()  # the folder of a dense layer, or None for scaling to unit length


def own_pooling(source: Pretrained) -> Pooling:
    """The mean, for a model that has no modules.json."""
    pooling: dict[str, Any] = {}
    layers: list[str | None] = []
    for module in source.settings("modules.json", list):
        kind, folder = (str(module.get(key)) if isinstance(module, dict) else "" for key in ("type", "path"))
        match kind.rpartition(".")[2]:
            case "Transformer" | "Dropout":
                pass
            case "Pooling" if source.has(f"{folder}/config.json"):
                pooling = source.settings(f"{folder}/config.json")
            case "Dense" if source.has(f"{folder}/config.json") and source.has(f"{folder}/model.safetensors"):
                layers.append(folder)
            case "Normalize":
                layers.append(None)
            case _:
                raise _unusable(source, f"its module {kind:.80} is unknown here, or lacks its JSON or safetensors file")
    if named := pooling.get("pooling_mode"):
        modes = [_NAMES.get(str(name), "") for name in (named if isinstance(named, list) else [named])]
    else:
        switches = zip(POOLINGS, _SWITCHES, strict=True)
        modes = [mode for mode, switch in switches if pooling.get(f"pooling_mode_{switch}", mode == "mean")]
    if not modes or "" in modes:
        raise _unusable(source, "its kind of pooling is unknown here")
    # A unit vector is made at the end anyway.
    layers = layers[:-1] if layers[-1:] == [None] else layers
    lower_case = bool(_text_settings(source).get("do_lower_case"))
    return Pooling(tuple(modes), bool(pooling.get("include_prompt", True)), lower_case, tuple(layers))


def own_length(source: Pretrained) -> int | None:
    length = _text_settings(source).get("max_seq_length")
    return length if isinstance(length, int) and length > 0 else None


def own_prompt(source: Pretrained) -> str | None:
    settings = source.settings("config_sentence_transformers.json")
    prompts = settings.get("prompts")
    prompt = prompts.get(str(settings.get("default_prompt_name"))) if isinstance(prompts, dict) else None
    return prompt if isinstance(prompt, str) else None


def dense_layer(source: Pretrained, folder: str) -> nn.Module:
    settings = source.settings(f"{folder}/config.json")
    activation = _ACTIVATIONS.get(str(settings.get("activation_function", "Tanh")).rpartition(".")[2])
    if activation is None:
        raise _unusable(source, f"the activation of its layer {folder} is unknown here")
    with source.loading():
        weights = safetensors.torch.load_file(source.folder / folder / "model.safetensors")
        outputs, inputs = weights["linear.weight"].shape
        linear = nn.Linear(inputs, outputs, bias="linear.bias" in weights, dtype=torch.float32)
        nn.ModuleDict({"linear": linear}).load_state_dict(weights)
    return nn.Sequential(linear, activation())


def _text_settings(source: Pretrained) -> dict[str, Any]:
    # Early versions of the library named this file after the architecture.
    files = (name for name, _, _ in source.files if name.startswith("sentence_") and name.endswith("_config.json"))
    return source.settings(next(files, ""))


def _unusable(source: Pretrained, why: str) -> RiskcertError:
    return RiskcertError(
        f"{source.name} cannot be used as its sentence-transformers files say: {why}. "
        "Set pooling, such as pooling='mean', to use the bare transformer."
    )
