"""A network's input, made from stored pixels a few rows at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from threading import Barrier

import torch
from torch import Tensor, nn

from cropcube_models.features import Features, planes_of
from cropcube_models.inference.transfers import Link
from cropcube_models.inference.windows import round_up
from cropcube_models.pixels import Pixels

_THREAD_VALUES = 2**20  # few enough to stay in the cache, and enough to hide the cost of each call
_GPU_VALUES = 2**26  # enough to hide the launch of each kernel; the next rows go up meanwhile
LOOKUP_AFTER = 2**28  # values; torch would have spent as long on them as numba takes to load


class Feed:
    """Features, passed through the `encoder` that `Network.take_encoder` gave, if it gave one.

    In here, *series* are features arranged as (y, period, x, channel).
    """

    def __init__(
        self, features: Features, encoder: nn.Module | None, link: Link, dtype: torch.dtype
    ) -> None:
        self._features, self._encoder, self._link, self._dtype = features, encoder, link, dtype
        missing = torch.zeros(features.channels, 1, 1, dtype=dtype, device=link.device)
        self._missing = encoder(self._series(missing)) if encoder else missing
        self.channels = len(self._missing)
        self._can_look_up = link.device.type == "cpu" and find_spec("numba") is not None
        self._values_seen = 0

    def __call__(self, pixels: Pixels, stride: int) -> tuple[Tensor, Tensor]:
        """The input, and a plane that is 1 where some period is present.

        The input is channels-last, and padded with missing pixels to the stride at the bottom and
        right.
        """
        (rows, columns), device = pixels.shape, self._link.device
        size = 1, self.channels, round_up(rows, stride), round_up(columns, stride)
        x = torch.empty(size, dtype=self._dtype, device=device, memory_format=torch.channels_last)
        x[:, :, rows:] = self._missing
        x[:, :, :, columns:] = self._missing
        image = x[0, :, :rows, :columns]
        has_data = torch.empty(pixels.shape, dtype=torch.uint8, device=device)
        self._values_seen += self._features.channels * rows * columns
        is_short = pixels.values.dtype.kind in "iu" and pixels.values.itemsize == 2
        if self._can_look_up and is_short and self._values_seen > LOOKUP_AFTER:
            self._by_lookup(pixels, image, has_data)
        else:
            self._by_torch(pixels, image, has_data)
        return x, has_data

    def _by_torch(self, pixels: Pixels, image: Tensor, has_data: Tensor) -> None:
        gain, bias = self._link.send(self._features.affine(pixels.scale, pixels.offset))
        at_once = _THREAD_VALUES * torch.get_num_threads() if image.is_cpu else _GPU_VALUES
        for strip in self._strips(image, at_once):
            values, valid = self._link.send_pixels(pixels.crop((strip, slice(None))))
            torch.amax(valid.view(torch.uint8), dim=0, out=has_data[strip])
            planes = planes_of(values[None], valid[None], gain, bias)
            # Converted first, because torch's transposing copy is fastest within one type.
            features = self._features.finish(planes)[0].to(self._dtype)
            image[:, strip] = self._encoder(self._series(features)) if self._encoder else features

    def _by_lookup(self, pixels: Pixels, image: Tensor, has_data: Tensor) -> None:
        """A strip to a thread, so that its features never leave that core's cache."""
        from cropcube_models.inference.lookup import looker

        look_up = looker(self._features, pixels, self._dtype)
        periods, channels = len(pixels.values), self._features.channels

        @torch.inference_mode()
        def fill(strip: slice) -> None:
            if self._encoder:
                rows, columns = has_data[strip].shape
                series = image.new_empty(rows, periods, columns, channels // periods)
                look_up(strip, series, has_data[strip])
                image[:, strip] = self._encoder(series)
            else:
                look_up(strip, self._series(image[:, strip]), has_data[strip])

        list(self._pool.map(fill, self._strips(image, _THREAD_VALUES)))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        """As many threads as torch has, in each of which torch uses one."""
        count = torch.get_num_threads()
        pool, started = ThreadPoolExecutor(count, "features"), Barrier(count)

        def go_alone(_: int) -> None:
            torch.get_num_threads()  # a thread's first call gives it the default count
            torch.set_num_threads(1)
            started.wait()

        list(pool.map(go_alone, range(count)))
        torch.set_num_threads(count)  # the last count that is set is the default for new threads
        return pool

    def _strips(self, image: Tensor, values: int) -> Iterator[slice]:
        """Rows of a (channel, y, x) image whose features are about that many values."""
        step = max(values // (self._features.channels * image.shape[2]), 1)
        return (slice(top, top + step) for top in range(0, image.shape[1], step))

    def _series(self, features: Tensor) -> Tensor:
        """A view of (channel, y, x)."""
        by_period = torch.unflatten(features, 0, (len(self._features.inputs.periods), -1))
        return by_period.permute(2, 0, 3, 1)
