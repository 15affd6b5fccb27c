import platform

import pytest
import torch

from doctor.models import rotation
from doctor.shipped import sample_chats
from doctor.training import int8
from doctor.training.run import train
from doctor.training.settings import TrainSettings

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 trains in 8 bits")


def error(found, exact):
    return ((found - exact).norm() / exact.norm()).item()


@pytest.mark.parametrize("shape", [(256, 192), (96, 40)])
def test_both_directions_are_close_to_float32(shape):
    torch.manual_seed(0)
    layer = torch.nn.Linear(*shape).requires_grad_(False)
    inputs = torch.randn(2, 9, shape[0], requires_grad=True)
    upstream = torch.randn(2, 9, shape[1]) * 1e-6
    upstream[0, 0] = 0  # as at a padded position
    exact, found = layer(inputs), int8.Int8Linear(layer)(inputs)
    assert error(found, exact) < 0.02
    assert error(*(torch.autograd.grad(out, inputs, upstream)[0] for out in (found, exact))) < 0.02


def test_a_huge_channel_or_token_does_not_drown_the_others(monkeypatch):
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 256, bias=False).requires_grad_(False)
    inputs = torch.randn(20, 256)
    inputs[:, 7] = 200
    inputs[0] *= 1000
    rotated = int8.Int8Linear(layer)(inputs)[1:].diff(dim=0)
    monkeypatch.setattr(rotation, "CHANNELS_ROTATED_TOGETHER", 1)
    plain = int8.Int8Linear(layer)(inputs)[1:].diff(dim=0)
    exact = layer(inputs)[1:].diff(dim=0)
    assert error(rotated, exact) < 0.1 < 0.3 < error(plain, exact)


def test_the_largest_products_do_not_saturate(monkeypatch):
    monkeypatch.setattr(rotation, "CHANNELS_ROTATED_TOGETHER", 1)
    layer = torch.nn.Linear(64, 64, bias=False).requires_grad_(False)
    layer.weight.fill_(1)
    assert error(int8.Int8Linear(layer)(torch.ones(2, 64)), torch.full((2, 64), 64.0)) < 0.01


def test_training_in_8_bits_learns_what_float32_does(base, tmp_path, monkeypatch):
    monkeypatch.setattr("doctor.training.lora.pick_device", lambda: torch.device("cpu"))
    monkeypatch.setattr("doctor.training.lora.pick_dtype", lambda device: torch.float32)
    chats, settings = sample_chats(10), TrainSettings(str(base), learning_rate=0.01, batch_size=2)
    exact = train(chats[:8], tmp_path / "exact", settings, chats[8:]).validation_loss
    monkeypatch.setattr(int8, "FEWEST_CHANNELS", 1)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    before = torch.backends.mkldnn.matmul.fp32_precision
    found = train(chats[:8], tmp_path / "found", settings, chats[8:]).validation_loss
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    assert found != exact
    assert found == pytest.approx(exact, abs=0.01)
