"""The U shape that the networks share."""

from collections.abc import Sequence

from torch import Tensor, nn

from cropcube_models.inference.windows import whole, with_halo
from cropcube_models.networks.layers import Head, Network
from cropcube_models.pixels import Window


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
        *,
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

    def forward(self, x: Tensor, core: Window | None = None) -> Tensor:
        wanted = core or whole((x.shape[2], x.shape[3]))
        skips = []
        for encoder in list(self.encoders)[:-1]:
            x = encoder(x)
            region, inside = with_halo(wanted, (x.shape[2], x.shape[3]), self.decoder_reach, 2)
            skips.append((_crop(x, region), inside))
            wanted = _halve(region[0]), _halve(region[1])
        x = _crop(self.encoders[-1](x), wanted)
        for decoder in reversed(self.decoders):
            skip, inside = skips.pop()
            x = _crop(decoder(x, skip), inside)
        logits: Tensor = self.head(x)
        return logits


def _crop(x: Tensor, window: Window) -> Tensor:
    return x[:, :, window[0], window[1]]


def _halve(span: slice) -> slice:
    return slice(span.start // 2, span.stop // 2)
