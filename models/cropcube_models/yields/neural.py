"""Training and running the CNNs, the dense network and the LSTM, as the paper trains them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cropcube_models.devices import choose_device, keep_freed_memory
from cropcube_models.errors import ModelError
from cropcube_models.yields.networks import Regressor, build
from cropcube_models.yields.panel import Array, Panel, Prediction, Seasons, Settings, State
from cropcube_models.yields.presets import PRESETS
from cropcube_models.yields.regressions import fit_series, series
from cropcube_models.yields.scaling import fit_scale, restored, scaled

_BATCH = 26
_RATE = 1e-3
_PENALTY = 1e-4
_PATIENCE = 10
_CHUNK = 128  # seasons in memory at once
_CHECKED = 512  # validation seasons that decide when to stop
_WEIGHT = "network."


def fit(kind: str, panel: Panel, settings: Settings) -> State:
    """Train on the early years, and keep the weights that did best on the validation years."""
    keep_freed_memory()
    early, late = panel.split()
    (seasons, observed), (held, truth) = panel.examples(early), panel.examples(late)
    is_cnn = kind.startswith("cnn")
    state = _fit_shares(seasons) if is_cnn else fit_series(seasons, settings.baseline_bands)
    state["target_scale"] = fit_scale(observed)
    state["preset"] = np.array(list(PRESETS).index(settings.network))
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        network = _untrained(kind, state)
        state |= _train(network, state, (seasons, observed), (held, truth), settings)
    return state | {"errors": truth - predict(kind, state, held).mean}


def predict(kind: str, state: State, seasons: Seasons) -> Prediction:
    return Prediction(restored(state["target_scale"], outputs(kind, state, seasons)[0]).mean)


def outputs(kind: str, state: State, seasons: Seasons) -> tuple[Array, Array]:
    """Forecasts of the scaled target, and the (season, feature) values that the last layer sees."""
    with torch.random.fork_rng():
        network = _untrained(kind, state)
    weights = {name: torch.tensor(state[_WEIGHT + name]) for name in network.state_dict()}
    network.load_state_dict(weights)
    return _run(network, state, seasons)


def _train(
    network: Regressor,
    state: State,
    training: tuple[Seasons, Array],
    validation: tuple[Seasons, Array],
    settings: Settings,
) -> State:
    preset, random = PRESETS[settings.network], np.random.default_rng(settings.seed)
    steps = settings.steps or preset.steps
    optimiser = torch.optim.Adam(network.parameters(), _RATE, weight_decay=_PENALTY, fused=True)
    drops = [round(share * steps) for share in preset.drops]
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, drops, 0.1)
    seasons, target = training[0], scaled(state["target_scale"], training[1])
    checked = random.permutation(len(validation[1]))[:_CHECKED]
    held, truth = validation[0][checked], scaled(state["target_scale"], validation[1][checked])

    best: State = {}
    curve, losses, lowest, waited = [], [], np.inf, 0
    for step in range(1, steps + 1):
        # Batch norm needs two rows, and a tiny table may have one.
        rows = random.choice(len(target), _BATCH, replace=len(target) < _BATCH)
        predicted = network.train()(_inputs(network, state, seasons[rows]))
        loss = (predicted - predicted.new_tensor(target[rows])).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % max(steps // preset.checks, 20) and step < steps:
            continue
        error = float(np.mean((_run(network, state, held)[0] - truth) ** 2))
        curve.append((step, np.mean(losses), error))
        losses, waited = [], waited + 1
        if error < lowest:
            lowest, waited = error, 0
            best = {_WEIGHT + n: t.cpu().numpy().copy() for n, t in network.state_dict().items()}
        if waited >= _PATIENCE:
            break
    if not best:
        raise ModelError("The network's loss is not a number; check the histograms and yields.")
    return best | {"curve": np.array(curve)}


def _fit_shares(seasons: Seasons) -> State:
    """The mean histogram of each band and step, and each band's spread around it."""
    count, total, squares = np.zeros((3, *seasons.imagery.shares_of(seasons.rows[:1]).shape[1:]))
    for chunk in _chunks(seasons):
        shares = seasons.imagery.shares_of(chunk.rows)
        count += np.isfinite(shares).sum(axis=0)
        total += np.nansum(shares, axis=0)
        squares += np.nansum(shares**2, axis=0)
    centre = total / np.maximum(count, 1)
    variance = (squares / np.maximum(count, 1) - centre**2).mean(axis=(1, 2), keepdims=True)
    return {
        "centre": np.where(count > 0, centre, np.nan).astype(np.float32),
        "scale": np.sqrt(np.where(variance > 1e-10, variance, np.inf)).astype(np.float32),
    }


def _untrained(kind: str, state: State) -> Regressor:
    network = build(kind, state["centre"].shape, list(PRESETS.values())[int(state["preset"])])
    return network.to(choose_device("auto"))


def _inputs(network: Regressor, state: State, seasons: Seasons) -> Tensor:
    """A missing histogram becomes the training mean, which is zero here."""
    device = network.head.weight.device
    if "bands" in state:
        return torch.from_numpy(series(state, seasons)).to(device)
    shares = (seasons.imagery.shares_of(seasons.rows) - state["centre"]) / state["scale"]
    return torch.from_numpy(shares).nan_to_num_().to(device, memory_format=torch.channels_last)


@torch.no_grad()
def _run(network: Regressor, state: State, seasons: Seasons) -> tuple[Array, Array]:
    network.eval()
    features = torch.cat([network.body(_inputs(network, state, c)) for c in _chunks(seasons)])
    return network.head(features)[:, 0].double().cpu().numpy(), features.cpu().numpy()


def _chunks(seasons: Seasons) -> Iterator[Seasons]:
    return (seasons[start : start + _CHUNK] for start in range(0, len(seasons), _CHUNK))
