"""The optimisers: `muon`, `adam`, and `caffe`, which is Adam as the U-Net paper set it up.

Muon (Jordan and others, 2024) steps equally far in every direction of a convolution's gradient,
and leaves the other weights to Adam. Bands and neighbouring pixels are strongly correlated, so
Adam alone spends short runs on a few directions.
"""

import torch
from torch import Tensor, nn

from cropcube_models.networks import Schedule

_MOMENTUM = 0.9
_WEIGHT_DECAY = {"muon": 0.1, "adam": 0.5}  # of convolutions, apart from the gradient
_WARM_UP = 0.03  # of the steps
_CAFFE_PENALTY = 5e-4  # of every weight, added to the gradient


def rate_at(step: int, schedule: Schedule) -> float:
    """A short rise, then a straight line down to nothing; or Caffe's `inv`. `step` is from 0."""
    if schedule.optimiser == "caffe":
        return float(schedule.learning_rate * (1 + 1e-4 * step) ** -0.75)
    rise = min((step + 1) / (_WARM_UP * schedule.steps), 1.0)
    return schedule.learning_rate * (rise * (1 - step / schedule.steps))


class Optimiser:
    """`state` holds all that it remembers, as named tensors that a checkpoint can store."""

    def __init__(self, network: nn.Module, dtype: torch.dtype, kind: str) -> None:
        self._parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self._dtype, self._kind = dtype, kind
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            if parameter.ndim != 4 or kind != "muon":
                self.state[f"{name}.square"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def update(self, step: int, rate: float) -> None:
        """Apply the gradients and clear them. `step` counts from 0."""
        memory = 0.999 if self._kind == "caffe" else 0.99
        for name, parameter in self._parameters.items():
            gradient, parameter.grad = parameter.grad, None
            assert gradient is not None
            if self._kind == "caffe":
                gradient.add_(parameter, alpha=_CAFFE_PENALTY)
            elif parameter.ndim == 4:
                parameter.mul_(1 - rate * _WEIGHT_DECAY[self._kind])
            mean = self.state[f"{name}.mean"].lerp_(gradient, 1 - _MOMENTUM)
            if (square := self.state.get(f"{name}.square")) is None:
                ahead = gradient.lerp_(mean, _MOMENTUM).permute(0, 2, 3, 1)
                direction = orthogonalise(ahead.flatten(1), self._dtype).reshape(ahead.shape)
                parameter.sub_(direction.permute(0, 3, 1, 2), alpha=rate)
            else:
                square.lerp_(gradient**2, 1 - memory)
                spread = (square / (1 - memory ** (step + 1))).sqrt_().add_(1e-8)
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
