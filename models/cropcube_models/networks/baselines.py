"""The networks that the cropland paper compares itself with, from segmentation-models-pytorch."""

from collections.abc import Callable

import segmentation_models_pytorch as smp
from torch import Tensor, nn

from cropcube_models.networks.layers import Head, Network, crop, enlarge
from cropcube_models.pixels import Window


class Baseline(Network):
    """`window` must stay near the training patch for a decoder that pools all that it sees."""

    stride = 32

    def __init__(self, model: nn.Module, classes: int, window: int, halo: int) -> None:
        super().__init__()
        self.window, self.halo = window, halo
        self.encoder, self.decoder = model.get_submodule("encoder"), model.get_submodule("decoder")
        self.head = Head(model.get_parameter("segmentation_head.0.weight").shape[1], classes)

    def forward(self, x: Tensor, core: Window | None = None, strip: int | None = None) -> Tensor:
        logits = self.head(self.decoder(self.encoder(x)))
        logits = enlarge(logits, x.shape[2] // logits.shape[2])
        return crop(logits, core) if core else logits


def build(
    channels: int,
    classes: int,
    *,
    encoder: str,
    decoder: str,
    window: int,
    halo: int,
    pretrain: Callable[[nn.Module], None] | None = None,
) -> Baseline:
    # Dropout draws from torch's own generator, so a resumed run would end with other weights.
    options: dict[str, dict[str, object]] = {
        "unet": {},
        "pspnet": {"encoder_depth": 5, "psp_dropout": 0.0},
        "deeplabv3plus": {"decoder_aspp_dropout": 0.0, "decoder_atrous_rates": (4, 8, 12)},
    }
    model = smp.create_model(decoder, encoder, None, channels, classes, **options[decoder])
    if decoder == "pspnet":
        model.encoder = smp.encoders.get_encoder(encoder, channels, weights=None, output_stride=16)
    if pretrain:
        pretrain(model.encoder)
    return Baseline(model, classes, window, halo)
