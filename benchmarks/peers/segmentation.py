"""A cropcube model's unmodified network, slid over a whole image in memory."""

from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import torch

from cropcube_models.devices import DTYPES, choose_precision
from cropcube_models.features import Features
from cropcube_models.inference.engine import decide
from cropcube_models.pixels import Pixels
from cropcube_models.spec import read_spec
from cropcube_models.weights import load_network

_CPU, _PATCH, _BATCH = torch.device("cpu"), 256, 2


def _loaded(model: str, pixels: Pixels, dtype: torch.dtype) -> tuple[torch.nn.Module, torch.Tensor]:
    spec = read_spec(Path(model))
    network = load_network(Path(model), spec).to(dtype=dtype, memory_format=torch.channels_last)
    return network, Features.of(spec).whole(pixels, _CPU).to(dtype)


@torch.inference_mode()
def paper_tiling(model: str, pixels: Pixels) -> np.ndarray:
    """Patches that overlap by half, in float32, with their logits added up."""
    network, image = _loaded(model, pixels, torch.float32)
    total = torch.zeros((len(read_spec(Path(model)).classes.names), *pixels.shape))
    starts = ([*range(0, size - _PATCH, _PATCH // 2), size - _PATCH] for size in pixels.shape)
    windows = [np.s_[..., y : y + _PATCH, x : x + _PATCH] for y, x in product(*starts)]
    for first in range(0, len(windows), _BATCH):
        group = windows[first : first + _BATCH]
        batch = torch.cat([image[window] for window in group])
        logits = network(batch.contiguous(memory_format=torch.channels_last))
        for window, part in zip(group, logits, strict=True):
            total[window] += part
    return decide(total)[0].cpu().numpy()


@torch.inference_mode()
def sliding(model: str, image: str, output: str, window: int = _PATCH) -> None:
    """File to file, with MONAI's default overlap of a quarter, in bfloat16 where it is native."""
    from monai.inferers import sliding_window_inference

    periods = len(read_spec(Path(model)).inputs.periods)
    with rasterio.open(image, num_threads="all_cpus") as source:
        values, profile = source.read().reshape(periods, -1, *source.shape), source.profile
        bands = values.shape[1]
        scales = (1 / 255,) * bands if values.dtype == np.uint8 else source.scales[:bands]
        pixels = Pixels(values, scales, source.offsets[:bands], source.nodata)
    network, x = _loaded(model, pixels, DTYPES[choose_precision("auto", _CPU)])
    logits = sliding_window_inference(
        x,
        (window, window),
        _BATCH,
        lambda batch: network(batch.contiguous(memory_format=torch.channels_last)),
    )
    write_map(
        output, decide(logits[0].float())[0].cpu().numpy(), profile["crs"], profile["transform"]
    )


def write_map(path: str, classes: np.ndarray, crs: object, transform: object) -> None:
    height, width = classes.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, transform, "uint8", tiled=True, compress="lzw"
    ) as target:
        target.write(classes, 1)
