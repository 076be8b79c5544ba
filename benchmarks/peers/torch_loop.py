"""The compact network in a plain PyTorch loop, at the same batch, patch, layout and precision."""

import numpy as np
import rasterio
import torch

from benchmarks.peers.segmentation import write_map
from cropcube_models.devices import choose_precision
from cropcube_models.networks import ARCHITECTURES

_RATE = 0.01


def train(image: str, labels: str, test: str, steps: int) -> None:
    """Train, and map the small image `test`."""
    with rasterio.open(image, num_threads="all_cpus") as source, rasterio.open(labels) as truth:
        stored, codes = source.read(), truth.read(1)
    targets = np.array([2, 0, 2, 2, 2, 1, *[2] * 250], np.uint8)[codes]
    some = np.ma.masked_equal(stored[:, ::16, ::16], 0)
    mean, spread = (
        torch.tensor(f((1, 2)).data).float()[:, None, None] for f in (some.mean, some.std)
    )
    compact = ARCHITECTURES["compact"]
    network = compact.build(len(stored), 3, compact.settings).to(memory_format=torch.channels_last)
    halved = choose_precision("auto", torch.device("cpu")) == "bfloat16"

    def logits(batch: np.ndarray) -> torch.Tensor:
        x = torch.from_numpy(batch).float()
        x = x.sign().mul_(x.sub_(mean).div_(spread)).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            return network(x)

    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps)
    random, patch = np.random.default_rng(0), compact.schedule.patch
    for corners in random.integers(len(codes) - patch, size=(steps, compact.schedule.batch, 2)):
        windows = [np.s_[..., y : y + patch, x : x + patch] for y, x in corners]
        x, y = (np.stack([array[window] for window in windows]) for array in (stored, targets))
        torch.nn.functional.cross_entropy(logits(x), torch.from_numpy(y).long()).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    network.eval()
    with rasterio.open(test) as source, torch.inference_mode():
        classes = logits(source.read()[None])[0].argmax(0).byte().numpy() + 1
        write_map("out.tif", classes, source.crs, source.transform)
