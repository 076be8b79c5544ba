"""The sizes and training schedules of the neural yield models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    channels: tuple[int, ...]
    dense: int
    hidden: int  # of the dense and LSTM baselines
    dropout: float
    steps: int
    drops: tuple[float, float]  # shares of the steps at which the rate is divided by 10
    checks: int  # of the validation loss, evenly spaced


PRESETS = {
    "narrow": Preset((16, 32, 32, 64, 64, 64), 128, 32, 0.1, 600, (0.6, 0.85), 30),
    "published": Preset(
        (128, 256, 256, 512, 512, 512), 2048, 256, 0.25, 30_000, (4 / 30, 15 / 30), 60
    ),
}
