"""MONAI's sliding window over a GeoTIFF, with the weights of a cropcube model.

    python -m benchmarks.cropland_monai MODEL INPUT OUTPUT [--tuned]

Its usual settings are windows of 512 px (the paper's tiles), its default overlap of a quarter and
four windows a batch, in float32. `--tuned` adds channels-last memory and bfloat16.
"""

import sys
from pathlib import Path

import rasterio
import torch
from monai.inferers import sliding_window_inference

from cropcube_models.features import Features
from cropcube_models.inference.engine import decide
from cropcube_models.pixels import Pixels
from cropcube_models.spec import read_spec
from cropcube_models.weights import load_network


@torch.inference_mode()
def main(model: str, image: str, output: str, tuned: str = "") -> None:
    spec = read_spec(Path(model))
    layout = torch.channels_last if tuned else torch.contiguous_format
    network = load_network(Path(model), spec).to(memory_format=layout)
    with rasterio.open(image) as source:
        pixels, profile = (
            Pixels(source.read()[None], (1 / 255,) * 3, (0,) * 3, None),
            source.profile,
        )
    x = Features.of(spec).whole(pixels, torch.device("cpu"))
    with torch.autocast("cpu", torch.bfloat16, enabled=bool(tuned)):
        logits = sliding_window_inference(
            x, (512, 512), 4, lambda batch: network(batch.contiguous(memory_format=layout))
        )
    with rasterio.open(output, "w", **profile | {"count": 1}) as target:
        target.write(decide(logits[0])[0].cpu().numpy(), 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
