"""The U shape that the networks share."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from cropcube_models.inference.windows import cut, relative_to, whole, window_shape, with_halo
from cropcube_models.networks.layers import Head, Network, assemble, crop
from cropcube_models.pixels import Window

_ENCODER_REACH = 2  # two 3 x 3 convolutions


class UNet(Network):
    """Each encoder after the first halves the resolution; `decoders[k](coarse, skip)` is level k.

    `decoder_reach` is how far one decoder looks, in pixels of its own level. The decoders compute
    only that much around the core, so most of the halo costs an encoder pass alone.
    """

    def __init__(
        self,
        encoders: Sequence[nn.Module],
        decoders: Sequence[nn.Module],
        head: Head,
        halo: int,
        decoder_reach: int,
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.decoders = nn.ModuleList(decoders)
        self.head = head
        self.halo = halo
        self.stride = 2 ** len(decoders)
        self.decoder_reach = decoder_reach

    def forward(self, x: Tensor, core: Window | None = None, strip: int | None = None) -> Tensor:
        wanted = [core or whole(_shape(x))]
        levels = []
        for level in range(len(self.encoders)):
            shape = _shape(x, shrink=2 if level else 1)
            x = in_strips(partial(self._encode, level, x), whole(shape), strip)
            levels.append(x)
            wanted.append(_scale(with_halo(wanted[-1], shape, self.decoder_reach, 2)[0], 0.5))
        x = crop(levels.pop(), wanted[len(self.decoders)])
        for level in reversed(range(len(self.decoders))):
            decode = partial(self._decode, level, x, wanted[level + 1], levels.pop())
            x = in_strips(decode, wanted[level], strip)
        return x

    def _encode(self, level: int, finer: Tensor, window: Window) -> Tensor:
        factor = 2 if level else 1
        region, inside = with_halo(window, _shape(finer, shrink=factor), _ENCODER_REACH, 1)
        return crop(self.encoders[level](crop(finer, _scale(region, factor))), inside)

    def _decode(
        self, level: int, coarse: Tensor, held: Window, skip: Tensor, window: Window
    ) -> Tensor:
        """`coarse` holds the window `held` of the level below. Level 0 gives logits."""
        region, inside = with_halo(window, _shape(skip), self.decoder_reach, 2)
        below = crop(coarse, relative_to(_scale(region, 0.5), held))
        x = crop(self.decoders[level](below, crop(skip, region)), inside)
        return x if level else self.head(x)


def in_strips(compute: Callable[[Window], Tensor], window: Window, rows: int | None) -> Tensor:
    """`compute(window)`, from strips whose temporaries are small enough to stay in cache."""
    if rows is None or window_shape(window)[0] <= 1.5 * rows:
        return compute(window)
    return assemble(compute, window, [(span, window[1]) for span in cut(window[0], rows, 2)])


def _shape(x: Tensor, shrink: int = 1) -> tuple[int, int]:
    return x.shape[2] // shrink, x.shape[3] // shrink


def _scale(window: Window, factor: float) -> Window:
    rows, columns = (slice(int(span.start * factor), int(span.stop * factor)) for span in window)
    return rows, columns
