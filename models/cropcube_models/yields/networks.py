"""The networks of Liu, Wang and Zhang's paper. Each is a `body` of features and a linear `head`."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from cropcube_models.yields.presets import Preset

_STRIDES = (1, 2, 1, 2, 1, 2)
_SQUEEZE = 16


class Regressor(nn.Module):
    def __init__(self, layers: Sequence[nn.Module], width: int) -> None:
        super().__init__()
        self.body, self.head = nn.Sequential(*layers), nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        predicted: Tensor = self.head(self.body(x))[:, 0]
        return predicted


class Excitation(nn.Module):
    """Squeeze-and-excitation: each channel is weighted by a function of all channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = channels // _SQUEEZE
        self.gate = nn.Sequential(
            nn.Linear(channels, inner), nn.ReLU(), nn.Linear(inner, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        weighted: Tensor = x * self.gate(x.mean(dim=(2, 3)))[..., None, None]
        return weighted


class _LastState(nn.Module):
    def __init__(self, bands: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(bands, hidden, num_layers=3, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        last: Tensor = self.lstm(x.transpose(1, 2))[0][:, -1]
        return last


def build(kind: str, shape: Sequence[int], preset: Preset) -> Regressor:
    """`shape` is (band, step, bin) for cnn and cnn-s, and (band, step) for dnn and lstm."""
    if kind == "lstm":
        return Regressor([_LastState(shape[0], preset.hidden)], preset.hidden)
    layers: list[nn.Module] = []
    if kind == "dnn":
        for inner, outer in pairwise((shape[0] * shape[1], *[preset.hidden] * 3)):
            layers += [nn.Linear(inner, outer), nn.ReLU()]
        return Regressor([nn.Flatten(), *layers], preset.hidden)
    bands, steps, bins = shape
    for (inner, outer), stride in zip(pairwise((bands, *preset.channels)), _STRIDES, strict=True):
        convolution = nn.Conv2d(inner, outer, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outer), nn.ReLU(), nn.Dropout(preset.dropout)]
        steps, bins = -(-steps // stride), -(-bins // stride)
    dense = nn.Linear(preset.channels[-1] * steps * bins, preset.dense)
    network = Regressor([*layers, nn.Identity(), nn.Flatten(), dense, nn.ReLU()], preset.dense)
    if kind == "cnn-s":
        # Made last, so that one seed starts both networks of the ablation from the same weights.
        network.body[len(layers)] = Excitation(preset.channels[-1])
    return network
