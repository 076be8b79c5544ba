"""Muon for the convolutions and Adam for the rest.

Muon (Jordan and others, 2024) steps equally far in every direction of a layer's gradient. Bands
and neighbouring pixels are strongly correlated, so Adam spends short runs on a few directions.
"""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_SQUARE_MOMENTUM = 0.99
_WEIGHT_DECAY = 0.1
_WARM_UP = 0.03  # of the steps


def rate_factor(step: int, steps: int) -> float:
    """A short rise, then a straight line down to nothing. `step` counts from 0."""
    return min((step + 1) / (_WARM_UP * steps), 1.0) * (1 - step / steps)


class Optimiser:
    """`state` holds all that it remembers, as named tensors that a checkpoint can store."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        self._parameters = dict(network.named_parameters())
        self._dtype = dtype
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            if parameter.ndim != 4:
                self.state[f"{name}.square"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def update(self, step: int, rate: float) -> None:
        """Apply the gradients and clear them. `step` counts from 0."""
        for name, parameter in self._parameters.items():
            gradient, parameter.grad = parameter.grad, None
            assert gradient is not None
            mean = self.state[f"{name}.mean"].lerp_(gradient, 1 - _MOMENTUM)
            if parameter.ndim == 4:
                ahead = gradient.lerp_(mean, _MOMENTUM).permute(0, 2, 3, 1)
                direction = orthogonalise(ahead.flatten(1), self._dtype).reshape(ahead.shape)
                parameter.mul_(1 - rate * _WEIGHT_DECAY)
                parameter.sub_(direction.permute(0, 3, 1, 2), alpha=rate)
            else:
                square = self.state[f"{name}.square"].lerp_(gradient**2, 1 - _SQUARE_MOMENTUM)
                spread = (square / (1 - _SQUARE_MOMENTUM ** (step + 1))).sqrt_().add_(1e-8)
                parameter.addcdiv_(mean, spread, value=-rate / (1 - _MOMENTUM ** (step + 1)))


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    tall = matrix.shape[0] > matrix.shape[1]
    x: Tensor = (matrix / (matrix.norm() + 1e-12)).to(dtype)
    x = x.T if tall else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.T if tall else x).float()
