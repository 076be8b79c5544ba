"""The U shape that the networks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from cropcube_models.inference.windows import cut, relative_to, whole, window_shape, with_halo
from cropcube_models.networks.layers import Head, Network, assemble, crop
from cropcube_models.pixels import Window


@dataclass(frozen=True)
class Reach:
    """How far the first encoder and any one decoder look, in pixels of their own level."""

    encoder: int
    decoder: int


class UNet(Network):
    """Each encoder after the first halves the resolution; `decoders[k](coarse, skip)` is level k.

    The decoders compute only their reach around the core, so most of the halo costs an encoder
    pass alone. Only level 0 runs in strips: the others do so much arithmetic on each value that
    the overlap of strips would cost more than the cache saves.
    """

    def __init__(
        self,
        encoders: Sequence[nn.Module],
        decoders: Sequence[nn.Module],
        head: Head,
        halo: int,
        reach: Reach,
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.decoders = nn.ModuleList(decoders)
        self.head = head
        self.halo = halo
        self.stride = 2 ** len(decoders)
        self.reach = reach

    def forward(self, x: Tensor, core: Window | None = None, strip: int | None = None) -> Tensor:
        strip = strip and strip // 2
        wanted = [core or whole(_shape(x))]
        levels = [in_strips(partial(self._encode_first, x), whole(_shape(x)), strip)]
        for encoder in self.encoders[1:]:
            region, _ = with_halo(wanted[-1], _shape(levels[-1]), self.reach.decoder, 2)
            wanted.append(_scale(region, 0.5))
            levels.append(encoder(levels[-1]))
        x = crop(levels.pop(), wanted[-1])
        for level in reversed(range(len(self.decoders))):
            decode = partial(self._decode, level, x, wanted[level + 1], levels.pop())
            x = in_strips(decode, wanted[level], None if level else strip)
        return x

    def _encode_first(self, x: Tensor, window: Window) -> Tensor:
        region, inside = with_halo(window, _shape(x), self.reach.encoder, 1)
        return crop(self.encoders[0](crop(x, region)), inside)

    def _decode(
        self, level: int, coarse: Tensor, held: Window, skip: Tensor, window: Window
    ) -> Tensor:
        """`coarse` holds the window `held` of the level below. Level 0 gives logits."""
        region, inside = with_halo(window, _shape(skip), self.reach.decoder, 2)
        below = crop(coarse, relative_to(_scale(region, 0.5), held))
        x = crop(self.decoders[level](below, crop(skip, region)), inside)
        return x if level else self.head(x)


def in_strips(compute: Callable[[Window], Tensor], window: Window, rows: int | None) -> Tensor:
    """`compute(window)`, from strips whose temporaries are small enough to stay in cache."""
    if rows is None or window_shape(window)[0] <= 1.5 * rows:
        return compute(window)
    return assemble(compute, window, [(span, window[1]) for span in cut(window[0], rows, 2)])


def _shape(x: Tensor) -> tuple[int, int]:
    return x.shape[2], x.shape[3]


def _scale(window: Window, factor: float) -> Window:
    rows, columns = (slice(int(span.start * factor), int(span.stop * factor)) for span in window)
    return rows, columns
