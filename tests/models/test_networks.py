import numpy as np
import pytest
import torch

from cropcube_models.inference import fusion
from cropcube_models.networks import ARCHITECTURES
from cropcube_models.networks.layers import ConvUnit
from cropcube_models.spec import read_spec
from cropcube_models.weights import load_network


@pytest.fixture(params=["temporal", "pixel", "compact", "resunet", "deeplab-se"])
def network(request, random_model):
    folder = random_model(request.param)
    return load_network(folder, read_spec(folder))


def test_resunet_has_the_size_and_depth_of_the_paper():
    with torch.device("meta"):
        network = ARCHITECTURES["resunet"].build(12, 4, ARCHITECTURES["resunet"].settings)
    assert 11e6 < sum(parameter.numel() for parameter in network.parameters()) < 13e6
    assert 256 // network.stride == 4


def test_compact_halo_covers_the_receptive_field(random_model):
    folder = random_model()
    network = load_network(folder, read_spec(folder))
    reach = 0
    for phase in range(network.stride):
        centre = 128 + phase
        x = torch.randn(1, 8, 256, 256, requires_grad=True)
        network(x)[0, :, centre, centre].square().sum().backward()
        reach = max(reach, (x.grad[0].abs().sum(dim=0).nonzero() - centre).abs().max())
    assert network.halo - network.stride < reach <= network.halo


@pytest.mark.parametrize("core", [np.s_[64:128, 64:192], np.s_[0:1, 255:256], np.s_[37:150, 91:94]])
@pytest.mark.parametrize("strip", [None, 10])
@torch.no_grad()
def test_computing_only_the_core_or_in_strips_changes_nothing(network, core, strip):
    x = torch.randn(1, 8, 192, 256)
    expected = network(x)[:, :, core[0], core[1]]
    torch.testing.assert_close(network(x, core, strip), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("portable", [False, True])
@torch.no_grad()
def test_fusing_changes_nothing(network, portable, monkeypatch):
    if portable:
        monkeypatch.setattr(fusion, "_has_onednn", lambda *_: False)
    x = torch.randn(1, 8, 128, 192).contiguous(memory_format=torch.channels_last)
    expected = network(x)
    fusion.fuse(network, torch.device("cpu"), torch.float32)
    torch.testing.assert_close(network(x), expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_rounded_weights_lose_nothing_in_bfloat16(network):
    x = torch.randn(1, 8, 64, 64)
    before = network(x)
    fusion.round_weights(network)
    if network.window is None:  # fifty random layers magnify any change
        assert (network(x) - before).std() < 0.05 * before.std()
    for unit in network.modules():
        if isinstance(unit, ConvUnit):
            for value in torch.nn.utils.fuse_conv_bn_eval(unit.conv, unit.norm).parameters():
                torch.testing.assert_close(value.bfloat16().float(), value, rtol=1e-5, atol=1e-6)
