import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from doctor import DoctorError
from doctor.models.engine import convert, store
from doctor.models.engine.scheduler import Engine
from doctor.models.libraries import load_template
from doctor.models.loading import load_model
from doctor.models.torch_model import TorchModel
from doctor.models.weights import Weights
from tests.support import tiny
from tests.support.servers import wait_for

PAIRS = [(list(range(10, 10 + n)), list(range(400, 440))) for n in (3, 50, 300)]


@pytest.fixture
def in_process(monkeypatch, tmp_path):
    """Saves starting Python again for each conversion, and starts from an empty cache."""
    monkeypatch.setenv("DOCTOR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(store, "_convert_in_own_process", convert.convert)
    monkeypatch.setattr("doctor.models.device.pick_device", lambda: torch.device("cpu"))


def scores(model):
    return np.concatenate(list(model.score(PAIRS)))


def exact(weights):
    return scores(
        TorchModel(weights, load_template(weights.base), torch.device("cpu"), torch.float32)
    )


@pytest.mark.parametrize("kind", ["llama", "qwen3", "mistral", "gpt2", "opt"])
@pytest.mark.parametrize("in_integers", [False, True])
def test_the_engine_agrees_with_float32(in_process, tmp_path, monkeypatch, kind, in_integers):
    monkeypatch.setattr(convert.integers, "is_needed", lambda: in_integers)
    spread = {"init_std" if kind == "opt" else "initializer_range": 0.15}
    weights = Weights(kind, tiny.save_model(tmp_path / kind, kind, **spread))
    expected = exact(weights)
    assert expected.std() > 0.5  # so that agreeing means something
    assert np.abs(scores(load_model(weights, "openvino")) - expected).mean() < 0.06
    graph = (store.folder_for(weights) / "model.xml").read_text()
    assert ('type="Convolution"' in graph) == in_integers


def test_whole_numbers_that_fail_the_check_give_way_to_a_more_exact_graph(
    in_process, base, monkeypatch
):
    monkeypatch.setattr(convert.integers, "is_needed", lambda: True)
    monkeypatch.setattr("doctor.models.rotation.INPUT_ZERO", 1000)
    monkeypatch.setattr(convert, "MOST_MEAN_DIFFERENCE", 0.01)
    weights = Weights.find(base)
    assert np.abs(scores(load_model(weights, "openvino")) - exact(weights)).mean() < 0.01


def test_an_adapter_is_part_of_the_conversion_and_of_its_key(in_process, base, adapter, tmp_path):
    tuned, plain = Weights.find(adapter), Weights.find(base)
    assert np.abs(exact(tuned) - exact(plain)).mean() > 0.1
    assert np.abs(scores(load_model(tuned)) - exact(tuned)).mean() < 0.02
    assert store.folder_for(tuned) != store.folder_for(plain)
    moved = Weights.find(shutil.copytree(adapter, tmp_path / "moved"))
    assert store.folder_for(moved) == store.folder_for(tuned)


@pytest.mark.parametrize("kind", ["bloom", "gemma2", "t5"])
def test_an_architecture_that_the_engine_lacks_runs_on_transformers(
    in_process, tmp_path, kind, capsys
):
    weights = Weights(kind, tiny.save_model(tmp_path / kind, kind))
    assert isinstance(load_model(weights), TorchModel)
    said = capsys.readouterr().err
    assert f"engine is not used for {kind}" in said
    assert "with transformers on CPU" in said
    with pytest.raises(DoctorError, match="cannot run"):
        load_model(weights, "openvino")


def test_a_conversion_that_fails_its_check_is_never_used(in_process, tmp_path, monkeypatch, capsys):
    weights = Weights("tiny", tiny.save_model(tmp_path / "tiny", initializer_range=0.3))
    export = convert.export

    def damaging(model, in_integers):
        model.model.layers[0].mlp.down_proj.weight.data.neg_()
        return export(model, in_integers)

    monkeypatch.setattr(convert, "export", damaging)
    assert isinstance(load_model(weights), TorchModel)
    monkeypatch.setattr(convert, "export", None)  # the verdict is remembered
    assert isinstance(load_model(weights), TorchModel)
    assert capsys.readouterr().err.count("failed its check") == 2
    assert not list(store.folder_for(weights).glob("model.*"))


def test_conversion_survives_a_kill_and_two_processes_at_once(base, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DOCTOR_CACHE", str(tmp_path))
    weights = Weights.find(base)
    folder = store.folder_for(weights)
    with subprocess.Popen([sys.executable, "-m", convert.__name__, folder, base]) as process:
        wait_for(folder.with_suffix(".partial").exists, 300)
        process.kill()
    assert not folder.exists()

    with ThreadPoolExecutor(2) as pool:
        runtimes = list(pool.map(store.open_runtime, [weights] * 2))
    for runtime in runtimes:
        assert (
            np.abs(scores(Engine(load_template(base), None, runtime)) - exact(weights)).mean()
            < 0.01
        )
    assert [path for path in folder.parent.iterdir() if path.is_dir()] == [folder]

    capsys.readouterr()
    store.open_runtime(weights)
    assert "Converting" not in capsys.readouterr().err


def test_openvinos_telemetry_is_off():
    code = (
        "from doctor.models.engine.export import nncf, ov\n"
        "from nncf.telemetry import telemetry\n"
        "from openvino.tools.ovc.telemetry_utils import tm\n"
        "print(tm.__name__, type(telemetry).__name__)"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert found.stdout.split()[-2:] == ["openvino.tools.ovc.telemetry_stub", "MagicMock"]
