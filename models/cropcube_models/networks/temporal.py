"""The default for a series: a per-pixel temporal encoder, with the compact U-Net above it."""

from collections.abc import Sequence

from torch import nn

from cropcube_models.networks import compact
from cropcube_models.networks.layers import Head, Network
from cropcube_models.networks.pixel import Encoder, PixelNetwork, UprightEncoder
from cropcube_models.networks.unet import UNet


class _Temporal(UNet):
    """The encoder keeps a head of its own, by which it is trained and classifies lone samples."""

    def __init__(self, encoder: Encoder, classes: int, widths: Sequence[int]) -> None:
        super().__init__(*compact.levels(encoder, encoder.outputs, classes, widths))
        self.pixel_head = Head(encoder.outputs, classes)

    def per_pixel(self) -> Network:
        return PixelNetwork(self.get_submodule("encoders.0.0"), self.pixel_head)

    def take_encoder(self) -> nn.Module:
        encoder = self.get_submodule("encoders.0.0")
        assert isinstance(encoder, Encoder)
        self.set_submodule("encoders.0.0", nn.Identity())
        return UprightEncoder(encoder)


def build(
    channels: int, classes: int, *, periods: int, width: int, stem: int, widths: Sequence[int]
) -> UNet:
    return _Temporal(Encoder(channels, periods, width, stem), classes, widths)
