"""ImageNet weights for an encoder, by name or from a file, fitted to any bands."""

import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from cropcube_models.errors import ModelError
from cropcube_models.inputs import Inputs

RANDOM = "none"
_FILE, _COLOURS = "model.safetensors", ("red", "green", "blue")


def find_weights(weights: str) -> Path:
    """A file as it is, or a Hugging Face repository's, which is downloaded once.

    Raises ModelError if there is neither.
    """
    if Path(weights).is_file():
        return Path(weights)
    if Path(weights).is_absolute() or weights.count("/") != 1:
        raise ModelError(
            f"The weights {weights} do not exist; give a .safetensors file, a name such as "
            f"timm/mobilenetv2_100.ra_in1k, or {RANDOM}."
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(weights, _FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(weights, _FILE))
    except Exception as error:  # its HTTP client's errors share no base with its own
        raise ModelError(
            f"The weights {weights} cannot be downloaded ({type(error).__name__}); set HF_ENDPOINT "
            f"to a mirror, or give as weights a copy of https://huggingface.co/{weights}/resolve/"
            f"main/{_FILE}, or {RANDOM} to start from random ones."
        ) from error


def load_imagenet(path: Path, inputs: Inputs, encoder: Any) -> None:
    """Fill a timm encoder of segmentation-models-pytorch. Raises ModelError for other weights."""
    try:
        given = load_file(path)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{path} is not a safetensors file; give one in timm's layout.") from error
    model = encoder.model
    first = next(name for name, each in model.named_modules() if isinstance(each, nn.Conv2d))
    # timm's feature extractors spell "blocks.0" as "blocks_0".
    by_name = {name.replace("_", "."): values for name, values in given.items()}
    for name, target in model.state_dict().items():
        values = by_name.get(name.replace("_", "."))
        if name == f"{first}.weight" and values is not None and values.shape[1:2] == (3,):
            values = for_bands(values.float(), inputs)
        if values is None or values.shape != target.shape:
            raise ModelError(
                f"{path} does not fit the encoder {encoder.name} (at {name}); give weights of "
                "that network in timm's layout."
            )
        target.copy_(values)


def for_bands(filters: Tensor, inputs: Inputs) -> Tensor:
    """(filter, channel, y, x) for the features of `inputs`, from filters for red, green and blue.

    Bands of those names take their own, or else the first three do, and periods share them.
    Other channels start at zero, so that training starts from the features that ImageNet gave.
    """
    names = [band.lower() for band in inputs.bands]
    spread = filters.new_zeros((len(filters), len(names) + 1, *filters.shape[2:]))
    for colour, name in enumerate(_COLOURS):
        band = names.index(name) if set(_COLOURS) <= set(names) else colour % len(names)
        spread[:, band] += filters[:, colour]
    return torch.cat([spread / len(inputs.periods)] * len(inputs.periods), dim=1)
