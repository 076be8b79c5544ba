"""Writing a network to a model folder and reading it back."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.networks import architecture_named
from cropcube_models.networks.layers import Network
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE, ModelSpec, write_spec


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write a safetensors file in one step, so that no reader sees half of it."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(save(plain, metadata))
    partial.replace(path)


def write_model(folder: Path, spec: ModelSpec, network: Network) -> None:
    """Write both files. An interruption never leaves new weights beside an old spec."""
    (folder / SPEC_FILE).unlink(missing_ok=True)
    write_tensors(folder / WEIGHTS_FILE, network.state_dict())
    write_spec(folder, spec)


def load_network(folder: Path, spec: ModelSpec, *, per_pixel: bool = False) -> Network:
    """The network on the CPU, in evaluation mode, or only its part for lone pixels.

    Raises ModelError for damaged weights, or if there is no such part.
    """
    path = folder / WEIGHTS_FILE
    architecture = architecture_named(spec.arch)
    try:
        with torch.random.fork_rng(devices=[]):
            network = architecture.build(
                Features.of(spec).channels, len(spec.classes.names), spec.arch_settings
            )
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError, TypeError, IndexError) as error:
        raise ModelError(
            f"{path} is damaged or does not belong to its {SPEC_FILE}; "
            "copy the model folder again or retrain."
        ) from error
    wanted = network.per_pixel() if per_pixel else network
    if wanted is None:
        raise ModelError(
            f"The {spec.arch} network at {folder} needs each pixel's neighbours, which a table of "
            "samples lacks; give a raster, or use a temporal or pixel model."
        )
    return wanted.eval()
