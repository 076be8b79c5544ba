import numpy as np
import pytest
import torch

from cropcube_models.classes import scheme_named
from cropcube_models.features import Features
from cropcube_models.inputs import Inputs
from cropcube_models.networks import ARCHITECTURES
from cropcube_models.pixels import Pixels
from cropcube_models.spec import ModelSpec, Normalisation
from cropcube_models.training.sources import ArraySource
from cropcube_models.weights import write_model

NARROW = {"compact": ARCHITECTURES["compact"].settings, "resunet": {"widths": [8] * 7}}
NARROW |= {name: {**ARCHITECTURES[name].settings, "periods": 2} for name in ("temporal", "pixel")}
NARROW["deeplab-se"] = {**ARCHITECTURES["deeplab-se"].settings, "widths": [16, 16]}
NORMALISATION = Normalisation((0.12, 0.13, 0.14), (0.04, 0.05, 0.06))


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """Tiny tensors gain nothing from more, and OpenMP crawls on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def inputs():
    return Inputs(("red", "nir", "swir1"), (("04-01", "06-20"), ("07-01", "10-15")), "sim", True)


@pytest.fixture(scope="session")
def fields():
    """Makes a source of square fields whose three classes differ in each of two periods."""

    def make(rows, columns, seed=0):
        rng = np.random.default_rng(seed)
        grid = rng.integers(1, 4, (rows // 12 + 1, columns // 12 + 1), np.uint8)
        labels = grid.repeat(12, axis=0).repeat(12, axis=1)[:rows, :columns]
        spectra = 1000 + 1000 * np.stack([np.eye(3), np.eye(3)[::-1]])
        values = spectra[:, :, labels - 1] + rng.normal(0, 150, (2, 3, rows, columns))
        return ArraySource(Pixels(values.astype(np.int16), (1e-4,) * 3, (0.0,) * 3, -9999), labels)

    return make


@pytest.fixture(scope="session")
def random_model(tmp_path_factory, inputs):
    """Makes a model folder with random weights and batch norms that are far from the identity."""

    def make(arch="compact", canopy=False):
        torch.manual_seed(0)
        channels = Features(inputs, NORMALISATION, canopy).channels
        network = ARCHITECTURES[arch].build(channels, 3, NARROW[arch])
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                torch.nn.init.uniform_(module.weight, 0.5, 1.5)
                torch.nn.init.normal_(module.bias, std=0.3)
        with torch.no_grad():
            network(torch.randn(2, channels, 128, 128))
            network.head.weight *= 4
        spec = ModelSpec(
            arch,
            dict(NARROW[arch]),
            inputs,
            NORMALISATION,
            scheme_named("cdl-corn-soy"),
            network.halo,
            network.stride,
            sum(parameter.numel() for parameter in network.parameters()),
            canopy,
            window=network.window,
        )
        folder = tmp_path_factory.mktemp(arch)
        write_model(folder, spec, network)
        return folder

    return make
