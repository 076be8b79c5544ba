"""The temporal encoder alone, which classifies each pixel from its own series."""

from torch import Tensor, nn

from cropcube_models.inference.windows import whole
from cropcube_models.networks.layers import ConvUnit, Head, Network
from cropcube_models.networks.unet import in_strips
from cropcube_models.pixels import Window


class Encoder(nn.Module):
    """Filters that slide along three periods at a time, then a layer that sees the whole season."""

    def __init__(self, channels: int, periods: int, width: int, outputs: int) -> None:
        super().__init__()
        self.periods, self.outputs = periods, outputs
        self.along = nn.Sequential(
            ConvUnit(channels // periods, width, (1, 3)), ConvUnit(width, width, 1)
        )
        self.across = ConvUnit(periods * width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        # In channels-last memory a pixel's periods lie in a row, so both reshapes are views.
        count, _, rows, columns = x.shape
        series = x.permute(0, 2, 3, 1).reshape(count * rows, columns, self.periods, -1)
        filtered = self.along(series.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        out: Tensor = self.across(filtered.reshape(count, rows, columns, -1).permute(0, 3, 1, 2))
        return out


class UprightEncoder(nn.Module):
    """An `Encoder`'s layers, changed in place to run with periods as rows and pixels as columns.

    Convolutions are fast along rows of many pixels, and five times slower along a few periods.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        along, across = encoder.along.get_submodule("0.conv"), encoder.across.conv
        assert isinstance(along, nn.Conv2d)
        along.weight, along.padding = nn.Parameter(along.weight.transpose(2, 3)), (1, 0)
        by_period = across.weight.view(encoder.outputs, encoder.periods, -1, 1)
        across.weight = nn.Parameter(by_period.transpose(1, 2))
        self.layers = nn.Sequential(*encoder.along, encoder.across)

    def forward(self, series: Tensor) -> Tensor:
        """From (y, period, x, channel) to (channel, y, x)."""
        out: Tensor = self.layers(series.contiguous().permute(0, 3, 1, 2))
        return out[:, :, 0].transpose(0, 1)


class PixelNetwork(Network):
    halo, stride = 0, 1

    def __init__(self, encoder: nn.Module, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, x: Tensor, core: Window | None = None, strip: int | None = None) -> Tensor:
        wanted = core or whole((x.shape[2], x.shape[3]))
        return in_strips(lambda part: self.head(self.encoder(x[(..., *part)])), wanted, strip)

    def per_pixel(self) -> Network:
        return self

    def take_encoder(self) -> nn.Module:
        assert isinstance(self.encoder, Encoder)
        taken, self.encoder = self.encoder, nn.Identity()
        return UprightEncoder(taken)


def build(channels: int, classes: int, *, periods: int, width: int, stem: int) -> PixelNetwork:
    return PixelNetwork(Encoder(channels, periods, width, stem), Head(stem, classes))
