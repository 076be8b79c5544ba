"""Training the paper's convolutional network, and a dense one. Both are small: they use the CPU."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from cropcube_models.devices import keep_freed_memory
from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.scaling import Binned, moments
from cropcube_models.spectra.scorer import Convolution, Dense, Labels, Scorer, Setting

_MLP_WIDTH = 256
_MLP_VARIANCE = 30.0  # of all inputs together
_NOISE_DRAWS = 8192


def build_cnn(channels: int, classes: int, setting: Setting) -> nn.Sequential:
    """Takes (spectrum, 1, 1, channel): torch's two-dimensional convolutions are the fast ones."""
    layers: list[nn.Module] = []
    inputs, length = 1, channels
    for n in "12":
        filters, width, pool = (int(setting[name + n]) for name in ("filters", "width", "pool"))
        layers += [nn.Conv2d(inputs, filters, (1, width)), nn.ReLU(True), nn.AvgPool2d((1, pool))]
        inputs, length = filters, (length - width + 1) // pool
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(inputs * length, classes))


def cnn_scorer(network: nn.Sequential, mean: Floats, scale: Floats, setting: Setting) -> Scorer:
    *arrays, weight, bias = (part.detach().numpy() for part in network.parameters())
    convolutions = tuple(
        Convolution(arrays[2 * n][:, :, 0], arrays[2 * n + 1], int(setting[f"pool{n + 1}"]))
        for n in range(2)
    )
    return Scorer(mean, scale, (Dense(weight.T, bias),), convolutions)


def fit_cnn(values: Floats, labels: Labels, settings: Sequence[Setting], seed: int) -> list[Scorer]:
    mean, scale = moments(values)
    inputs = torch.from_numpy(((values - mean) / scale).astype(np.float32, order="C"))
    # Long spectra give a gradient from many positions, so that small batches do.
    batch = 32 if values.shape[1] > 500 else 128
    scorers = []
    for setting in settings:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = build_cnn(values.shape[1], labels.max() + 1, setting)
            network.to(memory_format=torch.channels_last)
            steps = _steps(len(values), batch, setting)
            _train(network, lambda rows: inputs[rows, None, None], labels, batch, steps, setting)
        scorers.append(cnn_scorer(network, mean, scale, setting))
    return scorers


def fit_mlp(values: Floats, labels: Labels, settings: Sequence[Setting], seed: int) -> list[Scorer]:
    """Two hidden layers on partly whitened spectra, trained with more of the data's own noise."""
    binned = Binned.of(values)
    noise = binned.noise()
    projection = _whitening(binned, labels, noise)
    inputs = torch.from_numpy(binned.values @ projection).float()
    scorers = []
    for setting in settings:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            mixing = torch.from_numpy(setting["noise"] * noise[:, None] * projection).float()
            draws = torch.randn(_NOISE_DRAWS, len(noise)) @ mixing
            network = nn.Sequential(
                *(nn.Linear(inputs.shape[1], _MLP_WIDTH), nn.ReLU(True)),
                *(nn.Linear(_MLP_WIDTH, _MLP_WIDTH), nn.ReLU(True)),
                nn.Linear(_MLP_WIDTH, labels.max() + 1),
            )

            def noisy(rows: Tensor, draws: Tensor = draws) -> Tensor:
                drawn = torch.randint(_NOISE_DRAWS, rows.shape)
                return inputs.index_select(0, rows).add_(draws.index_select(0, drawn))

            _train(network, noisy, labels, 128, _steps(len(values), 128, setting), setting)
        arrays = [part.detach().numpy().T for part in network.parameters()]
        first, *later = (Dense(*arrays[n : n + 2]) for n in (0, 2, 4))
        scorers.append(binned.scorer(Dense(projection @ first.weight, first.bias), *later))
    return scorers


def _whitening(binned: Binned, labels: Labels, noise: Floats) -> Floats:
    """Halfway to unit noise and to unit spread within classes: all the way amplifies the noise."""
    spread = np.maximum(np.sqrt(binned.covariance.diagonal()), noise)
    members = np.eye(labels.max() + 1)[labels]
    means = binned.values.T @ members / members.sum(axis=0)
    within = binned.covariance - (means * members.mean(axis=0)) @ means.T
    variances, axes = np.linalg.eigh(within / np.outer(spread, spread))
    floor = np.median((noise / spread) ** 2) + 1e-9
    projection: Floats = axes / (variances.clip(0) + floor) ** 0.25
    projection /= np.sqrt(spread * noise)[:, None]
    total = np.sum(projection * (binned.covariance @ projection))
    projection *= np.sqrt(_MLP_VARIANCE / (total or 1.0))
    return projection


def _steps(count: int, batch: int, setting: Setting) -> int:
    """Very few spectra get more epochs than asked, and very many get fewer."""
    return round(setting["epochs"] * min(max(count / batch, 6), 120))


def _train(
    network: nn.Module,
    inputs: Callable[[Tensor], Tensor],
    labels: Labels,
    batch: int,
    steps: int,
    setting: Setting,
) -> None:
    keep_freed_memory()
    targets = torch.tensor(labels)
    # The optimiser's class would import torch's compiler, which takes as long as a whole fit.
    weights: list[Tensor] = list(network.parameters())
    means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    epochs = [torch.randperm(len(labels)) for _ in range(1 + steps * batch // len(labels))]
    rates = setting["rate"] * _one_cycle(steps)
    for rows, rate in zip(torch.cat(epochs).split(batch), rates.tolist(), strict=False):
        scores, smoothing = network(inputs(rows)), setting.get("smoothing", 0.0)
        loss = nn.functional.cross_entropy(scores, targets[rows], label_smoothing=smoothing)
        network.zero_grad()
        loss.backward()
        gradients = [cast(Tensor, each.grad) for each in weights]
        adamw(
            weights, gradients, means, squares, [], counts, fused=True, lr=rate, beta1=0.9,
            beta2=0.999, eps=1e-8, weight_decay=0.05, amsgrad=False, maximize=False,
        )  # fmt: skip


def _one_cycle(steps: int) -> Floats:
    """Shares of the top rate, as torch's OneCycleLR gives them: a cosine up, and one down."""
    phase = np.interp(np.arange(steps), [0, 0.3 * steps - 1, steps - 1], [-1, 0, 1])
    floor = np.where(phase < 0, 1 / 25, 1 / 25e4)
    return np.asarray(floor + (1 - floor) * (np.cos(np.pi * phase) + 1) / 2)
