"""Building an encoder and loading its weights. Every weight must fit; nothing is ever left random."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from huggingface_hub import constants as hub_settings
from timm.models import load_state_dict, load_state_dict_from_hf
from torch import Tensor, nn

from wsimil.errors import WsimilError, first_line, listing, require
from wsimil.features.encoders import ENCODERS, EncoderSpec, Preprocessing, cached_file
from wsimil.store.fingerprint import Fingerprint

# Else the hub's client and its downloader, hf_xet, report on their use. The client has read the variable already.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
hub_settings.HF_HUB_DISABLE_TELEMETRY = True
# Behind a mirror, this may be set to years. Past 24 days it overflows in the hub's HTTP client, and nothing downloads.
hub_settings.HF_HUB_ETAG_TIMEOUT = min(hub_settings.HF_HUB_ETAG_TIMEOUT, 24 * 3600)
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(hub_settings.HF_HUB_ETAG_TIMEOUT)


@dataclass(frozen=True)
class Encoder:
    spec: EncoderSpec
    weights: Path | None
    model: nn.Module
    preprocessing: Preprocessing
    weights_hash: str  # of the tensors, so that one model in two file formats is one model


class _ClassAndMean(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.transformer(images).float()  # (n, class + registers + patches, width)
        return torch.cat([tokens[:, 0], tokens[:, self.transformer.num_prefix_tokens :].mean(1)], -1)


def load_encoder(spec: EncoderSpec, weights: Path | None) -> Encoder:
    model = _architecture(spec)
    config = getattr(model, "pretrained_cfg", {})
    hub = spec.hub or config.get("hf_hub_id")
    if file := weights or cached_file(hub):
        state = _from_file(file)
    else:
        state = _from_torchvision(spec) if spec.library == "torchvision" else _from_hub(spec, hub, config)

    unused_layers = tuple(f"{layer}." for layer in (*spec.left_out, *_heads(model, config)))
    # Older files hold buffers, such as Swin's masks, that the model now computes for itself.
    computed = dict(model.named_buffers(remove_duplicate=False)).keys() - model.state_dict().keys()
    state = {key: value for key, value in state.items() if not key.startswith(unused_layers) and key not in computed}
    _require_fit(model, state, spec, weights or hub)
    return _with_weights(spec, model, state, weights)


def encoder_from_state(spec: EncoderSpec, stored: Mapping[str, np.ndarray]) -> Encoder:
    """A fine-tuned one, from the state dict of its `Encoder.model`."""
    model, state = _architecture(spec), {key: torch.tensor(values) for key, values in stored.items()}
    if spec.pooling == "class+mean":
        state = {key.removeprefix("transformer."): values for key, values in state.items()}
    _require_fit(model, state, spec, "The run")
    return _with_weights(spec, model, state, None)


def _heads(model: nn.Module, config: Mapping[str, Any]) -> Iterator[str]:
    """timm names a classifier's last layer, but may build the model without the whole module around it."""
    classifier, kept = config.get("classifier") or (), model.state_dict()
    for layer in [classifier] if isinstance(classifier, str) else classifier:
        around = accumulate(layer.split("."), "{}.{}".format)
        yield next((module for module in around if not any(key.startswith(f"{module}.") for key in kept)), layer)


def _with_weights(spec: EncoderSpec, model: nn.Module, state: dict[str, Tensor], weights: Path | None) -> Encoder:
    config = getattr(model, "pretrained_cfg", {})
    model.load_state_dict(state, assign=True)
    model.float().eval().requires_grad_(False)

    digest = Fingerprint()
    for key, value in sorted(model.state_dict().items()):
        if value.is_floating_point():
            digest.add(key, value.numpy())
    interpolation = "bilinear" if config.get("interpolation") == "bilinear" else "bicubic"
    preprocessing = spec.preprocessing or Preprocessing(
        config["input_size"][-1], interpolation, config["mean"], config["std"]
    )
    if spec.pooling == "class+mean":
        model = _ClassAndMean(model)
    return Encoder(spec, weights, model, preprocessing, str(digest))


def feature_width(spec: EncoderSpec, output_shape: tuple[int, ...]) -> int:
    require(len(output_shape) == 2, f"{spec.name} gives no single vector for a tile. Choose another --encoder.")
    return output_shape[1]


def _architecture(spec: EncoderSpec) -> nn.Module:
    # On the meta device a ViT-L skips seconds of random initialisation. That is safe only for the table's
    # architectures: others compute buffers in their constructors that no weights file restores.
    try:
        config = cached_file(spec.hub, ("config.json",)) if spec.architecture.startswith("hf-hub:") else None
        source = f"local-dir:{config.parent}" if config else spec.architecture
        with torch.device("meta" if spec.name in ENCODERS else "cpu"):
            if spec.library == "torchvision":
                model = torchvision.models.get_model(spec.architecture)
            else:
                # The table names this layer, so that it can be read without loading timm.
                mlp = {key: getattr(timm.layers, name) for key, name in spec.arguments.items() if key == "mlp_layer"}
                model = timm.create_model(source, num_classes=0, **spec.arguments | mlp)
    except KeyError as error:
        raise WsimilError(
            f"{spec.name} is not a timm model: its config.json has no {error}. Choose another --encoder."
        ) from error
    except (RuntimeError, OSError, ValueError, AssertionError) as error:
        raise WsimilError(
            f"timm cannot build {spec.architecture} ({first_line(error)}). Check the name against timm.list_models()."
        ) from error
    for layer in spec.left_out:
        setattr(model, layer, nn.Identity())
    return model


def _from_file(path: Path) -> dict[str, Tensor]:
    require(
        path.is_file(), f"{path} does not exist, or is not a file. Give --weights a .safetensors, .bin or .pt file."
    )
    try:
        return load_state_dict(str(path), weights_only=True)
    except Exception as error:  # each format's parser has its own errors, and all mean the same to the user
        raise WsimilError(
            f"{path} is not a file of plain weights: it is damaged, incomplete, or holds pickled code. "
            "Download it again, or save the model's state_dict."
        ) from error


def _from_torchvision(spec: EncoderSpec) -> dict[str, Tensor]:
    weights = torchvision.models.get_model_weights(spec.architecture)["IMAGENET1K_V1"]
    try:
        return weights.get_state_dict(progress=False, check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:  # the latter for a file that fails its hash
        raise WsimilError(
            f"The weights of {spec.name} could not be downloaded ({first_line(error)}). "
            f"Check the connection, or download {weights.url} and pass --weights FILE."
        ) from error


def _from_hub(spec: EncoderSpec, hub: str | None, config: Mapping[str, Any]) -> dict[str, Tensor]:
    if not hub and (url := config.get("url")):
        raise WsimilError(f"The weights of {spec.name} are not on the hub. Download {url} and pass --weights FILE.")
    if not hub:
        raise WsimilError(f"timm has no pretrained weights for {spec.architecture}. Pass --weights FILE.")
    page = f"https://huggingface.co/{hub.split('@')[0]}"
    try:
        return load_state_dict_from_hf(hub, weights_only=True)
    except Exception as error:  # the hub passes on the errors of its HTTP client, which changes between versions
        if spec.gated:
            raise WsimilError(
                f"The weights of {spec.name} are gated and could not be downloaded. Request access at {page}, then "
                "run `hf auth login` on a machine that is online; or download them there and pass --weights FILE."
            ) from error
        raise WsimilError(
            f"The weights of {spec.name} could not be downloaded ({first_line(error)}). "
            f"Check the connection and your access, or download them from {page} and pass --weights FILE."
        ) from error


def _require_fit(model: nn.Module, state: dict[str, Tensor], spec: EncoderSpec, source: object) -> None:
    wanted = model.state_dict()
    problems = {
        # Older files lack batch norm's step counter, which plays no part in the output.
        "lacks": [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")],
        "has the unknown": [key for key in state if key not in wanted],
        "has another shape for": [
            key for key in wanted if key in state and getattr(state[key], "shape", None) != wanted[key].shape
        ],
    }
    found = "; it ".join(f"{problem} {listing(keys, 2)}" for problem, keys in problems.items() if keys)
    require(not found, f"{source} does not hold {spec.name}'s weights: it {found}. Check --encoder and --weights.")
