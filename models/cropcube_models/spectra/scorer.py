"""A fitted classifier of any method, as plain arrays. Applying one needs only NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cropcube_models.spectra.axis import Floats

Array = NDArray[Any]
Labels = NDArray[np.intp]  # classes count from 0
Setting = Mapping[str, float]

_CHUNK = 2**16  # input values at a time, so that the convolutions' outputs stay in cache


@dataclass(frozen=True, eq=False)
class Dense:
    weight: Array  # (input, output)
    bias: Array


@dataclass(frozen=True, eq=False)
class Convolution:
    """Unpadded, then ReLU, then the mean of each `pool` positions."""

    weight: Array  # (filter, input, width)
    bias: Array
    pool: int

    def __call__(self, signal: Array) -> Array:
        """(spectrum, position, input) to (spectrum, position, filter)."""
        filters, inputs, width = self.weight.shape
        length = (signal.shape[1] - width + 1) // self.pool
        flat = signal.reshape(len(signal), -1)
        windows = sliding_window_view(flat, width * inputs, axis=1)[:, ::inputs]
        windows = windows[:, : length * self.pool].reshape(-1, width * inputs)
        active = np.maximum(windows @ self.weight.T.reshape(-1, filters) + self.bias, 0)
        parts = active.reshape(len(signal), length, self.pool, filters)
        pooled: Array = np.einsum("slpf->slf", parts) / self.pool
        return pooled


@dataclass(frozen=True, eq=False)
class Scorer:
    """Standardisation, any convolutions, then dense layers with ReLU between them."""

    mean: Floats
    scale: Floats
    dense: tuple[Dense, ...]
    convolutions: tuple[Convolution, ...] = ()

    def __call__(self, values: Floats) -> Floats:
        """(spectrum, class) scores, whose softmax gives probabilities."""
        signal = (values - self.mean) / self.scale
        if self.convolutions:
            signal = self.convolve(signal).transpose(0, 2, 1).reshape(len(values), -1)
        for depth, layer in enumerate(self.dense):
            signal = (np.maximum(signal, 0) if depth else signal) @ layer.weight + layer.bias
        return signal.astype(np.float64)

    def convolve(self, standardised: Floats) -> Array:
        """(spectrum, position, filter) features."""
        parts = []
        rows = 1 + _CHUNK // standardised.shape[1]
        for start in range(0, len(standardised), rows):
            signal = standardised[start : start + rows, :, None].astype(np.float32, order="C")
            for layer in self.convolutions:
                signal = layer(signal)
            parts.append(signal)
        return np.concatenate(parts)

    def tensors(self) -> dict[str, Array]:
        named = {"mean": self.mean, "scale": self.scale}
        kinds: dict[str, Sequence[object]] = {"dense": self.dense, "conv": self.convolutions}
        for kind, layers in kinds.items():
            for depth, layer in enumerate(layers):
                named |= {f"{kind}{depth}.{name}": part for name, part in vars(layer).items()}
        return {name: np.ascontiguousarray(part) for name, part in named.items()}

    @classmethod
    def from_tensors(cls, named: Mapping[str, Array]) -> Self:
        def layers(kind: str) -> list[tuple[str, Array, Array]]:
            names = [f"{kind}{n}" for n in range(len(named)) if f"{kind}{n}.bias" in named]
            return [(name, named[f"{name}.weight"], named[f"{name}.bias"]) for name in names]

        return cls(
            named["mean"],
            named["scale"],
            tuple(Dense(weight, bias) for _, weight, bias in layers("dense")),
            tuple(Convolution(w, b, named[f"{name}.pool"].item()) for name, w, b in layers("conv")),
        )


def softmax(scores: Array, axis: int = -1) -> Array:
    powers: Array = np.exp(scores - scores.max(axis=axis, keepdims=True))
    powers /= powers.sum(axis=axis, keepdims=True)
    return powers
